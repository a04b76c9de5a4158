"""What a resumed run has on record, and how much of it has been played."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rolecall.journal.events import (
    RESULT_KINDS,
    Data,
    Event,
    EventKind,
    is_under,
    outermost_of,
    parent_of,
)
from rolecall.runtime.lines import Lines
from rolecall.runtime.replay.checkpoints import Checkpointer
from rolecall.runtime.replay.comparing import Comparer
from rolecall.runtime.replay.order import Order
from rolecall.runtime.replay.sorting import SortedEvents
from rolecall.runtime.replay.spare_replies import SpareReplies
from rolecall.runtime.resources import Resources
from rolecall.runtime.status import Status


@dataclass
class Playback:
    """What the logs of one run share."""

    checkpointer: Checkpointer
    status: Status
    resources: Resources
    lines: Lines
    comparer: Comparer
    end: Event  # the last one on record
    read_only: bool = False  # this is `replay`, so nothing new may happen
    takes_new_messages: bool = False  # what the code says now replaces the recorded message
    abandoned: dict[str, float] = field(default_factory=dict)  # see `abandoned_calls`
    standing_errors: dict[str, Data] = field(default_factory=dict)  # see `standing_errors`
    spare_replies: SpareReplies = field(default_factory=SpareReplies)
    # Each call of a `finally` block that a resume set aside: its outermost turn or step, and its digest.
    cleanup_calls: set[tuple[str, str]] = field(default_factory=set)
    forked_at: int = -1  # calls that were under way at this seq belong to the parent run, and are simply made


class Record:
    """Answers questions about the events after a checkpoint. `ReplayLog` plays them."""

    def __init__(self, found: SortedEvents, order: Order, playback: Playback) -> None:
        self.playback, self._found, self._order = playback, found, order
        self._notes, self._starts = found.notes, found.starts
        self._ordered, self._index = found.ordered, order.index
        # The keys of the calls that never ended, and that the code has not come to yet.
        self._open_ahead = {key for key, starts in found.starts.items() if self._is_open(starts[-1])}

    @property
    def drained(self) -> bool:
        return self._order.drained

    @property
    def next_event(self) -> Event:
        return self.playback.end if self.drained else self._ordered[self._order.head]

    @property
    def deliveries(self) -> list[tuple[Event, str]]:
        """The messages whose senders' code is skipped, each with the label of the part that took it."""
        return self._found.deliveries

    def has(self, kind: EventKind, key: str) -> bool:
        return (kind, key) in self._index

    def peek(self, kind: EventKind, key: str) -> Event | None:
        return self._ordered[self._index[kind, key]] if self.has(kind, key) else None

    def is_played(self, event: Event) -> bool:
        return self._order.done[self._index[event.kind, event.key]]

    def note(self, key: str) -> Event | None:
        return self._notes.get(key)

    def has_hooks(self, key: str) -> bool:
        return key in self._found.hook_starts

    def has_task(self, key: str) -> bool:
        return key in self._found.own_tasks

    def follows(self, key: str) -> bool:
        """Whether a call is an unfinished delegate, whose code runs again on this same log."""
        return key in self._found.delegates and key in self._starts

    def unchecked_result(self, key: str) -> Event | None:
        """What a tool gave, if that was stored and its hooks never finished."""
        stored = self._notes.get(key)
        is_open = key in self._starts and not self.has("tool_result", key)
        return stored if stored and stored.kind == "unchecked_result" and is_open else None

    def starts(self, key: str) -> int:
        """How many times the call with this key was started."""
        return len(self._starts.get(key, ()))

    def last_start(self, key: str) -> Event | None:
        return self._starts[key][-1] if key in self._starts else None

    def was_asked_about(self, key: str) -> bool:
        """Whether a person has been asked what became of a call, since it was last started."""
        return bool(self._found.inside.get(f"{key}?{self.starts(key)}"))

    def was_made_by_older_release(self, key: str, digest: Callable[[], str]) -> bool:
        start = self.last_start(key)
        is_older = start and start.seq < self.playback.comparer.older_before and self.has("tool_result", key)
        return bool(start and is_older and start.digest == digest())

    def was_noted_by_first_release(self, key: str) -> bool:
        return key in self._notes and self._notes[key].seq < self.playback.comparer.first_release_before

    def step_ran_in_first_release(self, key: str) -> bool | None:
        """None if that release has recorded nothing of the step."""
        first = self.peek("step_started", key) or self.peek("step_finished", key)
        if first and first.seq < self.playback.comparer.first_release_before:
            return first.kind == "step_started"
        return None

    @property
    def began_in_first_release(self) -> bool:
        return self.playback.comparer.first_release_before >= 0

    def _is_open(self, start: Event) -> bool:
        return not self.has(RESULT_KINDS[start.kind], start.key)

    def has_more_in(self, place: str) -> bool:
        """Whether anything is on record inside a place that the code has not come to yet."""
        return any(self.still_to_come(place)) or any(is_under(key, place) for key in self._open_ahead)

    def may_have_run(self, key: str, digest: str) -> bool:
        """Whether a call with no recorded result was started all the same."""
        start = self.last_start(key)
        was_cleanup = (outermost_of(key), digest) in self.playback.cleanup_calls
        return was_cleanup or bool(start and start.seq > self.playback.forked_at)

    def still_to_come(self, place: str) -> Iterator[Event]:
        """The events inside a place that have not been played yet."""
        order = self._order
        waiting = (self._ordered[i] for i in range(order.head, len(self._ordered)) if not order.done[i])
        return (event for event in waiting if is_under(event.key, place))

    def _was_given_up(self, key: str) -> bool:
        """Whether a time limit may have stopped the code on its way to this call."""
        ends = (event for event in self.still_to_come("") if event.kind == "timed_out")
        return key in self.playback.abandoned or any(is_under(key, parent_of(end.key)) for end in ends)
