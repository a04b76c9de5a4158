"""A run of the roles in one environment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rolecall.environment.router import Router
from rolecall.environment.routing import labels
from rolecall.environment.scheduler import Scheduler
from rolecall.errors import ConfigError
from rolecall.journal.events import Data, Event
from rolecall.limits import Limits, StopReason
from rolecall.messages import Message, with_new_id
from rolecall.roles.actor import input_guards
from rolecall.roles.fields import describe_role, watch_lists
from rolecall.roles.part import RolePart
from rolecall.runtime.actor import Guard
from rolecall.runtime.scope import current_scope
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target


@dataclass
class TeamTarget(Target):
    """`result` names the roles or causes whose last message is the answer."""

    name: str
    router: Router
    result: Sequence[str] = ()
    limits: Limits | None = None
    hooks: Sequence[object] = ()
    tolerates_errors: bool = False
    default_task: Message | None = None
    on_begin: Callable[[], None] | None = None

    def __rolecall_target__(self) -> Target:
        return self

    def parts(self) -> dict[str, Part[Any]]:
        roles = self.router.roles.items()
        return {"(environment)": self.router.part, **{name: RolePart(role) for name, role in roles}}

    def describe(self) -> Data:
        return {
            "kind": "team",
            "name": self.name,
            "roles": list(map(describe_role, self.router.roles.values())),
        }

    def prepare(self, task: Message | None) -> Message | None:
        router = self.router
        task = task or self.default_task
        if not router.roles:
            raise ConfigError("The team has no roles. Hire some first.")
        if router.team_scope:
            raise ConfigError("This team is already running. Run team.clone() beside it.")
        has_work = any(role.rc.inbox.waking_round() is not None for role in router.roles.values())
        if task is None and not has_work:
            raise ConfigError("The team has nothing to do: give it a task.")
        # An environment's `on_message` may answer the first message with others of its own.
        if task is not None and not router.route(task, "").woke and not has_work and not router.on_message:
            raise self._wakes_nobody(task)
        return with_new_id(task) if task is not None and router.has(task) else task

    def _wakes_nobody(self, task: Message) -> ConfigError:
        watching = "; ".join(
            f"{name} watches {', '.join([*watch_lists(role)[0], *watch_lists(role)[1]]) or 'nothing'}"
            for name, role in list(self.router.roles.items())[:20]
        )
        return ConfigError(
            f"The first message ({task.cause_by}) wakes nobody: {watching}. "
            f"Have a role watch {task.cause_by}, or address the message with send_to=."
        )

    def readers(self, message: Message) -> Sequence[Guard]:
        return [
            guard
            for roles in self.router.route(message, "")
            for role in roles
            for guard in input_guards(role)
        ]

    def begin(self, task: Message | None) -> None:
        if self.on_begin:
            self.on_begin()
        current_scope().round = 0  # also when it runs inside another team's turn
        if task is not None:
            self.router.send(task)
            if self.router.is_idle:
                raise self._wakes_nobody(task)

    async def perform(self, task: Message | None) -> StopReason | None:
        return await Scheduler(self.router, self.readers).run(tolerate_errors=self.tolerates_errors)

    def reply(self, events: list[Event]) -> Message | None:
        for event in reversed(events):
            if event.kind == "message" and (self.result or event.role in self.router.roles):
                message: Message = event.message
                if not self.result or not set(self.result).isdisjoint(labels(message)):
                    return message
        return None
