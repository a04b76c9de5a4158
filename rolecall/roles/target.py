"""How work reaches a single role: as the target of a run, or straight into its inbox."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.events import Data, Event
from rolecall.messages import Message, with_new_id
from rolecall.roles.actor import input_guards
from rolecall.roles.fields import RoleFields, describe_role
from rolecall.roles.inbox import Delivery
from rolecall.roles.part import RolePart
from rolecall.runtime.actor import Guard
from rolecall.runtime.deliveries import from_outside, record_message, record_put, scope_in
from rolecall.runtime.scope import Scope, current_scope, scope_if_any
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target


class RoleTarget(Target):
    """A run of one role is one turn."""

    def __init__(self, role: RoleFields, take_turn: Callable[[Scope], Awaitable[object]]) -> None:
        self._role, self._take_turn, self.limits = role, take_turn, role.limits

    def parts(self) -> dict[str, Part[Any]]:
        return {self._role.name: RolePart(self._role)}

    def describe(self) -> Data:
        return {"kind": "role", "name": self._role.name, "roles": [describe_role(self._role)]}

    def prepare(self, task: Message | None) -> Message | None:
        name, rc, scope = self._role.name, self._role.rc, scope_if_any()
        if task is None and rc.inbox.waking_round() is None:
            raise ConfigError(f"{name} has nothing to do: give it a task.")
        if scope and rc.turn_state and name in scope.within_turns and scope.run is rc.active_run:
            raise ConfigError(f"{name} cannot run inside its own turn. Run self.clone() there.")
        return with_new_id(task) if task is not None and task in rc._memory else task

    def readers(self, message: Message) -> Sequence[Guard]:
        return input_guards(self._role)

    def begin(self, task: Message | None) -> None:
        if task is not None:
            event = record_message(current_scope(), task, woke=[self._role.name])
            self._role.rc.inbox.items.append(Delivery(event.seq, event.message, 0, True))

    async def perform(self, task: Message | None) -> None:
        name, stage = self._role.name, current_scope()
        is_done = not stage.key and stage.run.activity.turns_begun[name]  # before the restored checkpoint
        if self._role.rc.inbox.waking_round() is not None and not is_done:
            await self._take_turn(stage.branch(stage.key_of(f"{name}#1")))

    def reply(self, events: list[Event]) -> Message | None:
        turns = (e for e in reversed(events) if e.kind == "turn_finished" and e.role == self._role.name)
        reply = next((turn.reply for turn in turns), None)
        return next((e.message for e in events if e.kind == "message" and e.message.id == reply), None)


def put_in_inbox(role: RoleFields, message: Message) -> None:
    rc, part = role.rc, RolePart(role)

    def put(message: Message) -> None:
        scope = scope_in(rc.active_run)
        seq = scope.run.loop.call(record_put, scope, part, message) if scope else -1
        if seq is not None:
            part.take_in(message, seq, scope.round if scope else 0)

    if scope_in(rc.active_run):
        put(message)
    elif rc.router and rc.router.active_run:
        rc.router.admit(message, put, role.name)
    else:
        from_outside(rc.active_run, partial(put, message))
