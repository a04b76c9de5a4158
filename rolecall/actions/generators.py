"""Calls a tool's function to its end. A generator has done none of its work when it is returned."""

from __future__ import annotations

import copy
import inspect
import io
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from functools import partial
from typing import Any

import anyio.lowlevel
from pydantic import BaseModel

from rolecall.runtime.scope import current_scope
from rolecall.values import is_record, record_fields

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_DEEPEST = 50  # levels of a result that are searched


def is_blocking(function: Callable[..., Any]) -> bool:
    return not (inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function))


async def call_to_end(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What the function gives, with a list in place of each generator or other iterator in it, such as a cursor."""
    call, reader = partial(function, *args, **kwargs), _Reader()
    try:
        if is_blocking(function):
            # Items are read in the thread that made the iterator, which SQLite insists on.
            result = await current_scope().run.loop.call_user(lambda: reader.read_blocking(call()))
            if not inspect.isawaitable(result):
                return await reader.read_the_rest(result)
        else:
            result = call()
        return await reader.read(await result if inspect.isawaitable(result) else result)
    finally:
        reader.is_given_up = True


class _Reader:
    """Reads the iterators in one call's result."""

    def __init__(self) -> None:
        self.is_given_up = False
        self._has_left_async = False  # blocking code met an async iterator, which it cannot read

    async def read(self, value: Any) -> Any:
        sources: dict[int, Any] = {}
        _replace_iterators(value, lambda source: sources.setdefault(id(source), source))
        items = {key: await self._read_source(source) for key, source in sources.items()}
        return _replace_iterators(value, lambda source: items[id(source)]) if items else value

    async def read_the_rest(self, value: Any) -> Any:
        """For a value that blocking code has read as far as it can."""
        return await self.read(value) if self._has_left_async else value

    async def _read_source(self, source: Any) -> Any:
        if isinstance(source, AsyncIterator):
            return await self.read(await _async_items(source))
        if isinstance(source, Generator):
            return await self.read_the_rest(await current_scope().run.loop.call_user(self._items, source))
        return await self.read_the_rest(self._items(source))

    def read_blocking(self, value: Any) -> Any:
        return _replace_iterators(value, self._items_unless_async)

    def _items_unless_async(self, source: Any) -> Any:
        if isinstance(source, Iterator):
            return self._items(source)
        self._has_left_async = True
        return source

    def _items(self, source: Iterator[Any]) -> Any:
        """A thread cannot be stopped, but a generator can be left at its next item."""
        if isinstance(source, io.IOBase):
            with source:
                return source.read()
        items = []
        try:
            while not self.is_given_up:
                items.append(self.read_blocking(next(source)))
        except StopIteration as end:
            items += [] if end.value is None else [self.read_blocking(end.value)]
        finally:
            if isinstance(source, Generator):
                source.close()
        return items


async def _async_items(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    try:
        async for item in source:
            items.append(item)
            await anyio.lowlevel.checkpoint()  # one that never waits could not time out
    finally:
        if isinstance(source, AsyncGenerator):
            await source.aclose()
    return items


def _is_iterator(value: Any, *, is_inside: bool) -> bool:
    """Inside other data, an async iterator that is no generator is more likely a connection, and is left alone."""
    if isinstance(value, io.IOBase):
        return not isinstance(value, io.BytesIO | io.StringIO) and not value.closed and value.readable()
    if not isinstance(value, (Iterator, AsyncGenerator if is_inside else AsyncIterator)):
        return False
    # A MagicMock claims to be one, and never ends.
    return not isinstance(value, getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ()))


def _replace_iterators(value: Any, read: Callable[[Any], Any]) -> Any:
    """The value itself if `read` changes nothing in it, and else a copy."""
    if type(value) in _SCALARS:
        return value
    seen: dict[int, Any] = {}  # by id, since a value may hold one thing twice, or contain itself

    def replaced(item: Any, depth: int) -> Any:
        if type(item) in _SCALARS or depth > _DEEPEST:
            return item
        if id(item) not in seen:
            seen[id(item)] = item
            if _is_iterator(item, is_inside=depth > 0):
                seen[id(item)] = read(item)
            else:
                seen[id(item)] = _with_parts(item, lambda part: replaced(part, depth + 1))
        return seen[id(item)]

    return replaced(value, 0)


def _with_parts(value: Any, replaced: Callable[[Any], Any]) -> Any:
    changes = {key: new for key, old in _parts(value) if (new := replaced(old)) is not old}
    if not changes:
        return value
    if isinstance(value, dict):
        return {**value, **changes}
    if isinstance(value, list | tuple):
        items = [changes.get(index, item) for index, item in enumerate(value)]
        return items if isinstance(value, list) else getattr(value, "_make", tuple)(items)
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    record = copy.copy(value)
    for name, item in changes.items():
        object.__setattr__(record, name, item)  # it may be frozen
    return record


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    return list(record_fields(value).items()) if is_record(value) else []
