"""The Team: roles in an environment, ready to run."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from rolecall.actions.action import watched_names
from rolecall.environment.environment import Environment
from rolecall.environment.routing import labels
from rolecall.environment.scheduler import Scheduler
from rolecall.errors import ConfigError
from rolecall.journal.events import Event
from rolecall.limits import Limits, StopReason, layered
from rolecall.messages import Message, said_again
from rolecall.roles.role import Role
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import RunOptions, run
from rolecall.runtime.scope import current_scope
from rolecall.runtime.state import Stateful

if TYPE_CHECKING:
    from rolecall.environment.wiring import Finding


class Team:
    """Roles that work together.

    `investment` is `max_cost` in US dollars. The answer is the last message of a role, or the last from
    `result`, a role or a cause. With `on_error="continue"`, a role's failure ends only its turn.
    """

    _is_setup = True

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
    ) -> None:
        if on_error not in ("stop", "continue"):
            raise ConfigError(f'on_error is "stop" or "continue", not {on_error!r}.')
        self.env = Environment() if env is None else env
        self.name = name or type(self).__name__
        self.result, self.limits, self.on_error = watched_names(result), limits, on_error
        self.investment = investment
        self._project: Message | None = None
        self.hire(roles)

    @property
    def roles(self) -> dict[str, Role]:
        return self.env.roles

    def hire(self, roles: Iterable[Role]) -> None:
        self.env.add_roles([roles] if isinstance(roles, Role) else roles)

    def invest(self, investment: float) -> None:
        """Set the most that a run may cost, in US dollars."""
        self.investment = investment

    def run_project(self, idea: str | Message, send_to: Any = None) -> None:
        """Set the task of the next run."""
        self._project = _addressed(idea, send_to)

    async def run(
        self,
        n_round: int | str | Message | None = None,
        idea: str | Message | None = None,
        send_to: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """Run until all is quiet. `n_round` sets `max_rounds`; a task may also come first, in its place."""
        if isinstance(n_round, str | Message):
            n_round, idea = None, n_round
        if n_round is not None:
            options["limits"] = layered(options.get("limits"), Limits(max_rounds=n_round))
        task = idea or self._project
        return await run(self, task and _addressed(task, send_to), **options)

    def check(self) -> list[Finding]:
        """Faults in the wiring, found without a model call. A run does not enforce them."""
        from rolecall.environment.wiring import check

        return check(self)

    def clone(self) -> Self:
        """A team with the same set-up and no past."""
        twin, parts = copy.copy(self), [self.env, *self.roles.values()]
        twins: dict[int, Any] = {id(self): twin} | {id(part): part._blank() for part in parts}
        for part in parts:
            part._fill(twins[id(part)], twins)  # type: ignore[attr-defined]
        twin.env = twins[id(self.env)]
        twin.hire([twins[id(role)] for role in self.roles.values()])
        return twin

    # What `run` needs of a target.

    def _limits(self) -> Limits | None:
        return (
            self.limits if self.investment is None else layered(self.limits, Limits(max_cost=self.investment))
        )

    def _parts(self) -> dict[str, Stateful]:
        return {"(environment)": self.env, **self.roles}

    def _describe(self) -> dict[str, Any]:
        return {"kind": "team", "name": self.name, "roles": [role._profile() for role in self.roles.values()]}

    def _prepare(self, task: Message | None) -> Message | None:
        task = task or self._project
        if not self.roles:
            raise ConfigError("The team has no roles. Hire some first.")
        if self.env.router.wake:
            raise ConfigError("This team is already running. Run team.clone() beside it.")
        waiting = any(role.rc._waking_round() is not None for role in self.roles.values())
        if task is None and not waiting:
            raise ConfigError("The team has nothing to do: give it a task.")
        # An environment may answer the first message with others of its own.
        relays = type(self.env).on_message is not Environment.on_message
        if task is not None and not self.env.router.route(task, "").woke and not waiting and not relays:
            raise self._wakes_nobody(task)
        return said_again(task) if task is not None and self.env._has(task) else task

    def _wakes_nobody(self, task: Message) -> ConfigError:
        watching = "; ".join(
            f"{name} watches {', '.join([*role._watched()[0], *role._watched()[1]]) or 'nothing'}"
            for name, role in list(self.roles.items())[:20]
        )
        return ConfigError(
            f"The first message ({task.cause_by}) wakes nobody: {watching}. "
            f"Have a role watch {task.cause_by}, or address the message with send_to=."
        )

    def _begin(self, task: Message | None) -> None:
        self._project = None
        current_scope().round = 0  # also when it runs inside another team's turn
        if task is not None:
            self.env._send(task)
            if self.env.is_idle:
                raise self._wakes_nobody(task)

    async def _perform(self, task: Message | None) -> StopReason | None:
        return await Scheduler(self.env, tolerant=self.on_error == "continue").run()

    def _reply(self, events: list[Event]) -> Message | None:
        for event in reversed(events):
            if event.kind == "message" and (self.result or event.role in self.roles):
                message: Message = event.message
                if not self.result or not set(self.result).isdisjoint(labels(message)):
                    return message
        return None


def _addressed(idea: str | Message, send_to: Any) -> Message:
    if isinstance(idea, str):
        return Message(idea, send_to=send_to)
    return idea.model_copy(update={"send_to": send_to}) if send_to not in (None, "") else idea
