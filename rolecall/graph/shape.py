"""The shape of a graph: who waits for whom, and what is wrong with it. All in linear time, without recursion."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rolecall.graph.conditions import Condition

Needs = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Loop:
    """After its step, go back to `back_to` unless `until` holds. `max` counts the first pass too."""

    back_to: str
    until: Condition | None
    max: int
    fails: bool = False  # its step does, if it runs out

    def ran_out_text(self, step: str) -> str:
        assert self.until
        return f'The loop at step "{step}" ran out: after {self.max} passes, {self.until.text} does not hold.'


@dataclass(frozen=True, slots=True)
class Node:
    """A step as the executor sees it."""

    id: str
    needs: tuple[str, ...] = ()
    when: Condition | None = None
    loop: Loop | None = None
    uses: tuple[str, ...] = ()  # the needs whose results it works on
    continues: bool = False  # its failure is a result
    # The fields of a `Failure` that a condition can test, even if the step has not failed.
    failure_fields: tuple[str, ...] = ()

    def fields_tested(self, step: str) -> list[tuple[str, ...]]:
        """The fields of another step's result that its `when` refers to. The whole result is `()`."""
        return [path[1:] for path in self.when.references if path[0] == step] if self.when else []


def reachable(edges: Needs, starts: Iterable[str]) -> set[str]:
    """The starts, and all that their edges lead to."""
    found = set(starts)
    stack = list(found)
    while stack:
        for other in edges.get(stack.pop(), ()):
            if other not in found:
                found.add(other)
                stack.append(other)
    return found


def reversed_edges(needs: Needs) -> dict[str, list[str]]:
    dependents: dict[str, list[str]] = {step: [] for step in needs}
    for step, needed in needs.items():
        for other in needed:
            dependents.setdefault(other, []).append(step)
    return dependents


def cycles(needs: Needs) -> list[list[str]]:
    """Separate cycles, each as its steps in order."""
    found: list[list[str]] = []
    done: set[str] = set()
    in_a_cycle: set[str] = set()
    for start in needs:
        path = {} if start in done else {start: iter(needs[start])}
        while path:
            step = next(reversed(path))
            other = next(path[step], None)
            if other is None:
                done.add(path.popitem()[0])
            elif other in path:
                if other not in in_a_cycle and step not in in_a_cycle:
                    found.append(list(path)[list(path).index(other) :])
                    in_a_cycle.update(found[-1])
            elif other in needs and other not in done:
                path[other] = iter(needs[other])
    return found


def describe_cycle(cycle: list[str]) -> str:
    shown = cycle if len(cycle) <= 8 else [*cycle[:7], "…"]
    return f"There is a cycle, in which each step needs the next: {' → '.join([*shown, cycle[0]])}."


class Shape:
    """`bodies` has the steps that each loop repeats, by the loop's last step.

    A step outside a loop waits for the loop's end, so that it reads the last pass and runs once.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.needs = {node.id: list(node.needs) for node in nodes}
        self.dependents = reversed_edges(self.needs)
        self.bodies = {node.id: self._body(node.id, node.loop.back_to) for node in nodes if node.loop}
        for last, body in self.bodies.items():
            for outside in {other for step in body for other in self.dependents[step]} - body:
                if last not in self.needs[outside]:
                    self.needs[outside].append(last)
        self.dependents = reversed_edges(self.needs)

    def _body(self, last: str, first: str) -> set[str]:
        return reachable(self.needs, [last]) & reachable(self.dependents, [first])

    def tangled_loops(self) -> list[tuple[str, str]]:
        """Pairs of loops that share steps without one lying inside the other."""
        loops = list(self.bodies.items())
        return [
            (last, other_last)
            for index, (last, body) in enumerate(loops)
            for other_last, other in loops[:index]
            if not (body.isdisjoint(other) or body <= other or other <= body)
        ]
