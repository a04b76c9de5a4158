"""The skill that some roles have, the scripted model's calls for it, and what must come of them."""

from __future__ import annotations

from pathlib import Path
from random import Random

from rolecall import Event, ModelRequest, ToolCall
from rolecall.actions.builtin import skills
from rolecall.testing import call

SKILL_TOOLS = skills(Path(__file__).with_name("skill_folder"))
_DESCRIPTION, _INSTRUCTIONS = "ledger: Keeps the books.", "Enter each sum once."
# What each call must give, by the path that it asks for.
_TEXTS = {None: _INSTRUCTIONS, "references/rates.txt": "The usual rate is seven."}
_OUTSIDE_PATH, _OUTSIDE_TEXT = "../outside.txt", "This file belongs to no skill."


def skill_call(name: str, token: str) -> ToolCall:
    if name == "load_skill":
        return call(name, name="ledger")
    return call(name, name="ledger", path=Random(token).choice(["references/rates.txt", _OUTSIDE_PATH]))


def check_catalogue(request: ModelRequest) -> None:
    offered = repr(request.tools)
    if "load_skill" in offered:
        assert _DESCRIPTION in offered, "The model is not told of its skill."
        assert _INSTRUCTIONS not in offered, "A skill's instructions were not kept until they were asked for."


def check_skill_results(events: list[Event]) -> None:
    assert _OUTSIDE_TEXT not in repr(events), "A file outside the skill's folder was read."
    names = [each.name for each in SKILL_TOOLS]
    paths = {e.key: e.args.get("path") for e in events if e.kind == "tool_call" and e.name in names}
    for event in events:
        has_finished = event.kind == "tool_result" and "unfinished" not in event.data
        if has_finished and paths.get(event.key, _OUTSIDE_PATH) in _TEXTS:
            assert _TEXTS[paths[event.key]] in event.data.get("value", ""), f"A skill gave {event.data}."
