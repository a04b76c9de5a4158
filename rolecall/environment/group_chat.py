"""The GroupChat: a Team in which all hear everything, and one speaks at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from rolecall.environment.coordinator import Coordinator, Until
from rolecall.environment.environment import Environment, router_of
from rolecall.environment.moderator import Moderator, Speaker
from rolecall.environment.team import Team
from rolecall.errors import ConfigError
from rolecall.limits import Limits
from rolecall.roles.role import Role
from rolecall.runtime.hooks import Hook


class GroupChat(Team):
    """`speaker` is `"model"`, `"in_order"`, or a function from the messages so far to a role, a name or None.

    The chat ends at `until`, when no speaker is chosen, when all have been silent in a row, or at
    `max_rounds`, which counts its turns. The other keywords are those of `Team`.
    """

    def __init__(
        self,
        roles: Iterable[Role] = (),
        speaker: Speaker = "model",
        *,
        until: Until | None = None,
        collaborate: bool = False,
        env: Environment | None = None,
        investment: float | None = None,
        result: Any = None,
        limits: Limits | None = None,
        on_error: Literal["stop", "continue"] = "stop",
        name: str = "",
        hooks: Sequence[Hook] | None = None,
    ) -> None:
        if not callable(speaker) and speaker not in ("model", "in_order"):
            raise ConfigError(f'speaker= is "model", "in_order" or a function, not {speaker!r}.')
        self.speaker = speaker
        super().__init__(
            roles,
            until=until,
            collaborate=collaborate,
            env=env,
            investment=investment,
            result=result,
            limits=limits,
            on_error=on_error,
            name=name,
            hooks=hooks,
        )

    def __rolecall_coordinator__(self) -> Coordinator:
        rules = super().__rolecall_coordinator__()
        return Moderator(
            self.name, router_of(self.env), self.speaker, rules.until, collaborate=rules.collaborate
        )
