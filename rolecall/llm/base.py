"""The model interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeVar, overload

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
    """A model. Subclass it and write `complete`; limits, hooks, events and replay come from the run.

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


class Inherited(LLM, StandIn):
    """The `llm` of a role or Action without one of its own."""

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelResponse:
        return await in_a_run(lambda: call_model(self, request))

    def __repr__(self) -> str:
        return "<the run's model>"


INHERITED = Inherited()
