"""Steps that are `added` or `removed` under a label: which of them a run has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rolecall.graph.shape import Node, reachable, reversed_edges
from rolecall.journal.events import UNDO
from rolecall.runtime.scope import current_scope
from rolecall.runtime.versions import follows_new_code, has_begun, has_ended
from rolecall.sops.checks import Checked


def nodes_of_this_run(checked: Checked) -> list[Node]:
    """Call it just before the graph begins. A run that had got to a labelled step, or past it, keeps the old steps."""
    steps = [item.step for item in checked.steps.values() if item.step.added or item.step.removed]
    if not steps:
        return checked.nodes
    scope, dependents = current_scope(), reversed_edges({node.id: node.needs for node in checked.nodes})

    def was_passed(label: str) -> bool:
        onwards = reachable(dependents, [step.id for step in steps if label in (step.added, step.removed)])
        places = [UNDO, *(f"{step}#1" for step in onwards)]  # undoing comes after all the steps
        return has_ended(scope) or any(has_begun(scope, scope.key_of(place)) for place in places)

    labels = dict.fromkeys(label for step in steps for label in (step.added, step.removed) if label)
    is_new = {label: follows_new_code(scope, label, partial(was_passed, label)) for label in labels}
    absent = {s.id for s in steps if (s.added and not is_new[s.added]) or (s.removed and is_new[s.removed])}
    return _without(checked.nodes, absent)


def _without(nodes: Sequence[Node], absent: set[str]) -> list[Node]:
    """What needed an absent step needs what that step did."""
    needs = {node.id: node.needs for node in nodes}

    def present(steps: Sequence[str]) -> tuple[str, ...]:
        found = (each for step in steps for each in (present(needs[step]) if step in absent else (step,)))
        return tuple(dict.fromkeys(found))

    return [
        replace(node, needs=present(node.needs), uses=tuple(step for step in node.uses if step not in absent))
        for node in nodes
        if node.id not in absent
    ]
