"""Carries one run from its first event to its last, whether new, resumed or replayed."""

from __future__ import annotations

import inspect
import logging
import math
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict
from typing import Any, TypeVar

import anyio

from rolecall.errors import JournalError, RolecallError, RunError, describe
from rolecall.journal.codec import Codec, Unstorable
from rolecall.journal.events import Data, Event, is_under
from rolecall.journal.reading import set_wake_up
from rolecall.journal.recorder import call_store
from rolecall.limits import GRACE, Limits, StopReason
from rolecall.messages import Message
from rolecall.model_types import Model
from rolecall.questions import Question, Wait, question_to_json
from rolecall.runtime.budget import Meter
from rolecall.runtime.cleanup import repeat_caught_cancellation
from rolecall.runtime.deliveries import start_deliveries, wait_for_deliveries
from rolecall.runtime.event_list import EventList, outline_of
from rolecall.runtime.hooks import with_hooks
from rolecall.runtime.lines import first_line
from rolecall.runtime.mailbox import deliver_last_messages, open_mailbox
from rolecall.runtime.result import Memories, RunResult, stops_of
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope, as_listener, enclosing_scope, scope_if_any
from rolecall.runtime.sessions.reuse import forget_leftovers, note_leftovers
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target
from rolecall.runtime.tasks import Suspended, leaf_error
from rolecall.text import brief

T = TypeVar("T")
OnEvent = Callable[[Event], Any]
OnResult = Callable[[RunResult], None]
Work = Callable[[], Awaitable[StopReason | None]]


@contextmanager
def claimed(target: Target, run: Run) -> Iterator[None]:
    """Keep other runs away from the target's roles."""
    taken: list[Part[Any]] = []
    forget_leftovers(target.parts().values())
    try:
        taken.extend(part for part in target.parts().values() if part.claim(run))
        if run.is_stored or not run.status.is_open:  # any other run would hold on to each delegate
            run.add_secrets_of(*taken)
        yield
    finally:
        for part in taken:
            part.release()
        if run.session and run.checkpointer:
            note_leftovers(run.checkpointer.parts.built.values())


def root_scope(
    run: Run, llm: Model | None, limits: Limits, caller_limits: Limits | None, *hooks: Sequence[object]
) -> Scope:
    scope = Scope(run)
    scope.llm, scope.limits, scope.caller_limits, scope.replay = llm, limits, caller_limits, run.replay
    scope.meters, scope.guards = (Meter(limits, run.log.usage),), with_hooks((), *hooks)
    scope.budgets = run.budgets
    if outer := enclosing_scope():  # a run with a journal of its own is still bound by its caller's rules
        scope.guards, scope.running_hooks = (*outer.guards, *scope.guards), outer.running_hooks
        scope.budgets = (*outer.budgets, *scope.budgets)
        run.outer_ids = (*outer.run.outer_ids, outer.run.id)
    run.add_secrets_of(llm)
    return scope


def add_listener(run: Run, on_event: OnEvent | None) -> None:
    """Call inside `running`. A listener with `wants_text = False` does not make models stream."""
    log = run.log
    if "structlog" in sys.modules:
        from rolecall.observe.logs import logger_for

        log.listeners.extend(logger_for(run.id))
    if on_event is None:
        return
    log.wants_text |= getattr(on_event, "wants_text", True)
    if not (inspect.iscoroutinefunction(on_event) or inspect.iscoroutinefunction(type(on_event).__call__)):
        log.listeners.append(as_listener(run, on_event))
        return
    send, receive = anyio.create_memory_object_stream[Event](math.inf)

    async def deliver() -> None:
        with receive:
            async for event in receive:
                try:
                    await on_event(event)
                except Exception as error:
                    log.remove_listener(listener)
                    run.status.fail(error)
                    return

    async def close_at_the_end() -> None:
        with send:
            await anyio.sleep_forever()

    log.listeners.append(listener := send.send_nowait)
    run.resources.tasks.start_soon(deliver)
    run.resources.start_helper(close_at_the_end)


@asynccontextmanager
async def running(run: Run) -> AsyncIterator[None]:
    """Own the run's helper tasks, and close what it holds open. Errors come out unwrapped."""
    error: BaseException | None = None
    async with anyio.create_task_group() as tasks:
        run.resources.tasks = tasks
        try:
            yield
        except BaseException as caught:
            error = caught
        run.status.over = True
        run.resources.stop_helpers()
        await run.resources.release()
        # A listener may catch up, but not hold up a run that is cancelled or out of time.
        is_cancelled = not isinstance(error, Exception | None)
        tasks.cancel_scope.deadline = (
            max(-math.inf if is_cancelled else run.deadline, anyio.current_time()) + GRACE
        )
    if tasks.cancel_scope.cancel_called and not error:
        logging.getLogger("rolecall").warning(
            "Run %s has ended, and its on_event did not get all events.", run.id
        )
    if error:
        raise error


async def attempt(scope: Scope, work: Work) -> StopReason | None:
    """Do work in the root scope, within the time limit. Returns why it stopped, or None if it did not."""
    run, status = scope.run, scope.run.status
    if scope.limits.max_seconds is not None and not (run.replay and run.replay.read_only):
        run.deadline = anyio.current_time() + scope.limits.max_seconds - run.log.usage.seconds
    if run.log.recorder:
        run.log.recorder.store.deadline = run.deadline
    status.cancel_scope = anyio.CancelScope()
    if status.failure:
        return StopReason.error
    with anyio.CancelScope(deadline=run.deadline), status.cancel_scope, first_line(run.lines):
        try:
            with scope:
                return await work()
        except BaseException as caught:
            error = leaf_error(caught)
            if isinstance(error, Suspended):
                return why_suspended(run)
            if not isinstance(error, Exception):
                raise
            status.failure = status.failure or error
    return StopReason.error if status.failure else StopReason.timeout


def why_suspended(run: Run) -> StopReason:
    is_paused = run.questions.pending or run.status.handing_over
    return run.status.halted or (StopReason.paused if is_paused else StopReason.cancelled)


async def run_to_end(
    scope: Scope,
    target: Target,
    task: Message | None,
    *,
    begin: bool,
    on_result: OnResult | None = None,
    stop: StopReason | None = None,
) -> RunResult:
    """Run the target, unless there is a `stop` already, and record how it ended, even when cancelled."""
    run = scope.run

    async def work() -> StopReason | None:
        run.status.is_open = True
        start_deliveries(scope)
        if begin:
            target.begin(task)
        await run.flush()
        open_mailbox(scope, target)
        stop = await target.perform(task)
        while stop is None and await deliver_last_messages(scope):
            stop = await target.perform(task)
        await wait_for_deliveries(scope)
        run.questions.pending.clear()  # what is left was asked by work in the background, which is not resumed
        return stop

    interruption: BaseException | None = None
    try:
        stop = stop or await attempt(scope, work)
        await repeat_caught_cancellation()  # work that has caught one has not really finished
    except BaseException as error:
        interruption, stop = error, StopReason.cancelled
    with anyio.CancelScope(shield=True):
        result = await _finish(run, target, stop)
    if on_result:
        on_result(result)
    if interruption:
        raise interruption
    return result


def raise_if_failed(run: Run, result: RunResult) -> None:
    """Call after `running`, since a listener may fail on the very last event."""
    failure, blamed = run.status.failure, run.status.blamed
    if isinstance(failure, JournalError) and not isinstance(failure, Unstorable):
        raise failure
    if failure:
        who = f"{blamed[1]} failed: " if blamed and blamed[0] is failure else ""
        raise RunError(who + describe(failure), result) from failure


def result_of(
    run: Run, target: Target, stop: StopReason | None, events: list[Event] | EventList, stage: str
) -> RunResult:
    current = outline_of(events)
    own = [e for e in current if e.kind in ("message", "turn_finished") and e.data.get("stage", "") == stage]
    stop = stop or next(iter(stops_of(current).values()), StopReason.finished)
    if stop is StopReason.blocked:
        run.questions.pending.clear()
    awaited = [each for key, each in run.questions.pending.items() if is_under(key, stage)]
    pending, waits = (
        [q for q in awaited if isinstance(q, Question)],
        [w for w in awaited if isinstance(w, Wait)],
    )
    reply = None if stop is StopReason.blocked else target.reply(own)
    result = RunResult[Any](run.id, events, stop, reply, pending, stage, waits)
    result._secrets = run.keyring.secrets
    memories = result._memories = run.resources.singleton(Memories)
    for label, part in target.parts().items():
        memories += [(label, record, len(record)) for record in part.records().values() if record]
    return result


async def _finish(run: Run, target: Target, stop: StopReason | None) -> RunResult:
    log, failure, recorder = run.log, run.status.failure, run.log.recorder
    run.status.is_open = False
    run.activity.do_what_was_put_off("")
    result = result_of(run, target, StopReason.error if failure else stop, log.events, "")
    has_written = recorder is not None and recorder.has_written
    if run.replay and (run.replay.read_only or not (run.is_live or has_written)):
        return result  # it never caught up with the journal, which stays as it was
    pending, reply = list(map(question_to_json, result.pending)), result.reply
    early = stop is not None or failure is not None  # work was left, which a resume would do
    data: Data = {"stop": result.stop.value, "reply": reply and reply.id, "pending": pending, "early": early}
    if result.waits:
        seen = min(run.questions.signals_seen, default=0)
        data |= {"waits": list(map(asdict, result.waits)), "signals_seen": seen}
    if failure:
        data |= {"error": describe(failure), "raised": Codec.encode_error(failure)["raised"]}
    if run.checkpointer and (run.session or not early):  # a session's next turn may have to go on from here
        run.checkpointer.checkpoint(final=True, fields_only=early)
    end = log.emit("run_finished", "", "", data)
    log.end()
    if recorder:
        recorder.summary = log.summary() | {
            "answer": brief(recorder.codec.scrub(result.answer or ""), 200),
            "pending": len(pending),
            "seconds": result.usage.seconds,
        }
        if result.waits:
            recorder.summary["waits"] = data["waits"]
        if result.due:
            recorder.summary["due"] = result.due.timestamp()
        try:
            await recorder.flush()
            if result.stop is StopReason.paused:
                await call_store(recorder.store, set_wake_up, recorder.store, run.id, end)
            elif run.replay and not early:
                await call_store(recorder.store, recorder.store.set_due, run.id, None)
            recorder.status = result.stop.value
        except JournalError as error:
            run.status.fail(error)
    return result


async def in_a_run(job: Callable[[], Awaitable[T]]) -> T:
    """Run a job in the current run. A tool, Action or model that is called outside one gets its own."""
    if scope_if_any():
        return await job()
    run = Run()
    async with running(run):
        with suppress(Suspended), run.status.cancel_scope, root_scope(run, None, Limits(), None):
            return await job()
    raise run.status.failure or RolecallError("This needs a person's answer, so call it inside a run.")
