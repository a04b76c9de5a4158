"""`PlanExecute`: `_think` follows a plan."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from rolecall.actions.action import Action, FinalAnswer
from rolecall.errors import ConfigError
from rolecall.limits import StopReason
from rolecall.messages import Message, to_message
from rolecall.roles.fields import RoleFields
from rolecall.roles.modes.by_order import BoundedPolicy
from rolecall.roles.modes.planning.actions import PlanAction
from rolecall.roles.modes.planning.execution import ExecutePlan
from rolecall.roles.modes.planning.plan import Plan
from rolecall.roles.modes.planning.planner import MakePlan, Replan
from rolecall.roles.modes.planning.settings import PlanSettings
from rolecall.roles.modes.policy import Policy
from rolecall.roles.modes.turn import Turn
from rolecall.roles.outgoing import as_own_message, send
from rolecall.values import json_text


@dataclass(frozen=True)
class PlanExecute(PlanSettings):
    """A mode in which the model plans first, and each step then runs as a tool call or a ReAct turn.

    `replan` says when the model reviews the plan: "when_needed" is after a failed step and when the steps run
    out, and "each_step" is after every batch of steps. The plan may change `max_replans` times, and
    `max_concurrency` steps run at once. With `approval`, a person sees each new plan first. `react` is the mode
    of the steps' turns. The prompts may hold `{tools}` and `{task}`, and the replanner's also `{progress}`.
    """

    def policy(self, turn: Turn) -> Policy:
        return PlanPolicy(turn, self)


class PlanTeamMember:
    """A role that does one of the three Actions, and leaves the other two to its team."""

    __plan_action__: type[PlanAction]


def job_of(role: object) -> type[PlanAction] | None:
    return role.__plan_action__ if isinstance(role, PlanTeamMember) else None


def team_of(role: RoleFields) -> list[RoleFields]:
    return [other for other in (role.rc.env.roles.values() if role.rc.env else [role]) if job_of(other)]


def shared_settings(settings: PlanSettings, team: list[RoleFields]) -> PlanSettings:
    """A setting given to any of the three holds for all, unless a role has its own."""
    for other in team:
        unset = (f for f in fields(PlanExecute) if getattr(settings, f.name) == f.default)
        given: dict[str, Any] = {f.name: getattr(other.mode, f.name, f.default) for f in unset}
        settings = replace(settings, **given)
    return settings


class PlanPolicy(BoundedPolicy):
    """Chooses the Action that the plan calls for. A member of a team stops when that is another's to run."""

    def __init__(self, turn: Turn, settings: PlanSettings) -> None:
        super().__init__(turn)
        self.role, self.settings = turn.role, settings
        self.jobs: tuple[type[PlanAction], ...] = (MakePlan, ExecutePlan, Replan)
        self.executors = [turn.role]
        self.is_first_release = not turn.context.changed("rolecall:planner")
        self.last: type[PlanAction] | None = None  # what was last done to the plan
        self.waiting: list[Plan] = []
        self.said: Message | None = None
        self.plan: Plan | None = Plan(task="\n\n".join(message.content for message in turn.news))
        if job := job_of(turn.role):
            self._join_team(job)

    def _join_team(self, job: type[PlanAction]) -> None:
        role, self.jobs = self.role, (job,)
        team = team_of(role)
        self.executors = [other for other in team if job_of(other) is ExecutePlan] or [role]
        self.settings = shared_settings(self.settings, team)
        if not any(job_of(other) is Replan for other in team):
            self.settings = replace(self.settings, replan="never")
        if job is not MakePlan:
            self.waiting = [
                m.instruct_content for m in self.turn.news if isinstance(m.instruct_content, Plan)
            ]
            if not self.waiting:
                raise ConfigError(f"{role.name} works on a Plan. Put it in a Team with a Planner.")
            self.plan = self.waiting.pop(0)
            self.last = ExecutePlan if job is Replan else MakePlan

    async def next(self) -> Action | None:
        todo = self._next()
        # Several plans may have arrived while the role was busy. Only the last one's result ends the turn,
        # so each earlier result is published here.
        while self.waiting and not isinstance(todo, PlanAction):
            said = as_own_message(self.role, to_message(todo.answer, cause_by=todo) if todo else self.said)
            if said:
                send(self.role, said)
            self.plan = self.waiting.pop(0)
            self.last = ExecutePlan if Replan in self.jobs else MakePlan
            todo = self._next()
        return todo

    def _next(self) -> PlanAction | FinalAnswer | None:
        plan = self.plan
        if plan is None:
            return None
        if plan.answer is not None:
            return self._answer(plan, plan.answer)
        kind = MakePlan if self.last is None else Replan if self.last is ExecutePlan else ExecutePlan
        if kind is Replan and self.settings.replan == "never":
            if Replan not in self.jobs and self._has_replanner():
                return None
            if plan.failed:
                self.turn.cut_short(
                    StopReason.error, text=f"Step {plan.failed[0].id} failed: {plan.failed[0].result}"
                )
                return FinalAnswer()
            return self._answer(plan, json_text(plan.steps[-1].result))
        if kind not in self.jobs:
            return None
        return kind(
            plan=plan,
            executors=self.executors,
            settings=self.settings,
            turn=self.turn,
            is_first_release=self.is_first_release,
        )

    def _has_replanner(self) -> bool:
        return any(job_of(other) is Replan for other in self.role.rc.env.roles.values())

    def _answer(self, plan: Plan, text: str) -> FinalAnswer:
        self.turn.note("plan", plan=plan)
        return FinalAnswer(answer=text)

    def stopped(self) -> None:
        todo = self.role.rc.todo
        if isinstance(todo, PlanAction) and (results := todo.results_so_far()):
            self.role.rc.memory.add(Message(results, role="assistant"))

    def acted(self, todo: Action, message: Message | None) -> None:
        self.said = message
        if not isinstance(todo, PlanAction):
            return
        # An overridden `_act` may have edited the plan, or given its own.
        self.last, typed = type(todo), message.instruct_content if message else None
        if message is None:
            self.plan = None
        elif isinstance(typed, Plan):
            self.plan = typed
            vars(typed)["task"] = typed.task or todo.plan.task  # in place, since this message is published
        elif job_of(self.role):
            raise ConfigError(
                f"{self.role.name}._act gave no Plan for {todo.name}. Return `await super()._act()` for that "
                "todo, or a Message whose instruct_content is a Plan."
            )
        else:
            self.plan = Plan(answer=message.content)
