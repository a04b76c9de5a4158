"""Calls a tool's function to its end. A generator has done none of its work when it is returned."""

from __future__ import annotations

import copy
import inspect
import io
import sys
import threading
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
    call, given_up = partial(function, *args, **kwargs), threading.Event()
    try:
        if is_blocking(function):
            # Items are read in the thread that made the iterator, which SQLite insists on.
            result = await current_scope().run.loop.call_user(lambda: _read_blocking(call(), given_up))
        else:
            result = call()
        return await _read(await result if inspect.isawaitable(result) else result, given_up)
    finally:
        given_up.set()


async def _read(value: Any, given_up: threading.Event) -> Any:
    sources: dict[int, Any] = {}
    _replace_iterators(value, lambda source: sources.setdefault(id(source), source))
    items: dict[int, Any] = {}
    for source in sources.values():
        if isinstance(source, AsyncIterator):
            found = await _async_items(source)
        elif isinstance(source, Generator):
            found = await current_scope().run.loop.call_user(_items, source, given_up)
        else:
            found = _items(source, given_up)
        items[id(source)] = await _read(found, given_up)
    return _replace_iterators(value, lambda source: items[id(source)]) if items else value


def _read_blocking(value: Any, given_up: threading.Event) -> Any:
    return _replace_iterators(value, lambda one: _items(one, given_up) if isinstance(one, Iterator) else one)


def _items(source: Iterator[Any], given_up: threading.Event) -> Any:
    """A thread cannot be stopped, but a generator can be left at its next item."""
    if isinstance(source, io.IOBase):
        with source:
            return source.read()
    items = []
    try:
        while not given_up.is_set():
            items.append(_read_blocking(next(source), given_up))
    except StopIteration as end:
        items += [] if end.value is None else [_read_blocking(end.value, given_up)]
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
