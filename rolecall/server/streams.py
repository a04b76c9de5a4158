"""Server-sent events."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from urllib.parse import quote

from sse_starlette import EventSourceResponse

from rolecall import Runner
from rolecall.server.errors import ApiError, as_api_error
from rolecall.server.service import Service
from rolecall.utils import json_line

_STALLED = 60.0  # seconds for which a client may read nothing before it is dropped
_AT_SHUTDOWN = 25.0  # seconds in which a stream from workers may still end by itself


def frame(data: object, event: str = "", event_id: str = "") -> bytes:
    head = (f"id: {event_id}\n" if event_id else "") + (f"event: {event}\n" if event else "")
    return f"{head}data: {json_line(data)}\n\n".encode()


def event_stream(
    service: Service,
    run_id: str,
    frames: AsyncGenerator[bytes],
    on_error: Callable[[ApiError], bytes],
    grace: float | None = None,
) -> EventSourceResponse:
    """The status line is sent by the time that anything can fail, so an error is the stream's last frame."""

    async def guarded() -> AsyncGenerator[bytes]:
        try:
            async with aclosing(frames):
                async for each in frames:
                    yield each
        except Exception as error:
            yield on_error(as_api_error(error, is_open=service.runs.is_open))

    if grace is None:  # a Runner ends its streams, with the reply or an error, once its own grace is over
        grace = service.runs.grace + 1 if isinstance(service.runs, Runner) else _AT_SHUTDOWN
    return EventSourceResponse(
        guarded(), headers=run_header(run_id), sep="\n", send_timeout=_STALLED, shutdown_grace_period=grace
    )


def run_header(run_id: str) -> dict[str, str]:
    return {"X-Run-Id": quote(run_id)}
