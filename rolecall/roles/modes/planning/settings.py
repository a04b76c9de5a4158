"""The keywords of `PlanExecute`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rolecall.errors import ConfigError
from rolecall.graph.executor import CONCURRENCY
from rolecall.roles.modes.planning.prompts import PROMPTS
from rolecall.roles.modes.react.mode import ReAct


@dataclass(frozen=True)
class PlanSettings:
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
        if self.language not in PROMPTS:
            raise ConfigError(f"language is one of {', '.join(PROMPTS)}, not {self.language!r}.")
        if self.max_replans < 0 or self.max_concurrency < 1:
            raise ConfigError("max_replans is at least 0, and max_concurrency at least 1.")
