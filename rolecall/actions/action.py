"""The Action: one thing that a role can do."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rolecall.errors import ConfigError
from rolecall.llm.asking import ask
from rolecall.llm.base import LLM
from rolecall.llm.calling import INHERITED
from rolecall.messages import Message, name_of
from rolecall.runtime.scope import scope_if_any

T = TypeVar("T")


class Action(BaseModel):
    """Subclass it and write `async def run`, with any signature; or use it bare, with an `instruction`."""

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True, defer_build=True)

    name: str = ""
    desc: str = ""
    instruction: str = ""
    llm: LLM = Field(default=INHERITED, exclude=True, repr=False)

    _is_setup: ClassVar[bool] = True
    _lineage: ClassVar[tuple[str, ...]] = ("Action",)  # the names under which a watcher may know any instance
    _takes_history: ClassVar[bool] = True
    _watched_as: ClassVar[str] = "Action"

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls._watched_as = name_of(cls) if "name" in inspect.get_annotations(cls) else cls.__name__
        inherited = (name for base in cls.__bases__ for name in getattr(base, "_lineage", ()))
        cls._lineage = tuple(dict.fromkeys((cls._watched_as, cls.__name__, *inherited)))
        cls._takes_history = not inspect.isfunction(cls.run) or len(inspect.signature(cls.run).parameters) > 1

    @field_validator("llm", mode="before")
    @classmethod
    def _or_inherited(cls, llm: Any) -> Any:
        return INHERITED if llm is None else llm

    def model_post_init(self, context: Any) -> None:
        if not self.name:
            self.name = type(self).__name__

    if TYPE_CHECKING:

        async def run(self, *args: Any, **kwargs: Any) -> Any: ...

    else:

        async def run(self, history: Sequence[Message] | str = ()) -> Any:
            """Follow `instruction`, given the conversation so far."""
            scope = scope_if_any()
            if scope and scope.actor and scope.actor.rc.memory._is_whole(history):
                return await scope.actor._converse(self)
            said = [history] if isinstance(history, str | Message) else history
            prompt = "\n\n".join(filter(None, ("\n".join(map(str, said)), self.instruction)))
            if not prompt:
                raise ConfigError(
                    f"{self.name} has nothing to ask: give it an instruction, or write its run."
                )
            return await self._aask(prompt)

    @overload
    async def _aask(self, prompt: str | Message, system_msgs: Sequence[str] | None = None) -> str: ...

    @overload
    async def _aask(
        self, prompt: str | Message, system_msgs: Sequence[str] | None = None, *, output: type[T]
    ) -> T: ...

    async def _aask(
        self, prompt: str | Message, system_msgs: Sequence[str] | None = None, *, output: Any = None
    ) -> Any:
        """Ask this action's model, else its role's. The system prompt defaults to the role's."""
        scope = scope_if_any()
        if system_msgs is None and scope and scope.actor:
            system_msgs = [scope.actor._persona()]
        return await ask(self.llm, prompt, system_msgs, output)

    def _start(self, history: Sequence[Message]) -> Any:
        """Call `run` as a role does by default. The result is to be awaited."""
        started = self.run(history) if self._takes_history else self.run()
        if not hasattr(started, "__await__"):
            raise ConfigError(f"{type(self).__name__}.run must be an async def.")
        return started

    def _summary(self) -> str:
        """What a model that chooses among actions is told about this one."""
        own_doc = type(self).__doc__ if type(self) is not Action else None
        return self.desc or self.instruction or inspect.cleandoc(own_doc or "") or self.name

    def __str__(self) -> str:
        return self.name


class UserRequirement(Action):
    """The cause of the user's own messages."""


UserRequirement._lineage = ("UserRequirement",)  # watching every Action is not watching the user


class FinalAnswer(Action):
    """Gives the answer that ends a turn."""

    answer: Any = None

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.answer


def watched_names(things: Any) -> list[str]:
    """The names to listen for, given Action classes, instances, roles or names."""
    if things is None:
        return []
    several = isinstance(things, list | tuple | set | frozenset)
    return [
        getattr(thing, "_watched_as", None) or name_of(thing) if isinstance(thing, type) else name_of(thing)
        for thing in (things if several else [things])
    ]
