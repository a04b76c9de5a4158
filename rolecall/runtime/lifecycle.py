"""Carries one run from its first event to its last, whether new, resumed or replayed."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict
from typing import Any, Protocol, TypeVar

import anyio

from rolecall.errors import JournalError, RolecallError, RunError, describe
from rolecall.journal.codec import Codec, Unstorable
from rolecall.journal.events import Event, in_force
from rolecall.limits import Limits, StopReason
from rolecall.messages import Message
from rolecall.runtime.budget import Meter
from rolecall.runtime.result import RunResult, stops_of
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope, Suspended, leaf_error, scope_if_any
from rolecall.runtime.state import Stateful
from rolecall.text import brief

T = TypeVar("T")
OnEvent = Callable[[Event], Any]


class Runnable(Protocol):
    """What `run` takes: a Role, a Team or an SOP."""

    def _limits(self) -> Limits | None:
        """The limits that it carries."""

    def _parts(self) -> dict[str, Stateful]:
        """Its roles and environment, by label."""

    def _describe(self) -> dict[str, Any]:
        """Its `kind`, `name` and `roles`, for readers of the journal."""

    def _prepare(self, task: Message | None) -> Message | None:
        """The task to start with. Raises, with nothing changed, if it cannot start."""

    def _begin(self, task: Message | None) -> None:
        """Publish the task. A run that resumes from a later checkpoint skips this."""

    async def _perform(self, task: Message | None) -> StopReason | None:
        """Work until all is quiet, or until the limit returned."""

    def _reply(self, events: list[Event]) -> Message | None:
        """The result, given the `message` and `turn_finished` events of its own stage."""


@contextmanager
def claimed(target: Runnable, run: Run) -> Iterator[None]:
    """Keep other runs away from the target's roles."""
    taken: list[Stateful] = []
    try:
        taken.extend(part for part in target._parts().values() if part._claim(run))
        yield
    finally:
        for part in taken:
            part._release()


def root_scope(run: Run, llm: Any, limits: Limits, given: Limits | None) -> Scope:
    scope = Scope(run)
    scope.llm, scope.limits, scope.given, scope.tape = llm, limits, given, run.tape
    scope.meters = (Meter(limits, run.usage),)
    return scope


def add_listener(run: Run, on_event: OnEvent | None) -> None:
    """Call before the first event. A listener with `wants_text = False` does not make models stream."""
    if "structlog" in sys.modules:
        from rolecall.observe.logs import logger_for

        run.listeners.extend(logger_for(run.id))
    if on_event is None:
        return
    run.wants_text |= getattr(on_event, "wants_text", True)
    if not (inspect.iscoroutinefunction(on_event) or inspect.iscoroutinefunction(type(on_event).__call__)):
        run.listeners.append(on_event)
        return
    send, receive = anyio.create_memory_object_stream[Event](math.inf)

    async def deliver() -> None:
        with receive:
            async for event in receive:
                try:
                    await on_event(event)
                except Exception as error:
                    run.fail(error)
                    return

    run.listeners.append(send.send_nowait)
    run.delivery = deliver, send.close


@asynccontextmanager
async def running(run: Run) -> AsyncIterator[None]:
    """Own the run's helper tasks, and close what it holds open. Errors come out bare."""
    error: BaseException | None = None
    async with anyio.create_task_group() as run.group:
        if run.delivery:
            run.group.start_soon(run.delivery[0])
        try:
            yield
        except BaseException as caught:
            error = caught
        run.over = True
        run.closing.set()
        with anyio.CancelScope(shield=True):
            for cleanup in run.cleanups:
                with suppress(Exception):  # the work is done, and its result matters more
                    await cleanup()
        if run.delivery:
            run.delivery[1]()
    if error:
        raise error


async def conduct(
    scope: Scope,
    target: Runnable,
    task: Message | None,
    *,
    begin: bool,
    on_result: Callable[[RunResult], None] | None = None,
) -> RunResult:
    """Run the target in its root scope and record how it ended, even when cancelled."""
    run = scope.run
    stop: StopReason | None = None
    interruption: BaseException | None = None
    async with running(run):
        try:
            stop = await _work(scope, target, task, begin)
        except BaseException as error:
            interruption, stop = error, StopReason.cancelled
        with anyio.CancelScope(shield=True):
            result = await _finish(run, target, stop)
        if on_result:
            on_result(result)
    if interruption:
        raise interruption
    if isinstance(run.failure, JournalError) and not isinstance(run.failure, Unstorable):
        raise run.failure
    if run.failure:
        who = f"{run.blamed[1]} failed: " if run.blamed and run.blamed[0] is run.failure else ""
        raise RunError(who + describe(run.failure), result) from run.failure
    return result


async def _work(scope: Scope, target: Runnable, task: Message | None, begin: bool) -> StopReason | None:
    run = scope.run
    seconds = None if run.tape and run.tape.replaying else scope.limits.max_seconds
    with anyio.move_on_after(None if seconds is None else seconds - run.usage.seconds), run.work:
        try:
            with scope:
                if begin:
                    target._begin(task)
                await run.flush()
                return await target._perform(task)
        except BaseException as caught:
            error = leaf_error(caught)
            if isinstance(error, Suspended):
                return run.halted or (
                    StopReason.paused if run.pending or run.leaving else StopReason.cancelled
                )
            if not isinstance(error, Exception):
                raise
            run.failure = run.failure or error
    return StopReason.error if run.failure else StopReason.timeout


def result_of(
    run: Run, target: Runnable, stop: StopReason | None, events: list[Event], stage: str
) -> RunResult:
    current = in_force(events)
    own = [e for e in current if e.kind in ("message", "turn_finished") and e.data.get("stage", "") == stage]
    stop = stop or next(iter(stops_of(current).values()), StopReason.finished)
    result = RunResult(run.id, events, stop, target._reply(own), list(run.pending), stage)
    for label, part in target._parts().items():
        run.books += [(label, book, len(book)) for book in part._books().values() if book]
    result._books = run.books
    return result


async def _finish(run: Run, target: Runnable, stop: StopReason | None) -> RunResult:
    result = result_of(run, target, StopReason.error if run.failure else stop, run.events, "")
    if run.tape and (run.tape.replaying or not run.caught_up):
        return result  # it never caught up with the journal, which stays as it was
    pending = [asdict(question) for question in run.pending]
    early = stop is not None or run.failure is not None  # work was left, which a resume would do
    reply = result._reply and result._reply.id
    data: dict[str, Any] = {"stop": result.stop.value, "reply": reply, "pending": pending, "early": early}
    if run.failure:
        data |= {"error": describe(run.failure), "raised": Codec.encode_error(run.failure)["raised"]}
    if run.keeper and not early:
        run.keeper.checkpoint(final=True)
    run.emit("run_finished", "", "", data)
    if run.recorder:
        run.recorder.summary = run.summary() | {
            "answer": brief(run.recorder.codec.scrub(result.answer or ""), 200),
            "pending": len(pending),
            "seconds": result.usage.seconds,
        }
        with suppress(Suspended):
            await run.flush()
    if run.recorder:
        run.recorder.status = result.stop.value
    return result


@asynccontextmanager
async def _ambient_run() -> AsyncIterator[None]:
    """A run for a tool, Action or model that is called outside one."""
    run = Run()
    async with running(run):
        try:
            with run.work, root_scope(run, None, Limits(), None):
                yield
        except Suspended:
            run.failure = run.failure or RolecallError(
                "This needs a person's answer, so call it inside a run."
            )
    if run.failure:
        raise run.failure


async def in_a_run(job: Callable[[], Awaitable[T]]) -> T:
    if scope_if_any():
        return await job()
    async with _ambient_run():
        return await job()
