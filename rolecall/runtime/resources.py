"""What a run keeps open until it ends: connections, servers and helper tasks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast

import anyio
import anyio.abc

from rolecall.runtime.background import BackgroundTask
from rolecall.runtime.tasks import leaf_error

T = TypeVar("T")
Opener = Callable[[], AbstractAsyncContextManager[T]]


@dataclass
class _Opening:
    ready: anyio.Event = field(default_factory=anyio.Event)
    value: object = None
    error: BaseException | None = None


class Resources:
    tasks: anyio.abc.TaskGroup  # there from the start of the run's work to its end

    def __init__(self) -> None:
        self.cleanups: list[Callable[[], Awaitable[object]]] = []
        self.users = 1  # the run, and each stage that may outlive it
        self._closing = anyio.Event()
        self._opened: dict[Hashable, _Opening] = {}
        self._singletons: dict[type, object] = {}
        self._helpers: set[anyio.CancelScope] | None = set()  # None once the run has ended

    def singleton(self, cls: type[T]) -> T:
        """The run's one instance of a class, in which a higher layer keeps what lasts as long as the run."""
        if cls not in self._singletons:
            self._singletons[cls] = cls()
        return cast(T, self._singletons[cls])

    @property
    def takes_helpers(self) -> bool:
        return self._helpers is not None

    def start_helper(self, job: Callable[[], Awaitable[object]]) -> anyio.CancelScope:
        """Start a task that is cancelled when the run ends."""
        scope, helpers = anyio.CancelScope(), self._helpers

        async def help() -> None:
            assert helpers is not None
            with scope:
                await job()
            helpers.discard(scope)

        if helpers is not None:
            helpers.add(scope)
            self.tasks.start_soon(help)
        return scope

    def stop_helpers(self) -> None:
        helpers, self._helpers = self._helpers, None
        for scope in helpers or ():
            scope.cancel()

    async def keep_open(self, key: Hashable, opener: Opener[T]) -> T:
        """Enter a context once and keep it to the end of the run, in a task of its own."""
        if key not in self._opened:
            self._opened[key] = opening = _Opening()
            holder = BackgroundTask(partial(self._hold, key, opener))

            async def close() -> None:
                if not opening.ready.is_set():
                    holder.cancel()
                await holder.wait()

            self.cleanups.append(close)
        opening = self._opened[key]
        if not opening.ready.is_set():
            await opening.ready.wait()
        if opening.error:
            raise opening.error
        return cast(T, opening.value)

    async def _hold(self, key: Hashable, opener: Opener[object]) -> None:
        opening = self._opened[key]
        try:
            if not self._closing.is_set():
                async with opener() as opening.value:
                    opening.ready.set()
                    await self._closing.wait()
        except Exception as error:
            opening.error = leaf_error(error)
            del self._opened[key]
        finally:
            opening.ready.set()

    async def release(self) -> None:
        """The last user closes everything."""
        self.users -= 1
        if self.users:
            return
        self._closing.set()
        with anyio.CancelScope(shield=True):
            for cleanup in self.cleanups:
                with suppress(Exception):  # the work is done, and its result matters more
                    await cleanup()
