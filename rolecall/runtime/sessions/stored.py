"""Listing, reading and deleting the sessions in a journal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from rolecall.errors import RunTaken
from rolecall.journal.codec import Codec
from rolecall.journal.connect import open_store
from rolecall.journal.database import NoJournal
from rolecall.journal.events import Event, in_force
from rolecall.journal.store import Store
from rolecall.journal.turns import drop_pruned_turns, keep_messages, runs_of, turn_counts, turns_of
from rolecall.messages import Message
from rolecall.runtime.options import Journal, checked_session
from rolecall.runtime.sessions.queue import first_under_way
from rolecall.runtime.threads import in_thread

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """One session in a listing. `run_id`, `status`, `target` and `updated` are those of its latest turn."""

    id: str
    turns: int
    run_id: str
    status: str
    target: str
    updated: float


async def list_sessions(*, journal: Journal, limit: int | None = None) -> list[SessionInfo]:
    """The sessions in a journal, the most recently continued first."""
    return await _in_store(journal, lambda store: session_infos(store, limit), [])


async def read_session(session: str, *, journal: Journal) -> list[Message]:
    """The `result.messages` of all of a session's turns, in order. An unknown session has none."""
    return await _in_store(journal, lambda store: messages_of(store, checked_session(session)), [])


async def delete_session(session: str, *, journal: Journal) -> bool:
    """Delete a session with all its text, and return whether there was one.

    Raises `RunTaken` while one of its turns is running.
    """
    return await _in_store(journal, lambda store: delete(store, checked_session(session)), False)


async def _in_store(journal: Journal, job: Callable[[Store], T], without_journal: T) -> T:
    """A journal is made by its first run, and a service may ask for its sessions before that."""

    def work() -> T:
        try:
            store = open_store(journal, create=False)
        except NoJournal:
            return without_journal
        with store:
            return job(store)

    return await in_thread(work)


# These block.


def session_infos(store: Store, limit: int | None) -> list[SessionInfo]:
    infos = []
    for session, count in turn_counts(store, limit).items():
        if run := next((turn.run for turn in turns_of(store, session) if turn.run), None):
            target = run.meta.get("target", "")
            infos.append(SessionInfo(session, count, run.run_id, run.status, target, run.updated))
    return infos


def messages_of(store: Store, session: str) -> list[Message]:
    turns = [_messages_in(store, t.run.run_id) if t.run else t.messages for t in turns_of(store, session)]
    decode = Codec().decode
    return [decode(message) for messages in reversed(turns) for message in messages]


def _messages_in(store: Store, run_id: str) -> list[Any]:
    events = in_force(store.read(run_id, with_past=False))
    published = [event.message for event in events if event.kind == "message" and "stage" not in event.data]
    return published or [start.task for start in events[:1] if start.task]  # it may have crashed before that


def prune_turn(store: Store, session: str, run_id: str) -> None:
    """Delete the run of a turn that a later one has gone on from. The session keeps its messages."""
    keep_messages(store, session, run_id, _messages_in(store, run_id))
    store.delete(run_id)


def delete(store: Store, session: str) -> bool:
    """The latest turn goes last, so that a session which is only partly deleted is still listed."""
    found = next(turns_of(store, session), None) is not None
    while run_ids := runs_of(store, session):
        if busy := first_under_way(store, list(filter(None, map(store.info, run_ids)))):
            raise RunTaken(f'Session "{session}" is busy with run {busy.run_id}. Wait for it, or cancel it.')
        drop_pruned_turns(store, session)
        for run_id in run_ids:
            _delete_with_children(store, run_id)
        found = True
    drop_pruned_turns(store, session)
    return found


def _delete_with_children(store: Store, run_id: str) -> None:
    for event in store.read(run_id, with_past=False):
        if event.kind == "child_run" and "run_id" in event.data and _is_own_child(store, event):
            _delete_with_children(store, event.run_id)
    store.delete(run_id)


def _is_own_child(store: Store, start: Event) -> bool:
    """The seed tells it from another run that has the same id. A turn of another session stays."""
    child = store.info(start.run_id)
    if child is None or not child.events or "session" in child.meta:
        return False
    return bool(store.read(child.run_id, with_past=False)[0].seed == start.seed)
