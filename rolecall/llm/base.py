"""The model interface."""

from __future__ import annotations

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from rolecall.bases import Setup
from rolecall.llm.asking import ask
from rolecall.llm.calling import call_model
from rolecall.messages import Message
from rolecall.model_types import ModelRequest, ModelResponse, OnText, StandIn
from rolecall.redaction import SecretHolder
from rolecall.runtime.lifecycle import in_a_run
from rolecall.runtime.scope import scope_if_any

T = TypeVar("T")


class LLM(Setup, SecretHolder, ABC):
    """The base class of models. Subclass it and write `complete`. The run adds limits, hooks, events and replay.

    Override `secret_values` to name the keys that it holds.
    """

    context_window: int | None = None
    """The longest prompt in tokens, if known. A longer history is shortened before it is sent."""

    @abstractmethod
    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelResponse:
        """Answer one request. `on_text`, when given, takes the reply's text piece by piece."""

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """What so many tokens cost in US dollars, or None where that is unknown."""
        return None

    def __deepcopy__(self, memo: Any) -> Self:
        """pydantic copies a field's default, and a model's connections and limits must stay shared."""
        return self

    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if name == "system_prompt" and not _has_own_system_prompt(type(self)):
                warnings.warn(
                    "Assigning llm.system_prompt has no effect. Set the role's system_prompt instead, "
                    "or pass system_msgs= to aask.",
                    stacklevel=2,
                )
            super().__setattr__(name, value)

    async def attach(self) -> None:
        """Called when a run first uses this model: connections may stay open until `detach`."""

    async def detach(self) -> None:
        """Called once for each `attach`, when that run ends."""

    @overload
    async def aask(self, prompt: str | Message, system_msgs: Sequence[str] | None = None) -> str: ...

    @overload
    async def aask(
        self, prompt: str | Message, system_msgs: Sequence[str] | None = None, *, output: type[T]
    ) -> T: ...

    async def aask(
        self, prompt: str | Message, system_msgs: Sequence[str] | None = None, *, output: Any = None
    ) -> Any:
        """Ask one question. The reply is text, or an instance of `output`.

        A role's own model has the role's system prompt, unless `system_msgs` replaces it.
        """
        scope = scope_if_any()
        if system_msgs is None and scope and scope.actor and scope.actor.llm is self:
            system_msgs = [await scope.actor.system_prompt()]
        return await ask(self, prompt, system_msgs, output)


def _has_own_system_prompt(cls: type[LLM]) -> bool:
    """Whether a subclass declares `system_prompt`, or one of its methods names it."""
    for base in (base for base in cls.__mro__ if base is not LLM):
        methods = (inspect.unwrap(member) for member in vars(base).values() if inspect.isfunction(member))
        used = (
            name for method in methods for name in (*method.__code__.co_names, *method.__code__.co_consts)
        )
        if "system_prompt" in (*vars(base), *vars(base).get("__annotations__", ()), *used):
            return True
    return False


class Inherited(LLM, StandIn):
    """The `llm` of a role or Action without one of its own."""

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelResponse:
        return await in_a_run(lambda: call_model(self, request))

    def __repr__(self) -> str:
        return "<the run's model>"


INHERITED = Inherited()
