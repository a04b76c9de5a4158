"""`run`, `run_sync` and `stream`."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import anyio

from rolecall.errors import ConfigError
from rolecall.journal.events import Event, in_force, is_under
from rolecall.limits import Limits, StopReason, layered
from rolecall.messages import Message
from rolecall.observe.usage import usage_of
from rolecall.questions import Question
from rolecall.runtime.budget import Meter
from rolecall.runtime.lifecycle import (
    OnEvent,
    Runnable,
    add_listener,
    claimed,
    conduct,
    result_of,
    root_scope,
)
from rolecall.runtime.result import RunResult
from rolecall.runtime.run import Run
from rolecall.runtime.scope import TimedOut, current_scope, scope_if_any, within

if TYPE_CHECKING:
    from anyio.streams.memory import MemoryObjectReceiveStream

    from rolecall.journal.store import Writer

Journal = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    """The keywords of `run`."""

    llm: Any
    limits: Limits | None
    journal: Journal | None
    run_id: str | None
    deps: Any
    on_event: OnEvent | None
    on_question: Callable[[Question], Any] | None


async def run(
    target: Runnable, task: str | Message | None = None, **options: Unpack[RunOptions]
) -> RunResult:
    """Run a Role, Team or SOP on a task.

    `llm` serves every role without a model of its own, and `limits` overrides the target's. `journal`,
    a SQLite path or a Postgres URL, makes the run durable. Called inside a run, it joins that run,
    unless it is given a `journal` or `run_id` of its own.

    Raises `RunError` if a role's code raises or the model fails for good.
    """
    if scope_if_any() and not (options.get("journal") or options.get("run_id")):
        return await _join(target, task, options)
    return await start(target, task, options)


def run_sync(target: Runnable, task: str | Message | None = None, **options: Unpack[RunOptions]) -> RunResult:
    """`run`, for code that is not async."""
    try:
        anyio.get_cancelled_exc_class()
    except RuntimeError:
        pass
    else:
        raise ConfigError("run_sync would block the event loop that is running here. Use `await run(...)`.")
    return anyio.run(start, target, task, options)


def check_call(target: Any, options: Any) -> None:
    if isinstance(target, type) or not hasattr(target, "_perform"):
        hint = " Create one: add ()." if isinstance(target, type) or callable(target) else ""
        raise ConfigError(f"Expected a Role, Team or SOP to run, and got {target!r}.{hint}")
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(
            f"Unknown keyword {min(unknown)!r}. The keywords: {', '.join(RunOptions.__annotations__)}."
        )
    if options.get("llm") is not None and not hasattr(options["llm"], "complete"):
        raise ConfigError(f'llm= takes a model, such as OpenAIChat("name"), not {options["llm"]!r}.')
    if not isinstance(options.get("limits"), Limits | None):
        raise ConfigError(f"limits= takes Limits(...), not {options['limits']!r}.")


def _task(target: Runnable, task: Any) -> Message | None:
    if not isinstance(task, str | Message | None):
        raise ConfigError(f"A task is a text or a Message, not {type(task).__name__}.")
    return target._prepare(Message(task) if isinstance(task, str) else task)


def new_run(run_id: str | None, seed: str | None, options: RunOptions) -> Run:
    run = Run(run_id, seed)
    run.deps, run.on_question = options.get("deps"), options.get("on_question")
    return run


async def start(
    target: Runnable,
    task: str | Message | None,
    options: RunOptions,
    *,
    meta: dict[str, Any] | None = None,
    adjust: Callable[[Run], None] | None = None,
    on_result: Callable[[RunResult], None] | None = None,
    writer: Writer | None = None,
) -> RunResult:
    """Begin a run of its own. `meta` is stored with it, and `adjust` may change it before it starts.

    `writer` is the caller's claim on a run that the store has, with no events yet.
    """
    check_call(target, options)
    run = new_run(options.get("run_id"), None, options)
    if adjust:
        adjust(run)
    listeners, run.listeners = run.listeners, []  # they hear nothing until the run is sure to start
    given = options.get("limits")
    limits = layered(target._limits(), given)
    with claimed(target, run):
        message = _task(target, task)
        data = {"run_id": run.id, "seed": run.seed, "target": target._describe(), "task": message}
        run.emit("run_started", "", "", data | terms(limits, given))
        scope = root_scope(run, options.get("llm"), limits, given)

        async def go() -> RunResult:
            run.listeners = listeners
            add_listener(run, options.get("on_event"))
            for event in run.events:
                run.tell(event)
            return await conduct(scope, target, message, begin=True, on_result=on_result)

        if (journal := options.get("journal")) is None:
            return await go()
        from rolecall.runtime.storage import newly_stored

        async with newly_stored(journal, scope, target, meta or {}, writer):
            return await go()


def release() -> str:
    """Importing the package would import every layer above this one."""
    return str(sys.modules["rolecall"].__version__)


def terms(limits: Limits, given: Limits | None) -> dict[str, Any]:
    """Event data for what a run starts or resumes under."""
    return {
        "release": release(),
        "limits": {name: getattr(limits, name) for name in sorted(limits.model_fields_set)},
        "given": sorted(given.model_fields_set) if given else [],
    }


async def _join(target: Runnable, task: str | Message | None, options: RunOptions) -> RunResult:
    check_call(target, options)
    outer = current_scope(lambda: f"{target._describe()['name']}:{task}")
    run, scope = outer.run, outer.branch()
    recorded = scope.tape and scope.tape.note(scope.peek_key("joined"))
    first = recorded.seq if recorded else len(run.events)

    def its_events() -> list[Event]:
        return [event for event in in_force(run.events[first:]) if is_under(event.key, scope.key)]

    own = layered(target._limits(), options.get("limits"))
    scope.stage, scope.llm = scope.key, options.get("llm") or outer.llm or (outer.actor and outer.actor.llm)
    scope.given = layered(outer.given, options.get("limits"))
    scope.limits = layered(outer.limits, own, scope.given)
    scope.in_step = False
    own = layered(own, scope.given).model_copy(
        update={name: None for name in Limits.model_fields if name not in own.model_fields_set}
    )
    scope.meters = (*outer.meters, Meter(own, usage_of(its_events())))
    listener = options.get("on_event")

    def listen(event: Event) -> None:
        if listener and is_under(event.key, scope.key):
            listener(event)

    with claimed(target, run), scope:
        message = _task(target, task)
        scope.note("joined", target=target._describe())
        run.listeners = [*run.listeners, listen] if listener else run.listeners
        try:
            with run.waits(outer.role):
                target._begin(message)
                stop = await within(own.max_seconds, partial(target._perform, message))
        except TimedOut:
            stop = StopReason.timeout
        finally:
            run.listeners = [other for other in run.listeners if other is not listen]
    return result_of(run, target, stop, its_events(), scope.key)


class EventStream:
    """A run's events as they happen; then its `result`."""

    def __init__(self, events: MemoryObjectReceiveStream[Event]) -> None:
        self._events = events
        self._result: RunResult | None = None
        self._error: BaseException | None = None

    def __aiter__(self) -> EventStream:
        return self

    async def __anext__(self) -> Event:
        try:
            return await self._events.receive()
        except anyio.EndOfStream:
            pass
        error, self._error = self._error, None
        raise error or StopAsyncIteration

    @property
    def result(self) -> RunResult:
        if self._result is None:
            raise ConfigError("The result exists once the events have run out, or the block has been left.")
        return self._result


@asynccontextmanager
async def stream(
    target: Runnable, task: str | Message | None = None, **options: Unpack[RunOptions]
) -> AsyncIterator[EventStream]:
    """Run a target and yield its events, text deltas among them. Leaving the block early cancels the run."""
    send, receive = anyio.create_memory_object_stream[Event](math.inf)
    events = EventStream(receive)
    error: BaseException | None = None

    def keep(result: RunResult) -> None:
        events._result = result

    def listen(live: Run) -> None:
        live.listeners.append(send.send_nowait)
        live.wants_text = True

    async def produce() -> None:
        with send:
            try:
                if scope_if_any() and not (options.get("journal") or options.get("run_id")):
                    keep(await _join(target, task, {**options, "on_event": send.send_nowait}))
                else:
                    await start(target, task, options, adjust=listen, on_result=keep)
            except BaseException as caught:
                if isinstance(caught, anyio.get_cancelled_exc_class()):
                    raise
                events._error = caught

    with receive:
        async with anyio.create_task_group() as group:
            group.start_soon(produce)
            try:
                yield events
            except BaseException as caught:
                error = caught
            group.cancel_scope.cancel()
    if failure := error or events._error:
        raise failure
