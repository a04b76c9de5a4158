"""`Role.as_tool`: one role as a tool for another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rolecall.actions.calls import DELEGATE
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ToolError
from rolecall.redaction import attach_secrets
from rolecall.roles.fields import RoleFields
from rolecall.roles.part import RolePart
from rolecall.runtime.runner import run
from rolecall.runtime.scope import scope_if_any
from rolecall.runtime.target import Runnable

_DEEPEST = 5  # turns of one role inside each other


def delegate_tool(role: RoleFields, clone: Callable[[], Runnable], name: str, description: str) -> Tool:
    async def delegate(task: str) -> Any:
        scope = scope_if_any()
        if scope and scope.within_turns.count(role.name) >= _DEEPEST:
            raise ToolError(f"{role.name} has been passed this task too often. Do it yourself.")
        result = await run(clone(), task)
        if result.answer is None:
            raise ToolError(f"{role.name} gave no answer ({result.stop.value}).")
        return result.output

    attach_secrets(delegate, RolePart(role).secret_values)
    setattr(delegate, DELEGATE, True)
    # Idempotent, because a resumed run replays the calls inside it and does not repeat them.
    return tool(delegate, name=name, description=description, idempotent=True)
