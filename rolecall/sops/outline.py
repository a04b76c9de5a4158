"""An SOP's steps as its `graph` event has them, for `why` and the viewer, which do not have its code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rolecall.actions.tool import Tool
from rolecall.clock import length_text
from rolecall.graph.shape import Node, Shape
from rolecall.journal.events import Data
from rolecall.roles import Role
from rolecall.sops.checks import Checked, Resolved
from rolecall.sops.definition import SOPDefinition
from rolecall.sops.steps import KINDS, Step
from rolecall.text import brief

_SHOWN = 200  # characters of a prompt


def outline(checked: Checked, nodes: Sequence[Node], shape: Shape, roles: Mapping[str, Role]) -> list[Data]:
    """`roles` is by the names that the steps use, which need not be the roles' own."""
    steps = []
    for node in nodes:
        item = checked.steps[node.id]
        tool = item.tool.name if isinstance(item.tool, Tool) else item.tool
        task = item.step.prompt or item.step.approve or tool or waiting_text(item.step) or item.step.fail
        task = task or str(item.action or (item.step.sop.name if item.step.sop else ""))
        role = roles[item.role].name if item.role and item.role in roles else item.role
        step = {"id": node.id, "task": brief(task, _SHOWN), "needs": list(node.needs), "role": role}
        if role != item.role:
            step["alias"] = item.role
        steps.append({**step, "tool": tool, **_optional_facts(item, node, shape)})
    return steps


def waiting_text(step: Step) -> str | None:
    if step.sleep is not None:
        return f"sleep {length_text(step.sleep) if isinstance(step.sleep, float) else step.sleep}"
    return step.wait and f"wait for {step.wait}"


def _optional_facts(item: Resolved, node: Node, shape: Shape) -> Data:
    step = item.step
    facts = {
        "kind": next((kind for kind in KINDS if getattr(step, kind) is not None), "turn"),
        "when": step.when,
        "for_each": step.for_each if isinstance(step.for_each, str) else step.for_each is not None,
        "repeat": _loop(item, node, shape),
        "waits_for": shape.needs[node.id][len(node.needs) :],  # the ends of loops, which Shape adds
        "undo": getattr(item.undo, "name", item.undo),
        "on_error": step.on_error == "continue" and step.on_error,
        "timeout": step.timeout,
        "roles": step.sop is not None and _role_names(step.sop),
    }
    return {name: value for name, value in facts.items() if value}


def _loop(item: Resolved, node: Node, shape: Shape) -> Data | None:
    if not (node.loop and item.step.repeat):
        return None
    return {
        "back_to": node.loop.back_to,
        "until": item.step.repeat.until,
        "max": node.loop.max,
        "steps": sorted(shape.bodies[node.id]),
    }


def _role_names(sop: SOPDefinition) -> list[str]:
    """The roles that have a step in an SOP, or in one inside it."""
    checked, names = sop.__checked__, []
    for item in checked.steps.values():
        if item.step.sop is not None:
            names += _role_names(item.step.sop)
        elif item.role:
            names.append(checked.roles[item.role].name if item.role in checked.roles else item.role)
    return list(dict.fromkeys(names))
