"""Which keys go with which kind of step."""

from __future__ import annotations

from collections.abc import Iterator

from rolecall.sops.steps import KINDS, Step, Workflow

_MEANINGLESS = {
    "tool": ["prompt"],
    "action": [],
    "approve": ["prompt", "args", "output"],
    "sop": ["args", "role"],
    "wait": ["prompt", "args"],
    "sleep": ["prompt", "args", "output", "timeout", "undo"],
    "fail": ["prompt", "args", "output", "timeout", "undo"],
    "a prompt": ["args"],
}


def kind_faults(step: Step) -> Iterator[tuple[str, ...]]:
    """Each is a text, and then the keys that lead to its place in the step."""
    kinds = [kind for kind in KINDS if getattr(step, kind) is not None]
    if len(kinds) > 1:
        yield f"It has both {kinds[0]} and {kinds[1]}. Make them two steps.", kinds[1]
    if not kinds and step.prompt is None:
        yield (
            "It does nothing. Give it a prompt, tool, action, approve or sop, or else wait, sleep or fail.",
        )
    kind = kinds[0] if kinds else "a prompt"
    meaningless = ["prompt"] if kind == "action" and step.args is not None else _MEANINGLESS[kind]
    for key in meaningless if len(kinds) < 2 else ():
        if getattr(step, key) is not None:
            yield f"{key} has no meaning in a step with {kind}.", key
    if step.sop is not None and not isinstance(step.sop, Workflow):
        yield "sop takes an SOP. Read a file with SOP.load.", "sop"
    for key in ("wait", "added", "removed"):
        if (text := getattr(step, key)) is not None and not (text.strip() and text.isprintable()):
            yield f'{key} takes a name, such as "{"paid" if key == "wait" else "fraud-check"}".', key
    if step.repeat and step.repeat.on_max == "fail" and step.repeat.until is None and step.approve is None:
        yield "A loop with no until never runs out, so on_max has no meaning.", "repeat", "on_max"
