"""Which runs make up a session, and in what order. These functions block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rolecall.errors import JournalError
from rolecall.journal.database import TurnRow
from rolecall.journal.packing import Damaged, seal, to_bytes, to_text, unseal
from rolecall.journal.store import RunInfo, Store

_PAGE = 4


@dataclass(frozen=True, slots=True)
class StoredTurn:
    """A turn has its `run` until that is pruned. From then on it has only its `messages`, as JSON."""

    run: RunInfo | None
    messages: list[Any]


def turns_of(store: Store, session: str, *, before: str | None = None) -> Iterator[StoredTurn]:
    """A session's turns, newest first, or those `before` a run. They are read as they are needed."""
    name, size = to_bytes(session), _PAGE
    end = None if before is None else store.row(before).id
    while rows := store.db.turns(name, end, size, forks=False):
        yield from filter(None, (_turn(store, session, row) for row in rows))
        end, size = rows[-1].run, size * 4


def _turn(store: Store, session: str, row: TurnRow) -> StoredTurn | None:
    run = None if row.name is None else store.info(to_text(row.name))
    if row.messages is None:
        return StoredTurn(run, []) if run else None
    try:
        return StoredTurn(run, unseal(row.messages, to_bytes(session)))
    except Damaged as error:
        raise JournalError(f'Session "{session}" in {store.db.label} is damaged: {error}.') from None


def runs_of(store: Store, session: str) -> list[str]:
    """The ids of all runs that hold a session's text: its forks, and then its turns, oldest first."""
    name = to_bytes(session)
    rows = [*store.db.turns(name, None, None, forks=False), *store.db.turns(name, None, None, forks=True)]
    return [to_text(row.name) for row in reversed(rows) if row.name is not None]


def turn_counts(store: Store, limit: int | None) -> dict[str, int]:
    """The number of turns in each session, the most recently continued first."""
    return {to_text(name): count for name, count in store.db.sessions(limit)}


def add_turn(store: Store, session: str, run_id: str, *, is_fork: bool) -> None:
    """Make a stored run part of a session."""
    store.db.add_turn(to_bytes(session), store.row(run_id).id, is_fork)


def keep_messages(store: Store, session: str, run_id: str, messages: list[Any]) -> None:
    """Have a turn outlast its run, which is about to be deleted."""
    name = to_bytes(session)
    store.db.keep_turn(name, store.row(run_id).id, seal(messages, name))


def drop_pruned_turns(store: Store, session: str) -> None:
    store.db.drop_pruned_turns(to_bytes(session))
