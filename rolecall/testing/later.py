"""Makes it a later day for the user's code, so that a date in a prompt shows as it would on a real resume."""

from __future__ import annotations

import datetime as dt
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from rolecall.testing.users_code import is_users_module

# Every part of a date and a time differs after this, and so does the day of the week.
LATER = dt.timedelta(days=400, hours=7, minutes=11, seconds=13)


class _StandIn(type):
    """The class of a class that passes for its base, whose instances it makes."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__mro__[1])

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.__mro__[1])

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        return cls.__mro__[1](*args, **keywords)

    def __get_pydantic_core_schema__(cls, source: object, handler: Callable[[type], Any]) -> Any:
        return handler(cls.__mro__[1])


def _now(tz: dt.tzinfo | None = None) -> dt.datetime:
    return dt.datetime.now(tz) + LATER


def _time() -> float:
    return time.time() + LATER.total_seconds()


def _at_that_time(function: Callable[[float], Any]) -> Callable[..., Any]:
    return lambda seconds=None: function(_time() if seconds is None else seconds)


def _module(real: ModuleType, replaced: dict[str, Any]) -> ModuleType:
    module = ModuleType(real.__name__)
    vars(module).update(vars(real) | replaced)
    return module


_DATETIME = {
    "date": _StandIn("date", (dt.date,), {"today": lambda: _now().date()}),
    "datetime": _StandIn(
        "datetime",
        (dt.datetime,),
        {"now": _now, "today": _now, "utcnow": lambda: _now(dt.UTC).replace(tzinfo=None)},
    ),
}
_TIME = {
    "time": _time,
    "time_ns": lambda: int(_time() * 1e9),
    "strftime": lambda form, when=None: time.strftime(form, when or time.localtime(_time())),
    **{name: _at_that_time(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
}
_STAND_INS: dict[int, Any] = {
    id(dt): _module(dt, _DATETIME),
    id(time): _module(time, _TIME),
    **{id(getattr(dt, name)): value for name, value in _DATETIME.items()},
    **{id(getattr(time, name)): value for name, value in _TIME.items()},
}

Clock = tuple[dict[str, Any], str, object]  # a module's namespace, a name in it, and its real value


def clocks_of(packages: frozenset[str]) -> list[Clock]:
    """The names under which the user's modules have imported a clock."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    namespaces = (vars(module) for module in modules if is_users_module(module.__name__, packages))
    return [(ns, name, value) for ns in namespaces for name, value in ns.items() if id(value) in _STAND_INS]


@contextmanager
def later(clocks: list[Clock]) -> Iterator[None]:
    for namespace, name, real in clocks:
        namespace[name] = _STAND_INS[id(real)]
    try:
        yield
    finally:
        for namespace, name, real in clocks:
            namespace[name] = real
