"""The time of day that deadlines and timers go by. A test can move it on."""

from __future__ import annotations

import time
from datetime import UTC, datetime

import anyio


class Clock:
    """Times are seconds since the epoch."""

    def __init__(self) -> None:
        self._ahead = 0.0
        self._sleepers: set[anyio.Event] = set()

    def now(self) -> float:
        return time.time() + self._ahead

    def move(self, seconds: float) -> None:
        self._ahead += seconds
        for sleeper in self._sleepers:
            sleeper.set()

    async def sleep(self, seconds: float) -> bool:
        """It ends early if the clock is moved, and then returns False."""
        self._sleepers.add(moved := anyio.Event())
        try:
            with anyio.move_on_after(seconds):
                await moved.wait()
            return not moved.is_set()
        finally:
            self._sleepers.discard(moved)


clock = Clock()


def as_datetime(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def time_text(moment: float) -> str:
    return f"{as_datetime(moment):%Y-%m-%d %H:%M:%S} UTC"
