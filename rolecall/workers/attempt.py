"""A worker's or a Runner's attempt at a run: from claiming it in the journal until it stops or is handed over."""

from __future__ import annotations

import logging
import time
from abc import ABC, abstractmethod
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
from rolecall.journal.store import RunInfo, Store, Writer
from rolecall.limits import StopReason, layered
from rolecall.runtime.options import Journal, RunOptions
from rolecall.runtime.resume import resume_run
from rolecall.runtime.run import Run
from rolecall.runtime.runner import start
from rolecall.runtime.sessions.queue import follow_earlier_turns
from rolecall.runtime.storage import listing_of
from rolecall.runtime.target import target_of
from rolecall.runtime.tasks import leaf_error
from rolecall.runtime.threads import EventLoop
from rolecall.text import clip
from rolecall.workers.orders import (
    QUEUED,
    RunState,
    end_as_cancelled,
    forget_unscreened,
    must_wait,
    read_state,
    update_summary,
)
from rolecall.workers.targets import Targets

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
    targets: Targets
    options: RunOptions
    grace: float
    deps_for: Callable[[str], Any] | None = None
    # Runs that keep dying with their worker go one at a time, so that only the culprit dies again.
    isolation: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1))


class _BorrowedWriter(Writer):
    """The attempt's writer, for the runtime. Its `release` does nothing: the attempt does that itself."""

    def __init__(self, writer: Writer, on_stored: Callable[[Sequence[Event]], None]) -> None:
        self._writer, self._on_stored, self.failed = writer, on_stored, False

    def append(self, events: Sequence[Event], summary: dict[str, Any] | None = None) -> None:
        try:
            self._writer.append(events, summary)
        except JournalError:
            self.failed = True
            raise
        self._on_stored(events)

    def release(self, status: str | None) -> None:
        pass


class Attempt(ABC):
    """`check_every` is the seconds between two checks that it still owns the run."""

    def __init__(self, context: WorkerContext, name: str, run_id: str, check_every: float) -> None:
        self._context, self._store, self._name, self._id = context, context.store, name, run_id
        self._check_every = check_every
        self._leaving = self._isolated = False
        self._faults = 0
        self._run: Run | None = None
        self._scope: anyio.CancelScope | None = None

    @abstractmethod
    def _may_take(self, info: RunInfo) -> bool:
        """Whether a run that has work to do is this attempt's to take, from any owner that it has."""

    def _is_stale(self) -> bool:
        """Whether the run may have been given to somebody else by now."""
        return False

    def _adjust(self, run: Run) -> None:
        """Called with the run, before it starts or goes on."""
        self._run, run.status.handing_over, run.takes_messages = run, self._leaving, True
        if self._isolated:
            run.log.listeners.append(self._end_isolation)

    def _on_stored(self, events: Sequence[Event]) -> None:  # noqa: B027
        """Called after each write, perhaps in a thread."""

    async def _deps(self, info: RunInfo) -> Any:
        deps_for, caller = self._context.deps_for, info.meta.get("caller")
        if deps_for is None or caller is None:
            return self._context.options.get("deps")
        return await EventLoop().call_user(deps_for, caller)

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
                    if not (state.due and self._may_take(state.info)):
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
        if info is None or info.meta.get("target") != self._name:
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
                await anyio.sleep(self._check_every)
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
        borrowed = _BorrowedWriter(writer, self._on_stored)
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
                f"Its process died or froze {count} times in a row at the same point, so the run was stopped. "
                "Look for what kills the process, such as a lack of memory, and then resume the run."
            )
        update_summary(self._store, writer, self._id, crashes=[count, results])
        log.warning("Run %s is taken over from a process that died or stopped answering.", self._id)

    async def _perform(self, writer: Writer, state: RunState) -> StopReason:
        context, info = self._context, state.info
        if not (state.orders or info.events):
            raise RolecallError("Its submission was cut off before the task was stored. Submit it again.")
        target = await context.targets.build(self._name)

        def adjust(run: Run) -> None:
            self._adjust(run)
            run.log.listeners.append(partial(self._forget_unscreened, run, state))

        # Nobody is at this terminal, so a question pauses the run.
        options: RunOptions = {**context.options, "limits": state.limits, "on_question": _leave_unanswered}
        options["deps"] = await self._deps(info)
        if info.events:
            latest = state.orders[-1] if state.orders else {}
            result = await resume_run(
                target,
                self._id,
                context.journal,
                options,
                {},
                reworded=latest.get("reworded", False),
                stored_definition=latest.get("stored_definition", False),
                adjust=adjust,
                writer=writer,
            )
            return result.stop
        order, codec, built = state.orders[0], Codec(), target_of(target)
        limits = layered(context.options.get("limits"), state.limits)
        options |= {"limits": limits, "journal": context.journal, "run_id": self._id}
        if "session" in order and built.describe()["kind"] == "sop":  # which carries nothing over
            await follow_earlier_turns(
                context.journal, order["session"], self._id, writer, order["interrupt"]
            )
        elif "session" in order:
            options |= {"session": order["session"], "interrupt": order["interrupt"]}
        built.recall(codec.decode(order.get("history") or []))
        return (await start(target, codec.decode(order["task"]), options, adjust=adjust, writer=writer)).stop

    def _forget_unscreened(self, run: Run, state: RunState, event: Event) -> None:
        if event.kind not in ("run_started", "run_resumed") or not any(o.get("task") for o in state.orders):
            return
        if any(e.kind == "hook_call" and e.name == "on_input" for e in run.log.events):
            listing = listing_of(run.log.events[0], run.codec or Codec())
            run.resources.tasks.start_soon(self._forget, state, listing)

    async def _forget(self, state: RunState, listing: dict[str, Any]) -> None:
        try:
            await self._call(forget_unscreened, self._store, state.info, state.orders[0], listing)
        except JournalError as error:
            log.warning("Run %s still has its task as it was before on_input. %s", self._id, error)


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
