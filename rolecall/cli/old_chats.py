"""Chats that rolecall 0.1 stored: runs with a `chat` in their meta, and no place in a session."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import quote

from rolecall.errors import JournalError
from rolecall.journal.store import RunInfo, Store
from rolecall.journal.turns import add_turn

TURN_COMPLETE = ("finished", "max_steps", "repetition")  # the role's turn came to its own end
_VERSION = 1


def chat_session(namespace: str, name: str) -> str:
    """The id of a chat's session. No two pairs of namespace and name give the same."""
    return name if namespace == "default" and "/" not in name else f"{quote(namespace, safe='')}/{name}"


def _session_of(run: RunInfo) -> str | None:
    chat = None if "session" in run.meta else run.meta.get("chat")
    return chat and chat_session(str(chat.get("namespace")), str(chat.get("session")))


def _is_turn(run: RunInfo) -> bool:
    return run.status in TURN_COMPLETE and "forked_from" not in run.meta


def latest_turns(newest_first: Iterable[RunInfo]) -> set[str]:
    """The ids of the runs that old chats go on from."""
    turns = {_session_of(run): run.run_id for run in reversed(list(newest_first)) if _is_turn(run)}
    return {run_id for session, run_id in turns.items() if session}


def adopt_old_chats(store: Store, only: str | None = None) -> None:
    """Make them sessions. A turn that failed was no part of its chat, and is kept as a fork is."""
    for run in store.runs():  # newest first, so that an adoption which is cut short has the latest turn
        if (session := _session_of(run)) is None or only not in (None, session):
            continue
        if run.meta["chat"].get("version") == _VERSION:
            add_turn(store, session, run.run_id, is_fork=not _is_turn(run))
            store.set_meta(run.run_id, run.meta | {"session": session})
        elif only:
            raise JournalError(f'Session "{session}" was stored by a newer rolecall. Upgrade to go on.')
