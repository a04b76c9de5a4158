"""Changes to a role's set-up in mid-run, in a form that a journal can hold.

Tools and permissions are stored as a difference from the code's, so that a resume sees newer code too.
"""

from __future__ import annotations

import copy
from contextlib import suppress
from operator import itemgetter
from typing import Any

from rolecall.actions.action import watched_names
from rolecall.actions.tool import Tool, ToolSource, flatten, tool
from rolecall.errors import ConfigError, ToolError
from rolecall.journal.events import Data
from rolecall.messages import name_of
from rolecall.roles.fields import RoleFields, handoff_names
from rolecall.runtime.hooks import holds_hooks
from rolecall.runtime.state import Lost, set_field

_FIELDS = tuple(name for name in RoleFields.model_fields if name != "rc")
_values_of = itemgetter(*_FIELDS)
_ACTS, _HANDOFFS = "(max_react_loop)", "(handoffs)"
SETTING_NAMES = frozenset({*_FIELDS, "hooks", _ACTS, _HANDOFFS})
_TOOL_OPTIONS = ("timeout", "retries", "approval", "idempotent", "ends_turn", "sequential")


def setup_of(role: RoleFields) -> Data:
    setup = dict(zip(_FIELDS, _values_of(role.__dict__), strict=True))
    hooks = role.__dict__.get("hooks") or (role.__pydantic_extra__ or {}).get("hooks")
    setup["hooks"], setup[_ACTS] = hooks if hooks and holds_hooks(hooks) else None, role.rc.max_react_loop
    setup[_HANDOFFS] = role.rc.handoffs
    return setup


def copied(setup: Data) -> Data:
    return {
        name: copy.copy(value) if type(value) in (list, dict, set) else value for name, value in setup.items()
    }


def changed_setup(role: RoleFields) -> Data:
    now, first = setup_of(role), role.rc.first_setup
    if now == first:
        return {}
    changed = {name: value for name, value in now.items() if name not in first or value != first[name]}
    if changed.get("hooks") is None and ("hooks" not in first or "hooks" in role.model_fields_set):
        changed.pop("hooks", None)  # if there is such an attribute, it is now one of the role's own fields
    for name in changed.keys() & {"watch", "watch_all", "listen"}:
        changed[name] = changed[name] and watched_names(changed[name])
    if changed.get(_HANDOFFS):
        changed[_HANDOFFS] = handoff_names(role)
    if "tools" in changed:
        known, own = _first_tools(role), _tools_in(role, now["tools"])
        changed["tools"] = [_encode_tool(item, known) for item in own]
    if "permissions" in changed:
        changed["permissions"] = _encode_rules(now["permissions"], first)
    return changed


def restore_setup(role: RoleFields, name: str, value: Any) -> list[str]:
    """Returns what was lost, in words."""
    lost: list[str] = []
    if value is ...:
        value = copied(role.rc.first_setup).get(name)
    elif name == "tools":
        value = _decode_tools(role, value, lost)
    elif name == "permissions":
        value = _decode_rules(role, value, lost)
    elif Lost.is_in(value):
        return [f"{role.name}'s new {name}"]
    if name == _ACTS:
        role.rc.max_react_loop = value
    elif name == _HANDOFFS:
        built = {name_of(item): item for item in role.rc.first_setup.get(name) or ()}
        role.rc.handoffs = value and [
            built.get(item, item) if isinstance(item, str) else item for item in value
        ]
        if role.rc.router:
            role.rc.router.rewire()
    elif role.model_config.get("frozen"):
        set_field(role, name, value)
    else:
        # An ordinary assignment, so that the role's steps and routes learn of it.
        setattr(role, name, value or [] if name == "hooks" else value)
    return lost


def _tools_in(role: RoleFields, given: Any) -> list[Tool | ToolSource]:
    items = [*given] if isinstance(given, list | tuple) else [given] if given else []
    return (
        role.rc.tool_cache.flattened(items) if given is role.tools and not role.long_term else flatten(items)
    )


def _first_tools(role: RoleFields) -> list[Any]:
    """As they were given: making a tool of a function takes long."""
    given = role.rc.first_setup.get("tools")
    items = [*given] if isinstance(given, list | tuple) else [given] if given else []
    return [found for item in items for found in ([item] if callable(item) else flatten(item))]


def _encode_tool(item: Tool | ToolSource, first: list[Any]) -> object:
    if not isinstance(item, Tool):
        return type(item).__name__ if any(item is other for other in first) else item
    if any(_is_same_tool(item, other) for other in first):
        return item.name
    return {
        "tool": item,  # which is stored only if the code has this very object
        "function": item.function,
        "schema": {"name": item.name, "description": item.desc, "parameters": item.parameters},
        "options": {name: getattr(item, name) for name in _TOOL_OPTIONS} | {"cache": item.cache is not None},
        "fallback": item.fallback and _encode_tool(item.fallback, []),
    }


def _is_same_tool(item: Tool, given: object) -> bool:
    """A `@tool` method gives a new Tool each time that it is read."""
    if not isinstance(given, Tool):
        return item.function == given
    return all(
        getattr(item, name) == getattr(given, name) for name in ("function", "name", "desc", *_TOOL_OPTIONS)
    )


def _decode_tools(role: RoleFields, stored: list[Any], lost: list[str]) -> list[Tool | ToolSource]:
    first, now = flatten(_first_tools(role)), _tools_in(role, role.tools)
    tools: list[Tool | ToolSource] = []
    for entry in stored:
        if isinstance(entry, str):  # it is left out if the code no longer gives it
            named = (item for item in first if getattr(item, "name", type(item).__name__) == entry)
            tools += [item for item in named if not any(item is other for other in tools)][:1]
        elif isinstance(entry, dict):
            tools.append(_added_tool(entry, now, lost))
        elif isinstance(entry, ToolSource):
            tools.append(entry)
        else:
            lost.append(f"A source of {role.name}'s tools")
    return tools


def _added_tool(entry: Data, now: list[Tool | ToolSource], lost: list[str]) -> Tool:
    function, schema = entry["function"], entry["schema"]
    if isinstance(entry["tool"], Tool):
        return entry["tool"]
    if isinstance(function, Lost):  # the role's own code may have added it again by now
        for item in now:
            if isinstance(item, Tool) and (item.name, item.parameters) == (
                schema["name"],
                schema["parameters"],
            ):
                return item
        lost.append(f'The tool "{schema["name"]}"')

        def function(**args: Any) -> None:
            raise ToolError(
                f'The tool "{schema["name"]}" was made in mid-run, and did not survive the resume.'
            )

    options = entry["options"] | {"fallback": entry["fallback"] and _added_tool(entry["fallback"], [], lost)}
    with suppress(ConfigError):
        made = tool(function, name=schema["name"], description=schema["description"], **options)
        if made.parameters == schema["parameters"]:
            return made.model_copy(update={"desc": schema["description"]})
    return Tool.from_schema(schema, function, **options)


def _encode_rules(rules: Any, first: Data) -> Data:
    """A rule that was removed is None."""
    before = first.get("permissions", ...) or {}
    if type(rules) is not dict or type(before) is not dict:
        return {"whole": rules}
    changed = {name: rule for name, rule in rules.items() if rule != before.get(name)}
    return {"changed": dict.fromkeys(sorted(before.keys() - rules.keys())) | changed}


def _decode_rules(role: RoleFields, stored: Data, lost: list[str]) -> Any:
    """In place of a function that is lost, a person decides."""
    before = role.rc.first_setup.get("permissions")
    rules = (
        stored["whole"] if "whole" in stored else (before if type(before) is dict else {}) | stored["changed"]
    )
    if Lost.is_in(rules):
        lost.append(f"A permission function of {role.name}, for which a person is now asked,")
    if isinstance(rules, Lost):
        return {"*": "ask"}
    if isinstance(rules, dict):
        return {
            name: "ask" if isinstance(rule, Lost) else rule
            for name, rule in rules.items()
            if rule is not None
        }
    return rules
