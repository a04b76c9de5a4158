"""`run` and `run_sync`: starting a run, or joining the one in progress."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import anyio

from rolecall.errors import ConfigError, RunError
from rolecall.journal.events import Data, Event, in_force, is_under
from rolecall.journal.recipe import Recipe
from rolecall.limits import Limits, StopReason, layered
from rolecall.messages import Message
from rolecall.observe.usage import usage_of
from rolecall.runtime.actor import Guard
from rolecall.runtime.background import BackgroundTask
from rolecall.runtime.budget import Meter
from rolecall.runtime.hooks import hooks_for, with_hooks
from rolecall.runtime.lifecycle import (
    OnEvent,
    OnResult,
    add_listener,
    attempt,
    claimed,
    raise_if_failed,
    result_of,
    root_scope,
    run_to_end,
    running,
    why_suspended,
)
from rolecall.runtime.loop_end import is_in_a_loop
from rolecall.runtime.options import RunOptions, budgets_in, checked_options, new_run, start_data
from rolecall.runtime.result import RunResult
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope, as_listener, current_scope, scope_if_any
from rolecall.runtime.screening import screen_input
from rolecall.runtime.stages import StageSpan, kept_end
from rolecall.runtime.target import Out, Runnable, Target, target_of
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.timeouts import TimedOut, within

if TYPE_CHECKING:
    from rolecall.journal.store import Writer
    from rolecall.runtime.sessions.turn import SessionTurn


async def run(
    target: Runnable[Out], task: str | Message | None = None, **options: Unpack[RunOptions]
) -> RunResult[Out]:
    """Run a Role, Team or SOP on a task, and return its `RunResult`.

    `llm` serves every role without a model of its own, and `limits` overrides the target's. `budget` is a cap
    that several runs share. `deps` is any object of yours, which tools and hooks read as `context.deps`.
    `on_event` is called with each `Event`. `on_question` is called with each `Question`, and returns its
    answer. A question that nobody answers pauses the run.

    `journal`, a SQLite path or a Postgres URL, stores the run, so that `resume` can continue it by its
    `run_id`. A run that starts inside another joins that one, unless it has a `journal` or `run_id` of its own.
    The outer run's permissions and hooks hold either way.

    With `session`, the run is the next turn of the conversation that the journal has under that id. While a
    turn is paused this raises `SessionPaused`, unless `interrupt` closes that turn.

    `spec`, such as "roles.py:team", is stored with the run. It tells the command line and the viewer how to
    build the target again, so that they can resume or fork the run without `--target`.

    Raises `RunError` if a role's code raises or the model fails for good. Reaching a limit raises nothing, so
    check the result's `ok` or `stop`.
    """
    return await (join if would_join(options) else start_separate_run)(target, task, options)


def run_sync(
    target: Runnable[Out], task: str | Message | None = None, **options: Unpack[RunOptions]
) -> RunResult[Out]:
    """Do what `run` does, from code that is not async. Raises `ConfigError` inside a running event loop."""
    if is_in_a_loop():
        raise ConfigError("run_sync would block the event loop that is running here. Use `await run(...)`.")
    if (scope := scope_if_any()) and (would_join(options) or _stored_parent()):
        return _run_from_thread(scope, target, task, options)
    return anyio.run(start, target, task, options)


def _run_from_thread(
    scope: Scope, target: Runnable, task: str | Message | None, options: RunOptions
) -> RunResult:
    """A blocking tool's run is done on the loop of the run that called the tool."""
    outcome: Future[RunResult] = Future()

    async def work() -> None:
        try:
            outcome.set_result(await run(target, task, **options))
        except anyio.get_cancelled_exc_class():
            outcome.set_exception(RunError("The run that called this tool has stopped."))
            raise
        except BaseException as error:
            outcome.set_exception(error)

    def begin() -> None:
        stage = BackgroundTask(work)
        if scope.call in scope.run.activity.calls:  # it is cancelled together with the call
            scope.run.activity.on_call_cancelled.setdefault(scope.call, []).append(stage.cancel)

    scope.run.loop.call(begin)
    return outcome.result()


def would_join(options: RunOptions) -> bool:
    return bool(scope_if_any()) and not (options.get("journal") or options.get("run_id"))


def _stored_parent() -> Scope | None:
    """The scope around the caller, if a resume may run the caller's code again."""
    scope = scope_if_any()
    if not scope or not scope.run.is_stored or scope.run.status.over:
        return None
    return scope if not scope.call or scope.call in scope.run.activity.calls else None


async def start_separate_run(
    runnable: Runnable,
    task: str | Message | None,
    options: RunOptions,
    *,
    adjust: Callable[[Run], None] = lambda run: None,
    on_result: OnResult | None = None,
) -> RunResult:
    """Start a run that joins no other. Inside a stored run, it is recorded as that run's child."""

    async def begin(options: RunOptions, adjust: Callable[[Run], None]) -> RunResult:
        return await start(runnable, task, options, adjust=adjust, on_result=on_result)

    if (scope := _stored_parent()) and scope.run.loop.is_here:
        from rolecall.runtime.child_runs import ChildRun, warn_if_unstored  # slow to import

        warn_if_unstored(scope, options)
        if journal := options.get("journal"):
            about = f"{target_of(runnable).describe()['name']}:{options.get('run_id')}:{task}"
            child = ChildRun(scope, runnable, about, journal, checked_options(options))
            return await child.result(begin, adjust, on_result)
    return await begin(options, adjust)


async def start(
    runnable: Runnable,
    task: str | Message | None,
    options: RunOptions,
    *,
    meta: dict[str, Any] | None = None,
    adjust: Callable[[Run], None] | None = None,
    on_result: OnResult | None = None,
    writer: Writer | None = None,
) -> RunResult:
    """Begin a run of its own. `meta` is stored with it, and `adjust` may change it before it starts.

    `writer` is the caller's claim on a run that the store has, with no events yet.
    """
    target, options = target_of(runnable), checked_options(options)
    run = new_run(options.get("run_id"), None, options)
    if adjust:
        adjust(run)
    if spec := options.get("spec"):
        meta = {"recipe": asdict(Recipe(spec))} | (meta or {})
    if options.get("session") is None:
        return await _start(run, target, task, options, meta or {}, on_result, writer)
    from rolecall.runtime.sessions.turn import session_turn  # slow to import

    async with session_turn(run, target, options, writer) as turn:
        return await _start(run, target, task, options, meta or {}, on_result, turn.place, turn)


async def _start(
    run: Run,
    target: Target,
    task: str | Message | None,
    options: RunOptions,
    meta: dict[str, Any],
    on_result: OnResult | None,
    writer: Writer | None,
    turn: SessionTurn | None = None,
) -> RunResult:
    log, journal, caller_limits = run.log, options.get("journal"), options.get("limits")
    listeners, log.listeners = log.listeners, []  # they hear nothing until the run is sure to start
    limits = layered(target.limits, caller_limits)
    scope = root_scope(run, options.get("llm"), limits, caller_limits, options["hooks"] or (), target.hooks)
    with claimed(target, run):
        data: Data = {"run_id": run.id, "seed": run.seed, "target": target.describe()}
        data |= turn.load(scope.llm) if turn else {}
        data["task"] = _task(target, task)
        if journal is not None and (definition := target.definition()):
            data["definition"] = definition
        features = {"records_ends": True}  # a resume may expect an event at the end of each nested run
        started = log.emit(
            "run_started", "", "", data | start_data(options, limits, caller_limits) | features
        )
        async with AsyncExitStack() as stack, running(run):
            if journal is not None:
                from rolecall.runtime import storage  # slow to import, and many runs are not stored

                if not turn:
                    storage.add_checkpointer(run, target, scope.llm)
            stop = await _screen_first(scope, target, started)
            if turn:
                await turn.begin(meta)
            if journal is not None:
                await stack.enter_async_context(
                    storage.newly_stored(journal, run, meta, writer, limits.max_seconds)
                )
            log.listeners = listeners
            add_listener(run, options.get("on_event"))
            for event in log.events:
                log.notify(event)
            result = await run_to_end(scope, target, started.task, begin=True, on_result=on_result, stop=stop)
    raise_if_failed(run, result)
    return result


def _task(target: Target, task: object) -> Message | None:
    if not isinstance(task, str | Message | None):
        raise ConfigError(f"A task is a text or a Message, not {type(task).__name__}.")
    return target.prepare(Message(task) if isinstance(task, str) else task)


async def _screen_first(scope: Scope, target: Target, started: Event) -> StopReason | None:
    """Pass a new run's input through the hooks, before its first event is stored or seen."""
    task, waiting = started.task, _waiting_input(target)
    if not any(hooks_for("on_input", (*scope.guards, *target.readers(m))) for m in (task, *waiting) if m):
        return None
    started.data.update(task=None, unstarted=True)

    async def screen() -> None:
        started.data["task"] = await _screened(scope, target, task, scope.guards)
        del started.data["unstarted"]

    return await attempt(scope, screen)


def _waiting_input(target: Target) -> list[Message]:
    """What was published or put before the run."""
    return list(dict.fromkeys(m for part in target.parts().values() for m in part.outside_messages()))


async def _screened(
    scope: Scope, target: Target, task: Message | None, guards: Sequence[Guard]
) -> Message | None:
    """Screen the messages that wait for the target, and then the task. What does not pass is removed."""
    passed: dict[Message, Message | None] = dict.fromkeys(_waiting_input(target))
    try:
        for message in passed:
            passed[message] = await screen_input(scope, message, (*guards, *target.readers(message)))
    finally:
        for old, new in passed.items():
            for part in target.parts().values() if new is not old else ():
                part.replace_message(old, new)
    return task and await screen_input(scope, task, (*guards, *target.readers(task)))


async def join(runnable: Runnable, task: str | Message | None, options: RunOptions) -> RunResult:
    """Run a target as a stage of the run in progress, under that run's limits, permissions and hooks."""
    target, options = target_of(runnable), checked_options(options)
    outer = current_scope(lambda: f"{target.describe()['name']}:{task}")
    run, log, scope = outer.run, outer.run.log, outer.branch()
    recorded = scope.replay and scope.replay.note(scope.peek_key("joined"))
    first = recorded.seq if recorded else len(log.events)

    def its_events() -> list[Event]:
        return [event for event in in_force(log.events[first:]) if is_under(event.key, scope.key)]

    with run.waiting():
        end = await kept_end(scope)
    if end:
        first = end.first
        return result_of(run, target, end.stop and StopReason(end.stop), its_events(), scope.key)
    own_guards = with_hooks((), options["hooks"] or (), target.hooks)
    scope.guards = (*outer.guards, *own_guards)
    scope.stage, scope.in_step = scope.key, False
    scope.llm = options.get("llm") or outer.llm or (outer.actor.llm if outer.actor else None)
    own = _join_limits(scope, target.limits, options.get("limits"))
    scope.meters = (*outer.meters, Meter(own, usage_of(its_events())))
    scope.budgets = (*outer.budgets, *budgets_in(options))

    async def work(span: StageSpan) -> StopReason | None:
        message = _task(target, task)
        scope.note("joined", target=target.describe(), **span.facts)
        with _heard_by(options.get("on_event"), scope), span.open():
            try:
                # To the outer run's hooks this task does not come from outside.
                message = await _screened(scope, target, message, own_guards)
                target.begin(message)
                return await within(own.max_seconds, partial(target.perform, message))
            except TimedOut:
                return StopReason.timeout

    async with _kept_going(scope):
        try:
            with claimed(target, run), scope, run.waiting():
                stop = await work(span := StageSpan(scope, target))
                await span.finish(stop, first)
        except Suspended:
            if not run.status.over and (
                not outer.call or outer.call in run.activity.calls or outer.running_hooks
            ):
                raise
            stop = why_suspended(run)  # it runs in the background, so there is no caller to suspend
    return result_of(run, target, stop, its_events(), scope.key)


@asynccontextmanager
async def _kept_going(scope: Scope) -> AsyncIterator[None]:
    """A stage that a task of the user's own has started keeps its connections if the run ends first."""
    run = scope.run
    run.activity.stages.add(scope.key)
    run.resources.users += 1
    try:
        yield
    finally:
        run.activity.stages.discard(scope.key)
        await run.resources.release()


@contextmanager
def _heard_by(on_event: OnEvent | None, scope: Scope) -> Iterator[None]:
    if on_event is None:
        yield
        return
    log = scope.run.log
    listener = as_listener(scope.run, lambda event: is_under(event.key, scope.key) and on_event(event))
    log.listeners, log.stage_listeners = [*log.listeners, listener], [*log.stage_listeners, listener]
    try:
        yield
    finally:
        log.remove_listener(listener)


def _join_limits(scope: Scope, targets: Limits | None, callers: Limits | None) -> Limits:
    """Lay a stage's limits over the scope's. Returns those that the stage's own spending counts against."""
    own = layered(targets, callers)
    scope.caller_limits = layered(scope.caller_limits, callers)
    scope.limits = layered(scope.limits, own, scope.caller_limits)
    unset = {name: None for name in Limits.model_fields if name not in own.model_fields_set}
    return layered(own, scope.caller_limits).model_copy(update=unset)
