"""Moves on the clock that timers, deadlines and `context.now()` go by."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from rolecall.clock import as_datetime, clock
from rolecall.errors import ConfigError


class MovableClock:
    """Between moves it goes on by itself. The `time` and `datetime` modules are left alone."""

    def now(self) -> datetime:
        return as_datetime(clock.now())

    def advance(self, seconds: float = 0, *, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds).total_seconds()
        if length < 0:
            raise ConfigError("The clock can only be moved forward.")
        clock.move(length)

    def advance_to(self, moment: datetime | None) -> None:
        """It takes a result's `due`."""
        if moment is None:
            raise ConfigError("There is no time to advance to: the run has no timer or deadline.")
        clock.move(max(moment.timestamp() - clock.now(), 0) + 1e-6)  # a datetime is rounded to that


@contextmanager
def time_travel(*, skip_waits: bool = False) -> Iterator[MovableClock]:
    """Give a test a clock that it can move forward, with `advance(days=2)` or `advance_to(result.due)`.

    It moves rolecall's timers, deadlines and `context.now()` in the whole process, and is put back at the end
    of the block. With `skip_waits`, each sleep passes at once, and so does a deadline whose signal or answer is
    not there.
    """
    ahead, skips_waits = clock.ahead, clock.skips_waits
    clock.skips_waits = skip_waits
    try:
        yield MovableClock()
    finally:
        clock.ahead, clock.skips_waits = ahead, skips_waits
