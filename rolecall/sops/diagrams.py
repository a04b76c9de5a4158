"""An SOP, or a team's wiring, as a Mermaid flowchart."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rolecall.actions.tool import Tool
from rolecall.clock import length_text
from rolecall.environment import GroupChat, Team
from rolecall.environment.wiring import produces
from rolecall.messages import USER_REQUIREMENT
from rolecall.roles.fields import handoff_names, watch_lists
from rolecall.sops.outline import waiting_text
from rolecall.text import brief

if TYPE_CHECKING:
    from rolecall.sops.definition import SOPDefinition


def _label(*lines: str | None) -> str:
    """Quoted, with all that Mermaid or a browser might act on written as entities."""
    escaped = (
        re.sub(r"[\"#&<>`%$\\|\x00-\x1f\x7f-\x9f]", lambda c: f"#{ord(c[0])};", brief(line, 60))
        for line in lines
        if line
    )
    return '"' + "<br/>".join(escaped) + '"'


def sop_diagram(sop: SOPDefinition) -> str:
    return "\n".join(["flowchart TD", *_steps(sop, "s", "  ")])


def _steps(sop: SOPDefinition, prefix: str, indent: str) -> list[str]:
    # Numbered, since an id such as `end` is a keyword to Mermaid.
    names = {step.id: f"{prefix}{index}" for index, step in enumerate(sop.steps)}
    boxes, arrows = [], []
    for node in sop.__checked__.nodes:
        item, name = sop.__checked__.steps[node.id], names[node.id]
        step, tool = item.step, item.tool.name if isinstance(item.tool, Tool) else item.tool
        each = None if step.for_each is None else f"for each of {step.for_each}"
        label = _label(
            node.id,
            tool or item.role or (item.action and item.action.name) or None,
            waiting_text(step) or (step.fail and f"fail: {step.fail}"),
            f"for at most {length_text(step.timeout)}"
            if step.timeout and (step.wait or step.approve)
            else None,
            each,
            step.when and f"when {step.when}",
            "goes on if it fails" if node.continues else None,
            f"undo: {getattr(item.undo, 'name', item.undo)}" if item.undo else None,
        )
        if step.sop:
            boxes += [
                f"{indent}subgraph {name} [{label}]",
                *_steps(step.sop, f"{name}_", indent + "  "),
                f"{indent}end",
            ]
        else:
            shape = "{{%s}}" if step.approve is not None else "[[%s]]" if tool else "[%s]"
            shape = "([%s])" if waiting_text(step) else shape
            boxes.append(f"{indent}{name}{shape % label}")
        arrows += [f"{indent}{names[other]} --> {name}" for other in node.needs]
        if node.loop:
            until = _label(
                (node.loop.until and f"until {node.loop.until.text}") or None,
                f"at most {node.loop.max} times",
                "then fails" if node.loop.fails else None,
            )
            arrows.append(f"{indent}{name} -.->|{until}| {names[node.loop.back_to]}")
    return boxes + arrows


def team_diagram(team: Team) -> str:
    """A solid arrow wakes, a thick one is part of a `watch_all`, and a dotted one only informs.

    One that ends in a circle is a handoff. The roles of a GroupChat are joined to the chat, whatever they watch.
    """
    names = {name: f"r{index}" for index, name in enumerate(team.roles)}
    senders: dict[str, list[str]] = {USER_REQUIREMENT: ["user"]}
    lines = ["flowchart LR", '  user(["user"])']
    for name, role in team.roles.items():
        lines.append(f"  {names[name]}[{_label(name, role.profile if role.profile != name else None)}]")
        for cause in sorted(produces(role)):
            senders.setdefault(cause, []).append(names[name])
    if is_chat := isinstance(team, GroupChat):
        lines += [f"  chat(({_label(team.name)}))", "  user --> chat"]
        lines += [f"  chat <--> {node}" for node in names.values()]
    for name, role in team.roles.items():
        for receiver in handoff_names(role):
            node = names.get(receiver, f"h{len(lines)}>{_label(receiver + '?')}]")
            lines.append(f"  {names[name]} --o|{_label('handoff')}| {node}")
        for causes, arrow in () if is_chat else zip(watch_lists(role), ("-->", "==>", "-.->"), strict=True):
            for cause in causes:
                if cause not in senders:
                    senders[cause] = [f"c{len(senders)}"]
                    lines.append(f"  {senders[cause][0]}>{_label('?')}]")
                others = [sender for sender in senders[cause] if sender != names[name] or cause == name]
                lines += [f"  {sender} {arrow}|{_label(cause)}| {names[name]}" for sender in others]
    return "\n".join(lines)
