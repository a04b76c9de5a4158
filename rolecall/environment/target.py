"""A run of the roles in one environment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rolecall.environment.collaboration import FINISH, REQUEST, RESPONSE
from rolecall.environment.coordinator import Coordinator
from rolecall.environment.moderator import Moderator
from rolecall.environment.router import Progress, Router
from rolecall.environment.routing import is_from_user, labels
from rolecall.environment.scheduler import Scheduler
from rolecall.errors import ConfigError
from rolecall.journal.events import Data, Event
from rolecall.limits import Limits, StopReason
from rolecall.messages import Message, with_new_id
from rolecall.roles.actor import input_guards
from rolecall.roles.fields import describe_role, watch_lists
from rolecall.roles.handoffs import handoff_group
from rolecall.roles.part import RolePart
from rolecall.runtime.actor import Guard
from rolecall.runtime.scope import current_scope
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target


@dataclass
class TeamTarget(Target):
    """`result` names the roles or causes whose last message is the answer."""

    name: str
    coordinator: Coordinator
    result: Sequence[str] = ()
    limits: Limits | None = None
    hooks: Sequence[object] = ()
    tolerates_errors: bool = False
    default_task: Message | None = None
    on_begin: Callable[[], None] | None = None

    @property
    def router(self) -> Router:
        return self.coordinator.router

    def __rolecall_target__(self) -> Target:
        return self

    def parts(self) -> dict[str, Part[Any]]:
        roles = self.router.roles.items()
        return {"(environment)": self.router.part, **{name: RolePart(role) for name, role in roles}}

    def describe(self) -> Data:
        roles = list(map(describe_role, self.router.roles.values()))
        led = {"collaborate": self.coordinator.collaborate, "group_chat": self._is_chat}
        return {"kind": "team", "name": self.name, "roles": roles} | {how: True for how in led if led[how]}

    @property
    def _is_chat(self) -> bool:
        return isinstance(self.coordinator, Moderator)

    def prepare(self, task: Message | None) -> Message | None:
        router = self.router
        task = task or self.default_task
        if not router.roles:
            raise ConfigError("The team has no roles. Hire some first.")
        if router.team_scope:
            raise ConfigError("This team is already running. Run team.clone() beside it.")
        router.rules = self.coordinator
        has_work = any(role.rc.inbox.waking_round() is not None for role in router.roles.values())
        has_work |= self._is_chat and bool(task or router.history)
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
        """A role that has handed the conversation on still guards the way in."""
        reached = [role for roles in self.router.route(message, "") for role in roles]
        if is_from_user(message):
            told = self.coordinator.introduces_roles
            reached += [role for role in self.router.roles.values() if told or role.rc.handed_to]
        return [guard for role in dict.fromkeys(reached) for guard in input_guards(role)]

    def begin(self, task: Message | None) -> None:
        if self.on_begin:
            self.on_begin()
        current_scope().round = 0  # also when it runs inside another team's turn
        self.router.rules, self.router.progress = self.coordinator, Progress()
        if self._is_chat:
            self.router.progress.spoke_at = len(self.router.history)
        if task is not None:
            self.coordinator.task_id = task.id
            self.router.send(task)
            if self.router.is_idle and not self._is_chat:
                raise self._wakes_nobody(task)

    def recall(self, history: Sequence[Message]) -> None:
        self.router.rules = self.coordinator
        for message in history:
            self.router.send(message.model_copy(update={"wake": False}))

    def deliver(self, message: Message, **facts: Any) -> bool:
        """A chat fetches its messages before each speaker, so one that comes after its end is only heard."""
        router = self.router
        router.publish(message, current_scope(), **facts)
        if router.progress.is_over:
            router.end_work()
        return not (self._is_chat or router.is_idle)

    async def perform(self, task: Message | None) -> StopReason | None:
        self.router.rules, self.coordinator.task_id = self.coordinator, task.id if task else ""
        return await Scheduler(self.coordinator, self.readers).run(tolerate_errors=self.tolerates_errors)

    def reply(self, events: list[Event]) -> Message | None:
        """The last message of `result`. Without one, that which ended the work, or else a role's last."""
        roles, said = self.router.roles, [event for event in events if event.kind == "message"]
        ending = next((event for event in said if "ends" in event.data), None)
        in_time = (event for event in reversed(said) if ending is None or event.seq <= ending.seq)
        replies = (event for event in in_time if event is ending or not _passes_work_on(event))
        if not self.result:
            answer = ending or next((event for event in replies if event.role in roles), None)
        else:
            receivers = (to for name in self.result if name in roles for to in handoff_group(roles[name]))
            wanted = {*self.result, *receivers}
            finish = ending if ending and ending.message.cause_by == FINISH else None
            answer = next(
                (event for event in replies if not wanted.isdisjoint(labels(event.message))), finish
            )
        return answer.message if answer else None


def _passes_work_on(event: Event) -> bool:
    return "handoff" in event.data or event.message.cause_by in (REQUEST, RESPONSE)
