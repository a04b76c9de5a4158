"""Slow first-time work, such as importing an SDK, kept off the event loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import anyio
import anyio.lowlevel

from rolecall.runtime.threads import in_thread

_done: set[Hashable] = set()
_lock: anyio.lowlevel.RunVar[anyio.Lock] = anyio.lowlevel.RunVar("rolecall_loading")


async def load_once(what: Hashable, load: Callable[[], object]) -> None:
    """Call `load` in a thread, unless this process has loaded `what` already."""
    if what in _done:
        return
    if (lock := _lock.get(None)) is None:
        _lock.set(lock := anyio.Lock())
    async with lock:  # or each of a thousand first calls would start a thread
        if what not in _done:
            await in_thread(load)
            _done.add(what)
