"""A task that belongs to no task group, for work that may outlive the task that started it."""

from __future__ import annotations

import asyncio
import contextvars
import sys
from collections.abc import Awaitable, Callable

import anyio

_running: set[asyncio.Task[None]] = set()  # asyncio itself holds a task only weakly


class BackgroundTask:
    """The job must not raise, since there is nobody to raise to."""

    def __init__(self, job: Callable[[], Awaitable[object]]) -> None:
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()
        if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
            _running.add(task := asyncio.get_running_loop().create_task(self._run(job)))
            task.add_done_callback(_running.discard)
        else:
            sys.modules["trio"].lowlevel.spawn_system_task(self._run, job, context=contextvars.copy_context())

    async def _run(self, job: Callable[[], Awaitable[object]]) -> None:
        try:
            with self._scope:
                await job()
        finally:
            self._ended.set()

    def cancel(self) -> None:
        self._scope.cancel()

    async def wait(self) -> None:
        """Wait for its end, even if the caller is being cancelled."""
        with anyio.CancelScope(shield=True):
            await self._ended.wait()
