"""One worker's attempt at a run: from claiming it in the journal until it stops or is handed over."""

from __future__ import annotations

import inspect
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.abc
import anyio.lowlevel

from rolecall.backoff import backoff_delay
from rolecall.errors import Diverged, JournalError, RolecallError, RunTaken, describe
from rolecall.journal.codec import Codec, Unstorable
from rolecall.journal.events import Event, is_result
from rolecall.journal.recorder import call_store
from rolecall.journal.store import Store, Writer
from rolecall.limits import StopReason, layered
from rolecall.runtime.options import Journal, RunOptions
from rolecall.runtime.resume import resume_run
from rolecall.runtime.run import Run
from rolecall.runtime.runner import start
from rolecall.runtime.tasks import leaf_error
from rolecall.text import clip
from rolecall.workers.orders import QUEUED, RunState, end_as_cancelled, must_wait, read_state, update_summary

T = TypeVar("T")
log = logging.getLogger("rolecall.worker")
_MAX_CRASHES = 4  # in a row, with no call finished in between
# Errors from a journal that is reachable. After the first count the run is marked as failed. If even that
# cannot be written, the worker gives up after the second.
_FAULTS_TO_FAIL, _FAULTS_TO_GIVE_UP = 3, 60


class GaveUp(RolecallError):
    """A run cannot be carried out, and the journal cannot even be told so."""


@dataclass
class WorkerContext:
    """What a worker's attempts share."""

    store: Store
    journal: Journal
    factories: dict[str, Callable[[], Any]]
    options: RunOptions
    grace: float
    # Runs that keep dying with their worker go one at a time, so that only the culprit dies again.
    isolation: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1))


class _BorrowedWriter(Writer):
    """The attempt's writer, for the runtime. Its `release` does nothing: the attempt does that itself."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self.failed = writer, False

    def append(self, events: Sequence[Event], summary: dict[str, Any] | None = None) -> None:
        try:
            self._writer.append(events, summary)
        except JournalError:
            self.failed = True
            raise

    def release(self, status: str | None) -> None:
        pass


class Attempt:
    """Lives on the runs' event loop. Only `beat` is for Temporal's thread."""

    def __init__(self, context: WorkerContext, name: str, run_id: str, takeover: float, began: float) -> None:
        self._context, self._store, self._name, self._id = context, context.store, name, run_id
        self._takeover, self._beat, self._lapsed = takeover, began, False
        self._leaving = self._isolated = False
        self._faults = 0
        self._run: Run | None = None
        self._scope: anyio.CancelScope | None = None

    def beat(self) -> None:
        self._lapsed = self._is_stale()
        self._beat = time.monotonic()

    def _is_stale(self) -> bool:
        """Whether Temporal may have given the run to another worker, from whom it must not be taken."""
        return self._lapsed or time.monotonic() - self._beat > self._takeover

    def leave(self, *, now: bool = False) -> None:
        """Start no more calls, and give those under way the grace period."""
        self._leaving = True
        if self._run:
            self._run.status.handing_over = True
        if self._scope:
            wait = self._context.grace if self._run and not now else 0
            self._scope.deadline = min(self._scope.deadline, anyio.current_time() + wait)

    async def execute(self) -> bool | None:
        """Returns whether the run needs another attempt, or None if its session is not ready for it."""
        with anyio.CancelScope() as self._scope:
            while not (self._leaving or self._is_stale()):
                try:
                    state = await self._call(self._read_state)
                    if not state.due:
                        return False
                    if await self._call(must_wait, self._store, state.info):
                        return None  # waiting here would take the slot that the earlier turn may need
                    if await self._claim_and_run(state):
                        return False
                except RunTaken:
                    break
                except JournalError as error:
                    await self._wait_for_journal(error)
        return True

    async def _call(self, method: Callable[..., T], *args: Any) -> T:
        return await call_store(self._store, method, *args)

    def _read_state(self) -> RunState:
        info = self._store.info(self._id)
        if info is None or info.meta.get("temporal", {}).get("name") != self._name:
            raise GaveUp(
                f'The journal of the worker for "{self._name}" has no such run. '
                "Give the workers and their clients the same journal."
            )
        return read_state(self._store, info)

    async def _wait_for_journal(self, error: JournalError) -> None:
        log.warning("Run %s waits for the journal. %s", self._id, error)
        began = time.monotonic()
        with suppress(JournalError):
            await self._call(self._store.info, self._id)
            self._faults += time.monotonic() - began < 1
        if self._faults > _FAULTS_TO_GIVE_UP:
            raise GaveUp(str(error))
        await anyio.sleep(backoff_delay(self._faults, 1, 10))

    async def _claim_and_run(self, state: RunState) -> bool:
        """Returns whether the run needs no further attempt. An answer given meanwhile starts a new one."""
        info = state.info
        if info.status != QUEUED and "crashes" in info.summary:
            await self._context.isolation.acquire()
            self._isolated = True
        try:
            if self._is_stale():
                return False
            writer = await self._call(partial(self._store.claim, self._id, force=info.status == "running"))
            status: str | None = None
            try:
                now = await self._call(self._read_state)
                if self._is_stale() or (now.info.events, now.orders) != (info.events, state.orders):
                    return False
                status = QUEUED
                status = await self._run_while_owned(writer, state)
                log.info("Run %s: %s", self._id, "handed over" if status == QUEUED else status)
                return status != QUEUED
            finally:
                self._run = None
                await self._call(writer.release, status)
        finally:
            self._end_isolation()

    def _end_isolation(self, event: Event | None = None) -> None:
        if self._isolated and (event is None or is_result(event)):
            self._isolated = False
            self._context.isolation.release()

    async def _run_while_owned(self, writer: Writer, state: RunState) -> str:
        async def watch() -> None:
            """A run that was cancelled or taken over would otherwise notice only at its next call."""
            while True:
                await anyio.sleep(self._takeover / 2)
                try:
                    await self._call(writer.append, ())
                except RunTaken:
                    return self.leave(now=True)
                except JournalError:
                    pass

        async with background_tasks() as group:
            group.start_soon(watch)
            return await self._run_to_status(writer, state)

    async def _run_to_status(self, writer: Writer, state: RunState) -> str:
        """Returns the run's new status."""
        if state.orders and state.orders[-1]["do"] == "cancel":
            return await self._call(end_as_cancelled, self._store, writer, self._id)
        borrowed = _BorrowedWriter(writer)
        try:
            if state.info.status in ("running", "crashed"):
                await self._call(self._count_crash, borrowed, state)
            stop = await self._perform(borrowed, state)
            return QUEUED if self._leaving and stop is StopReason.paused else stop.value
        except BaseException as error:  # even SystemExit is one run's failure, and not the worker's
            if isinstance(error, anyio.get_cancelled_exc_class()):
                await anyio.lowlevel.checkpoint_if_cancelled()
            may_pass = isinstance(error, JournalError) and not isinstance(error, Diverged | Unstorable)
            if may_pass and (borrowed.failed or self._faults < _FAULTS_TO_FAIL):
                raise
            codec = (self._run.codec if self._run else None) or Codec()
            text = clip(codec.scrub(describe(error)), 2000)
        log.warning("Run %s failed: %s", self._id, text)
        await self._call(partial(update_summary, self._store, writer, self._id, error=text, crashes=None))
        return StopReason.error.value

    def _count_crash(self, writer: Writer, state: RunState) -> None:
        results = sum(map(is_result, self._store.read(self._id)))
        count, before = state.info.summary.get("crashes", (0, results))
        count = count + 1 if results == before else 1
        if count >= _MAX_CRASHES:
            raise RolecallError(
                f"Its worker died or froze {count} times in a row at the same point, so the run was stopped. "
                "Look for what kills the process, such as a lack of memory, and then resume the run."
            )
        update_summary(self._store, writer, self._id, crashes=[count, results])
        log.warning("Run %s is taken over from a worker that stopped answering.", self._id)

    async def _perform(self, writer: Writer, state: RunState) -> StopReason:
        context = self._context
        target = context.factories[self._name]()
        target = await target if inspect.isawaitable(target) else target

        def adjust(run: Run) -> None:
            self._run, run.status.handing_over = run, self._leaving
            if self._isolated:
                run.log.listeners.append(self._end_isolation)

        # Nobody is at this terminal, so a question pauses the run.
        options: RunOptions = {**context.options, "limits": state.limits, "on_question": _leave_unanswered}
        if state.info.events:
            reworded = any(order.get("reworded") for order in state.orders[-1:])
            result = await resume_run(
                target,
                self._id,
                context.journal,
                options,
                {},
                reworded=reworded,
                adjust=adjust,
                writer=writer,
            )
            return result.stop
        if not state.orders:
            raise RolecallError("Its submission was cut off before the task was stored. Submit it again.")
        limits = layered(context.options.get("limits"), state.limits)
        options |= {"limits": limits, "journal": context.journal, "run_id": self._id}
        if session := state.orders[0].get("session"):
            options |= {"session": session, "interrupt": state.orders[0]["interrupt"]}
        task = Codec().decode(state.orders[0]["task"])
        return (await start(target, task, options, adjust=adjust, writer=writer)).stop


async def _leave_unanswered(question: object) -> None:
    return None


@asynccontextmanager
async def background_tasks() -> AsyncIterator[anyio.abc.TaskGroup]:
    """A task group that cancels its tasks on leaving, and does not wrap an error."""
    try:
        async with anyio.create_task_group() as group:
            yield group
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        error = leaf_error(errors)
        raise error from error.__cause__
