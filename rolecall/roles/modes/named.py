"""From what `mode=` was given to a mode, and from there to a turn's policy."""

from __future__ import annotations

import pkgutil
from enum import StrEnum
from functools import cache
from typing import Any, Literal, cast

from rolecall.errors import ConfigError, suggest
from rolecall.roles.fields import RoleFields
from rolecall.roles.modes.by_order import ByOrder
from rolecall.roles.modes.policy import Policy
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.modes.react.settings import Style
from rolecall.roles.modes.turn import Mode, Turn

ModeName = Literal["react", "by_order", "plan_and_act", "direct", "cot", "act_only"]
# By name, because planning is built on Role, and is slow to import for programs that never plan.
_PLANNING = "rolecall.roles.modes.planning.mode:PlanExecute"


class RoleReactMode(StrEnum):
    """The modes that `Role(mode=...)` takes by name. A member and its text mean the same."""

    REACT = "react"
    BY_ORDER = "by_order"
    PLAN_AND_ACT = "plan_and_act"
    DIRECT = "direct"
    COT = "cot"
    ACT_ONLY = "act_only"


def policy_for(role: RoleFields) -> Policy:
    mode, turn = mode_of(role.mode), Turn(role)
    policy = mode.policy(turn) if callable(mode.policy) else _shadowed_policy(mode)(mode, turn)
    if not isinstance(policy, Policy):
        raise ConfigError(f"{type(mode).__name__}.policy must be a plain def that returns a Policy.")
    return policy


def mode_of(given: object) -> Mode:
    if isinstance(given, str):
        return _named(given)
    if isinstance(given, type) and callable(getattr(given, "policy", None)):
        raise ConfigError(f"A class is no mode. Give mode= an instance: {given.__name__}().")
    is_mode = callable(getattr(given, "policy", None)) or _shadowed_policy(given)
    return cast(Mode, given) if is_mode else _named(repr(given))


def _shadowed_policy(mode: object) -> Any:
    """A subclass of SOP may use the name `policy` for something of its own."""
    return next(filter(callable, (vars(cls).get("policy") for cls in type(mode).__mro__)), None)


@cache
def _named(name: str) -> Mode:
    names = [mode.value for mode in RoleReactMode]
    if name not in names:
        raise ConfigError(
            f"There is no mode {name!r}.{suggest(name, names)} The modes: {', '.join(names)}, "
            "ReAct(...), PlanExecute(...), an SOP, or your own object with a policy(turn) method."
        )
    if name == RoleReactMode.BY_ORDER:
        return ByOrder()
    if name == RoleReactMode.PLAN_AND_ACT:
        return cast(Mode, pkgutil.resolve_name(_PLANNING)())
    return ReAct(style=cast(Style, RoleReactMode(name).value))
