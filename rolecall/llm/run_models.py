"""Which model serves a call, and what a run keeps for each model that it uses."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from functools import cached_property

from rolecall.model_types import Model
from rolecall.runtime.scope import Scope, scope_if_any

# By name, because a provider is built on this package and is slow to import.
_DEFAULT_PROVIDER = "rolecall.llm.providers:model_named"


@dataclass(slots=True)
class ModelHabits:
    """What a run has learned of a model, so that its next reservation covers the call."""

    prices: tuple[float, float] | None = None  # dollars for an input token and for an output token
    extra_input: int = 0  # tokens that the server counted beyond our estimate
    long_reply: int = 0  # the longest reply that ignored its cap
    wanted: int | None = None  # a cap for replies, once the usual one has been too low


class _RunModels:
    def __init__(self) -> None:
        self.attached: dict[int, Model] = {}  # both by id, since a model need not be hashable
        self.habits: dict[int, ModelHabits] = {}
        self.notes: set[str] = set()

    @cached_property
    def default(self) -> Model:
        model: Model = pkgutil.resolve_name(_DEFAULT_PROVIDER)()
        return model


def model_for(scope: Scope, llm: Model | None) -> Model:
    """The scope's `given_model`, or else the one in the settings."""
    model = scope.given_model(llm)
    return scope.run.resources.singleton(_RunModels).default if model is None else model


def name_of_model(model: Model) -> str:
    return str(getattr(model, "model", "") or type(model).__name__)


async def attach(scope: Scope, model: Model) -> None:
    resources = scope.run.resources
    attached = resources.singleton(_RunModels).attached
    if id(model) not in attached:
        attached[id(model)] = model
        resources.cleanups.append(model.detach)
        await model.attach()
        scope.run.add_secrets_of(model)


def note_once(text: str) -> None:
    """For a provider: put a note among the run's events, unless it is there already."""
    if (scope := scope_if_any()) and text not in (notes := scope.run.resources.singleton(_RunModels).notes):
        notes.add(text)
        scope.emit("note", "", {"text": text})


def habits_of(scope: Scope, model: Model) -> ModelHabits:
    known, past = scope.run.resources.singleton(_RunModels).habits, scope.run.past_usage
    if id(model) not in known:
        habits = known[id(model)] = ModelHabits()
        if past and past.cost and model.price(1, 1) is None:  # go by what the run has paid so far
            rate = past.cost / max(past.tokens, 1)
            habits.prices = rate, rate
    return known[id(model)]
