"""The keywords of `ReAct`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rolecall.errors import ConfigError
from rolecall.roles.modes.react.prompts import PROMPTS

Style = Literal["react", "direct", "cot", "act_only"]


@dataclass(frozen=True)
class ReActSettings:
    protocol: Literal["auto", "native", "text"] = "auto"
    language: Literal["en", "zh"] = "en"
    prompt: str | None = None
    examples: str | Sequence[str] = ()
    style: Style = "react"
    max_observation: int = 20_000

    def __post_init__(self) -> None:
        choices = {
            "protocol": ("auto", "native", "text"),
            "language": tuple(PROMPTS),
            "style": ("react", "direct", "cot", "act_only"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ConfigError(
                    f"ReAct's {name} is one of {', '.join(allowed)}, not {getattr(self, name)!r}."
                )
        if self.max_observation < 1:
            raise ConfigError("ReAct's max_observation is a number of characters, at least 1.")
