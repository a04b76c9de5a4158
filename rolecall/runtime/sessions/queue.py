"""Lets the turns of one session take place one at a time, in the order in which they arrived.

A turn first gets its run in the journal, with no events. That is its place in the queue, in every process.
"""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import anyio

from rolecall.backoff import backoff_delay
from rolecall.errors import ConfigError, JournalError, RunTaken, SessionPaused
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event, finished_event
from rolecall.journal.reading import is_due, is_submitted
from rolecall.journal.recorder import call_store
from rolecall.journal.store import RunInfo, Store, Writer
from rolecall.journal.turns import turns_of
from rolecall.limits import StopReason
from rolecall.runtime.options import Journal
from rolecall.runtime.result import RunResult, has_ended, stored_result
from rolecall.runtime.scope import enclosing_scope
from rolecall.runtime.storage import opened

_CLOSED = "@closed"  # among a run's answers, once a later turn has gone on from it


def turns_ahead(store: Store, session: str, run_id: str | None) -> list[RunInfo]:
    """The turns before a run, newest first, back to the latest that has started."""
    ahead = []
    for turn in turns_of(store, session, before=run_id):
        if turn.run is None:
            raise JournalError(
                f'The run that session "{session}" goes on from has been deleted. Delete the session too.'
            )
        ahead.append(turn.run)
        if turn.run.events:
            break
    return ahead


def first_under_way(store: Store, turns: Sequence[RunInfo]) -> RunInfo | None:
    """Workers or a Runner will take up a submitted turn, so it is waited for even when nobody has it now."""
    busy = (t for t in turns if t.status == "running" or (is_submitted(t) and is_due(store, t)))
    return next(busy, None)


def refuse_if_paused(session: str, last: RunResult) -> None:
    if last.stop is StopReason.paused:
        way_on = "Answer its question and resume that run" if last.pending else "Let that run's wait end"
        raise SessionPaused(
            f'Session "{session}" is paused in run {last.run_id}. {way_on}, '
            "or send the message with interrupt=True (--interrupt) to close it.",
            last,
        )


def refuse_if_closed(run_id: str, answers: dict[str, Any]) -> None:
    if closed := answers.get(_CLOSED):
        raise ConfigError(
            f'Run {run_id} cannot go on: it was closed when session "{closed["session"]}" took a later turn. '
            "Send a new message, or fork the run."
        )


@dataclass
class QueuedTurn(Writer):
    """A run's place in its session. It is also the run's writer, so that the place is given up last of all."""

    store: Store
    session: str
    run_id: str
    writer: Writer
    codec: Codec = field(default_factory=Codec)  # it has read the events of `previous`
    previous: RunResult | None = None  # the turn that this one goes on from
    has_started: bool = False
    status: str | None = None
    _unsettled: list[tuple[RunInfo, Writer]] = field(default_factory=list)  # earlier turns, claimed

    def append(self, events: Sequence[Event], summary: dict[str, Any] | None = None) -> None:
        self.writer.append(events, summary)
        self.has_started = True

    def release(self, status: str | None) -> None:
        self.status = status

    async def wait(self, seconds: float | None, *, interrupt: bool) -> None:
        """Return once all earlier turns have stopped. Raises if one is paused, unless it is to `interrupt` that."""
        deadline, outer = anyio.current_time() + (seconds or math.inf), enclosing_scope()
        outer_ids = (*outer.run.outer_ids, outer.run.id) if outer else ()
        for tries in count():
            if not (busy := await call_store(self.store, self._try_to_follow, interrupt, outer_ids)):
                return
            if anyio.current_time() > deadline:
                raise RunTaken(
                    f'Session "{self.session}" was still busy with run {busy} when max_seconds ran out. '
                    "Send the message again."
                )
            await anyio.sleep(backoff_delay(tries, 0.005, 0.1))

    def _try_to_follow(self, interrupt: bool, outer_ids: Sequence[str]) -> str | None:
        """Read the previous turn, and keep it from being resumed. Returns the id of a run to wait for."""
        store = self.store
        ahead = turns_ahead(store, self.session, self.run_id)
        if first_under_way(store, [turn for turn in ahead if turn.run_id in outer_ids]):
            raise ConfigError(f'A turn of session "{self.session}" cannot start inside another of its turns.')
        if busy := first_under_way(store, ahead):
            return busy.run_id
        if ahead and (last := ahead[-1]).events:
            events = store.read(last.run_id)[: last.events]
            self.previous = stored_result(last.run_id, list(map(self.codec.decode_event, events)))
            if not interrupt:
                refuse_if_paused(self.session, self.previous)
        for info in filter(self._could_go_on, ahead):
            if not self._claim(info):
                self.let_earlier_go()
                return info.run_id
        return None

    def _could_go_on(self, info: RunInfo) -> bool:
        if not (info.events and self.previous):
            return is_submitted(info)
        return not has_ended(self.previous) or any(e.kind == "cut_short" for e in self.previous.events)

    def _claim(self, info: RunInfo) -> bool:
        """False if the run has been taken up since `info` was read."""
        with suppress(RunTaken):
            self._unsettled.append((info, self.store.claim(info.run_id)))
            now = self.store.row(info.run_id)
            return (now.events, now.status) == (info.events, info.status)
        return False

    def close_earlier(self) -> None:
        """From here on the earlier turns cannot be resumed, since this one builds on them as they are."""
        for info, writer in self._unsettled:
            self.store.put_answer(info.run_id, _CLOSED, {"session": self.session})
            if self.previous and info.events and info.status in ("paused", "crashed"):
                last = self.store.read(info.run_id, info.events - 1, with_past=False)[-1]
                if last.kind != "run_finished" or last.stop == "paused":
                    writer.append([last := finished_event(last, "cancelled")], info.summary | {"pending": 0})
                writer.release(last.stop)
        self.let_earlier_go()

    def let_earlier_go(self) -> None:
        while self._unsettled:
            self._unsettled.pop()[1].release(None)


@asynccontextmanager
async def queued_turn(
    journal: Journal, session: str, run_id: str, writer: Writer | None, seconds: float | None
) -> AsyncIterator[QueuedTurn]:
    """Hold a run's place for the length of the block. A submitted run has one already, and comes with its `writer`."""
    async with opened(journal, create=True, seconds=seconds) as store:
        if writer:
            refuse_if_closed(run_id, await call_store(store, store.answers, run_id))
        turn = QueuedTurn(
            store, session, run_id, writer or await call_store(store, _join, store, session, run_id)
        )
        try:
            yield turn
        finally:
            store.deadline = anyio.current_time() + (seconds or math.inf)
            with suppress(JournalError):  # whatever broke the store has been reported already
                await call_store(store, _leave, turn, writer is None)


async def follow_earlier_turns(
    journal: Journal, session: str, run_id: str, writer: Writer, interrupt: bool
) -> None:
    """For a submitted turn that builds on none of them. A paused one is closed with `interrupt`, and else raises."""
    async with queued_turn(journal, session, run_id, writer, None) as place:
        await place.wait(None, interrupt=interrupt)
        if place.previous and place.previous.stop is StopReason.paused:
            await call_store(place.store, place.close_earlier)


def _join(store: Store, session: str, run_id: str) -> Writer:
    info = store.info(run_id)
    if info and (info.meta, info.status, info.events) == ({"session": session}, "crashed", 0):
        store.delete(run_id)  # an earlier try that died while it was waiting
    return store.create(run_id, {"session": session}, [])


def _leave(turn: QueuedTurn, is_own: bool) -> None:
    turn.let_earlier_go()
    turn.writer.release(turn.status)
    if is_own and not turn.has_started:
        turn.store.delete(turn.run_id)
