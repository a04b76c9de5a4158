"""Remembers a tool's results."""

from __future__ import annotations

import copy
import dataclasses
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any

import anyio
from pydantic import BaseModel

from rolecall.errors import ConfigError


class Cache:
    """Keeps a tool's results, so that a call with the same arguments is not run again.

    Use it as `@tool(cache=Cache(ttl=60))`. It keeps the `size` results last used, each for `ttl` seconds, and
    lasts as long as the tool object. Identical calls at the same time run once, and errors are not kept.
    """

    def __init__(self, ttl: float | None = None, size: int = 1024) -> None:
        if size < 1 or (ttl is not None and ttl <= 0):
            raise ConfigError("A Cache needs a size of at least 1, and a ttl above 0 or None.")
        self.ttl, self.size = ttl, size
        self._results: OrderedDict[Any, tuple[float, Any]] = OrderedDict()
        self._under_way: dict[Any, anyio.Event] = {}
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._results.clear()

    async def _get(self, key: Any, compute: Callable[[], Awaitable[Any]]) -> tuple[Any, bool]:
        """The result, and whether it was remembered."""
        flight = key, threading.get_ident()  # an event belongs to one thread's loop
        while True:
            with self._lock:
                if key in self._results and (self.ttl is None or time.monotonic() < self._results[key][0]):
                    self._results.move_to_end(key)
                    return _own_copy(self._results[key][1]), True
            if flight not in self._under_way:
                break
            await self._under_way[flight].wait()
        self._under_way[flight] = anyio.Event()
        try:
            value = await compute()
            with self._lock:
                self._results[key] = time.monotonic() + (self.ttl or 0), _own_copy(value)
                self._results.move_to_end(key)
                while len(self._results) > self.size:
                    self._results.popitem(last=False)
            return value, False
        finally:
            self._under_way.pop(flight).set()


class Identity:
    """A key that equals only the key of the very same object, and keeps that object alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def key_of(value: Any) -> Hashable:
    """Arguments as a key. Their text would not do: it leaves out secrets and hidden fields."""
    if isinstance(value, BaseModel):
        return type(value), key_of(dict(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value), key_of([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, dict):
        return dict, frozenset((key_of(key), key_of(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return list, tuple(map(key_of, value))
    if isinstance(value, set):
        return set, frozenset(value)
    return (type(value), value) if isinstance(value, Hashable) else Identity(value)


def _own_copy(value: Any) -> Any:
    """So that one caller's changes to a result do not reach the next."""
    with suppress(Exception):
        return copy.deepcopy(value)
    return value
