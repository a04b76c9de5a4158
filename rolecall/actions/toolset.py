"""The tools and Actions that one role offers a model."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from rolecall.actions.action import Action, summary_of
from rolecall.actions.call_rules import rules_for_next_call
from rolecall.actions.calls import ToolResult, failure, run_call
from rolecall.actions.tool import Tool, ToolSource, flatten, wire_name
from rolecall.errors import ConfigError, ToolError, suggest
from rolecall.llm.replies import Toolbox
from rolecall.model_types import ToolCall
from rolecall.runtime.in_order import InOrder
from rolecall.runtime.scope import current_scope
from rolecall.runtime.spans import gather
from rolecall.text import brief
from rolecall.values import json_text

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

    def __iter__(self) -> Iterator[str]:
        return iter(self.offered)

    def __getitem__(self, name: str) -> Action:
        if name not in self.offered:
            raise ToolError(self.unknown(name))
        return self.offered[name]

    def _parameters(self, name: str) -> dict[str, Any]:
        return self.tools[name].parameters if name in self.tools else _NO_PARAMETERS

    def _description(self, name: str) -> str:
        return self.tools[name].desc if name in self.tools else summary_of(self.offered[name])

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

    def without(self, wire_names: Collection[str]) -> Toolset:
        if not wire_names:
            return self
        return Toolset(
            [self.offered[name] for name, safe in self.wire_names.items() if safe not in wire_names]
        )

    def leave_out(self, names: Collection[str], prompt: str) -> str:
        """A prompt that describes these tools, without some of them."""
        rest = self.without(names)
        if len(rest.offered) == len(self.offered):
            return prompt
        all_names = rf"(?<!\w){re.escape(', '.join(self.offered))}(?!\w)"
        return re.sub(
            all_names, lambda _: ", ".join(rest.offered), prompt.replace(self.listing, rest.listing)
        )

    async def call(
        self, calls: Sequence[ToolCall], finished: dict[int, ToolResult] | None = None
    ) -> list[ToolResult]:
        """Make a model's calls, all at once, except that those of `sequential` tools take turns.

        The results are in call order, and a failure is one of them.
        `finished` gets each result as it comes, by the call's index, for a caller that may be stopped.
        """
        scope = current_scope()
        # Read once, so that a call which changes the permissions cannot race with those beside it.
        rules, allowed = rules_for_next_call(scope, by_model=True), self.without(scope.withheld_tools)
        results = {} if finished is None else finished

        async def one(index: int) -> None:
            call = calls[index]
            if call.name not in allowed.tools:
                results[index] = failure(ToolError(allowed.unknown(call.name)))
            elif call.raw is not None:
                problem = "The arguments are cut off or not a JSON object, so nothing ran"
                results[index] = failure(ToolError(f"{problem}: {brief(call.raw, 200)}"))
            else:
                results[index] = await run_call(self.tools[call.name], call, rules, allowed.tools)

        async def several() -> None:
            in_order, jobs = InOrder(), [partial(one, index) for index in range(len(calls))]
            takes_turns = [call.name in self.tools and self.tools[call.name].sequential for call in calls]
            await gather(
                [in_order.add(job) if waits else job for job, waits in zip(jobs, takes_turns, strict=True)]
            )

        for call in calls:
            scope.note("action", name=call.name, args=call.args)
        try:
            await (one(0) if len(calls) == 1 else several())
        finally:
            for index, call in enumerate(calls):
                if result := results.get(index):
                    scope.note(
                        "observation", name=call.name, text=result.text, error=result.error is not None
                    )
                else:
                    scope.next_key("observation")  # so that the later ones keep their keys
        return [results[index] for index in range(len(calls))]

    def unknown(self, name: str) -> str:
        known = ", ".join(self.offered) or "none"
        return f'There is no tool "{name}".{suggest(name, self.offered)} The tools: {known}.'


NO_TOOLS = Toolset(())


class ToolCache:
    """A role's tools, kept from step to step because making their schemas is slow."""

    def __init__(self) -> None:
        self._given: list[object] = []
        self._flat: list[Tool | ToolSource] = []
        self.toolset = NO_TOOLS

    def flattened(self, given: list[object]) -> list[Tool | ToolSource]:
        if given != self._given:
            self._given, self._flat = given, flatten(given)
        return self._flat


async def connected(items: Sequence[Tool | ToolSource]) -> list[Tool]:
    """The tools, with each source opened for the rest of the run."""
    tools: list[Tool] = []
    for item in items:
        tools += (
            [item]
            if isinstance(item, Tool)
            else await current_scope().run.resources.keep_open(item, item.open)
        )
    return [tool.among(tools) for tool in tools]
