"""How concurrent work fails, and how it is suspended."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self

import anyio

from rolecall.runtime.lines import new_line, parked


class Suspended(BaseException):
    """Unwinds work that cannot go on in this process, because it needs a person's answer or hit a limit.

    Not an Exception, so that users' `except Exception` does not take it for a failure.
    """


def leaf_error(error: BaseException) -> BaseException:
    """The error inside a task group's wrapping; a real failure comes before a suspension."""
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(Exception) or error).exceptions[0]
    return error


class TaskGroup:
    """A task group that raises the first failure unwrapped, and lets the others finish when one is suspended."""

    def __init__(self) -> None:
        self._group = anyio.create_task_group()
        self._error: BaseException | None = None
        self.suspended = False
        self._running = 0  # tasks, with the block's own
        self._late: list[Callable[[], None]] = []

    async def __aenter__(self) -> Self:
        await self._group.__aenter__()
        self._running += 1
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._running -= 1
        with parked():
            if error is not None and not self._caught(error):
                await self._group.__aexit__(kind, error, traceback)
            else:
                await self._group.__aexit__(None, None, None)
        if self._error:
            raise self._error
        if self._late:
            self._group, late, self._late = anyio.create_task_group(), self._late, []
            async with self:
                for start in late:
                    start()
        if self.suspended:
            raise Suspended

    def start(self, job: Callable[..., Awaitable[object]], *args: Any) -> None:
        if self._running:
            self._running += 1
            self._group.start_soon(self._guard, job, args)
        else:  # the last task has just ended, and on trio that has closed the group
            self._late.append(partial(self.start, job, *args))

    async def _guard(self, job: Callable[..., Awaitable[object]], args: tuple[Any, ...]) -> None:
        try:
            with new_line():
                await job(*args)
        except BaseException as error:
            if not self._caught(error):
                raise
        finally:
            self._running -= 1

    def _caught(self, error: BaseException) -> bool:
        error = leaf_error(error)
        if isinstance(error, Suspended):
            self.suspended = True
        elif isinstance(error, anyio.get_cancelled_exc_class()):
            return False
        else:
            self._error = self._error or error
            self._group.cancel_scope.cancel()
        return True
