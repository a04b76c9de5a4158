"""A server's connections on one event loop, and how they are kept from one run to the next."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2
from anyio.lowlevel import RunVar

from rolecall.runtime.loop_end import at_loop_end

KEEP_ALIVE = 30.0  # seconds
_IDLE_POOLS = 4  # for each server
_IDLE_SERVERS = 8  # each key counts as a server, and a program may have one for each of its users
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_VARIABLES = (*_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES), "SSL_CERT_FILE", "SSL_CERT_DIR")
# Weak, or a loop that is dropped without being closed would never be collected.
_idle: RunVar[weakref.ref[IdleConnections]] = RunVar("rolecall_idle_connections")


@dataclass(eq=False)
class Pool:
    """An SDK client with a few connections of its own."""

    client: Any
    requests: int = 0
    last_used: float = 0
    is_from_earlier_run: bool = False
    # Until its first request has left, the SDK takes each through a thread, which would shuffle their order.
    has_sent: anyio.Event = field(default_factory=anyio.Event)

    async def note_sent(self, request: httpx2.Request) -> None:
        self.has_sent.set()

    def note_ended(self) -> None:
        self.has_sent.set()
        self.requests -= 1
        self.last_used = time.monotonic()

    @property
    def has_expired(self) -> bool:
        return not self.requests and time.monotonic() - self.last_used > KEEP_ALIVE


def _circumstances() -> tuple[object, ...]:
    """A pool is good only in the process that made it, and for the proxy and certificates that were set then."""
    return os.getpid(), *map(os.environ.get, _VARIABLES)


@dataclass
class Connections:
    """The pools on one event loop, and how many models use them."""

    pools: list[Pool] = field(default_factory=list)
    users: int = 0
    made_in: tuple[object, ...] = field(default_factory=_circumstances)

    async def discard_earlier(self) -> None:
        """Take out the pools of earlier runs, and close the idle ones. Each other is closed by its last request."""
        earlier = [pool for pool in self.pools if pool.is_from_earlier_run]
        self.pools[:] = [pool for pool in self.pools if not pool.is_from_earlier_run]
        await close_pools([pool for pool in earlier if not pool.requests])


class IdleConnections:
    """The connections on one event loop that no model is using, by server, with the longest idle first."""

    def __init__(self) -> None:
        self._by_server: dict[Hashable, Connections] = {}
        self._unwanted: list[Pool] = []
        self._is_closed = False

    def take(self, server: Hashable) -> Connections:
        """Those that were kept for the server, or else new ones."""
        kept = self._by_server.pop(server, None)
        if kept and kept.made_in == _circumstances() and not kept.pools[0].has_expired:
            for pool in kept.pools:
                pool.is_from_earlier_run = True
            return kept
        self._unwanted += kept.pools if kept else ()
        return Connections()

    async def put(self, server: Hashable, connections: Connections, *, keep: bool) -> None:
        """Take back a server's connections, and close all that are not worth keeping."""
        count = _IDLE_POOLS if keep and not self._is_closed else 0
        self._unwanted += connections.pools[count:]
        del connections.pools[count:]
        if connections.pools:
            self._by_server[server] = connections
        for other, idle in list(self._by_server.items()):
            if len(self._by_server) > _IDLE_SERVERS or idle.pools[0].has_expired:
                self._unwanted += self._by_server.pop(other).pools
        await close_pools(self._unwanted)

    async def aclose(self) -> None:
        self._is_closed = True
        while self._by_server:
            self._unwanted += self._by_server.popitem()[1].pools
        await close_pools(self._unwanted)


async def idle_connections() -> IdleConnections:
    """Those of the running event loop. They are closed when it ends."""
    reference = _idle.get(None)
    if (idle := reference() if reference else None) is None:
        _idle.set(weakref.ref(idle := IdleConnections()))
        await at_loop_end(idle.aclose)
    return idle


async def close_pools(pools: list[Pool]) -> None:
    """Close each, and take it out of the list."""
    while pools:
        with anyio.CancelScope(shield=True):
            await pools.pop().client.close()
