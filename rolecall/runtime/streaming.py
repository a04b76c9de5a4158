"""`stream`: a run's events as they happen."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Generic, Unpack

import anyio

from rolecall.errors import ConfigError
from rolecall.journal.events import Event
from rolecall.messages import Message
from rolecall.runtime.background import BackgroundTask
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult
from rolecall.runtime.run import Run
from rolecall.runtime.runner import join, start_separate_run, would_join
from rolecall.runtime.target import Out, Runnable

if TYPE_CHECKING:
    from anyio.streams.memory import MemoryObjectReceiveStream


class EventStream(Generic[Out]):
    """A run's events as they happen; then its `result`."""

    def __init__(self, events: MemoryObjectReceiveStream[Event]) -> None:
        self._events = events
        self._result: RunResult[Out] | None = None
        self._error: BaseException | None = None

    def __aiter__(self) -> EventStream[Out]:
        return self

    async def __anext__(self) -> Event:
        try:
            return await self._events.receive()
        except anyio.EndOfStream:
            pass
        error, self._error = self._error, None
        raise error or StopAsyncIteration

    @property
    def result(self) -> RunResult[Out]:
        if self._result is None:
            raise ConfigError("The result exists once the events have run out, or the block has been left.")
        return self._result


@asynccontextmanager
async def stream(
    target: Runnable[Out], task: str | Message | None = None, **options: Unpack[RunOptions]
) -> AsyncIterator[EventStream[Out]]:
    """Run a target, and give its events as they happen, including each piece of a reply as it is written.

    Write `async with stream(role, task) as events`, and loop over `events` with `async for`. Afterwards,
    `events.result` is the `RunResult`. Leaving the block early cancels the run. The keywords are those of
    `run`.
    """
    send, receive = anyio.create_memory_object_stream[Event](math.inf)
    events = EventStream[Out](receive)

    def keep(result: RunResult) -> None:
        events._result = result

    def listen(run: Run) -> None:
        run.log.listeners.append(send.send_nowait)
        run.log.wants_text = True

    async def produce() -> None:
        with send:
            try:
                if would_join(options):
                    keep(await join(target, task, {**options, "on_event": send.send_nowait}))
                else:
                    await start_separate_run(target, task, options, adjust=listen, on_result=keep)
            except BaseException as caught:
                if isinstance(caught, anyio.get_cancelled_exc_class()):
                    raise
                events._error = caught

    # The block may be entered in one task and left in another, as when a generator holds it.
    producer = BackgroundTask(produce)
    with receive:
        try:
            yield events
        finally:
            producer.cancel()
            await producer.wait()
    if events._error:
        raise events._error
