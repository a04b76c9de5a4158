"""Connections that outlast a run, for as long as an `async with server:` block or a run that began in one."""

from __future__ import annotations

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from rolecall.errors import ConfigError
from rolecall.runtime.resources import Opener, Resources
from rolecall.runtime.threads import EventLoop

T = TypeVar("T")


@dataclass
class _Kept:
    # It holds the connection in a task of its own, so one notebook cell can enter a block and another leave it.
    resources: Resources = field(default_factory=Resources)
    loop: EventLoop = field(default_factory=EventLoop)
    blocks: int = 0


# Not on the server, which is set-up: roles share it, and evaluations take its fingerprint.
_kept: dict[Hashable, _Kept] = {}


async def keep(server: Hashable, connect: Opener[object]) -> None:
    kept = _kept[server] = _kept_here(server) or _Kept()
    kept.blocks += 1
    try:
        await kept.resources.keep_open(server, connect)
    except BaseException:
        await let_go(server)
        raise


async def let_go(server: Hashable) -> None:
    kept = _kept[server]
    kept.blocks -= 1
    if not kept.blocks:
        del _kept[server]
        await kept.resources.release()


@asynccontextmanager
async def kept_or_new(server: Hashable, connect: Opener[T]) -> AsyncIterator[T]:
    if (kept := _kept_here(server)) is None:
        async with connect() as connected:
            yield connected
        return
    kept.resources.users += 1
    try:
        yield await kept.resources.keep_open(server, connect)
    finally:
        await kept.resources.release()


def _kept_here(server: Hashable) -> _Kept | None:
    if (kept := _kept.get(server)) and not kept.loop.is_here:
        raise ConfigError(
            f"{server!r} is kept open on another thread's event loop. "
            "Use `await run(...)` on that loop, or give this thread an MCPServer of its own."
        )
    return kept
