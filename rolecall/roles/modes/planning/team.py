"""The three roles that share plan-and-execute in a team."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from pydantic import Field

from rolecall.roles.modes.planning.execution import ExecutePlan
from rolecall.roles.modes.planning.mode import PlanExecute, PlanTeamMember, shared_settings, team_of
from rolecall.roles.modes.planning.planner import MakePlan, Replan
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.role import Role
from rolecall.runtime import versions
from rolecall.runtime.target import Out


class _Member(Role[Out], PlanTeamMember):
    """One of the three. It takes `PlanExecute`'s keywords as its own."""

    mode: Any = Field(default=PlanExecute(), repr=False)

    def __init__(self, name: str | None = None, **given: Any) -> None:
        declared = type(self).model_fields
        settings = {
            f.name: given.pop(f.name) for f in fields(PlanExecute) if f.name in given.keys() - declared
        }
        super().__init__(name, **given)
        if isinstance(self.mode, ReAct):
            self.mode = PlanExecute(react=self.mode, language=self.mode.language)
        self.mode = replace(self.mode if isinstance(self.mode, PlanExecute) else PlanExecute(), **settings)

    def __rolecall_language__(self) -> Any:
        """The team's, also for the words that say who the role is. Version 0.1 had those in the role's own."""
        if not isinstance(self.mode, PlanExecute) or versions.replays_first_release():
            return super().__rolecall_language__()
        return shared_settings(self.mode, team_of(self)).language


class Planner(_Member[Out]):
    """Turns the user's task into a `Plan` for the team's executors.

    It takes the keywords of `Role` and of `PlanExecute`, as do `Executor` and `Replanner`.
    """

    __plan_action__ = MakePlan


class Executor(_Member[Out]):
    """Runs the steps of a `Planner`'s plan with its tools.

    If a team has several, the first one directs the work, and each does the steps that name it.
    """

    watch: Any = Field(default=(MakePlan, Replan), repr=False)
    __plan_action__ = ExecutePlan

    async def _observe(self) -> int:
        news = await super()._observe()
        team = self.rc.env.roles.values() if self.rc.env and isinstance(self.mode, PlanExecute) else ()
        return news if next((other for other in team if isinstance(other, Executor)), self) is self else 0


class Replanner(_Member[Out]):
    """Reads the results of a plan's steps, and gives either the answer or the steps that remain."""

    watch: Any = Field(default=(ExecutePlan,), repr=False)
    __plan_action__ = Replan
