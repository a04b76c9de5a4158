"""What bounds a run, and the reasons for which it stops."""

from __future__ import annotations

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

GRACE = 2.0  # seconds that a listener or a database still gets once `max_seconds` has run out


class StopReason(StrEnum):
    """Why a run, or one role's turn, ended."""

    finished = "finished"
    max_steps = "max_steps"
    max_tool_calls = "max_tool_calls"
    max_rounds = "max_rounds"
    max_replans = "max_replans"
    timeout = "timeout"
    budget = "budget"
    repetition = "repetition"
    blocked = "blocked"
    paused = "paused"
    cancelled = "cancelled"
    error = "error"


class Limits(BaseModel):
    """Bounds on a run. None is no limit, and reaching one is a result, not an exception.

    `max_steps` and `max_repeats` bound one turn; the others end the run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_steps: int | None = Field(default=10, ge=1)
    """The most model replies in one ReAct turn, or Actions in one turn of a mode of your own."""
    max_repeats: int | None = Field(default=3, ge=1)
    """How often the same call may give the same result before the turn ends. A value below 3 acts as 3."""
    max_rounds: int | None = Field(default=100, ge=1)
    """The longest chain of messages in a team, counted from the user's message."""
    max_tool_calls: int | None = Field(default=None, ge=0)
    max_seconds: float | None = Field(default=None, gt=0)
    """The most running time."""
    max_tokens: int | None = Field(default=None, ge=0)
    """The most input and output tokens together."""
    max_cost: float | None = Field(default=None, ge=0)
    """The most US dollars. It does not count a model whose price is unknown, so set `max_tokens` for one."""


def layered(*layers: Limits | None) -> Limits:
    """One set of limits in which what a later layer sets explicitly overrides the earlier ones."""
    given = [layer for layer in layers if layer is not None]
    if len(given) == 1:
        return given[0]
    return Limits(**{name: getattr(layer, name) for layer in given for name in layer.model_fields_set})
