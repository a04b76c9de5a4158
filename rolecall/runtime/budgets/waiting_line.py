"""Waiting for something that another thread, or another event loop, brings about."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

import anyio

from rolecall.runtime.threads import call_soon_here


class Wakeup:
    """One task waits for it, and any thread may set it."""

    def __init__(self) -> None:
        self._event = anyio.Event()
        self._call_in_loop = call_soon_here()

    def set(self) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._call_in_loop(lambda: self._event.set())

    async def wait(self) -> None:
        """Return once it has been set since the last wait ended."""
        await self._event.wait()
        self._event = anyio.Event()


class WaitingLines:
    """A line of tasks for each key. Only the first in a line is woken, so a long line costs no more than a short."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._lines: dict[Hashable, list[Wakeup]] = {}

    def first(self, key: Hashable) -> Wakeup | None:
        with self._lock:
            return self._lines[key][0] if key in self._lines else None

    def wake_first(self, key: Hashable) -> None:
        if first := self.first(key):
            first.set()

    @contextmanager
    def joined(self, key: Hashable) -> Iterator[Wakeup]:
        """Stand in a line. The wakeup is set on reaching its head, and at each `wake_first` from then on."""
        wakeup = Wakeup()
        with self._lock:
            line = self._lines.setdefault(key, [])
            line.append(wakeup)
            if line[0] is wakeup:
                wakeup.set()
        try:
            yield wakeup
        finally:
            with self._lock:
                was_first = line[0] is wakeup
                line.remove(wakeup)
                if not line:
                    del self._lines[key]
                elif was_first:
                    line[0].set()
