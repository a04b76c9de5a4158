"""Sorts recorded events into those whose order matters, and the rest."""

from __future__ import annotations

from collections.abc import Iterator

from rolecall.journal.events import RESULT_KINDS, USERS_CALLS, Event, is_result, parent_of, places_around

_ORDERED = frozenset(
    {*RESULT_KINDS, *RESULT_KINDS.values(), "message", "put", "clock", "timed_out", "rejoined", "hook_result"}
    | {"turn_started", "turn_finished", "step_started", "step_finished"}
)
_INSIDE_CALLS = ("turn_finished", "tool_changes")  # these carry changes that were made inside a call


class SortedEvents:
    """What happened inside a tool or a hook is left out of `ordered`, apart from what it published."""

    def __init__(self, events: list[Event]) -> None:
        self.notes: dict[str, Event] = {}  # the events whose order does not matter, by key
        self.starts: dict[str, list[Event]] = {}  # each time that a call was started
        self.hook_starts: dict[str, Event] = {}
        self.inside: dict[str, list[Event]] = {}  # by the key of the tool or hook call
        self._by_key: dict[tuple[str, str], Event] = {}
        for event in events:
            self._add(event)
        self.ordered = list(self._by_key.values())
        while self.ordered and self.ordered[-1].kind in RESULT_KINDS:  # no later event waits for these calls
            self.ordered.pop()

    def _add(self, event: Event) -> None:
        kind, key = event.kind, event.key
        if outer := self._call_around(key):
            self.inside.setdefault(outer, []).append(event)
            if kind != "message" or parent_of(key) != outer:
                return
        if kind == "hook_call":
            self.hook_starts[key] = event
            self.inside.setdefault(key, [])
        elif kind not in _ORDERED:
            self.notes[key] = event
        elif "unfinished" not in event.data and "superseded" not in event.data:
            if kind in RESULT_KINDS:
                self._add_start(event)
            self._by_key.setdefault((kind, key), event)

    def _call_around(self, key: str) -> str | None:
        # `K?1` holds the question about the interrupted call `K`.
        calls = (p for p in places_around(key) if p in self.inside or p.rpartition("?")[0] in self.starts)
        return next(calls, None)

    def _add_start(self, start: Event) -> None:
        """Only a key's last call counts. It keeps the first one's place in the order, if it is of the same kind."""
        earlier = self.starts.setdefault(start.key, [])
        earlier_kind = earlier[-1].kind if earlier else start.kind
        if earlier_kind != start.kind:
            del self._by_key[earlier_kind, start.key]
        self._by_key.pop((RESULT_KINDS[earlier_kind], start.key), None)
        earlier.append(start)
        if start.kind in USERS_CALLS:
            self.inside.setdefault(start.key, [])


def changes_to_redo(events: list[Event]) -> Iterator[int]:
    """The seqs of the events whose changes to the state must be applied, because their code is skipped.

    That leaves out a turn inside an unfinished call, and the changes of a tool whose result was lost in its
    hooks. Such a call is made again.
    """
    finished = {event.key for event in events if is_result(event) or event.kind == "unchecked_result"}
    finished.update(event.hook for event in events if "hook" in event.data)
    for event in events:
        runs_again = event.kind in _INSIDE_CALLS and finished.isdisjoint(places_around(event.key))
        if "state" in event.data and not runs_again:
            yield event.seq
