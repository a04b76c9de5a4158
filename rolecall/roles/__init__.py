"""Roles, and their ways to think."""

from importlib import import_module
from typing import TYPE_CHECKING

from rolecall.roles.memory import Memory
from rolecall.roles.modes.named import RoleReactMode
from rolecall.roles.modes.planning.plan import Plan
from rolecall.roles.modes.policy import Policy
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.modes.turn import Mode, Turn
from rolecall.roles.role import Role

__all__ = [
    "Executor",
    "Memory",
    "Mode",
    "Plan",
    "PlanExecute",
    "Planner",
    "Policy",
    "ReAct",
    "Replanner",
    "Role",
    "RoleReactMode",
    "Turn",
]

if TYPE_CHECKING:
    from rolecall.roles.modes.planning.mode import PlanExecute
    from rolecall.roles.modes.planning.team import Executor, Planner, Replanner
else:

    def __getattr__(name: str) -> object:
        """Planning is a sixth of the import time, and many programs never plan."""
        if name in __all__:
            return getattr(import_module("rolecall.roles.modes.planning.team"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
