"""A run in progress: the parts that all of its scopes share."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from rolecall.errors import Diverged, JournalError
from rolecall.journal.codec import Codec
from rolecall.observe.usage import Usage
from rolecall.redaction import secrets_of
from rolecall.runtime.answers import Questions
from rolecall.runtime.budget import Meter
from rolecall.runtime.event_log import EventLog
from rolecall.runtime.resources import Resources
from rolecall.runtime.status import Activity, Status
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.threads import EventLoop

if TYPE_CHECKING:
    from rolecall.runtime.replay.checkpoints import Checkpointer
    from rolecall.runtime.replay.log import ReplayLog


def new_run_id() -> str:
    return os.urandom(6).hex()


class Run:
    deps: object = None
    checkpointer: Checkpointer | None = None  # only a stored run has one
    replay: ReplayLog | None = None  # only a resumed, replayed or forked run has one
    past_usage: Usage | None = None  # what it had used when this process took it up
    pace: Callable[[str], Awaitable[None]] | None = None  # `explore` delays effects through this

    def __init__(self, run_id: str | None = None, seed: str | None = None) -> None:
        self.id, self.seed = run_id or new_run_id(), seed or os.urandom(8).hex()
        self.loop = EventLoop()
        self.status = Status()
        self.activity = Activity()
        self.log = EventLog(self.status)
        self.questions = Questions(self.loop, self.status)
        self.resources = Resources()
        self.role_meters: dict[str, Meter] = {}

    @property
    def is_live(self) -> bool:
        """False while a resumed run is still going through what its journal holds."""
        return self.replay is None or (self.replay.drained and not isinstance(self.status.failure, Diverged))

    @property
    def is_stored(self) -> bool:
        return self.checkpointer is not None

    @property
    def codec(self) -> Codec | None:
        """A stored run's, which knows the keys to blank."""
        return self.checkpointer.codec if self.checkpointer else None

    def add_secrets_of(self, holder: object) -> None:
        if self.checkpointer:
            self.checkpointer.codec.secrets.update(secrets_of(holder))

    def require_storable(self, value: object, what: str) -> None:
        if self.checkpointer:
            self.checkpointer.require_storable(value, what)

    async def flush(self) -> None:
        """Make all events so far durable. A resumed run writes nothing until it is live."""
        if self.log.recorder and self.is_live:
            try:
                await self.log.recorder.flush()
            except JournalError as error:
                self.log.recorder = None
                self.status.fail(error)
                raise Suspended from None
        if isinstance(self.status.failure, JournalError):
            raise Suspended

    async def flush_result(self) -> None:
        """Store a result. A remote store is not waited for, or other work could overtake the caller."""
        recorder, status = self.log.recorder, self.status
        if recorder and recorder.store.remote and not (status.failure or status.over):
            self.resources.tasks.start_soon(self._flush_quietly)
        else:
            await self.flush()

    async def _flush_quietly(self) -> None:
        with suppress(Suspended):
            await self.flush()
