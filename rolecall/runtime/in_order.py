"""Has some of a group of concurrent jobs take turns."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import anyio

from rolecall.runtime.lines import parked
from rolecall.runtime.scope import current_scope
from rolecall.runtime.tasks import Suspended

Job = Callable[[], Awaitable[None]]


class InOrder:
    """Jobs for `gather` that start in the order in which they were added, each when the others have ended.

    If one is suspended, as for an approval, so are all that come after it.
    """

    def __init__(self) -> None:
        self._ends: list[anyio.Event] = []
        self._is_stopped = False

    def add(self, job: Job) -> Job:
        earlier, end = list(self._ends), anyio.Event()
        self._ends.append(end)

        async def in_its_turn() -> None:
            try:
                await self._wait_for(earlier)
                await job()
            except BaseException:
                self._is_stopped = True
                raise
            finally:
                end.set()

        return in_its_turn

    async def _wait_for(self, earlier: list[anyio.Event]) -> None:
        if not earlier:
            return
        scope = current_scope()
        with scope.run.waiting():
            # A job that is on record starts where it first did. It may have had no turn to wait for then.
            if scope.replay and (first := next(scope.replay.still_to_come(scope.key), None)):
                await scope.replay.wait_until_next(first.kind, first.key)
                return
            with parked():
                for end in earlier:
                    await end.wait()
        if self._is_stopped:
            raise Suspended
