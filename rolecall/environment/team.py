"""The Team: roles in an environment, ready to run."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from rolecall.actions.action import watched_names
from rolecall.bases import Setup
from rolecall.environment.coordinator import Coordinator, Until
from rolecall.environment.environment import Environment, router_of
from rolecall.environment.target import TeamTarget
from rolecall.errors import ConfigError
from rolecall.limits import Limits, layered
from rolecall.messages import Message
from rolecall.roles.role import Role
from rolecall.runtime.hooks import Hook, checked_hooks, hooks_attribute
from rolecall.runtime.membership import clone_parts
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import run
from rolecall.runtime.target import Target

if TYPE_CHECKING:
    from rolecall.environment.wiring import Finding


def _task_may_come_first(method: Callable[..., Awaitable[RunResult]]) -> Callable[..., Any]:
    """`Team.run` has `n_round` first, as in MetaGPT. Python would refuse `run("task", n_round=6)` before it began."""

    @wraps(method)
    async def reordered(team: Team, /, *args: Any, **keywords: Any) -> RunResult:
        match args:
            case [str() | Message() as task, *rest] if "n_round" in keywords:
                args = keywords.pop("n_round"), task, *rest
            case [str() | Message() as task, int(n_round), *rest]:
                args = n_round, task, *rest
        return await method(team, *args, **keywords)

    return reordered


class Team(Setup):
    """Roles that work together by sending each other messages.

    The answer is the last message that any role sent. If `result` names a role or an Action, it is the last
    message from that one. `investment` is the most that a run may cost, in US dollars. With
    `on_error="continue"`, a role's failure ends only its turn. `env` is an `Environment` of your own.

    With `collaborate`, each role is told the task and its teammates, and its model can send them messages, stay
    silent, and finish. `until` is a function of a message, and the run ends at the first for which it is true.
    """

    hooks: Sequence[Hook] = ()
    __until: Until | None = None  # private, since a subclass may have attributes of these names
    __collaborate = False

    def __init__(
        self,
        roles: Iterable[Role] = (),
        *,
        env: Environment | None = None,
        investment: float | None = None,
        result: Any = None,
        limits: Limits | None = None,
        on_error: Literal["stop", "continue"] = "stop",
        name: str = "",
        hooks: Sequence[Hook] | None = None,
        collaborate: bool = False,
        until: Until | None = None,
    ) -> None:
        if until is not None and (not callable(until) or inspect.iscoroutinefunction(until)):
            raise ConfigError(f"until= takes a plain function of a message, not {until!r}.")
        self.__until, self.__collaborate = until, bool(collaborate)
        if on_error not in ("stop", "continue"):
            raise ConfigError(f'on_error is "stop" or "continue", not {on_error!r}.')
        self.env = Environment() if env is None else env
        self.name = name or type(self).__name__
        self.result, self.limits, self.on_error = watched_names(result), limits, on_error
        self.investment = investment
        self.__project: Message | None = None
        if hooks is not None:
            self.hooks = checked_hooks(hooks)
        self.hire(roles)

    @property
    def roles(self) -> dict[str, Role]:
        return self.env.roles

    def hire(self, roles: Iterable[Role]) -> None:
        """Add roles to the team. Raises `ConfigError` if two would have the same name."""
        self.env.add_roles([roles] if isinstance(roles, Role) else roles)

    def invest(self, investment: float) -> None:
        """Set the most that a run may cost, in US dollars."""
        self.investment = investment

    def run_project(self, idea: str | Message, send_to: Any = None) -> None:
        """Set the task of the next run, without starting it. `send_to` addresses it to those roles only."""
        self.__project = _addressed(idea, send_to)

    @overload
    async def run(
        self,
        n_round: int | str | Message | None = None,
        idea: str | Message | None = None,
        send_to: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult: ...

    @overload
    async def run(
        self, task: str | Message, /, n_round: int | None, send_to: Any = None, **options: Unpack[RunOptions]
    ) -> RunResult: ...

    @_task_may_come_first
    async def run(
        self,
        n_round: int | str | Message | None = None,
        idea: str | Message | None = None,
        send_to: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """Run the team on the task `idea`, until no role has anything left to do.

        `n_round` sets `max_rounds`. The task may also come first, as in `team.run("task")`. `send_to` addresses
        it to those roles only. The other keywords are those of `run`.
        """
        if isinstance(n_round, str | Message):
            n_round, idea = None, n_round
        if n_round is not None:
            options["limits"] = layered(options.get("limits"), Limits(max_rounds=n_round))
        task = idea or self.__project
        return await run(self, task and _addressed(task, send_to), **options)

    def check(self) -> list[Finding]:
        """Find faults in who watches whom, without a model call. A run starts even if there are some."""
        from rolecall.environment.wiring import check  # it imports planning, which is slow

        return check(self.__rolecall_coordinator__(), self.result, self.__project)

    def clone(self) -> Self:
        """A team with the same set-up and no past."""
        clones = clone_parts(self.__rolecall_target__().parts().values(), self)
        team: Self = clones[id(self)]
        team.env = clones[id(self.env)]
        team.hire([clones[id(role)] for role in self.roles.values()])
        return team

    def dump_state(self) -> dict[str, Any]:
        """The state of its roles and its environment, as versioned JSON for `load_state`."""
        from rolecall.runtime.sessions.dumps import dump_state  # slow to import

        return dump_state(self.__rolecall_target__())

    def load_state(self, data: Mapping[str, Any] | str | bytes) -> None:
        """Restore what `dump_state` returned, given as a dict or as JSON text. This replaces the team's own past."""
        from rolecall.runtime.sessions.dumps import load_state

        load_state(self.__rolecall_target__(), data)

    def __rolecall_coordinator__(self) -> Coordinator:
        return Coordinator(router_of(self.env), self.__until, collaborate=self.__collaborate)

    def __rolecall_target__(self) -> Target:
        budget = None if self.investment is None else Limits(max_cost=self.investment)
        limits = layered(self.limits, budget) if budget else self.limits
        hooks = hooks_attribute(self.hooks)
        target = TeamTarget(
            self.name,
            self.__rolecall_coordinator__(),
            self.result,
            limits,
            hooks,
            self.on_error == "continue",
        )
        target.default_task, target.on_begin = self.__project, self.__forget_project
        return target

    def __forget_project(self) -> None:
        self.__project = None


def _addressed(idea: str | Message, send_to: Any) -> Message:
    if isinstance(idea, str):
        return Message(idea, send_to=send_to)
    return idea.model_copy(update={"send_to": send_to}) if send_to not in (None, "") else idea
