"""Sorts recorded events into those whose order matters, and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from rolecall.journal.events import (
    OUTSIDE,
    RESULT_KINDS,
    Event,
    is_result,
    is_under,
    parent_of,
    places_around,
)

OPTIONAL = frozenset({"changed", "permission"})  # code that does not reach one of these has not diverged
_ORDERED = frozenset(
    {*RESULT_KINDS, *RESULT_KINDS.values(), "message", "put", "clock", "timed_out", "rejoined", "hook_result"}
    | {"turn_started", "turn_finished", "step_started", "step_finished", "stage_finished", "read", *OPTIONAL}
)


def position_of(event: Event) -> float:
    """When an event happened, on the scale of seqs. One that was held back says which came before it."""
    return float(event.data["after"] - 0.5 if "after" in event.data else event.seq)


class SortedEvents:
    """What happened inside a tool or a hook is left out of `ordered`, apart from what it delivered.

    With `follow_delegates`, an unfinished delegate is no such tool: its events stay in the order.
    """

    def __init__(self, events: list[Event], abandoned: Collection[str], *, follow_delegates: bool) -> None:
        self.notes: dict[str, Event] = {}  # the events whose order does not matter, by key
        self.starts: dict[str, list[Event]] = {}  # each time that a call was started
        self.hook_starts: dict[str, Event] = {}
        self.inside: dict[str, list[Event]] = {}  # by the key of the tool or hook call
        # The messages from code that is skipped, each with the part it went to.
        self.deliveries: list[tuple[Event, str]] = []
        self.delegates: set[str] = set()  # the calls that are followed
        self.own_tasks = {p for e in events if "~" in e.key for p in places_around(e.key)}
        self.finished = {*_finished_places(events), *abandoned}
        self._follows_delegates = follow_delegates
        self._stages: dict[str, list[str]] = {}  # the parts of each stage that is inside a call
        self._by_key: dict[tuple[str, str], Event] = {}
        for event in events:
            if "kept" in event.data or event.kind == "permission":
                self.inside[event.key] = []
        for event in events:
            self._add(event)
        self._add_caught_timeouts(events, abandoned)
        self.ordered = sorted(self._by_key.values(), key=position_of)
        while self.ordered and self.ordered[-1].kind in RESULT_KINDS:  # no later event waits for these calls
            self.ordered.pop()

    def _add(self, event: Event) -> None:
        kind, key = event.kind, event.key
        if outer := self.call_around(key):
            self.inside.setdefault(outer, []).append(event)
            if kind == "joined":
                self._stages[parent_of(key)] = event.data.get("parts", [])
            if kind in ("message", "put") and (part := self._delivered_to(event, outer)):
                self.deliveries.append((event, part))
                self._by_key.setdefault((kind, key), event)
        elif kind == "hook_call":
            self.hook_starts[key] = event
            self.inside.setdefault(key, [])
        elif kind not in _ORDERED:
            self.notes[key] = event
        elif kind == "turn_started" and key in self.inside:  # it is kept, so only its end is waited for
            pass
        elif "unfinished" not in event.data and "superseded" not in event.data:
            if kind in RESULT_KINDS:
                self._add_start(event)
            self._by_key.setdefault((kind, key), event)

    def _add_caught_timeouts(self, events: list[Event], abandoned: Collection[str]) -> None:
        """Code went on from a call that a time limit had stopped. A `time_up` note has that happen again."""
        last_cancelled = {event.key: at for at, event in enumerate(events) if "unfinished" in event.data}
        for at in sorted(at for key, at in last_cancelled.items() if key in abandoned):
            timers = events[at].data.get("timers")
            if timers and (went_on := _going_on_from(events[at], islice(events, at, None))):
                # It stands where a `timed_out` event would: after all that the work did as it was being stopped.
                for timer, seconds in timers.items():
                    time_up = went_on._replace(kind="time_up", data={"seconds": seconds, "stopped": True})
                    self.notes.setdefault(f"{timer}.up", time_up)

    def call_around(self, key: str) -> str | None:
        """The outermost place around a key whose code is skipped, or else runs with a log of its own."""
        for place in places_around(key):
            # `K?1` holds the question about the interrupted call `K`; `K?0`, if it was begun in another place.
            is_question = place.rpartition("?")[0] in self.starts or place.endswith("?0")
            if place in self.inside or is_question or OUTSIDE in place:
                return place
        return None

    def _delivered_to(self, event: Event, call: str) -> str | None:
        if "via" in event.data:
            stages = (self._stages.get(place, ()) for place in places_around(event.key))
            is_the_calls_own = any(event.via in parts for parts in stages)
            return None if is_the_calls_own else str(event.via)
        # Version 0.1 did not record where a message went. It is published as the tool's role.
        is_direct = event.kind == "message" and parent_of(event.key) == call and "asked" not in event.data
        return self.starts[call][-1].role if is_direct and call in self.starts else None

    def _add_start(self, start: Event) -> None:
        """Only a key's last call counts. It keeps the first one's place in the order, if it is of the same kind."""
        earlier = self.starts.setdefault(start.key, [])
        earlier_kind = earlier[-1].kind if earlier else start.kind
        if earlier_kind != start.kind:
            del self._by_key[earlier_kind, start.key]
        self._by_key.pop((RESULT_KINDS[earlier_kind], start.key), None)
        earlier.append(start)
        # Version 0.1 did not mark a delegate's call. One that it began keeps a log of its own at every resume.
        is_delegate = "delegate" in start.data and all(
            "delegate" in call.data for call in earlier if call.digest == start.digest
        )
        if self._follows_delegates and is_delegate and start.key not in self.finished:
            self.delegates.add(start.key)
            self.inside.pop(start.key, None)
        elif start.kind not in ("model_call", "wait"):
            self.inside.setdefault(start.key, [])


def _going_on_from(cancelled: Event, later: Iterable[Event]) -> Event | None:
    """The first event with which the code around a cancelled call did more than clean up.

    None if there is none, or if a time limit recorded the stop first.
    """
    for event, lines in _with_lines_going_on(later):
        if "cleanup" not in event.data and any(is_under(cancelled.key, line) for line in lines):
            return None if event.kind in ("timed_out", "time_up") else event
    return None


def _finished_places(events: Iterable[Event]) -> Iterator[str]:
    """The calls, hooks, turns and stages whose code does not run again."""
    for event in events:
        if is_result(event) or event.kind in ("unchecked_result", "permission") or "kept" in event.data:
            yield event.key
        if "hook" in event.data:
            yield event.hook


def abandoned_calls(events: list[Event]) -> dict[str, float]:
    """The calls that were cancelled while the code around them went on.

    Each comes with the seconds after which the user's own code cancelled it, or 0 if a recorded timeout did.
    """
    began: dict[str, float] = {}
    cancelled: dict[str, dict[str, float]] = {}  # by each place around the call
    abandoned: dict[str, float] = {}
    for event, lines in _with_lines_going_on(events):
        if event.kind in ("run_resumed", "run_finished"):
            cancelled.clear()
        elif "unfinished" in event.data:
            seconds = event.data.get("waited", event.time - began.get(event.key, event.time))
            for place in ("", *places_around(event.key)):
                cancelled.setdefault(place, {})[event.key] = seconds
        for line in lines:
            for key, seconds in cancelled.pop(line, {}).items():
                abandoned.setdefault(key, 0.0 if event.kind == "timed_out" else max(seconds, 0.001))
        if event.kind in RESULT_KINDS:
            began[event.key] = event.time
            abandoned.pop(event.key, None)
            for place in ("", *places_around(event.key)) if cancelled else ():
                cancelled.get(place, {}).pop(event.key, None)
    return abandoned


def premature_cleanup(events: list[Event]) -> list[Event]:
    """What `finally` and `except` blocks did because the run stopped. The work that was stopped goes on now."""
    waiting: list[Event] = []  # those after which the code around them has not gone on
    finished = set(_finished_places(event for event in events if "cleanup" not in event.data))
    for event, lines in _with_lines_going_on(events):
        if "cleanup" in event.data:
            if finished.isdisjoint(places_around(event.key)):
                waiting.append(event)
        elif any(event.key == other.key for other in waiting):
            pass  # the end of a call or of hooks that the block started
        elif waiting:
            waiting = [other for other in waiting if lines.isdisjoint(places_around(other.key))]
    if not waiting:
        return []
    # A turn or a step that ended only because it was stopped keeps all that it did before.
    ends = {event.seq for event in waiting if event.kind.endswith("_finished")}
    places = {event.key for event in waiting if event.seq not in ends}
    return [e for e in events if e.seq in ends or not places.isdisjoint((e.key, *places_around(e.key)))]


def _with_lines_going_on(events: Iterable[Event]) -> Iterator[tuple[Event, set[str]]]:
    """Each event, with the places whose code has gone on to it.

    The first call or message in a nested run or a graph also counts for the code that began it. Their opening
    events cannot, since those do not say whether a `finally` block made them.
    """
    callers: dict[str, str] = {}  # by the place of a nested run or a graph that has done no work yet
    for event in events:
        lines = {_line_of(event)} if _goes_on(event) else set()
        if event.kind in ("joined", "graph") and (place := parent_of(event.key)):
            callers.setdefault(place, _caller_of(place) if event.kind == "joined" else place)
        elif callers and lines and (event.kind in RESULT_KINDS or event.kind == "message"):
            lines.update(callers.pop(place) for place in places_around(event.key) if place in callers)
        yield event, lines


def _goes_on(event: Event) -> bool:
    """Whether an event is a new step that some code took."""
    is_step = event.kind in _ORDERED and event.kind != "changed" and not is_result(event)
    return (is_step or event.kind in ("time_up", "hook_call")) and "unfinished" not in event.data


def _line_of(event: Event) -> str:
    """The place whose code went on to this event."""
    if event.kind.endswith("_finished"):
        return event.key
    if event.kind.endswith("_started") or OUTSIDE in event.key:
        return event.key  # which encloses no earlier call
    return _caller_of(event.key)


def _caller_of(key: str) -> str:
    """The place whose code began the work at a key. A task's first work counts for the code that started the task."""
    place = parent_of(key)
    is_new_task = key.endswith("/0") and place.rpartition("/")[2].startswith("~")
    return parent_of(place) if is_new_task else place


Change = tuple[int, str]  # an event's seq, and the label of a part whose state it changes


def split_changes(found: SortedEvents, changes: list[Change]) -> tuple[list[Change], dict[str, list[Change]]]:
    """The changes to apply in this order, and by call, those that wait until it runs again.

    A call that runs again takes its roles' unfinished turns again, so their state must follow its own log.
    """
    held: dict[str, tuple[int, str]] = {}  # by label: from which seq, and by which call
    unfinished = found.inside.keys() - found.finished
    for call in unfinished:
        for event in found.inside[call]:
            places = (event.key, *(place for place in places_around(event.key) if is_under(place, call)))
            if "parts" in event.data and found.finished.isdisjoint(places):
                for label in event.parts:
                    held.setdefault(label, (event.seq, call))
    now: list[Change] = []
    later: dict[str, list[Change]] = {}
    for seq, label in changes:
        since, call = held.get(label, (seq + 1, ""))
        if seq < since:
            maker = found.call_around(label.removeprefix("(made ")) if label.startswith("(made ") else None
            call = maker if maker in unfinished and maker else ""
        (later.setdefault(call, []) if call else now).append((seq, label))
    return now, later


def changes_in(events: list[Event], abandoned: Collection[str]) -> list[Change]:
    """The changes to the state that a resume applies, because the code that made them is skipped."""
    finished = set(_finished_places(events))

    def is_made_again(event: Event) -> bool:
        if "unfinished" in event.data:
            return event.key not in abandoned
        if event.kind == "tool_changes":  # the tool's result may have been lost in its hooks
            return finished.isdisjoint(places_around(event.key))
        # Version 0.1 stored a whole memory after a turn in a call, and takes that turn again with the call.
        is_old = event.kind == "turn_finished" and _has_whole_record(event)
        return is_old and finished.isdisjoint(places_around(event.key))

    with_state = (event for event in events if "state" in event.data and event.kind != "checkpoint")
    return [(event.seq, label) for event in with_state if not is_made_again(event) for label in event.state]


def _has_whole_record(event: Event) -> bool:
    return any(patches.get("@memory", " ")[0] == "=" for patches in event.state.values())
