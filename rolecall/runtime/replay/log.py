"""Plays recorded events back to code that runs again, in the order in which they first happened."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from typing import NoReturn

import anyio
import anyio.lowlevel

from rolecall.errors import Diverged
from rolecall.journal.events import (
    RESULT_KINDS,
    USERS_CALLS,
    Data,
    Event,
    EventKind,
    is_result,
    is_under,
    parent_of,
    places_around,
)
from rolecall.messages import Message
from rolecall.runtime.event_log import EventLog
from rolecall.runtime.replay.checkpoints import Checkpointer
from rolecall.runtime.replay.divergence import divergence, doing, saying
from rolecall.runtime.replay.sorting import SortedEvents, changes_to_redo
from rolecall.runtime.resources import Resources
from rolecall.runtime.status import Status
from rolecall.runtime.tasks import Suspended

Publish = Callable[[Event], None]  # delivers a recorded message again
_PATIENCE = 5.0  # seconds that code may take, beyond what it took before, to reach the next event


def is_prompt(event: Event) -> bool:
    return event.kind == "model_call" or (event.kind == "hook_call" and event.name == "on_model")


class ReplayLog:
    """The events after a checkpoint. Work that the log lacks waits until all of it has been played.

    The events whose order matters form a queue, and each waits until it is at the head. What happened
    inside a tool or a hook is left out of the queue: that code does not run again, or else runs with a log
    of its own, which is `lenient` because such code need not be repeatable.
    """

    read_only = False  # this is `replay`, so nothing new may happen
    complete = False  # the recorded run ended by itself, so anything new is a change
    forked_at = -1  # calls that were under way at this seq belong to the parent run, and are simply made
    reworded_before = -1  # the prompts before this seq may have been worded otherwise
    _outer: ReplayLog | None = None  # of a hook's log: the log that must run out too before new work starts

    def __init__(
        self,
        events: list[Event],
        checkpointer: Checkpointer,
        log: EventLog,
        status: Status,
        resources: Resources,
        *,
        lenient: bool = False,
    ) -> None:
        self._checkpointer, self._log, self._status, self._resources = checkpointer, log, status, resources
        self._lenient, self._end = lenient, log.events[-1]
        found = SortedEvents(events)
        self._ordered, self._notes, self._inside = found.ordered, found.notes, found.inside
        self._starts, self._hook_starts = found.starts, found.hook_starts
        self._index = {(event.kind, event.key): index for index, event in enumerate(self._ordered)}
        self._hook_ends = {e.hook: index for index, e in enumerate(self._ordered) if "hook" in e.data}
        self._done = [False] * len(self._ordered)
        self._head = 0
        self._moved = time.monotonic()
        self._closed: dict[str, int] = {}  # by scope: its events before this index will never be reached
        self._waiters: dict[int, anyio.Event] = {}
        self._changes = deque(() if lenient else changes_to_redo(events))
        self._lost = False  # the code of a lenient log has gone another way
        self._unplayed: Counter[str] = Counter()  # the digests of a lenient log's tool calls

    @property
    def drained(self) -> bool:
        return self._head == len(self._ordered)

    @property
    def next_event(self) -> Event:
        return self._end if self.drained else self._ordered[self._head]

    def has(self, kind: EventKind, key: str) -> bool:
        return (kind, key) in self._index

    def peek(self, kind: EventKind, key: str) -> Event | None:
        return self._ordered[self._index[kind, key]] if self.has(kind, key) else None

    def note(self, key: str) -> Event | None:
        return self._notes.get(key)

    def has_hooks(self, key: str) -> bool:
        return key in self._hook_starts

    def unchecked_result(self, key: str) -> Event | None:
        """What a tool gave, if that was stored and its hooks never finished."""
        stored = self._notes.get(key)
        is_open = key in self._starts and not self.has("tool_result", key)
        return stored if stored and stored.kind == "unchecked_result" and is_open else None

    def starts(self, key: str) -> int:
        return len(self._starts.get(key, ()))

    def was_made_by_older_release(self, key: str, digest: Callable[[], str]) -> bool:
        start = self._starts[key][-1] if key in self._starts else None
        is_older = start and start.seq < self.reworded_before and self.has("tool_result", key)
        return bool(start and is_older and start.digest == digest())

    def withdraw_question(self, key: str) -> None:
        """Let the code do something else in place of a question that was never answered."""
        if key in self._starts and self._starts[key][-1].kind == "question" and not self.has("answer", key):
            self.take("question", key)
            del self._starts[key]

    def may_have_run(self, key: str, digest: str) -> bool:
        """Whether a call with no recorded result was started all the same, here or in another place."""
        starts = self._starts.get(key)
        return bool(starts and starts[-1].seq > self.forked_at) or (self._lost and self._unplayed[digest] > 0)

    def inside(self, key: str) -> ReplayLog | None:
        """The log for a tool call that is made again."""
        return self._nested(self._inside[key]) if self._inside.get(key) else None

    def inside_hooks(self, key: str) -> ReplayLog:
        """The log for hooks that run again. Unlike a tool, they may start before this log has run out."""
        nested = self._nested(self._inside.get(key, []))
        nested._outer, nested.read_only = self, self.read_only
        return nested

    def _nested(self, events: list[Event]) -> ReplayLog:
        nested = ReplayLog(events, self._checkpointer, self._log, self._status, self._resources, lenient=True)
        nested.forked_at, nested.reworded_before = self.forked_at, self.reworded_before
        calls = {e.key: e.digest for e in events if e.kind in USERS_CALLS and e.seq > self.forked_at}
        nested._unplayed.update(calls.values())
        return nested

    def take(self, kind: EventKind, key: str) -> Event | None:
        """Count an event as played, whether or not it is at the head, and return it."""
        index = self._index.get((kind, key))
        if index is None:
            return None
        self._done[index] = True
        if index == self._head:
            while not self.drained and self._done[self._head]:
                self._head += 1
            self._moved = time.monotonic()
            if waiter := self._waiters.pop(self._head, None):
                waiter.set()
            if self._waiters:
                self._check_head()
        return self._ordered[index]

    async def wait_until_next(self, kind: EventKind, key: str) -> Event | None:
        await self._wait_for(self._index.get((kind, key), len(self._ordered)))
        if self.read_only and not self.has(kind, key):
            self._stop_replay(f"has a new {kind.replace('_', ' ')} at {key}")
        return self.peek(kind, key)

    async def wait_until_drained(self) -> None:
        await self._wait_for(len(self._ordered))
        if self._outer:
            await self._outer.wait_until_drained()

    async def _wait_for(self, index: int, *, changes_upto: int | None = None) -> None:
        if self._head < index:
            self._check_head()
        while self._head < index:
            with anyio.move_on_after(_PATIENCE):
                await self._waiters.setdefault(index, anyio.Event()).wait()
            await anyio.lowlevel.checkpoint_if_cancelled()  # by the recorded timeout that came before
            if self._head < index and self._has_stalled():
                self._missed("never gets there")
        if self._status.failure:
            raise Suspended
        if changes_upto is None:
            changes_upto = self._ordered[index].seq if index < len(self._ordered) else self._end.seq
        self._redo_changes(changes_upto)

    def _redo_changes(self, upto: int) -> None:
        """Apply what tools and hooks changed in the state, since their code is skipped."""
        while self._changes and self._changes[0] <= upto:
            self._checkpointer.redo_changes(self._changes.popleft())

    def _has_stalled(self) -> bool:
        """Code gets twice the time that it first took to reach the head, and any time to connect."""
        if self._resources.connecting:
            self._moved = time.monotonic()
        head = self._ordered[self._head]
        before = reversed(self._log.events[: head.seq])
        last = next((e for e in before if e.role == head.role or e.kind == "run_resumed"), head)
        return time.monotonic() - self._moved >= _PATIENCE + 2 * (head.time - last.time)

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
        if not self.drained:
            head = self._ordered[self._head]
            # A task that the user started may outlive the scope that it was started in.
            places = ("",) if "~" in head.key else ("", *places_around(head.key))
            if any(self._closed.get(place, 0) > self._head for place in places):
                self._missed("goes past without it")

    def _missed(self, change: str) -> None:
        """The code will not reach the head. That is a divergence, unless the head is a call that never ended."""
        head = self._ordered[self._head]
        if head.kind in RESULT_KINDS and not self.has(RESULT_KINDS[head.kind], head.key):
            self.take(head.kind, head.key)
            self._check_head()
        else:
            self._diverge(head, change)

    async def play(
        self, kind: EventKind, key: str, request: Data, digest: str, publish: Publish
    ) -> Data | None:
        """An effect's recorded result, in its turn; or None, once the log has run out."""
        self._match(kind, key, request, digest)
        for message in self._unplayed_messages(key):
            await self._play_event(message, publish)
        result = self.peek(RESULT_KINDS[kind], key)
        if unchecked := self.unchecked_result(key):
            earlier = bisect_left(self._ordered, unchecked.after, key=lambda event: event.seq)
            await self._wait_for(earlier, changes_upto=unchecked.after - 1)
            return self._outcome(unchecked)
        if result is None:
            await self.wait_until_drained()
            if self.read_only:
                self._stop_replay(f"now {doing(kind, request)}", expected=key in self._starts)
            return None
        await self._play_event(result, publish)
        self._unplayed[digest] -= 1
        return self._outcome(result)

    def _unplayed_messages(self, key: str) -> Iterator[Event]:
        """What a tool or a call's hooks published."""
        for event in self._inside.get(key, ()):
            if self.has("message", event.key) and not self._done[self._index["message", event.key]]:
                yield event

    def publish_for_unfinished_hooks(self, key: str, publish: Publish) -> None:
        """These hooks run again on a log of their own, so this one must not wait for their messages."""
        for message in self._unplayed_messages(key):
            publish(message)
            self.take("message", message.key)

    async def _play_event(self, event: Event, publish: Publish) -> None:
        await self.wait_until_next(event.kind, event.key)
        if event.kind == "message":
            publish(event)
        self.take(event.kind, event.key)

    def _outcome(self, result: Event) -> Data:
        if "raised" in result.data:
            raise self._checkpointer.codec.decode_error(result.data)
        return result.data

    def hook_end(self, key: str, digest: str) -> Event | None:
        """The event with which a call's hooks finished, if they did."""
        start = self._hook_starts.get(key)
        if start and start.digest != digest and not self._may_be_reworded(start):
            self._diverge(start, "now gives them something else")
            self._hook_ends.pop(key, None)
        return self._ordered[self._hook_ends[key]] if key in self._hook_ends else None

    async def play_hooks(self, end: Event, calls: Collection[str], publish: Publish) -> Data:
        """Play all that finished hooks did, with the `calls` that they let through, and give their result."""
        for index in range(self._head, self._hook_ends[end.hook]):
            event = self._ordered[index]
            if not self._done[index] and (event.key in calls or parent_of(event.key) in calls):
                await self._play_event(event, publish)
        await self._play_event(end, publish)
        return self._outcome(end)

    def still_to_come(self, place: str) -> Iterator[Event]:
        """The events inside a place that have not been played yet."""
        waiting = (self._ordered[i] for i in range(self._head, len(self._ordered)) if not self._done[i])
        return (event for event in waiting if is_under(event.key, place))

    def _match(self, kind: EventKind, key: str, request: Data, digest: str) -> None:
        """Diverge at once if the journal has something else under this call's key."""
        if key not in self._starts:
            place = parent_of(key)
            if self.has("turn_finished", place):
                rest = self._ordered[self._head : self._index["turn_finished", place] + 1]
                other = next((event for event in rest if is_under(event.key, place)), self._end)
                self._diverge(other, f"now {doing(kind, request)}")
            return
        start = self._starts[key][-1]
        self.take(start.kind, key)
        if start.kind == kind and (start.digest == digest or self._may_be_reworded(start)):
            return
        # Another call may stand in for a model call that never ended. A tool may have had its effect.
        ended = self.has(RESULT_KINDS[start.kind], key)
        if ended or (start.kind != "model_call" and start.seq > self.forked_at):
            self._diverge(start, f"now {doing(kind, request, start.data if start.kind == kind else None)}")
        del self._starts[key]
        self._inside.pop(key, None)
        self._index.pop((RESULT_KINDS[start.kind], key), None)

    def _may_be_reworded(self, start: Event) -> bool:
        ours = start.kind == "question" and start.question["kind"] in ("plan", "human")
        return start.seq < self.reworded_before and (is_prompt(start) or ours)

    def message(self, key: str, message: Message) -> Event | None:
        """The recorded message, which stands even if the code now words it differently."""
        event = self.take("message", key)
        if event is None:
            if self.read_only and (self.complete or self.has("turn_finished", parent_of(key))):
                self._diverge(self.next_event, f"now {saying(message)}")
            return None
        recorded: Message = event.message
        if self._gist(recorded) != self._gist(message):
            if self.read_only and "edited" not in event.data:
                self._diverge(event, f"now {saying(message)}")
            return None if self._lost else event
        old, new = recorded.instruct_content, message.instruct_content
        # Prefer the code's own object: it has its private attributes, and its class may be newer.
        if new is not None and (type(old) is not type(new) or vars(old) == vars(new)):
            event.data["message"] = recorded.model_copy(update={"instruct_content": new})
        return event

    def _gist(self, message: Message) -> object:
        return self._checkpointer.codec.scrub(message.content), message.send_to, message.cause_by

    def _stop_replay(self, change: str, *, expected: bool = False) -> NoReturn:
        if self.complete and not expected:
            self._diverge(self._end, change)
        raise Suspended

    def _diverge(self, event: Event, change: str) -> None:
        if not self._lenient:
            self._status.fail(Diverged(divergence(event, change), event.seq))
            raise Suspended
        # Inside a call the order is given up, but a call that is made again unchanged still gets its result.
        self._lost, self._head, self._notes = True, len(self._ordered), {}
        self._index = {
            (kind, key): index
            for (kind, key), index in self._index.items()
            if kind == "message" or is_result(self._ordered[index])
        }
        for waiter in self._waiters.values():
            waiter.set()
