"""What a `Runner` and the workers' `Client` share: submitting runs, and following them in the journal."""

from __future__ import annotations

import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.lowlevel

from rolecall.backoff import backoff_delay
from rolecall.errors import ConfigError, JournalError, NoSuchRun, RunError, RunTaken, SessionPaused
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event, finished_event
from rolecall.journal.mail import new_signal
from rolecall.journal.reading import UNDER_WAY, is_due, is_submitted, read_events
from rolecall.journal.recorder import call_store
from rolecall.journal.store import RunInfo, Store
from rolecall.journal.turns import turn_counts, turns_of
from rolecall.limits import Limits
from rolecall.messages import Message
from rolecall.questions import Answer
from rolecall.runtime.options import Journal, checked_options, checked_session
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.run import new_run_id
from rolecall.runtime.sessions.queue import refuse_if_closed
from rolecall.runtime.storage import opened
from rolecall.runtime.threads import in_thread
from rolecall.text import brief, short_hash
from rolecall.workers import inputs, orders
from rolecall.workers.targets import check_name

T = TypeVar("T")
_CHECK_EVERY = 5.0  # seconds after which it is checked that somebody knows of a run that stands still


class NotServed(ConfigError):
    """No worker or Runner has a target of that name."""


@dataclass(frozen=True)
class Submission:
    run_id: str
    name: str
    meta: dict[str, Any]
    order: orders.Order


class Runs(ABC):
    """The methods that `Runner` and the workers' `Client` share. Code written against them works on both.

    Use it in annotations and with `isinstance`. It is not for subclassing.
    """

    _journal: Journal
    _store: Store | None = None

    @property
    def journal(self) -> Journal:
        """The journal's path or URL as it was given, for functions such as `read_session`. It may hold a password."""
        return self._journal

    @property
    def is_open(self) -> bool:
        return self._store is not None

    async def is_healthy(self) -> bool:
        """Whether it is open, and its journal can be opened and read. It is meant for a health check."""
        if not self.is_open:
            return False
        try:
            async with opened(self.journal, create=False) as store:
                await call_store(store, store.runs, 0)
        except JournalError:
            return False
        return True

    async def backlog(self) -> int:
        """How many submitted runs in the journal are queued or have crashed, and so wait to be taken up."""
        return sum(map(is_submitted, await self._in_store(Store.unattended)))

    async def submit(
        self,
        name: str,
        task: str | Message | None = None,
        *,
        run_id: str | None = None,
        limits: Limits | None = None,
        need_worker: bool = True,
        session: str | None = None,
        interrupt: bool = False,
        history: Sequence[Message] = (),
        caller: str | None = None,
    ) -> str:
        """Queue a run of the target that is served as `name`, and return its id.

        Submitting the same again under one `run_id` changes nothing, and another task under it is an error.
        So is a name that no worker serves, unless `need_worker` is false. `session` and `interrupt` are as in
        `run`, and a session's turns take place in the order in which they were submitted. `history` is the
        conversation before the task, and `caller` says whose run it is.
        """
        submission = self._submission(name, task, run_id, limits, session, interrupt, history, caller)
        await self._submit(submission, need_worker)
        return submission.run_id

    def _submission(
        self,
        name: str,
        task: str | Message | None,
        run_id: str | None,
        limits: Limits | None,
        session: str | None,
        interrupt: bool,
        history: Sequence[Message],
        caller: str | None,
    ) -> Submission:
        if not isinstance(task, str | Message | None):
            raise ConfigError(f"A task is a text or a Message, not {type(task).__name__}.")
        if isinstance(history, str) or not all(isinstance(message, Message) for message in history):
            raise ConfigError('history= takes Messages, such as Message("Hello.", role="assistant").')
        run_id = new_run_id() if run_id is None else check_name("A run id", run_id, slash=True)
        checked_options({"journal": self.journal, "session": session, "interrupt": interrupt})
        name, codec = check_name("A target's name", name), Codec()
        message = Message(task) if isinstance(task, str) else task
        facts: dict[str, Any] = {"session": session, "interrupt": interrupt} if session else {}
        facts |= {"history": codec.encode(list(history))} if history else {}
        order = orders.new_order("start", limits, task=codec.encode(message), **facts)
        said = order["task"] and {key: value for key, value in order["task"]["v"].items() if key != "id"}
        # A session has a history of its own, so there the one that is given may be left out the second time.
        before = [] if session else [[each.role, each.content] for each in history]
        meta = {
            "target": name,
            "task": brief(codec.scrub(message.content), 200) if message else "",
            "submitted": short_hash(json.dumps([name, said, *before], sort_keys=True), 16),
        }
        meta |= {"session": session} if session else {}
        meta |= {} if caller is None else {"caller": check_name("A caller's id", caller, slash=True)}
        return Submission(run_id, name, meta, order)

    @abstractmethod
    async def _submit(self, submission: Submission, need_worker: bool) -> None: ...

    async def _refuse_if_session_is_paused(self, submission: Submission) -> None:
        order = submission.order
        if "session" in order and not order["interrupt"] and not await self._exists(submission.run_id):
            await self._in_store(orders.refuse_if_session_is_paused, order["session"])

    async def _exists(self, run_id: str) -> bool:
        return await self._in_store(Store.info, run_id) is not None

    async def info(self, run_id: str) -> RunInfo:
        """A run's `status`, `meta` and `summary`, as they are now. Raises `NoSuchRun` if there is none."""
        info = await self._in_store(Store.info, check_name("A run id", run_id, slash=True))
        if info is None:
            raise NoSuchRun(f'The journal has no run "{run_id}". `rolecall runs` lists them.')
        self._check_is_ours(info)
        return info

    @abstractmethod
    def _check_is_ours(self, info: RunInfo) -> None: ...

    async def is_due(self, run: str | RunInfo) -> bool:
        """Whether a run has work to do: it is under way, or the answer, signal or time of its pause has come.

        Give its id, or a `RunInfo` that you have just read.
        """
        return await self._in_store(is_due, run if isinstance(run, RunInfo) else await self.info(run))

    async def sessions(self) -> dict[str, int]:
        """The number of turns in each of the journal's sessions, the most recently continued first."""
        self._require_open()
        async with opened(self.journal, create=False) as store:
            return await in_thread(partial(turn_counts, store, None))  # it grows with the journal

    async def latest_turn(self, session: str) -> RunInfo | None:
        """The run of a session's latest turn, or None if there is no such session.

        A turn that failed before it began counts only if there is no other, as it would hide a paused one.
        """
        return await self._in_store(_latest_turn, checked_session(session))

    async def events(self, run_id: str, start: int = 0, *, paused: bool = False) -> AsyncGenerator[Event]:
        """The run's stored events from seq `start` on, until it ends, or with `paused` also until it pauses."""
        codec = Codec()
        async with aclosing(self._follow(run_id, paused, anyio.sleep)) as states:
            async for info in states:
                for event in await self._stored(run_id, start, info.events):
                    start = event.seq + 1
                    yield codec.decode_event(event)

    async def _stored(self, run_id: str, start: int, stop: int) -> list[Event]:
        events = await self._in_store(Store.read, run_id, start) if start < stop else []
        return [event for event in events if event.seq < stop]

    async def result(self, run_id: str, *, paused: bool = False) -> RunResult:
        """Wait until the run ends, or with `paused` also until it waits for an answer, a signal or a time.

        Raises `RunError` if it failed. If a paused turn of its session is why, the cause is a `SessionPaused`.
        """
        info = await self._stopped(run_id, paused)
        events = await self._in_store(read_events, run_id)
        del events[info.events :]  # it may have been resumed since
        last, error = events[-1] if events else None, info.summary.get("error")
        if not last or last.kind != "run_finished" or last.stop != info.status:
            events.append(finished_event(last, info.status, error=error))
        result = stored_result(run_id, events)
        if info.status == "error":
            text = error or events[-1].data.get("error") or "The run failed."
            raise RunError(text, result) from await self._pause_that_refused(info, text)
        return result

    async def _pause_that_refused(self, info: RunInfo, error: str) -> SessionPaused | None:
        """The turn ahead of a run may have paused since it was submitted. The journal keeps only the error's text."""
        if not info.events and (session := info.meta.get("session")):
            try:
                await self._in_store(orders.refuse_if_session_is_paused, session)
            except SessionPaused as paused:
                return paused if str(paused) in error else None
        return None

    async def _stopped(self, run_id: str, paused: bool) -> RunInfo:
        return await last_of(self._follow(run_id, paused, anyio.sleep))

    async def _follow(
        self, run_id: str, paused: bool, wait: Callable[[float], Awaitable[object]]
    ) -> AsyncGenerator[RunInfo]:
        """Poll the run's state until it has stopped. `wait` may end sooner than it is asked to."""
        polls, before, still_since = 0, None, time.monotonic()
        while True:
            info = await self.info(run_id)
            if (info.status, info.events) != before:
                polls, before, still_since = 0, (info.status, info.events), time.monotonic()
            is_slow = time.monotonic() - still_since > _CHECK_EVERY
            due = info.status in UNDER_WAY
            if info.status == "paused" and (paused or is_slow):
                due = await self._in_store(is_due, info)
            has_stopped = not due and (paused or info.status != "paused")
            if not has_stopped:
                self._check_it_will_go_on(info)
            yield info
            if has_stopped:
                return
            if is_slow:
                still_since = time.monotonic()
                if due and info.status != "running":
                    await self._remind(info)
            await wait(backoff_delay(polls, 0.08, 1))
            polls += 1

    def _check_it_will_go_on(self, info: RunInfo) -> None:  # noqa: B027
        """Raises if waiting for a run would be in vain."""

    async def _remind(self, info: RunInfo) -> None:  # noqa: B027
        """A run has work to do, and nobody has taken it up for a while."""

    async def answer(self, run_id: str, question_id: str, answer: Answer | bool | str) -> None:
        """Answer a question that the run has asked, whether or not it has paused yet.

        Raises `AnswerTaken` if it has a different answer already, and `TooLate` if its deadline has passed.
        """
        if not isinstance(question_id, str):
            raise ConfigError(
                f"answer takes a question's id, such as result.pending[0].id, not a {type(question_id).__name__}."
            )
        info = await self.info(run_id)
        if info.status == "cancelled":
            refuse_if_closed(run_id, await self._in_store(Store.answers, run_id))
            raise ConfigError(f"Run {run_id} was cancelled. To go on, use resume(answers=...).")
        await self._in_store(inputs.put_answers, run_id, {question_id: answer})
        await self._wake(info)

    async def send(self, run_id: str, text: str | Message) -> None:
        """Store a message from the user for a run under way. Its role reads it at its next step.

        Raises `ConfigError` if the run has stopped, or is just ending, and so would never read it.
        """
        if not isinstance(text, str | Message) or not (isinstance(text, Message) or text.strip()):
            raise ConfigError(
                f"A message is a text that is not empty, or a Message, not {brief(repr(text))}."
            )
        own_id = new_run_id()  # a memory takes each id once, and this may be sent twice, or from inside a run
        message = (
            Message(text, id=own_id) if isinstance(text, str) else text.model_copy(update={"id": own_id})
        )
        if message.send_to or message.sent_from:
            raise ConfigError(
                "A message for a run goes where its task went, so it has no send_to or sent_from."
            )
        await self._in_store(inputs.put_message, await self.info(run_id), message)

    async def signal(self, run_id: str, name: str, value: Any = None, *, id: str | None = None) -> bool:
        """Deliver an outside event, before or after the run has come to wait for it.

        One that is sent again with the same `id` counts once, and then this returns False.
        """
        signal, info = new_signal(name, value, id), await self.info(run_id)
        is_new = await self._in_store(inputs.put_signal, info, signal)
        if info.status in (*UNDER_WAY, "paused"):
            await self._wake(info)
        return is_new

    async def resume(
        self,
        run_id: str,
        *,
        answers: Mapping[str, Answer] | None = None,
        limits: Limits | None = None,
        reworded: bool = False,
        force: bool = False,
        stored_definition: bool = False,
    ) -> None:
        """Queue a run again after a limit, an error, a pause or `cancel`. `limits` raises its limits.

        `reworded` and `stored_definition` are as in `rolecall.resume`. The limits of a run that is at work
        can only be changed with `force`, which cuts its calls off.
        """
        info, order = await self.info(run_id), orders.resume_order(limits, reworded, stored_definition)
        if info.status == "running" and limits and not force:
            raise RunTaken(f"Run {run_id} is still running. Change its limits when it has stopped.")
        await self._in_store(inputs.put_answers, run_id, answers or {})
        if info.status != "finished":
            await self._in_store(orders.requeue, run_id, order, force)
            if force:
                self._taken_away(run_id)
            await self._wake(info)

    async def cancel(self, run_id: str) -> bool:
        """Stop a queued, running or paused run: it starts no further call. False if it had ended already."""
        if was_under_way := await self._in_store(orders.cancel, await self.info(run_id)):
            self._taken_away(run_id)
        return was_under_way

    def _taken_away(self, run_id: str) -> None:  # noqa: B027
        """Whoever had the run can write to it no more. A worker finds that out by itself."""

    @abstractmethod
    async def _wake(self, info: RunInfo) -> None:
        """Have somebody look whether the run has work to do."""

    async def _in_store(self, work: Callable[..., T], *args: Any) -> T:
        await anyio.lowlevel.checkpoint()
        store = self._require_open()
        return await call_store(store, partial(work, store, *args))

    def _require_open(self) -> Store:
        if self._store is None:
            name = type(self).__name__
            raise ConfigError(
                f"The {name.lower()} is not open. Use `async with {name}(...) as {name.lower()}:`."
            )
        return self._store


def _latest_turn(store: Store, session: str) -> RunInfo | None:
    unstarted = None
    for run in (turn.run for turn in turns_of(store, session) if turn.run):
        if run.events or run.status != "error":
            return run
        unstarted = unstarted or run
    return unstarted


async def last_of(states: AsyncIterator[RunInfo]) -> RunInfo:
    last = await anext(states)
    async for last in states:  # noqa: B007
        pass
    return last
