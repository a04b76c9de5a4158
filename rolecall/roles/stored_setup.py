"""Changes to a role's tools and permissions in mid-run, in a form that a journal can hold."""

from __future__ import annotations

import sys
import warnings
from types import FunctionType, MethodType
from typing import Any

from rolecall.actions.tool import Tool, ToolSource, tool
from rolecall.errors import ToolError
from rolecall.journal.events import Data
from rolecall.roles.fields import RoleFields, flat_tools


class StoredSetup:
    """Made before the run changes anything, since a change is stored as a difference from the code's set-up."""

    def __init__(self, role: RoleFields) -> None:
        self._role = role
        self._first_tools = self._own_tools()
        self._first_rules = dict(role.permissions) if type(role.permissions) is dict else {}

    def _own_tools(self) -> list[Tool | ToolSource]:
        tools, long_term = flat_tools(self._role), self._role.long_term
        return tools[: -len(long_term.tools)] if long_term else tools

    def encode(self) -> Data:
        """A rule that was removed is None. Rules that are functions cannot be stored."""
        data: Data = {"tools": [self._encode_tool(item) for item in self._own_tools()]}
        rules, first = self._role.permissions or {}, self._first_rules
        if type(rules) is dict:
            changed = {name: rule for name, rule in rules.items() if rule != first.get(name)}
            stored = {name: rule for name, rule in changed.items() if isinstance(rule, str)}
            data["permissions"] = dict.fromkeys(first.keys() - rules.keys()) | stored
        return data

    def _encode_tool(self, item: Tool | ToolSource) -> str | Data:
        name = _name_of(item)
        if not isinstance(item, Tool) or name in map(_name_of, self._first_tools):
            return name
        schema = {"name": name, "description": item.desc, "parameters": item.parameters}
        where = [getattr(item.function, attribute, "") for attribute in ("__module__", "__name__")]
        return {"schema": schema, "where": where, "approval": item.approval, "idempotent": item.idempotent}

    def restore_permissions(self, changes: Data) -> None:
        if changes != self.encode().get("permissions"):
            rules = self._first_rules | changes
            self._role.permissions = {name: rule for name, rule in rules.items() if rule is not None}

    def restore_tools(self, stored: list[str | Data]) -> None:
        if stored == self.encode()["tools"]:
            return
        now = self._own_tools()
        known, tools = [*now, *(item for item in self._first_tools if item not in now)], []
        for entry in stored:
            name = entry if isinstance(entry, str) else entry["schema"]["name"]
            if found := next((item for item in known if _name_of(item) == name), None):
                known.remove(found)
                tools.append(found)
            elif not isinstance(entry, str):  # a bare name is a tool that the code no longer gives
                tools.append(self._added_tool(entry))
        self._role.tools = tools

    def _added_tool(self, entry: Data) -> Tool:
        """A method of the role, a loaded `@tool`, or a function beside the role's class or its other tools."""
        role, (module, attribute), schema = self._role, entry["where"], entry["schema"]
        functions = [item.function for item in self._first_tools if isinstance(item, Tool)]
        is_beside = module in (getattr(each, "__module__", None) for each in (type(role), *functions))
        found = getattr(role if hasattr(type(role), attribute) else sys.modules.get(module), attribute, None)
        options: Any = {"approval": entry["approval"], "idempotent": entry["idempotent"]}
        if isinstance(found, Tool) or (is_beside and isinstance(found, FunctionType | MethodType)):
            return tool(found, name=schema["name"], description=schema["description"], **options)
        problem = f'The tool "{schema["name"]}" was made in mid-run, and did not survive the resume.'
        warnings.warn(f"{problem} Make it a method of {role.name}, or a @tool of a module.", stacklevel=1)

        def lost(**args: Any) -> None:
            raise ToolError(problem)

        return Tool.from_schema(schema, lost, **options)


def _name_of(item: Tool | ToolSource) -> str:
    return item.name if isinstance(item, Tool) else type(item).__name__
