"""A run's events, sorted for the questions that `why` asks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from rolecall.errors import suggest
from rolecall.journal.events import Data, Event, in_force, parent_of, places_around
from rolecall.limits import Limits
from rolecall.observe.why.graphs import StepRecord, read_steps

# The events that show a role at work. Others, such as an SOP's report of a failed step, only bear its name.
_DEEDS = ("turn_started", "message", "model_call", "tool_call", "effect_call")


def role_names(events: list[Event]) -> list[str]:
    """The roles that a run began with, and any that turned up in it."""
    profiles = _profiles(events)
    names = [*profiles, *(name for profile in profiles.values() for name in profile.get("handoffs", ()))]
    for event in events:
        names += [event.role, *recipients(event)]
        for step in event.steps if event.kind == "graph" else ():
            names += [step.get("role"), *step.get("roles", ())]
    return list(dict.fromkeys(filter(None, names)))


def recipients(event: Event) -> list[str]:
    """The roles that a message reached, in any way. Other events have none."""
    return routed_to(event, "woke", "joining", "heard", "asked")


def routed_to(event: Event, *ways: str) -> list[str]:
    return [name for way in ways for name in event.data.get(way, ())] if event.kind == "message" else []


def no_such_role(name: str, known: list[str]) -> str:
    return f'This run has no role "{name}".{suggest(name, known)} Roles here: {", ".join(known) or "none"}.'


def _profiles(events: list[Event]) -> dict[str, Data]:
    targets = (event.target for event in reversed(events) if event.kind in ("run_started", "joined"))
    return {role["name"]: role for target in targets for role in target.get("roles", ())}


class RunRecord:
    """`end` is the `run_finished` event, unless the run has been resumed since or has not stopped."""

    def __init__(self, events: list[Event]) -> None:
        self.events = in_force(events)
        self.kinds: defaultdict[str, list[Event]] = defaultdict(list)
        for event in self.events:
            self.kinds[event.kind].append(event)
        marks = self.of_kinds("run_started", "run_resumed", "run_finished")
        self.has_begun = bool(marks)  # not so in the events of a run inside another
        self.end = marks[-1] if marks and marks[-1].kind == "run_finished" else None
        # The events have only the limits that were set.
        given: Data = next((event.limits for event in reversed(marks) if "limits" in event.data), {})
        self.limits: Data = {name: field.default for name, field in Limits.model_fields.items()} | given

    def of_kinds(self, *kinds: str) -> list[Event]:
        return sorted((event for kind in kinds for event in self.kinds[kind]), key=lambda event: event.seq)

    @cached_property
    def names(self) -> list[str]:
        return role_names(self.events)

    @cached_property
    def profiles(self) -> dict[str, Data]:
        return _profiles(self.events)

    @cached_property
    def messages(self) -> dict[str, Event]:
        """By the message's id."""
        return {event.message.id: event for event in self.kinds["message"]}

    @cached_property
    def steps(self) -> list[StepRecord]:
        steps = read_steps(self.of_kinds("graph", "step_started", "step_finished", "error"))
        for step in (step for step in steps if "unlisted" in step.outline):
            inside = (event.role for event in self.events if event.key.startswith(f"{step.key}/"))
            step.role_names.update(islice(filter(None, inside), 1))
        return steps

    @cached_property
    def changes(self) -> list[Event]:
        """The `version` events of the labels on `added` and `removed` steps."""
        places = {step.place for step in self.steps}
        return [event for event in self.kinds["version"] if parent_of(event.key) in places]

    @cached_property
    def spans(self) -> dict[str, Event]:
        """The start of each turn and step, by its key."""
        return {event.key: event for event in self.of_kinds("turn_started", "step_started")}

    @cached_property
    def turn_ends(self) -> dict[str, Event]:
        return {event.key: event for event in self.kinds["turn_finished"]}

    @cached_property
    def busy_places(self) -> set[str]:
        """The keys inside which something was done."""
        deeds = self.of_kinds(*_DEEDS, "graph", "question")
        return {place for event in deeds for place in places_around(event.key)}

    @cached_property
    def actors(self) -> set[str]:
        """The names of those who acted. A group chat does so by choosing its speakers."""
        choices = (event for event in self.kinds["note"] if "speaker" in event.data)
        names = {event.role for event in (*self.of_kinds(*_DEEDS), *choices)}
        # A step may call its role by another name, or only put a question in that role's name.
        done = (step for step in self.steps if step.status == "done" and step.key in self.busy_places)
        return names.union(*(step.role_names for step in done))

    def turns_of(self, role: str) -> list[Event]:
        return [event for event in self.kinds["turn_started"] if event.role == role]

    def span_around(self, key: str, kind: str) -> Event | None:
        """The innermost `turn_started` or `step_started` that encloses a key."""
        around = (self.spans.get(place) for place in reversed([*places_around(key)]))
        return next((start for start in around if start and start.kind == kind), None)

    def in_turn(self, events: Iterable[Event], turn: Event) -> list[Event]:
        """Those that are a turn's own, and not those of a turn inside it."""
        inside = (event for event in events if event.key.startswith(f"{turn.key}/"))
        return [event for event in inside if self.span_around(event.key, "turn_started") is turn]
