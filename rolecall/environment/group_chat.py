"""The GroupChat: a Team in which all hear everything, and one speaks at a time."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from rolecall.environment.coordinator import Coordinator, Until
from rolecall.environment.environment import Environment, router_of
from rolecall.environment.moderator import Moderator
from rolecall.environment.speaker_context import SpeakerChooser
from rolecall.environment.speakers import ByFunction, ByModel, InOrder, SpeakerFunction
from rolecall.environment.team import Team
from rolecall.errors import ConfigError
from rolecall.limits import Limits
from rolecall.roles.role import Role
from rolecall.runtime.hooks import Hook

Speaker = Literal["model", "in_order"] | SpeakerFunction | SpeakerChooser


class GroupChat(Team):
    """A team in which every role hears every public message, and one role speaks at a time.

    `speaker` is `"model"`, `"in_order"`, or a function from the messages so far to a role, a name or None.
    It may also be an object whose async method `choose` gives the same from a `SpeakerContext`.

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
        _chooser(speaker, until)  # to refuse a wrong one at once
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
        chooser = _chooser(self.speaker, rules.until)
        return Moderator(self.name, router_of(self.env), chooser, rules.until, collaborate=rules.collaborate)


def _chooser(speaker: Speaker, until: Until | None) -> SpeakerChooser:
    if isinstance(speaker, type):
        raise ConfigError(f"speaker= takes an object, not the class {speaker.__name__}. Add ().")
    if callable(speaker):
        return ByFunction(speaker)
    if isinstance(speaker, SpeakerChooser) and inspect.iscoroutinefunction(speaker.choose):
        return speaker
    if speaker == "model":
        return ByModel(may_end=until is None)
    if speaker == "in_order":
        return InOrder()
    raise ConfigError(
        f'speaker= is "model", "in_order", a function or an object with an async method choose, not {speaker!r}.'
    )
