"""How a step can end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from rolecall.graph.references import StepError
from rolecall.limits import StopReason

# What a step that is allowed to fail gives for these fields when it has not failed.
NO_FAILURE = {"failed": False, "error": None, "timed_out": False}


class Failure(BaseModel):
    """The result of a step with `on_error: continue` that failed, or of any step that timed out."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    failed: bool = True
    error: str
    timed_out: bool = False


class Decision(BaseModel):
    """A result that a condition reads as true only if it is `approved`."""

    model_config = ConfigDict(defer_build=True)

    approved: bool


class Unrecoverable(StepError):
    """No retry and no `on_error` gets past it."""


@dataclass(frozen=True, slots=True)
class Done:
    value: Any


@dataclass(frozen=True, slots=True)
class Failed:
    """A step that gave no value."""

    text: str
    reason: StopReason = StopReason.error
    sends_back: bool = False  # a loop goes round again on it, as on a refused approval
    final: bool = False  # it is not retried
    value: Any = None  # if set, a step whose `when` tests this result is not blocked
    goes_on: bool = False  # no step is blocked, and all get `value`


StepResult = Done | Failed
