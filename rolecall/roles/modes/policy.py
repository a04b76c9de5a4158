"""A policy says what a role does next. A mode makes one for each turn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import Field

from rolecall.actions.action import Action, FinalAnswer
from rolecall.messages import Message


class Policy(ABC):
    """Decides what a role does next, during one turn. Subclass it, and return an instance from `Mode.policy`."""

    @abstractmethod
    async def next(self) -> Action | None:
        """Return the next Action to run, or end the turn.

        A `FinalAnswer` ends it with that answer, and None ends it with the last Action's result.
        """

    def acted(self, todo: Action, message: Message | None) -> None:  # noqa: B027
        """Called after each Action, with its result. An overridden `_think` may have chosen that Action."""

    def may_act(self, actions_run: int) -> bool:
        """Whether the turn goes on after so many Actions."""
        return True


class InternalAction(Action):
    """A step that a mode takes towards its answer. It is not remembered, nor counted as an Action."""


class LazyAnswer(FinalAnswer):
    """An answer that is worked out only if `_act` runs it, so a role with its own `_act` needs no model.

    Until then `answer` is None. One that is assigned to it is given in place of doing the work.
    """

    name: str = "FinalAnswer"
    work: Callable[[], Awaitable[Any]] = Field(repr=False, exclude=True)
    worked_out: Any = Field(default=None, repr=False, exclude=True)

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        if self.answer is self.worked_out:
            self.answer = self.worked_out = await self.work()
        return self.answer


LazyAnswer.__watched_as__ = FinalAnswer.__watched_as__
