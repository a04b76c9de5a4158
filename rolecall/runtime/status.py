"""Whether a run may go on, and what it is busy with."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NoReturn

import anyio

from rolecall.journal.events import Event, is_under, places_around
from rolecall.limits import StopReason
from rolecall.runtime.tasks import Suspended, leaf_error


class Status:
    """The ways in which a run is brought to a stop."""

    def __init__(self) -> None:
        self.halted: StopReason | None = None
        self.failure: BaseException | None = None
        self.blamed: tuple[BaseException, str] | None = None  # the latest error, and the role or step it hit
        self.handing_over = False  # to another process, so the run pauses before its next call
        self.is_open = False  # from the start of its work until its end is recorded
        self.is_ending = False  # an error or a cancellation has passed an outermost turn
        self.over = False  # its helper tasks are stopped, and only work in the background may still go on
        self.cancel_scope = anyio.CancelScope()
        self._callers_exception = sys.exception()  # the run itself may be started in a `finally` block

    def handled_exception(self) -> BaseException | None:
        """The exception that the calling code is in a `finally` or `except` block for."""
        error = sys.exception()
        return None if error is None or error is self._callers_exception else leaf_error(error)

    def fail(self, error: BaseException) -> None:
        """End the run now, in a way that no role's code can catch."""
        self.failure = self.failure or error
        self.cancel_scope.cancel()

    def halt(self, reason: StopReason) -> NoReturn:
        """Let the calls under way finish, since they are paid for, and start no more."""
        self.halted = reason if reason is StopReason.blocked else self.halted or reason
        raise Suspended

    def check(self) -> None:
        if self.halted or self.failure:
            raise Suspended


@dataclass
class TimeLimit:
    key: str
    seconds: float
    work: anyio.CancelScope
    afterwards: ExitStack  # what is to be done once the timeout is on record
    recorded_stop: BaseException | None = None  # its cancellation, if a `time_up` event has been written
    # On resume: the first event after the recorded stop, and what is set once the work is stopped again.
    coming_stop: tuple[Event, anyio.Event] | None = None


class Activity:
    """The turns and calls under way. Checkpoints use it to find a moment when no role's code is running."""

    def __init__(self) -> None:
        self.turns_begun: Counter[str] = Counter()  # these two are by role
        self.open_turns: Counter[str] = Counter()
        self.waits: Counter[object] = Counter()  # by task: the calls and colleagues that it is waiting for
        self.calls: set[str] = set()  # the keys of the effects under way
        self.on_call_cancelled: dict[str, list[Callable[[], None]]] = {}  # by the call's key
        self.stages: set[str] = set()  # the keys of the joined runs under way
        self.delivered: set[int] = set()  # the seqs of the `put` events that a resume might deliver twice
        self.time_limits: dict[str, TimeLimit] = {}  # by place
        self.suspended_calls: set[str] = set()  # with the places around them
        self.suspended_places: set[str] = set()  # those whose code started a task that is suspended
        self.suspended_turns: dict[str, Callable[[], None]] = {}  # by key, how to end each after all
        self.put_off: list[tuple[str, Callable[[], None]]] = []  # by place; see `unless_paused`

    def time_limits_around(self, key: str) -> list[TimeLimit]:
        """Outermost first."""
        limits = self.time_limits
        return [limits[place] for place in places_around(key) if place in limits] if limits else []

    def expired_time_limits(self, key: str) -> list[TimeLimit]:
        """Those around a key that have cancelled their work, outermost first."""
        return [limit for limit in self.time_limits_around(key) if limit.work.cancel_called]

    def do_what_was_put_off(self, place: str) -> None:
        for entry in [entry for entry in self.put_off if is_under(entry[0], place)]:
            self.put_off.remove(entry)
            entry[1]()

    def close_turn(self, role: str) -> None:
        self.open_turns[role] -= 1
        if not self.open_turns[role]:
            del self.open_turns[role]
