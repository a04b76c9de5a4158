"""How work reaches a single role: as the target of a run, or straight into its inbox."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.events import Data, Event
from rolecall.limits import StopReason
from rolecall.messages import FOLLOW_UP, Message, with_new_id
from rolecall.roles.actor import input_guards
from rolecall.roles.context import NO_BRIEFING
from rolecall.roles.fields import RoleFields, describe_role
from rolecall.roles.handoffs import (
    hand_over,
    handoff_group,
    holder_of,
    receiver_of,
    unknown_handoffs,
    with_handoffs,
)
from rolecall.roles.inbox import Delivery
from rolecall.roles.outgoing import publish_answer
from rolecall.roles.part import RolePart
from rolecall.roles.transfer_tools import HANDOFF
from rolecall.runtime.actor import Guard
from rolecall.runtime.deliveries import from_outside, record_message, record_put, scope_in
from rolecall.runtime.scope import current_scope, scope_if_any
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target


class RoleTarget(Target):
    """A run of one role is one turn, and then one for each handoff, and for each follow-up that came too late."""

    def __init__(self, role: RoleFields, take_turn: Callable[..., Awaitable[object]]) -> None:
        self._role, self._take_turn, self.limits = role, take_turn, role.limits
        self._group = handoff_group(role)

    @property
    def _holder(self) -> RoleFields:
        return holder_of(self._role, self._group)

    def parts(self) -> dict[str, Part[Any]]:
        return {name: RolePart(role) for name, role in self._group.items()}

    def describe(self) -> Data:
        return {
            "kind": "role",
            "name": self._role.name,
            "roles": list(map(describe_role, self._group.values())),
        }

    def prepare(self, task: Message | None) -> Message | None:
        name, rc, scope = self._holder.name, self._holder.rc, scope_if_any()
        for role in self._group.values():
            for problem in unknown_handoffs(role, self._group):
                raise ConfigError(problem)
        if task is None and rc.inbox.waking_round() is None:
            raise ConfigError(f"{name} has nothing to do: give it a task.")
        if scope and rc.turn_state and name in scope.within_turns and scope.run is rc.active_run:
            raise ConfigError(f"{name} cannot run inside its own turn. Run self.clone() there.")
        return with_new_id(task) if task is not None and task in rc._memory else task

    def readers(self, message: Message) -> Sequence[Guard]:
        """The first role's hooks guard the way in, whoever has the conversation."""
        return [guard for role in dict.fromkeys((self._role, self._holder)) for guard in input_guards(role)]

    def begin(self, task: Message | None) -> None:
        if task is not None:
            self.deliver(task)

    def recall(self, history: Sequence[Message]) -> None:
        for message in history:
            put_in_inbox(self._role, message.model_copy(update={"wake": False}))

    def deliver(self, message: Message, **facts: Any) -> bool:
        event = record_message(current_scope(), message, woke=[self._holder.name], **facts)
        self._holder.rc.inbox.items.append(Delivery(event.seq, event.message, 0, True))
        return True

    async def perform(self, task: Message | None) -> StopReason | None:
        stage = current_scope()
        turns = Counter[str]() if stage.key else stage.run.activity.turns_begun  # also before a checkpoint
        while self._has_work(role := self._holder, is_first=not turns.total()):
            if turns.total() >= (stage.limits.max_rounds or math.inf):
                return StopReason.max_rounds
            turns[role.name] += 1
            await self._take_turn(
                role,
                stage.branch(stage.key_of(f"{role.name}#{turns[role.name]}")),
                alone=role is self._role,
                publish=partial(self._publish, role),
                briefing=partial(with_handoffs, NO_BRIEFING, role, self._group),
            )
        return None

    def _has_work(self, role: RoleFields, *, is_first: bool) -> bool:
        waking = [item.message for item in role.rc.inbox.items if item.wakes]
        return bool(waking) if is_first else any(map(self._calls_for_a_turn, waking))

    def _calls_for_a_turn(self, message: Message) -> bool:
        return FOLLOW_UP in message.cause_types or (len(self._group) > 1 and message.cause_by == HANDOFF)

    def _publish(self, role: RoleFields, answer: Message) -> Message | None:
        if receiver := receiver_of(role, answer):
            return hand_over(role, self._group[receiver], answer, None)
        return publish_answer(role, answer)

    def reply(self, events: list[Event]) -> Message | None:
        turns = (e for e in reversed(events) if e.kind == "turn_finished" and e.role in self._group)
        reply = next((turn.reply for turn in turns), None)
        said = (e for e in events if e.kind == "message" and "handoff" not in e.data)
        return next((event.message for event in said if event.message.id == reply), None)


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
