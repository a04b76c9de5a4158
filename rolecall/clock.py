"""The time of day that deadlines and timers go by. A test can move it on."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import anyio

from rolecall.errors import ConfigError

LONGEST_WAIT = timedelta(days=36500).total_seconds()
_UNITS = {
    1: "s sec second seconds 秒",
    60: "m min minute minutes 分钟",
    3600: "h hour hours 小时",
    86400: "d day days 天",
    604800: "w week weeks 周",
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}


class Clock:
    """Times are seconds since the epoch."""

    def __init__(self) -> None:
        self.ahead = 0.0  # of the real time
        self.skips_waits = False  # in a test, whatever has a deadline and is not there at once comes too late
        self._sleepers: set[anyio.Event] = set()

    def now(self) -> float:
        return time.time() + self.ahead

    def move(self, seconds: float) -> None:
        self.ahead += seconds
        for sleeper in self._sleepers:
            sleeper.set()

    def has_reached(self, due: float | None) -> bool:
        """Whether a deadline has come. A clock that skips waits is first moved on to it."""
        if due is not None and self.skips_waits:
            self.move(max(due - self.now(), 0))
            return True
        return due is not None and due <= self.now()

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


def length_text(seconds: float) -> str:
    """In the largest unit that fits it exactly."""
    for unit, name in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= unit and seconds % unit == 0:
            return f"{seconds / unit:g} {name}"
    return f"{seconds:g} s"


def seconds_in(given: object, what: str) -> float:
    """A length of time, as a number of seconds, a timedelta or a text such as "2d" or "36 hours"."""
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(given, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)\s*(\w*)", given.strip().lower())):
        seconds = float(found[1]) * _SECONDS[found[2] or "s"] if found[2] in (*_SECONDS, "") else None
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not abs(seconds) < LONGEST_WAIT:
        raise ConfigError(
            f'{what} is seconds, or a text such as "2d" or "36h", of under 100 years, not {given!r}.'
        )
    return float(seconds)


def end_of_sleep(given: object) -> float:
    """It is a length of time from now, or else a date or a time, which is in UTC unless it has a zone."""
    moment = given
    if isinstance(given, str) and "-" in given[1:]:
        with suppress(ValueError):
            moment = datetime.fromisoformat(given.strip())
    if not isinstance(moment, date):
        return clock.now() + seconds_in(given, "A sleep that is not until a date such as 2027-01-31")
    moment = moment if isinstance(moment, datetime) else datetime(moment.year, moment.month, moment.day)
    return min(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), clock.now() + LONGEST_WAIT)
