"""What a run keeps open until it ends: connections, servers and helper tasks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from typing import TypeVar, cast

import anyio
import anyio.abc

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
        self.connecting = 0  # how many contexts `keep_open` is still entering
        self._closing = anyio.Event()
        self._opened: dict[Hashable, _Opening] = {}
        self._singletons: dict[type, object] = {}

    def singleton(self, cls: type[T]) -> T:
        """The run's one instance of a class, in which a higher layer keeps what lasts as long as the run."""
        if cls not in self._singletons:
            self._singletons[cls] = cls()
        return cast(T, self._singletons[cls])

    async def keep_open(self, key: Hashable, opener: Opener[T]) -> T:
        """Enter a context once and keep it to the end of the run, in a task of its own."""
        if key not in self._opened:
            self._opened[key] = _Opening()
            self.connecting += 1
            self.tasks.start_soon(self._hold, key, opener)
        opening = self._opened[key]
        if not opening.ready.is_set():
            await opening.ready.wait()
        if opening.error:
            raise opening.error
        return cast(T, opening.value)

    async def _hold(self, key: Hashable, opener: Opener[object]) -> None:
        opening, closed = self._opened[key], anyio.Event()

        async def close() -> None:
            if not opening.ready.is_set():
                scope.cancel()
            await closed.wait()

        self.cleanups.append(close)
        with anyio.CancelScope(shield=True) as scope:
            try:
                if not self._closing.is_set():
                    async with opener() as opening.value:
                        self.connecting -= 1
                        opening.ready.set()
                        await self._closing.wait()
            except Exception as error:
                opening.error = leaf_error(error)
                del self._opened[key]
            finally:
                self.connecting -= not opening.ready.is_set()
                opening.ready.set()
                closed.set()

    async def close(self) -> None:
        self._closing.set()
        with anyio.CancelScope(shield=True):
            for cleanup in self.cleanups:
                with suppress(Exception):  # the work is done, and its result matters more
                    await cleanup()
