"""The Action: one thing that a role can do."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rolecall.bases import Setup
from rolecall.errors import ConfigError
from rolecall.llm.asking import ask
from rolecall.llm.base import INHERITED, LLM
from rolecall.messages import Cause, Message, name_of
from rolecall.runtime.scope import scope_if_any

T = TypeVar("T")


class Action(Cause, Setup, BaseModel):
    """One thing that a role can do, such as writing a draft.

    Subclass it and write `async def run`, with any signature. Or make one with only an `instruction`, which the
    role's model then follows.
    """

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True, defer_build=True)

    name: str = ""
    """The `cause_by` of its messages, which other roles can watch. It defaults to the class's name."""
    desc: str = ""
    """What a model is told when it chooses among Actions. It defaults to `instruction`, or else the docstring."""
    instruction: str = ""
    llm: LLM = Field(default=INHERITED, exclude=True, repr=False)

    __watched_as__: ClassVar[tuple[str, ...]] = ("Action",)
    __takes_history__: ClassVar[bool] = True

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        own = name_of(cls) if "name" in inspect.get_annotations(cls) else cls.__name__
        inherited = (
            name for base in cls.__bases__ if issubclass(base, Cause) for name in base.__watched_as__
        )
        cls.__watched_as__ = tuple(dict.fromkeys((own, cls.__name__, *inherited)))
        cls.__takes_history__ = (
            not inspect.isfunction(cls.run) or len(inspect.signature(cls.run).parameters) > 1
        )

    @field_validator("llm", mode="before")
    @classmethod
    def __llm_or_inherited__(cls, llm: Any) -> Any:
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
            if scope and scope.actor and scope.actor.is_whole_history(history):
                return await scope.actor.follow(self, self.llm)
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
        """Ask this Action's model, or else its role's, and return the reply as text or as an instance of `output`.

        `system_msgs` replaces the role's system prompt. Raises `OutputError` if no reply fits `output`.
        """
        scope = scope_if_any()
        if system_msgs is None and scope and scope.actor:
            system_msgs = [await scope.actor.system_prompt()]
        return await ask(self.llm, prompt, system_msgs, output)

    def __str__(self) -> str:
        return self.name


class UserRequirement(Action):
    """The cause of the user's own messages."""


UserRequirement.__watched_as__ = ("UserRequirement",)  # watching every Action is not watching the user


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
        thing.__watched_as__[0] if isinstance(thing, type) and issubclass(thing, Cause) else name_of(thing)
        for thing in (things if several else [things])
    ]


def summary_of(action: Action) -> str:
    """What a model that chooses among actions is told about one."""
    own_doc = type(action).__doc__ if type(action) is not Action else None
    return action.desc or action.instruction or inspect.cleandoc(own_doc or "") or action.name
