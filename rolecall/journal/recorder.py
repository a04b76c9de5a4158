"""Carries a live run's events to its store."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.database import Busy, without_waiting
from rolecall.journal.events import Event
from rolecall.journal.store import Store, Writer
from rolecall.limits import GRACE

T = TypeVar("T")
_FROZEN = 1.0  # seconds. A write that takes longer may mean that this process was suspended.
_MOST_CHECKS = 3  # after one write, so that a database that is always slow still lets the run go on


async def call_database(job: Callable[[], T], *, remote: bool, deadline: float = math.inf) -> T:
    """A local database answers faster than a thread starts. A remote or locked one must not hold up the loop."""
    if not remote:
        with suppress(Busy), without_waiting():
            return job()
    with anyio.CancelScope(shield=True, deadline=max(deadline, anyio.current_time()) + GRACE):
        return await anyio.to_thread.run_sync(job, abandon_on_cancel=True)
    raise JournalError(
        "The journal is locked or out of reach, and the run's max_seconds has run out. "
        "Resume the run when the journal answers again."
    )


async def call_store(store: Store, method: Callable[..., T], *args: Any) -> T:
    return await call_database(partial(method, *args), remote=store.remote, deadline=store.deadline)


class Recorder:
    """Encodes events as they happen, since their values may change later, and writes them in batches."""

    def __init__(self, store: Store, writer: Writer, codec: Codec) -> None:
        self.store, self.writer, self.codec = store, writer, codec
        self.summary: dict[str, Any] | None = None
        self.status: str | None = None  # what the run is released with
        self.has_written = False
        self._waiting: list[Event] = []
        self._failure: JournalError | None = None
        self._lock = anyio.Lock(fast_acquire=True)

    def add(self, event: Event) -> None:
        self._waiting.append(self.codec.encode_event(event))

    def flush_at_once(self) -> bool:
        """Store every event added so far, unless that would mean waiting."""
        if self.store.remote or self._lock.locked():
            return False
        with suppress(Busy), without_waiting():
            self._write(self._waiting, self.summary)
            self._take()
            return True
        return False

    async def flush(self) -> None:
        """Return once every event added so far is stored."""
        if self.flush_at_once():
            return
        began = time.monotonic()
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if self._failure:  # the events that were under way then may be missing
                    raise self._failure
                try:
                    await call_store(self.store, self._write, *self._take())
                    await self._check_owner_if_frozen(began)
                except JournalError as error:
                    self._failure = error
                    raise

    async def _check_owner_if_frozen(self, since: float) -> None:
        """The run may have been taken over after the database answered. That goes for the check's answer too."""
        for _ in range(_MOST_CHECKS):
            if time.monotonic() - since <= _FROZEN:
                return
            since = time.monotonic()
            await call_store(self.store, self.writer.append, ())

    def _take(self) -> tuple[list[Event], dict[str, Any] | None]:
        batch, self._waiting, summary, self.summary = self._waiting, [], self.summary, None
        return batch, summary

    def _write(self, batch: list[Event], summary: dict[str, Any] | None) -> None:
        if batch:
            self.writer.append(batch, summary and self.codec.encode(summary))
            self.has_written = True
