"""A run in progress: the parts that all of its scopes share."""

from __future__ import annotations

import math
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rolecall.errors import Diverged, JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.events import is_under
from rolecall.observe.usage import Usage
from rolecall.redaction import Secrets
from rolecall.runtime.answers import Questions
from rolecall.runtime.budget import Meter
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.event_log import EventLog
from rolecall.runtime.keys import Keyring
from rolecall.runtime.lines import Lines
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
    session: str | None = None  # if it is a turn of one
    outer_ids: tuple[str, ...] = ()  # of the runs whose code has led to this one
    takes_messages = False  # it was submitted, so others can send it some
    budgets: tuple[Budget, ...] = ()  # those that it shares with other runs
    checkpointer: Checkpointer | None = None  # only a stored run has one
    replay: ReplayLog | None = None  # only a resumed, replayed or forked run has one
    lines: Lines | None = None  # set together with `replay`
    deadline = math.inf  # when `max_seconds` runs out, on the loop's clock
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
        self.keyring = Keyring()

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

    @property
    def secrets(self) -> Secrets:
        return self.keyring.secrets()

    def add_secrets_of(self, *holders: object) -> None:
        self.keyring.add(holders)
        if self.checkpointer:  # it writes events at any time, so it must know at once
            self.keyring.secrets()

    def require_storable(self, value: object, what: str) -> None:
        if self.checkpointer:
            self.checkpointer.require_storable(value, what)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a wait whose end is recorded, as opposed to one of the user's own."""
        if isinstance(self.status.handled_exception(), Suspended):
            raise Suspended  # paused work has not ended, so its `finally` blocks may call nothing yet
        task, waits = self.loop.current_task(), self.activity.waits
        waits[task] += 1
        try:
            yield
        finally:
            waits[task] -= 1
            if not waits[task]:
                del waits[task]

    def give_up(self, place: str) -> None:
        """The work at a place has ended, so what was suspended inside it will never go on."""
        activity, pending = self.activity, self.questions.pending
        for key in [key for key in pending if is_under(key, place)]:
            del pending[key]
        for key in [key for key in activity.suspended_turns if is_under(key, place)]:
            activity.suspended_turns.pop(key)()
        activity.do_what_was_put_off(place)
        activity.suspended_places -= {key for key in activity.suspended_places if is_under(key, place)}

    async def flush(self) -> None:
        """Make all events so far durable. A resumed run writes nothing until it is live."""
        if self.log.recorder and self.is_live:
            with self._failing_with_the_store():
                await self.log.recorder.flush()
        if isinstance(self.status.failure, JournalError):
            raise Suspended

    def flush_soon(self) -> None:
        """`flush`, without waiting for a store that is remote or busy: other work could overtake the caller."""
        if self.log.recorder and self.is_live:
            with self._failing_with_the_store():
                if not self.log.recorder.flush_at_once():
                    self.resources.tasks.start_soon(self._flush_quietly)
        if isinstance(self.status.failure, JournalError):
            raise Suspended

    @contextmanager
    def _failing_with_the_store(self) -> Iterator[None]:
        try:
            yield
        except JournalError as error:
            self.log.recorder = None
            self.status.fail(error)

    async def _flush_quietly(self) -> None:
        with suppress(Suspended):
            await self.flush()
