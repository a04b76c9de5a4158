"""The base of roles and environments: a model whose fields can be stored, restored and cloned."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from random import Random
from types import MethodType
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from rolecall.journal.codec import is_setup
from rolecall.messages import Message


class Stateful(BaseModel):
    """Fields and extra attributes are state, unless they are private, excluded or set-up."""

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True, defer_build=True)

    _is_setup: ClassVar[bool] = True
    _base_fields: ClassVar[frozenset[str]] = frozenset()  # the framework's own
    _own_names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls._own_names = tuple(
            name
            for name, field in cls.model_fields.items()
            if name not in cls._base_fields and not field.exclude
        )

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def _own_fields(self) -> dict[str, Any]:
        """The state that a subclass or its user added."""
        fields = {name: self.__dict__[name] for name in self._own_names}
        return fields | self.__pydantic_extra__ if self.__pydantic_extra__ else fields

    def _texts(self) -> dict[str, Any]:
        """The framework's plain fields, which are stored only if a run changes them."""
        return {}

    def _wiring(self) -> tuple[Any, ...]:
        """Set-up that cannot be stored. While it differs from the start, no checkpoint is taken."""
        return ()

    def _books(self) -> dict[str, list[Any]]:
        """The framework's own records. A list that is the same object as last time has only grown."""
        return {}

    def _restore_books(self, books: dict[str, list[Any]]) -> None:
        """Take the books back from a checkpoint."""

    def _claim(self, run: Any) -> bool:
        """Become part of a run; False if it is part of it already."""
        raise NotImplementedError

    def _release(self) -> None:
        raise NotImplementedError

    def _all_state(self) -> dict[str, Any]:
        declared = {name: value for name, value in self.__dict__.items() if name not in self._base_fields}
        return {**declared, **(self.__pydantic_extra__ or {}), **(self.__pydantic_private__ or {})}

    def _blank(self) -> Self:
        return copy.copy(self)

    def _fill_clone(self, twin: Self, unused: dict[str, Any] | None, twins: dict[int, Any]) -> None:
        """Give a clone the state that this object had before its first run."""
        state = self._all_state() if unused is None else unused
        for name in self._all_state().keys() - state.keys():
            delattr(twin, name)
        for name, value in state.items():
            put(twin, name, fresh(value, twins))


def put(owner: BaseModel, name: str, value: Any) -> None:
    """Set a field, extra or private attribute, past validation and `frozen`."""
    if name in owner.__dict__:
        owner.__dict__[name] = value
    else:
        setattr(owner, name, value)


def fresh(value: Any, twins: dict[int, Any]) -> Any:
    """A copy of the data in a value. Other objects (clients, locks, models) are shared.

    `twins` maps the ids of originals to their copies, and so keeps aliases and cycles.
    """
    if id(value) in twins:
        return twins[id(value)]
    if isinstance(value, MethodType) and id(value.__self__) in twins:
        return MethodType(value.__func__, twins[id(value.__self__)])
    if is_setup(value) or isinstance(value, Message):
        return value
    if type(value) is tuple:
        return tuple(fresh(item, twins) for item in value)
    if not isinstance(value, list | deque | dict | set | Random | BaseModel) and not (
        dataclasses.is_dataclass(value) and hasattr(value, "__dict__")
    ):
        return value
    twin = twins[id(value)] = copy.copy(value)
    if isinstance(twin, list | deque):
        for index, item in enumerate(list(twin)):
            twin[index] = fresh(item, twins)
    elif not isinstance(twin, set | Random):
        entries = twin if isinstance(twin, dict) else vars(twin)
        for key, item in list(entries.items()):
            entries[key] = fresh(item, twins)
    return twin
