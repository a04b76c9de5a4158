"""Sorts the events of steps by the plan or SOP that each belongs to. Many of these may share a name."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

from rolecall.journal.events import Data, Event, parent_of, places_around


class StepRecord:
    """`outline` is its entry in a `graph` event, and `graph` has the steps of that event by id."""

    def __init__(self, outline: Data, announced: Event, graph: dict[str, StepRecord]) -> None:
        self.id: str = outline["id"]
        self.outline, self._graph = outline, graph
        self.announced, self.place = announced, parent_of(announced.key)
        self.role_names: set[str] = {outline[key] for key in ("role", "alias") if outline.get(key)}
        self.loop_ends: list[StepRecord] = []  # the last step of each loop that it is in
        self.events: list[Event] = []  # its starts, ends and errors, over all passes of a loop
        self.after_replan: Literal["", "renewed", "dropped"] = ""  # if renewed, another record takes over

    @property
    def status(self) -> str:
        """That of its latest event."""
        if not self.events:
            return "never started"
        last = self.events[-1]
        return str(last.status) if last.kind == "step_finished" else "unfinished"

    @property
    def key(self) -> str:
        """That of its latest pass, or "" if it has had none."""
        return _step_key(self.events[-1]) if self.events else ""

    def others(self, relation: str) -> list[StepRecord]:
        """The steps that its outline lists under `needs` or `waits_for`."""
        return [self._graph[other] for other in self.outline.get(relation, ()) if other in self._graph]

    def dependents(self) -> list[StepRecord]:
        return [other for other in self._graph.values() if self.id in other.outline.get("needs", ())]

    @property
    def facts(self) -> Data:
        return self.events[-1].data if self.events else {}


def _step_key(event: Event) -> str:
    """An error lies inside its step, and the other events have the step's own key."""
    return parent_of(event.key) if event.kind == "error" else event.key


class _Graph:
    """One run of an SOP, or one plan in its latest version."""

    def __init__(self, event: Event) -> None:
        self.first = event
        self.steps: dict[str, StepRecord] = {}

    def adopt(self, event: Event) -> list[StepRecord]:
        """Take on a version's steps, and give those that are new. What is done stands."""
        old = self.steps
        self.steps = {step.id: step for step in old.values() if step.status == "done"}
        for outline in event.steps:
            self.steps.setdefault(outline["id"], StepRecord(outline, event, self.steps))
        for last in self.steps.values():
            for repeated in last.outline.get("repeat", {}).get("steps", ()):
                self.steps[repeated].loop_ends.append(last)
        for step in old.values():
            if self.steps.get(step.id) is not step:
                step.after_replan = "renewed" if step.id in self.steps else "dropped"
        return [step for step in self.steps.values() if old.get(step.id) is not step]

    def add_unlisted(self, step_id: str) -> StepRecord:
        """A step that an SOP gained while its run was stopped. The `graph` event was written before that."""
        step = self.steps[step_id] = StepRecord({"id": step_id, "unlisted": True}, self.first, self.steps)
        return step


class _Graphs:
    def __init__(self) -> None:
        self._by_place: dict[tuple[str, str], _Graph] = {}  # by name and place, the latest
        self._plans: defaultdict[str, list[_Graph]] = defaultdict(list)  # by the place of the planner's team

    def add(self, event: Event) -> _Graph:
        graph = self._by_place[event.name, parent_of(event.key)] = _Graph(event)
        if event.data.get("source") == "plan":
            self._plans[parent_of(parent_of(event.key))].append(graph)
        return graph

    def owner(self, name: str, event: Event) -> _Graph | None:
        """The nearest graph around an event. A team's plan is made in one turn and carried out in others."""
        for place in reversed(["", *places_around(_step_key(event))]):
            if graph := self._by_place.get((name, place)):
                return graph
            if name == "plan" and (plans := self._plans.get(place)):
                tagged = [plan for plan in plans if plan.first.data.get("plan") == event.data.get("plan")]
                return (tagged or plans)[-1]
        return None


def read_steps(events: list[Event]) -> list[StepRecord]:
    """Every step of every plan and SOP. One that is not done yet is there again for each replan."""
    graphs, steps = _Graphs(), []
    for event in events:
        if event.kind == "graph":
            graph = (graphs.owner(event.name, event) if event.data.get("version") else None) or graphs.add(
                event
            )
            steps += graph.adopt(event)
        elif "step" in event.data:
            owner = graphs.owner(event.graph, event)
            if owner is None:
                continue
            is_own = parent_of(_step_key(event)) == parent_of(owner.first.key)  # and no item of a `for_each`
            if event.step not in owner.steps and is_own and owner.first.data.get("source") == "sop":
                steps.append(owner.add_unlisted(event.step))
            if event.step in owner.steps:
                owner.steps[event.step].events.append(event)
    return steps
