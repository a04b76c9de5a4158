"""A role as a part of a run: claiming it, storing it and cloning it."""

from __future__ import annotations

import copy
from functools import cached_property
from types import MethodType
from typing import Any

from rolecall.actions.tool import Tool
from rolecall.errors import ConfigError
from rolecall.messages import Message
from rolecall.redaction import secrets_of
from rolecall.roles.context import RoleContext
from rolecall.roles.fields import RoleFields, flat_tools, watch_lists
from rolecall.roles.memory import memory_records, restore_memory
from rolecall.roles.stored_setup import StoredSetup
from rolecall.runtime.hooks import holds_hooks
from rolecall.runtime.state import ActiveRun, Clones, Part, Records, copy_data, set_field

_TEXTS = ("profile", "goal", "constraints", "desc", "system_prompt")


class RolePart(Part[RoleFields]):
    framework_fields = frozenset(RoleFields.model_fields)

    @property
    def name(self) -> str:
        return self.owner.name

    def claim(self, run: ActiveRun) -> bool:
        rc = self.owner.rc
        if rc.active_run is run:
            return False
        if rc.active_run is not None:
            raise ConfigError(
                f"{self.name} is already in another run. Give each run its own: {self.name}.clone()."
            )
        rc.active_run = run
        if rc.initial_state is None:
            rc.initial_state = copy_data(self.all_state(), {})
        rc.inbox.carry_over()
        return True

    def release(self) -> None:
        rc = self.owner.rc
        rc.active_run, rc.turn_lock, rc.is_suspended = None, None, False

    def secret_values(self) -> set[str]:
        role = self.owner
        functions = [item.function if isinstance(item, Tool) else item for item in flat_tools(role)]
        return secrets_of(role.llm, role.long_term, *(action.llm for action in role.actions), *functions)

    def own_fields(self) -> dict[str, Any]:
        fields = super().own_fields()
        if "hooks" in fields and holds_hooks(fields["hooks"]):  # set-up, which a resume takes from the code
            del fields["hooks"]
        return fields

    @cached_property
    def _setup(self) -> StoredSetup:
        return StoredSetup(self.owner)

    def settings(self) -> dict[str, Any]:
        fields = self.owner.__dict__
        return {name: fields[name] for name in _TEXTS if not callable(fields[name])} | self._setup.encode()

    def restore_setting(self, name: str, value: Any) -> None:
        if name == "tools":
            self._setup.restore_tools(value)
        elif name == "permissions":
            self._setup.restore_permissions(value)
        elif name == "system_prompt":
            self.owner.system_prompt = value  # an assignment reaches the copies that are doing its steps
        else:
            super().restore_setting(name, value)

    def wiring(self) -> tuple[object, ...]:
        role = self.owner
        tools = role.tools if isinstance(role.tools, list) else [role.tools]
        prompt = role.system_prompt if callable(role.system_prompt) else None
        parts = (*role.actions, *tools, role.mode, role.output, role.llm, role.permissions, prompt)
        return role.name, role.is_human, role.rc.max_react_loop, watch_lists(role), *map(id, parts)

    def records(self) -> Records:
        return memory_records(self.owner.rc.memory) | self.owner.rc.inbox.records()

    def restore_records(self, records: Records) -> None:
        self.owner.rc.inbox.items = []  # or reading `memory` would take from it
        restore_memory(self.owner.rc.memory, records)
        self.owner.rc.inbox.restore(records)

    def outside_messages(self) -> list[Message]:
        return [item.message for item in self.owner.rc.inbox.items if not item.message.sent_from]

    def replace_message(self, old: Message, new: Message | None) -> None:
        self.owner.rc.inbox.replace(old, new)

    def reset_clone(self, clone: RoleFields, clones: Clones) -> None:
        role = self.owner
        clone.rc = RoleContext(role.rc.max_react_loop)
        clone.actions, clone.tools = _rebound(role.actions, clones), _rebound(role.tools, clones)
        for name in ("permissions", "system_prompt"):
            set_field(clone, name, copy_data(role.__dict__[name], clones))
        clone.watch, clone.watch_all, clone.listen = map(copy.copy, (role.watch, role.watch_all, role.listen))
        if clone.tools == role.tools:  # then their schemas need not be made again
            clone.rc.tool_cache = copy.copy(role.rc.tool_cache)
        self.copy_state(clone, role.rc.initial_state, clones)
        if holds_hooks(hooks := self.all_state().get("hooks")):
            set_field(clone, "hooks", copy.copy(hooks))


def _rebound(given: Any, clones: Clones) -> Any:
    """Tools or actions for a clone. A tool that is a method of something cloned must act on the clone."""
    if isinstance(given, list | tuple):
        return [_rebound(item, clones) for item in given]
    if not isinstance(given, Tool):
        return copy_data(given, clones)
    function = copy_data(given.function, clones) if isinstance(given.function, MethodType) else given.function
    return given if function is given.function else given.model_copy(update={"function": function})
