"""A role's turn as a step of a plan or an SOP."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from rolecall.graph.executor import Failed
from rolecall.limits import StopReason
from rolecall.messages import Message
from rolecall.roles.context import RoleContext
from rolecall.roles.role import Role
from rolecall.roles.turn import take_turn
from rolecall.runtime.scope import current_scope
from rolecall.runtime.state import put


async def take_step(
    role: Role,
    prompt: Message,
    *,
    knows: Iterable[Message] = (),
    output: Any = None,
    publish: Callable[[Message], Message] = lambda message: message,
    setup: dict[str, Any] | None = None,
) -> Message | Failed | None:
    """Have a copy of the role answer a prompt, so that several steps of one role can run at once.

    The copy remembers only what it `knows`, and `setup` overrides its fields. What it assigns to the
    role's own fields goes back to the role. None is silence.
    """
    twin, before = copy.copy(role), role._all_state()
    twin.rc = rc = RoleContext(role.rc.max_react_loop)
    rc.env, rc._run, rc._tools, rc._toolset = (
        role.rc.env,
        current_scope().run,
        role.rc._tools,
        role.rc._toolset,
    )
    rc.memory.add_batch(knows)
    for name, value in (setup or {}).items():
        put(twin, name, value)
    scope = current_scope().branch()
    scope.in_step = True
    try:
        reply = await take_turn(twin, scope, asked=prompt, output=output, publish=publish)
    finally:
        for name, value in twin._all_state().items():
            if name not in before or before[name] is not value:
                put(role, name, value)
    if rc._cut is None:
        return reply
    so_far = f" Its best answer so far: {reply.content}" if reply and rc._cut is StopReason.max_steps else ""
    return Failed(f"{role.name} was stopped ({rc._cut.value}).{so_far}", rc._cut)
