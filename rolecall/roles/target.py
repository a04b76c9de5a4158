"""How work reaches a single role: as the target of a run, or straight into its inbox."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.events import Data, Event
from rolecall.messages import Message, with_new_id
from rolecall.roles.actor import input_guards
from rolecall.roles.fields import RoleFields, describe_role
from rolecall.roles.inbox import Delivery
from rolecall.roles.part import RolePart
from rolecall.runtime.actor import Guard
from rolecall.runtime.gate import record_message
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
    scope, router = scope_if_any(), role.rc.router

    def put(message: Message) -> None:
        seq = scope.run.loop.call(lambda: scope.mark("put", scope.next_key("put"))).seq if scope else -1
        role.rc.inbox.items.append(Delivery(seq, message, scope.round if scope else 0, message.wake))
        if router and message.wake:
            router.wake(role)

    if router and not scope:
        router.admit(message, put, role.name)
    else:
        put(message)
