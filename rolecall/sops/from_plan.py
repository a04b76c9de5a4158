"""Makes an SOP that does what a plan did."""

from __future__ import annotations

import re
from typing import Any

from rolecall.actions.tool import Tool, flatten
from rolecall.errors import ConfigError
from rolecall.graph.references import REFERENCE, map_texts
from rolecall.graph.shape import reachable
from rolecall.llm.base import INHERITED
from rolecall.roles import Plan, Role
from rolecall.roles.actor import RoleActor
from rolecall.roles.fields import flat_tools
from rolecall.roles.modes.planning.plan import executors_of
from rolecall.roles.modes.planning.prompts import PROMPTS
from rolecall.runtime.hooks import holds_hooks
from rolecall.runtime.result import RunResult
from rolecall.sops.role_setup import spec_beyond
from rolecall.sops.steps import RoleSpec, Step


def from_plan(
    source: Plan | RunResult, tools: list[Any]
) -> tuple[list[Step], str | None, dict[str, RoleSpec]]:
    """The steps, result and roles of an SOP that does what a plan did."""
    plan = _last_plan(source) if isinstance(source, RunResult) else source
    if not plan.steps:
        raise ConfigError("That plan has no steps to make an SOP of.")
    executors = {role.name: _spec_of_executor(role, tools) for role in executors_of(plan)}
    for who in dict.fromkeys(step.executor or next(iter(executors), "Executor") for step in plan.steps):
        executors.setdefault(who, RoleSpec(tools=flatten(tools)))
    ids = {
        step.id: f"{step.id}_step" if step.id in ("input", "item", "index") else step.id
        for step in plan.steps
    }
    inputs = {step.id: step.inputs for step in plan.steps}

    def renamed(text: str) -> str:
        def one(found: re.Match[str]) -> str:
            head = re.split(r"[.\[]", found[1] or "")[0]
            return found[0].replace(head, ids[head], 1) if head in ids else found[0]

        return REFERENCE.sub(one, text)

    steps = []
    for step in plan.steps:
        who = step.executor or next(iter(executors))
        common: dict[str, Any] = {
            "id": ids[step.id],
            "role": who,
            "needs": [ids[other] for other in step.needs],
        }
        if step.tool:
            steps.append(Step(**common, tool=step.tool, args=map_texts(step.args, renamed)))
            continue
        prompts, earlier = PROMPTS[executors[who].language or "en"], reachable(inputs, step.inputs)
        known = "\n".join(f"{renamed(s.task)}\n${{{ids[s.id]}}}" for s in plan.steps if s.id in earlier)
        parts = (
            prompts.task.format("${input}"),
            known and f"{prompts.results}\n{known}",
            prompts.step.format(renamed(step.task)),
        )
        steps.append(Step(**common, prompt="\n\n".join(filter(None, parts))))
    # With no replanner to sum up, a plan that ends in several steps answers with them all.
    used = {other for needed in inputs.values() for other in needed}
    ends = [step for step in plan.steps if step.id not in used]
    result = (
        "\n".join(f"{renamed(step.task)}: ${{{ids[step.id]}}}" for step in ends) if len(ends) > 1 else None
    )
    return steps, result, executors


def _last_plan(result: RunResult) -> Plan:
    for event in reversed(result.events):
        if event.kind == "plan":
            return event.plan  # type: ignore[no-any-return]
    raise ConfigError(f"Run {result.run_id} did not carry a plan through to an answer.")


def _spec_of_executor(role: Role, tools: list[Any]) -> RoleSpec:
    given = flatten(tools)
    names = {item.name for item in given if isinstance(item, Tool)}
    own = [item for item in flat_tools(role) if getattr(item, "name", None) not in names]
    language = getattr(role.mode, "language", "en")
    spec = spec_beyond(role, Role(name=role.name)).model_copy(
        update={"tools": [*own, *given], "language": None if language == "en" else language}
    )
    objects = {
        "llm": role.llm is not INHERITED and role.llm,
        "actions": role.actions,
        "hooks": [hook for hook in RoleActor(role).hooks if holds_hooks(hook)],
        "system_prompt": callable(role.system_prompt) and role.system_prompt,
        "mode": getattr(role.mode, "react", None),
    }
    spec._objects = {key: value for key, value in objects.items() if value}
    return spec
