"""Tells an MCP client that a served run is getting on, so that it can extend its timeout."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count

import anyio

from rolecall.journal.events import Event
from rolecall.runtime.tasks import TaskGroup

Report = Callable[[float, float | None, str], Awaitable[None]]  # progress, total, message

_HEARTBEAT = 10.0  # seconds, since one slow call can outlast a client's timeout


class _Listener:
    """It passes on only names. Prompts, arguments and results are not the client's to see."""

    wants_text = False

    def __init__(self) -> None:
        self.send, self.receive = anyio.create_memory_object_stream[str](math.inf)

    def __call__(self, event: Event) -> None:
        who = event.role or "The run"
        match event.kind:
            case "model_call":
                self.send.send_nowait(f"{who} is thinking.")
            case "tool_call":
                self.send.send_nowait(f"{who} is using {event.name}.")
            case "step_started":
                self.send.send_nowait(f"Step {event.step} has started.")


@asynccontextmanager
async def reporting_progress(report: Report) -> AsyncIterator[Callable[[Event], None]]:
    """Gives the run's `on_event`. All reports have been sent when the block is left."""
    listener = _Listener()

    async def send_reports() -> None:
        message = "Started."
        with suppress(anyio.EndOfStream):
            for number in count(1):  # The protocol wants a higher number each time.
                with suppress(Exception):  # A client that cannot be told is no reason to stop the run.
                    await report(number, None, message)
                with anyio.move_on_after(_HEARTBEAT):
                    message = await listener.receive.receive()

    with listener.receive:
        async with TaskGroup() as group:
            group.start(send_reports)
            with listener.send:
                yield listener
