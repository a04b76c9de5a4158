"""`PlanExecute`: `_think` follows a plan. Also the three roles that share that work in a team."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

from pydantic import Field

from rolecall.actions.action import Action, FinalAnswer
from rolecall.errors import ConfigError
from rolecall.graph.executor import CONCURRENCY
from rolecall.limits import StopReason
from rolecall.messages import Message, json_text, to_message
from rolecall.roles.modes.base import Thinker
from rolecall.roles.modes.planning.actions import ExecutePlan, MakePlan, PlanAction, Replan
from rolecall.roles.modes.planning.plan import Plan
from rolecall.roles.modes.planning.prompts import WORDS
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.role import Role
from rolecall.runtime.scope import current_scope


@dataclass(frozen=True)
class PlanExecute:
    """Plan first, then run each step as a tool call or a ReAct turn.

    `replan` says when the replanner is asked. With `approval`, a person sees each new plan first.
    `react` is the mode of the steps' turns. The prompts may hold `{tools}` and `{task}`, and the
    replanner's also `{progress}`.
    """

    replan: Literal["when_needed", "each_step", "never"] = "when_needed"
    max_replans: int = 8
    max_concurrency: int = CONCURRENCY
    approval: bool = False
    language: Literal["en", "zh"] = "en"
    planner_prompt: str | None = None
    replanner_prompt: str | None = None
    react: ReAct | None = None

    def __post_init__(self) -> None:
        if self.replan not in ("when_needed", "each_step", "never"):
            raise ConfigError(f'replan is "when_needed", "each_step" or "never", not {self.replan!r}.')
        if self.language not in WORDS:
            raise ConfigError(f"language is one of {', '.join(WORDS)}, not {self.language!r}.")
        if self.max_replans < 0 or self.max_concurrency < 1:
            raise ConfigError("max_replans is at least 0, and max_concurrency at least 1.")

    def _thinker(self, role: Role) -> Thinker:
        return _Follower(role, self)


class _Follower(Thinker):
    """Chooses the Action that the plan calls for. A member of a team stops when that is another's to run."""

    def __init__(self, role: Role, settings: PlanExecute) -> None:
        super().__init__(role)
        self.mine: tuple[type[PlanAction], ...] = (MakePlan, ExecutePlan, Replan)
        self.executors, self.settings = [role], settings
        self.last: type[PlanAction] | None = None
        self.waiting: list[Plan] = []
        self.said: Message | None = None
        self.plan: Plan | None = Plan(task="\n\n".join(message.content for message in role.rc.news))
        if isinstance(role, _Member):
            self._join(role)

    def _join(self, role: _Member) -> None:
        team = [
            other
            for other in (role.rc.env.roles.values() if role.rc.env else [role])
            if isinstance(other, _Member)
        ]
        self.executors = [other for other in team if isinstance(other, Executor)] or [role]
        self.mine = (role._does,)
        # A setting given to any of the three holds for all, unless a role has its own.
        for other in team:
            given: dict[str, Any] = {
                f.name: getattr(other.mode, f.name, f.default) for f in fields(PlanExecute)
            }
            unset = (f.name for f in fields(PlanExecute) if getattr(self.settings, f.name) == f.default)
            self.settings = replace(self.settings, **{name: given[name] for name in unset})
        if not any(isinstance(other, Replanner) for other in team):
            self.settings = replace(self.settings, replan="never")
        if role._does is not MakePlan:
            self.waiting = [m.instruct_content for m in role.rc.news if isinstance(m.instruct_content, Plan)]
            if not self.waiting:
                raise ConfigError(f"{role.name} works on a Plan. Put it in a Team with a Planner.")
            self.plan = self.waiting.pop(0)
            self.last = ExecutePlan if role._does is Replan else MakePlan

    async def next(self) -> Action | None:
        todo = self._next()
        # Several plans may have arrived while the role was busy, and a turn publishes only its last message.
        while self.waiting and not isinstance(todo, PlanAction):
            self.role.publish_message(to_message(todo.answer, cause_by=todo) if todo else self.said)
            self.plan = self.waiting.pop(0)
            self.last = ExecutePlan if Replan in self.mine else MakePlan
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
            if Replan not in self.mine and self._has_replanner():
                return None
            if plan.failed:
                self.cut_short(
                    StopReason.error, text=f"Step {plan.failed[0].id} failed: {plan.failed[0].result}"
                )
                return FinalAnswer()
            return self._answer(plan, json_text(plan.steps[-1].result))
        return (
            kind(plan=plan, executors=self.executors, settings=self.settings) if kind in self.mine else None
        )

    def _has_replanner(self) -> bool:
        return any(isinstance(other, Replanner) for other in self.role.rc.env.roles.values())

    def _answer(self, plan: Plan, text: str) -> FinalAnswer:
        current_scope().note("plan", plan=plan)
        return FinalAnswer(answer=text)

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
        elif isinstance(self.role, _Member):
            raise ConfigError(
                f"{self.role.name}._act gave no Plan for {todo.name}. Return `await super()._act()` for that "
                "todo, or a Message whose instruct_content is a Plan."
            )
        else:
            self.plan = Plan(answer=message.content)


class _Member(Role):
    """One of the three. It takes `PlanExecute`'s keywords as its own."""

    mode: Any = Field(default=PlanExecute(), repr=False)
    _does: ClassVar[type[PlanAction]]

    def __init__(self, name: str | None = None, **fields_: Any) -> None:
        declared = type(self).model_fields
        settings = {
            f.name: fields_.pop(f.name) for f in fields(PlanExecute) if f.name in fields_.keys() - declared
        }
        super().__init__(name, **fields_)
        if isinstance(self.mode, ReAct):
            self.mode = PlanExecute(react=self.mode, language=self.mode.language)
        self.mode = replace(self.mode if isinstance(self.mode, PlanExecute) else PlanExecute(), **settings)


class Planner(_Member):
    """Turns the user's task into a `Plan` for the team's executors."""

    _does = MakePlan
    _causes = ("MakePlan",)


class Executor(_Member):
    """Runs a plan's steps with its tools. Of several, the first leads, and each does the steps that name it."""

    watch: Any = Field(default=(MakePlan, Replan), repr=False)
    _does = ExecutePlan
    _causes = ("ExecutePlan", "FinalAnswer")

    async def _observe(self) -> int:
        news = await super()._observe()
        team = self.rc.env.roles.values() if self.rc.env and isinstance(self.mode, PlanExecute) else ()
        return news if next((other for other in team if isinstance(other, Executor)), self) is self else 0


class Replanner(_Member):
    """Reads the results, and gives the answer or the steps that remain."""

    watch: Any = Field(default=(ExecutePlan,), repr=False)
    _does = Replan
    _causes = ("Replan", "FinalAnswer")
