"""Runs the application on uvicorn, for `rolecall serve`."""

from __future__ import annotations

import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import anyio
import uvicorn
from starlette.types import ASGIApp

from rolecall import ConfigError

_KEEP_ALIVE = 75  # seconds; longer than clients and proxies keep an idle connection, so that they close it


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port} ({error}). Check --host and --port."
        ) from None
    # Connections inherit this. Without it, each piece of a stream may wait for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def allow_many_connections() -> None:
    """A stream takes two files, one to the client and one to the model, and the usual limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard % 2**63, 65536)), hard))


async def serve(
    api: ASGIApp,
    listener: socket.socket,
    grace: float,
    on_ready: Callable[[], None],
    on_stop: Callable[[], None],
) -> None:
    """Until SIGTERM or Ctrl-C. `on_stop` is called at once, so that requests and runs share one grace period."""
    # No access log: it would hold the viewer's token.
    config = uvicorn.Config(
        api,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=int(grace) + 1,
    )
    server = uvicorn.Server(config)
    # When it has stopped, uvicorn raises the signal again, which must not cut the runs' last calls off.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)

    async def watch_for_a_stop() -> None:
        while not server.should_exit:
            await anyio.sleep(0.05)
        on_stop()

    on_ready()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch_for_a_stop)
        await server.serve([listener])
        tasks.cancel_scope.cancel()
