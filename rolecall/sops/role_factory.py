"""Makes a role from its description in an SOP."""

from __future__ import annotations

from rolecall.actions.tool import Tool, ToolSource
from rolecall.roles import PlanExecute, ReAct, Role
from rolecall.sops.steps import RoleSpec


def make_role(cls: type[Role], name: str, spec: RoleSpec, tools: list[Tool | ToolSource]) -> Role:
    settings = {
        key: value
        for key, value in spec
        if value is not None and key not in ("cls", "tools", "language", "model")
    }
    if tools:
        settings["tools"] = tools
    if spec.language and spec.mode != "by_order":
        style = spec.mode or "react"
        settings["mode"] = (
            PlanExecute(language=spec.language)
            if style == "plan_and_act"
            else ReAct(language=spec.language, style=style)
        )
    if spec.model:
        from rolecall.llm.providers import model_named

        settings["llm"] = model_named(spec.model)
    return cls(name=name, **(settings | spec._objects))
