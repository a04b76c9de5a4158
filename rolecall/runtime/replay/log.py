"""Plays recorded events back to code that runs again, in the order in which they first happened."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import anyio
import anyio.lowlevel

from rolecall.errors import Diverged
from rolecall.journal.events import RESULT_KINDS, USERS_CALLS, Event, is_result, is_under, places_around
from rolecall.messages import Message
from rolecall.runtime.replay.divergence import divergence, doing, saying
from rolecall.runtime.scope import Scope, Suspended

if TYPE_CHECKING:
    from rolecall.runtime.replay.checkpoints import Checkpointer

_IN_LINE = frozenset(
    {*RESULT_KINDS, *RESULT_KINDS.values(), "message", "put", "clock", "timed_out", "rejoined"}
    | {"turn_started", "turn_finished", "step_started", "step_finished"}
)
_PATIENCE = 5.0  # seconds that code may take, beyond what it took before, to reach the next event


def _changes_to_redo(events: list[Event]) -> Iterator[int]:
    """A turn inside a call that has no result is taken again, and then needs no redoing."""
    settled = {event.key for event in events if is_result(event)}
    for event in events:
        is_taken_again = event.kind == "turn_finished" and settled.isdisjoint(places_around(event.key))
        if "state" in event.data and not is_taken_again:
            yield event.seq


class Tape:
    """The events after a checkpoint. Work that the tape lacks waits until all of it has been played.

    What happened inside a tool is left out of the line: the tool does not run again, or else runs with
    a tape of its own, which is lenient because a tool's code need not be repeatable.
    """

    replaying = False  # nothing new may happen
    complete = False  # the recorded run ended by itself, so anything new is a change
    forked_at = -1  # calls that were under way at this seq are the parent's, and are simply made
    upgraded_at = -1  # prompts before this seq were worded by another release

    def __init__(self, keeper: Checkpointer, events: list[Event], *, lenient: bool = False) -> None:
        self.keeper, self.run, self._lenient = keeper, keeper.run, lenient
        self._end = self.run.events[-1]
        self._notes: dict[str, Event] = {}
        self._starts: dict[str, list[Event]] = {}
        self._inside: dict[str, list[Event]] = {}
        self._line = self._line_up(events)
        self._index = {(event.kind, event.key): index for index, event in enumerate(self._line)}
        self._done = [False] * len(self._line)
        self._head = 0
        self._moved = time.monotonic()
        self._closed: dict[str, int] = {}  # places that will ask for nothing before this index
        self._waiters: dict[int, anyio.Event] = {}
        self._changes = deque(() if lenient else _changes_to_redo(events))
        self._lost = False  # a lenient tape whose code went another way
        self._unplayed: Counter[str] = Counter()  # the digests of a lenient tape's tool calls

    def _line_up(self, events: list[Event]) -> list[Event]:
        line: dict[tuple[str, str], Event] = {}
        for event in events:
            kind, key = event.kind, event.key
            # `K?1` holds the question about the interrupted call `K`.
            calls = (
                p for p in places_around(key) if p in self._inside or p.rpartition("?")[0] in self._starts
            )
            if outer := next(calls, None):
                self._inside.setdefault(outer, []).append(event)
                if kind != "message" or key.rpartition("/")[0] != outer:
                    continue
            if kind not in _IN_LINE:
                self._notes[key] = event
            elif "unfinished" not in event.data:
                if kind in RESULT_KINDS:
                    if (earlier := self._starts.setdefault(key, [])) and earlier[-1].kind != kind:
                        line.pop((earlier[-1].kind, key))
                    line.pop((RESULT_KINDS[earlier[-1].kind if earlier else kind], key), None)
                    earlier.append(event)
                    if kind in USERS_CALLS:
                        self._inside.setdefault(key, [])
                line.setdefault((kind, key), event)
        lined = list(line.values())
        while lined and lined[-1].kind in RESULT_KINDS:  # starts at the very end hold nothing up
            lined.pop()
        return lined

    @property
    def drained(self) -> bool:
        return self._head == len(self._line)

    @property
    def next_event(self) -> Event:
        return self._end if self.drained else self._line[self._head]

    def has(self, kind: str, key: str) -> bool:
        return (kind, key) in self._index

    def peek(self, kind: str, key: str) -> Event | None:
        return self._line[self._index[kind, key]] if self.has(kind, key) else None

    def note(self, key: str) -> Event | None:
        return self._notes.get(key)

    def starts(self, key: str) -> int:
        return len(self._starts.get(key, ()))

    def may_have_run(self, key: str, digest: str) -> bool:
        """Whether a call with no result on the tape was started all the same, here or in another place."""
        starts = self._starts.get(key)
        return bool(starts and starts[-1].seq > self.forked_at) or (self._lost and self._unplayed[digest] > 0)

    def inside(self, key: str) -> Tape | None:
        """The tape for a call that is made again."""
        events = self._inside.get(key)
        if not events:
            return None
        tape = Tape(self.keeper, events, lenient=True)
        tape.forked_at, tape.upgraded_at = self.forked_at, self.upgraded_at
        calls = {e.key: e.digest for e in events if e.kind in USERS_CALLS and e.seq > self.forked_at}
        tape._unplayed.update(calls.values())
        return tape

    def take(self, kind: str, key: str) -> Event | None:
        """Tick an event off, in or out of its turn."""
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
        return self._line[index]

    async def wait_in_line(self, kind: str, key: str) -> Event | None:
        await self._wait_for(self._index.get((kind, key), len(self._line)))
        if self.replaying and not self.has(kind, key):
            self._stop_replay(f"has a new {kind.replace('_', ' ')} at {key}")
        return self.peek(kind, key)

    async def wait_until_drained(self) -> None:
        await self._wait_for(len(self._line))

    async def _wait_for(self, index: int) -> None:
        if self._head < index:
            self._check_head()
        while self._head < index:
            with anyio.move_on_after(_PATIENCE):
                await self._waiters.setdefault(index, anyio.Event()).wait()
            await anyio.lowlevel.checkpoint_if_cancelled()  # by the recorded timeout that came before
            if self._head < index and self._has_stalled():
                self._missed("never gets there")
        if self.run.failure:
            raise Suspended
        self._redo_changes(self._line[index].seq if index < len(self._line) else self._end.seq)

    def _redo_changes(self, upto: int) -> None:
        """What tools changed in the fields, since they do not run again to change it."""
        while self._changes and self._changes[0] <= upto:
            self.keeper.redo_changes(self._changes.popleft())

    def _has_stalled(self) -> bool:
        """Code gets twice the time that it first took to reach the head, and any time to connect."""
        if self.run.opening:
            self._moved = time.monotonic()
        head = self._line[self._head]
        before = reversed(self.run.events[: head.seq])
        last = next((e for e in before if e.role == head.role or e.kind == "run_resumed"), head)
        return time.monotonic() - self._moved >= _PATIENCE + 2 * (head.time - last.time)

    async def wait_for_end(self, scope: Scope) -> None:
        """Wait until it is time for a turn's last message, or else its end."""
        last = ("message", scope.peek_key("message"))
        last = last if last in self._index else ("turn_finished", scope.key)
        self._closed[scope.key] = self._index.get(last, len(self._line))
        await self.wait_in_line(*last)

    def closed(self, key: str) -> None:
        """A scope has ended, so whatever is still recorded inside it will never be asked for."""
        if not self.drained:
            self._closed[key] = len(self._line)
            self._check_head()

    def _check_head(self) -> None:
        if not self.drained:
            head = self._line[self._head]
            # A task that the user started may outlive the scope that it was started in.
            places = ("",) if "~" in head.key else ("", *places_around(head.key))
            if any(self._closed.get(place, 0) > self._head for place in places):
                self._missed("goes past without it")

    def _missed(self, change: str) -> None:
        """A call that never ended keeps its place in the line, but the code need not make it again."""
        head = self._line[self._head]
        if head.kind in RESULT_KINDS and not self.has(RESULT_KINDS[head.kind], head.key):
            self.take(head.kind, head.key)
            self._check_head()
        else:
            self._diverge(head, change)

    async def play(self, scope: Scope, kind: str, key: str, request: dict[str, Any], digest: str) -> Any:
        """An effect's recorded result, in its turn; or None, once the tape has run out."""
        self._match(scope, kind, key, request, digest)
        for event in self._inside.get(key, ()):
            if self.has("message", event.key) and not self._done[self._index["message", event.key]]:
                await self._publish_again(scope, key, event)
        ends = RESULT_KINDS[kind]
        if not self.has(ends, key):
            await self.wait_until_drained()
            if self.replaying:
                self._stop_replay(f"now {doing(kind, request)}", expected=key in self._starts)
            return None
        await self.wait_in_line(ends, key)
        result = self.take(ends, key)
        assert result is not None
        self._unplayed[digest] -= 1
        if "raised" in result.data:
            raise self.keeper.codec.decode_error(result.data)
        return result.data

    def _match(self, scope: Scope, kind: str, key: str, request: dict[str, Any], digest: str) -> None:
        """Catch at once a call that stands where the journal has something else."""
        if key not in self._starts:
            if self.has("turn_finished", scope.key):
                rest = self._line[self._head : self._index["turn_finished", scope.key] + 1]
                other = next((event for event in rest if is_under(event.key, scope.key)), self._end)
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
        return start.seq < self.upgraded_at and (start.kind == "model_call" or ours)

    async def _publish_again(self, scope: Scope, key: str, event: Event) -> None:
        """Deliver what a tool published, since the tool itself does not run again."""
        await self.wait_in_line("message", event.key)
        with scope.branch(key) as inside:
            inside.skip("message", int(event.key.rpartition("message")[2]))
            if scope.actor and scope.actor.rc.env is not None and "asked" not in event.data:
                scope.actor.rc.env._send(event.message)
            self.take("message", event.key)
            inside.tape = None

    def message(self, key: str, message: Message) -> Event | None:
        """The recorded message, which stands even if the code now words it differently."""
        event = self.take("message", key)
        if event is None:
            if self.replaying and (self.complete or self.has("turn_finished", key.rpartition("/")[0])):
                self._diverge(self.next_event, f"now {saying(message)}")
            return None
        recorded: Message = event.message
        if self._gist(recorded) != self._gist(message):
            if self.replaying and "edited" not in event.data:
                self._diverge(event, f"now {saying(message)}")
            return None if self._lost else event
        old, new = recorded.instruct_content, message.instruct_content
        # The code's own object has its private attributes, and a class that may be newer than the reading.
        if new is not None and (type(old) is not type(new) or vars(old) == vars(new)):
            event.data["message"] = recorded.model_copy(update={"instruct_content": new})
        return event

    def _gist(self, message: Message) -> Any:
        return self.keeper.codec.scrub(message.content), message.send_to, message.cause_by

    def _stop_replay(self, change: str, *, expected: bool = False) -> NoReturn:
        if self.complete and not expected:
            self._diverge(self._end, change)
        raise Suspended

    def _diverge(self, event: Event, change: str) -> None:
        if not self._lenient:
            self.run.fail(Diverged(divergence(event, change), event.seq))
            raise Suspended
        # The order is given up, but a call that is made again unchanged still gets its result.
        self._lost, self._head, self._notes = True, len(self._line), {}
        self._index = {
            (kind, key): index
            for (kind, key), index in self._index.items()
            if kind == "message" or is_result(self._line[index])
        }
        for waiter in self._waiters.values():
            waiter.set()
