"""The tools and Actions that one role offers a model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from rolecall.actions.action import Action
from rolecall.actions.tool import Tool, ToolSource, wire_name
from rolecall.errors import ConfigError, suggest
from rolecall.llm.replies import Toolbox
from rolecall.messages import json_text
from rolecall.runtime.scope import current_scope

_NO_PARAMETERS: dict[str, Any] = {"type": "object", "properties": {}}


class Toolset:
    """A plain Action is offered as a tool with no parameters."""

    def __init__(self, offered: Sequence[Action], owner: str = "") -> None:
        self.offered: dict[str, Action] = {}
        for action in offered:
            if self.offered.setdefault(action.name, action) is not action:
                raise ConfigError(
                    f'{owner or "A role"} has two tools or actions named "{action.name}". Rename one.'
                )
        self.tools = {name: action for name, action in self.offered.items() if isinstance(action, Tool)}

    def __bool__(self) -> bool:
        return bool(self.offered)

    def _parameters(self, name: str) -> dict[str, Any]:
        return self.tools[name].parameters if name in self.tools else _NO_PARAMETERS

    def _description(self, name: str) -> str:
        return self.tools[name].desc if name in self.tools else self.offered[name]._summary()

    @cached_property
    def wire_names(self) -> dict[str, str]:
        taken, names = set(self.offered), {}
        for name in self.offered:
            safe = wire_name(name)
            names[name] = name if safe == name else wire_name(f"{name}·") if safe in taken else safe
            taken.add(names[name])
        return names

    @cached_property
    def specs(self) -> list[dict[str, Any]]:
        """For the native protocol."""
        functions = (
            {"name": safe, "description": self._description(name), "parameters": self._parameters(name)}
            for name, safe in self.wire_names.items()
        )
        return [{"type": "function", "function": function} for function in functions]

    @cached_property
    def listing(self) -> str:
        """For a prompt."""
        lines = []
        for name in self.offered:
            schema = {
                key: v
                for key, v in self._parameters(name).items()
                if key in ("properties", "required", "$defs")
            }
            lines.append(f"- {name}: {self._description(name)}\n  {json_text(schema)}")
        return "\n".join(lines)

    @cached_property
    def toolbox(self) -> Toolbox:
        """For reading replies."""
        aliases = {safe: name for name, safe in self.wire_names.items() if safe != name}
        return Toolbox({name: self._parameters(name) for name in self.offered}, aliases)

    def unknown(self, name: str) -> str:
        known = ", ".join(self.offered) or "none"
        return f'There is no tool "{name}".{suggest(name, self.offered)} The tools: {known}.'


NO_TOOLS = Toolset(())


async def connected(items: Sequence[Tool | ToolSource]) -> list[Tool]:
    """The tools, with each source opened for the rest of the run."""
    tools: list[Tool] = []
    for item in items:
        tools += [item] if isinstance(item, Tool) else await current_scope().run.hold(item, item.open)
    return tools
