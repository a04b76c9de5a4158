"""Reads how a role was set up, to write it as data or to compare it with another."""

from __future__ import annotations

from typing import Any

from rolecall.actions.action import Action
from rolecall.actions.tool import Tool, ToolOptions, ToolSource
from rolecall.roles import Role
from rolecall.roles.actor import RoleActor
from rolecall.roles.fields import flat_tools, handoff_names
from rolecall.roles.part import RolePart
from rolecall.sops.steps import ROLE_KEYS_OF_VERSION_2, RoleSpec

# The keywords of a role that a file holds as they are.
_PLAIN_KEYS = (
    "profile",
    "goal",
    "constraints",
    "system_prompt",
    "limits",
    "is_human",
    *ROLE_KEYS_OF_VERSION_2,
)


def spec_beyond(role: Role, blank: Role) -> RoleSpec:
    """The plain settings in which a role differs from a `blank` one, and all of its tools."""
    own, usual = setup_of(role), setup_of(blank)
    settings = {key: own[key] for key in _PLAIN_KEYS if own[key] != usual[key]}
    if callable(role.system_prompt):
        settings.pop("system_prompt", None)
    spec = RoleSpec(**settings, tools=flat_tools(role))
    # Not validated, since a permissions function must carry over too, although it cannot be saved.
    permissions = role.permissions if own["permissions"] != usual["permissions"] else None
    return spec.model_copy(update={"permissions": permissions})


def setup_of(role: Role) -> dict[str, Any]:
    """Its keywords and own fields, in a form that is equal for two roles that were made alike.

    The mode and the model are left to the caller. What it watches is left out, since an SOP wakes its roles itself.
    """
    setup = dict(role.rc.initial_state or RolePart(role).all_state())
    setup |= {key: comparable(getattr(role, key)) for key in _PLAIN_KEYS if key != "max_react_loop"}
    return setup | {
        "max_react_loop": role.rc.max_react_loop,
        "permissions": comparable(role.permissions),
        "actions": [comparable(action) for action in role.actions],
        "tools": [comparable(item) for item in flat_tools(role)],
        "output": role.output,
        "long_term": role.long_term,
        "hooks": [type(hook) for hook in RoleActor(role).hooks],
        "handoffs": handoff_names(role),
    }


def comparable(value: Any) -> Any:
    """A class may make its tools, Actions and functions anew for each instance."""
    if isinstance(value, Tool):
        options = {key: comparable(getattr(value, key)) for key in ToolOptions.__annotations__}
        return options | {"function": comparable(value.function), "cache": value.cache is not None}
    if isinstance(value, Action):
        return type(value), {key: comparable(inner) for key, inner in value if key != "llm"}
    if isinstance(value, ToolSource):
        return type(value)
    if isinstance(value, dict):
        return {key: comparable(inner) for key, inner in value.items()}
    return (
        getattr(value, "__code__", type(value)) if callable(value) and not isinstance(value, type) else value
    )
