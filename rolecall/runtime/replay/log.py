"""Plays recorded events back to code that runs again, in the order in which they first happened."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable
from typing import NoReturn

import anyio

from rolecall.errors import Diverged
from rolecall.journal.events import (
    RESULT_KINDS,
    Data,
    Event,
    EventKind,
    is_result,
    parent_of,
    places_around,
)
from rolecall.messages import Message
from rolecall.runtime.replay.divergence import divergence, doing, saying
from rolecall.runtime.replay.order import PATIENCE, Order
from rolecall.runtime.replay.record import Playback, Record
from rolecall.runtime.replay.sorting import OPTIONAL, Change, SortedEvents, position_of, split_changes
from rolecall.runtime.tasks import Suspended


class ReplayLog(Record):
    """The events after a checkpoint. Work that the log lacks waits until all of it has been played.

    What happened inside a tool or a hook is not part of the order: that code does not run again, or else runs
    with a log of its own.
    """

    _follows_delegates = True
    _keeps_recorded_words = True  # of a message that the code now words differently

    def __init__(self, events: list[Event], changes: list[Change], playback: Playback) -> None:
        follows = self._follows_delegates and not playback.read_only
        found = SortedEvents(events, playback.abandoned, follow_delegates=follows)
        order = Order(found.ordered, playback.lines, playback.resources, self._on_stuck)
        super().__init__(found, order, playback)
        self.read_only = playback.read_only
        self.complete = False  # the recorded run ended by itself, so anything new is a change
        self._inside = found.inside
        self._hook_ends = {e.hook: index for index, e in enumerate(self._ordered) if "hook" in e.data}
        now, self._deferred = split_changes(found, changes)
        self._changes = deque(now)
        self._closed: dict[str, int] = {}  # by scope: its events before this index will never be reached

    def withdraw_question(self, key: str) -> None:
        """Let the code do something else in place of a question, or a wait with no time, that is still open."""
        start = self.last_start(key)
        if (
            start
            and (start.kind == "question" or (start.kind == "wait" and start.due is None))
            and self._is_open(start)
            and key not in self.playback.abandoned
        ):
            self.take(start.kind, key)
            del self._starts[key]
            self._open_ahead.discard(key)

    def inside(self, key: str) -> ReplayLog | None:
        """The log for a call that is made again."""
        if self.follows(key):
            return self
        may_repeat_work = self._inside.get(key) or self.playback.cleanup_calls
        return type(self)(*self.record_of(key), self.playback) if may_repeat_work else None

    def record_of(self, key: str) -> tuple[list[Event], list[Change]]:
        """What happened inside a call or its hooks, for the log with which they run again."""
        return self._inside.get(key, []), self._deferred.pop(key, [])

    def never_again(self, key: str) -> None:
        """An unfinished call is not made again after all, so what it did to its roles stands."""
        for seq, label in self._deferred.pop(key, ()):
            self.playback.checkpointer.redo_changes(seq, label)
        if start := self.last_start(key):
            self.playback.checkpointer.redo_last_changes(start)

    def take(self, kind: EventKind, key: str) -> Event | None:
        """Count an event as played, whether or not it is at the head, and return it."""
        index = self._index.get((kind, key))
        if index is None:
            return None
        was_next = index == self._order.head
        if was_next:
            self._redo_changes(position_of(self._ordered[index]))
        self._order.take(index)
        if was_next and self._order.has_waiters:
            self._check_head()
        return self._ordered[index]

    def repeat_standing_error(self, key: str) -> None:
        """The code is about to do something new. If its turn had raised by then, and that stands, raise it again."""
        errors = self.playback.standing_errors
        if not errors or key in self._starts or key in self.playback.abandoned:
            return
        for turn in places_around(key):
            if turn in errors and not any(self.still_to_come(turn)):
                raise self.playback.checkpointer.codec.decode_error(errors[turn])

    async def wait_until_next(self, kind: EventKind, key: str) -> Event | None:
        if not self.has(kind, key):
            self.repeat_standing_error(key)
        await self._wait_for(self._index.get((kind, key), len(self._ordered)))
        if self.read_only and not self.has(kind, key):
            self._stop_replay(f"has a new {kind.replace('_', ' ')} at {key}")
        return self.peek(kind, key)

    async def wait_until_just_before(self, event: Event) -> None:
        """The event's own changes are not applied yet, since code that it came after has still to run."""
        position = position_of(event)
        await self._wait_for(self._order.first_from(position), changes_upto=position - 0.5)

    async def wait_until_played(self, event: Event) -> None:
        await self._wait_for(self._index[event.kind, event.key] + 1, changes_upto=-1)

    async def wait_until_drained(self) -> None:
        await self._wait_for(len(self._ordered))

    async def _wait_for(self, index: int, *, changes_upto: float | None = None) -> None:
        event = self._ordered[index] if index < len(self._ordered) else None
        if self._order.head < index:
            self._check_head()
            await self._order.wait_for(index, outlast_timers=changes_upto is None and _is_outcome(event))
        if self.playback.status.failure:
            raise Suspended
        if changes_upto is None:
            changes_upto = position_of(event) if event else self.playback.end.seq
        self._redo_changes(changes_upto)

    def _redo_changes(self, upto: float) -> None:
        """Apply what tools and hooks changed in the state, since their code is skipped."""
        while self._changes and self._changes[0][0] <= upto:
            self.playback.checkpointer.redo_changes(*self._changes.popleft())

    async def hold_for(self, place: str, keys: Iterable[tuple[EventKind, str]]) -> None:
        """The code at a place is about to go on, perhaps to one of these events, which cannot wait by themselves."""
        index = min((self._index[key] for key in keys if key in self._index), default=0)
        if index > self._order.head and next(self.still_to_come(place), None) is self._ordered[index]:
            await self._order.hold_until(index)
            if self._order.head == index:
                self._redo_changes(position_of(self._ordered[index]) - 0.5)

    async def wait_for_turn_end(self, turn: str, next_message: str) -> None:
        """Wait until it is time for a turn's last message, or else its end."""
        last: tuple[EventKind, str] = ("message", next_message)
        last = last if last in self._index else ("turn_finished", turn)
        self._closed[turn] = self._index.get(last, len(self._ordered))
        await self.wait_until_next(*last)

    def closed(self, key: str) -> None:
        """A scope has ended, so whatever is still recorded inside it will never be asked for."""
        if not self.drained:
            self._closed[key] = len(self._ordered)
            self._check_head()

    def _check_head(self) -> None:
        while not self.drained:
            head = self.next_event
            # A task that the user started may outlive the scope that it was started in.
            places = ("",) if "~" in head.key else ("", *places_around(head.key))
            is_passed = any(self._closed.get(place, 0) > self._order.head for place in places)
            if not is_passed or self._found.call_around(head.key):  # a delivery needs no code
                return
            self._missed("goes past without it")

    def _on_stuck(self) -> None:
        self._missed("never gets there")
        self._check_head()

    def _missed(self, change: str) -> None:
        """The code will not reach the head. That is a divergence, unless the head is a call that never ended."""
        head = self.next_event
        never_ended = head.kind in RESULT_KINDS and not self.has(RESULT_KINDS[head.kind], head.key)
        if never_ended or head.kind in OPTIONAL:
            self._order.take(self._order.head)
        else:
            self.diverge(head, change)

    async def play(self, kind: EventKind, key: str, request: Data, digest: str) -> Data | None:
        """An effect's recorded result, in its turn; or None, once it is time to perform it."""
        self._match(kind, key, request, digest)
        if unchecked := self.unchecked_result(key):
            await self.wait_until_just_before(unchecked)
            return self._outcome(unchecked)
        if result := self.peek(RESULT_KINDS[kind], key):
            await self.play_event(result)
            return self._outcome(result)
        if not self.follows(key):
            await self.wait_to_perform(key)
            if self.read_only:
                self._stop_replay(f"now {doing(kind, request)}", expected=key in self._starts)
        return None

    async def wait_to_perform(self, key: str) -> None:
        """Wait until work that has no recorded result may be done."""
        self.repeat_standing_error(key)
        # The user's own code gave this call up. It gets the time to do so again, since nothing else can.
        if seconds := self.playback.abandoned.get(key):
            await anyio.sleep(2 * seconds + PATIENCE)
        is_stranger = "~" in key and (bool(seconds) or not self.has_task(parent_of(key)))
        self._order.strangers += is_stranger
        try:
            await self.wait_until_drained()
        finally:
            self._order.strangers -= is_stranger

    async def play_event(self, event: Event) -> None:
        await self.wait_until_next(event.kind, event.key)
        self.take(event.kind, event.key)

    def _outcome(self, result: Event) -> Data:
        if "raised" in result.data:
            raise self.playback.checkpointer.codec.decode_error(result.data)
        return result.data

    def hook_end(self, key: str, digest: str, request: Data, next_call: str) -> Event | None:
        """The event with which a call's hooks finished, if they did."""
        start, comparer = self._found.hook_starts.get(key), self.playback.comparer
        if start and start.digest != digest and not comparer.may_be_reworded(start):
            call = self.last_start(next_call)
            if not (call and comparer.differs_only_in_keys(call, request)):
                self.diverge(start, "now gives them something else")
                self._hook_ends.pop(key, None)
        return self._ordered[self._hook_ends[key]] if key in self._hook_ends else None

    async def play_hooks(self, end: Event, calls: Collection[str]) -> Data:
        """Play the `calls` that finished hooks let through, and give the hooks' result."""
        for index in range(self._order.head, self._hook_ends[end.hook]):
            if not self._order.done[index] and self._ordered[index].key in calls:
                await self.play_event(self._ordered[index])
        await self.play_event(end)
        return self._outcome(end)

    def _match(self, kind: EventKind, key: str, request: Data, digest: str) -> None:
        """Diverge at once if the journal has something else under this call's key."""
        self._open_ahead.discard(key)
        if key not in self._starts:
            if self.has("turn_finished", parent_of(key)) and not self._was_given_up(key):
                other = next(self.still_to_come(parent_of(key)), self.playback.end)
                self.diverge(other, f"now {doing(kind, request)}")
            return
        start = self._starts[key][-1]
        self.take(start.kind, key)
        if start.kind == kind and self.playback.comparer.is_same(start, request, digest):
            return
        # Another call may stand in for a model call or a wait that never ended. A tool may have had its effect.
        loses_no_time = start.kind == "wait" and start.due in (None, request.get("due"))
        is_harmless = start.kind == "model_call" or loses_no_time or start.seq <= self.playback.forked_at
        if not (is_harmless and self._is_open(start)):
            self.diverge(start, f"now {doing(kind, request, start.data if start.kind == kind else None)}")
        for event in list(self.still_to_come(key)) if self.follows(key) else ():
            self.take(event.kind, event.key)
        del self._starts[key]
        self._inside.get(key, []).clear()
        self._index.pop((RESULT_KINDS[start.kind], key), None)

    def message(self, key: str, message: Message) -> Event | None:
        """The recorded message, which stands even if the code now words it differently."""
        event = self.take("message", key)
        if event is None:
            if self.read_only and (self.complete or self.has("turn_finished", parent_of(key))):
                self.diverge(self.next_event, f"now {saying(message)}")
            return None
        recorded: Message = event.message
        if self.playback.takes_new_messages and "edited" not in event.data:
            event.data["message"] = message.model_copy(update={"id": recorded.id})
            return event
        if not self.playback.comparer.is_same_message(recorded, message):
            if self.read_only and "edited" not in event.data:
                self.diverge(event, f"now {saying(message)}")
            return event if self._keeps_recorded_words else None
        old, new = recorded.instruct_content, message.instruct_content
        # Prefer the code's own object: it has its private attributes, and its class may be newer.
        if new is not None and (type(old) is not type(new) or vars(old) == vars(new)):
            event.data["message"] = recorded.model_copy(update={"instruct_content": new})
        return event

    def _stop_replay(self, change: str, *, expected: bool = False) -> NoReturn:
        if self.complete and not expected:
            self.diverge(self.playback.end, change)
        raise Suspended

    def diverge(self, event: Event, change: str) -> None:
        self.playback.status.fail(Diverged(divergence(event, change), event.seq))
        raise Suspended


def _is_outcome(event: Event | None) -> bool:
    return event is not None and (is_result(event) or event.kind in ("hook_result", "permission"))
