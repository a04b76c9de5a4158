"""Calls a tool's function to its end. A generator has done none of its work when it is returned."""

from __future__ import annotations

import inspect
import io
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from functools import partial
from typing import Any

import anyio.lowlevel

from rolecall.runtime.scope import current_scope


def is_blocking(function: Callable[..., Any]) -> bool:
    return not (inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function))


async def call_to_end(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What the function gives. For a generator or another iterator, such as a cursor, the list of its items."""
    loop, call, given_up = current_scope().run.loop, partial(function, *args, **kwargs), threading.Event()
    try:
        # Blocking items are read in the thread that made the iterator, which SQLite insists on.
        result = await loop.call_user(lambda: _items(call(), given_up)) if is_blocking(function) else call()
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, Generator):
            return await loop.call_user(_items, result, given_up)
        return await _async_items(result) if isinstance(result, AsyncIterator) else _items(result, given_up)
    finally:
        given_up.set()


def _items(result: Any, given_up: threading.Event) -> Any:
    """A thread cannot be stopped, but a generator can be left at its next item."""
    if not isinstance(result, Iterator) or isinstance(result, io.BytesIO | io.StringIO):
        return result
    if isinstance(result, io.IOBase):
        with result:
            return result.read()
    items = []
    try:
        while not given_up.is_set():
            items.append(next(result))
    except StopIteration as end:
        items += [] if end.value is None else [end.value]
    finally:
        if isinstance(result, Generator):
            result.close()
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
