"""The ways to think. A mode makes a thinker for each turn, and the thinker answers "what next?"."""

from __future__ import annotations

from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from rolecall.actions.action import Action, FinalAnswer
from rolecall.errors import ConfigError, suggest
from rolecall.limits import StopReason
from rolecall.messages import Message
from rolecall.runtime.scope import current_scope

if TYPE_CHECKING:
    from rolecall.roles.role import Role


class RoleReactMode(StrEnum):
    """The modes that have a name."""

    REACT = "react"
    BY_ORDER = "by_order"
    PLAN_AND_ACT = "plan_and_act"
    DIRECT = "direct"
    COT = "cot"
    ACT_ONLY = "act_only"


class Means(Action):
    """A step that a mode takes towards its answer. It does not count against `max_react_loop`."""


class Thinker:
    """One turn's decisions. This one runs the role's actions in order, or its only action."""

    def __init__(self, role: Role, *, in_order: bool = False) -> None:
        self.role, self._in_order, self._taken = role, in_order, 0

    @property
    def acts(self) -> int:
        """How many plain Actions the turn may run."""
        return len(self.role.actions) or 1 if self._in_order else self.role.rc.max_react_loop

    async def next(self) -> Action | None:
        if not self.role.actions:
            raise ConfigError(f"{self.role.name} runs its actions in order, and has none. Give it actions=.")
        self._taken += 1
        todo: Action = self.role.actions[self._taken - 1 if self._in_order else 0]
        return todo

    def acted(self, todo: Action, message: Message | None) -> None:
        """Learn what `_act` made of a todo, which an overridden `_think` may have chosen."""

    def cut_short(self, reason: StopReason, **facts: Any) -> None:
        cut_short(self.role, reason, **facts)


def cut_short(role: Role, reason: StopReason, **facts: Any) -> None:
    scope = current_scope()
    role.rc._cut = reason
    scope.note("cut_short", reason=reason.value, in_step=scope.in_step, **facts)


class Mode(Protocol):
    def _thinker(self, role: Role) -> Thinker: ...


class ByOrder:
    def _thinker(self, role: Role) -> Thinker:
        return Thinker(role, in_order=True)


class Deferred(FinalAnswer):
    """An answer that is worked out only if `_act` runs it, so a role with its own `_act` needs no model."""

    name: str = "FinalAnswer"

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        return await self.answer()


Deferred._lineage = FinalAnswer._lineage


def mode_of(given: Any) -> Mode:
    if not isinstance(given, str) and hasattr(type(given), "_thinker"):
        return given  # type: ignore[no-any-return]
    return _named(given if isinstance(given, str) else repr(given))


@cache
def _named(given: str) -> Mode:
    names = [mode.value for mode in RoleReactMode]
    if given not in names:
        raise ConfigError(
            f"There is no mode {given!r}.{suggest(given, names)} "
            f"The modes: {', '.join(names)}, ReAct(...), PlanExecute(...), or an SOP."
        )
    if given == RoleReactMode.BY_ORDER:
        return ByOrder()
    if given == RoleReactMode.PLAN_AND_ACT:
        from rolecall.roles.modes.planning.mode import PlanExecute

        return PlanExecute()
    from rolecall.roles.modes.react.mode import ReAct

    return ReAct(style=RoleReactMode(given).value)  # type: ignore[arg-type]
