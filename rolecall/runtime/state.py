"""The state of roles and environments: what of it is stored, and how it is cloned."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from random import Random
from types import MethodType
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from rolecall.bases import KeepInit, Setup
from rolecall.journal.codec import is_setup
from rolecall.journal.events import Event
from rolecall.messages import Message
from rolecall.redaction import SecretHolder

Clones = dict[int, Any]  # the copy of each object, by the id of the original
Records = dict[str, list[Any]]
Recipe = dict[str, Any]  # how a role was made: its `class`, and `args` and `keywords` or else an `original`


class Lost:
    """Stands for set-up that a journal could not hold, such as a function that a tool defined."""

    @staticmethod
    def is_in(value: object) -> bool:
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return isinstance(value, Lost) or any(map(Lost.is_in, items))


class Stateful(Setup, BaseModel, metaclass=KeepInit):
    """The base of roles and environments. A field is state, unless it is private, excluded or set-up."""

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True, defer_build=True)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __rolecall_part__(self) -> Part[Any]:
        raise NotImplementedError


S = TypeVar("S", bound=Stateful)


class ActiveRun(Protocol):
    """The run that a role or an environment is in."""

    @property
    def is_live(self) -> bool: ...


class Part(SecretHolder, ABC, Generic[S]):
    """The framework's handle on a role or an environment.

    These methods are not on the `owner` itself, where a method of a user's subclass could replace one.
    """

    framework_fields: ClassVar[frozenset[str]]
    setting_names: ClassVar[frozenset[str]]

    def __init__(self, owner: S) -> None:
        self.owner = owner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and other.owner is self.owner

    def __hash__(self) -> int:
        return id(self.owner)

    @property
    def name(self) -> str:
        """The name under which it takes turns."""
        return ""

    @property
    @abstractmethod
    def anchor(self) -> object:
        """The object in which the framework keeps what it knows of the owner."""

    def environment(self) -> Part[Any] | None:
        return None

    @abstractmethod
    def claim(self, run: ActiveRun) -> bool:
        """Become part of a run; False if it is part of it already."""

    @abstractmethod
    def release(self) -> None: ...

    @cached_property
    def _stored_names(self) -> list[str]:
        declared = type(self.owner).model_fields.items()
        return [name for name, field in declared if name not in self.framework_fields and not field.exclude]

    def own_fields(self) -> dict[str, Any]:
        """The state that a subclass or its user added, and that a checkpoint stores."""
        values = self.owner.__dict__
        fields = {name: values[name] for name in self._stored_names if name in values}
        return fields | extra if (extra := self.owner.__pydantic_extra__) else fields

    def all_state(self) -> dict[str, Any]:
        """`own_fields`, with the private and excluded ones too."""
        owner = self.owner
        declared = {name: v for name, v in owner.__dict__.items() if name not in self.framework_fields}
        return {**declared, **(owner.__pydantic_extra__ or {}), **(owner.__pydantic_private__ or {})}

    def hidden_state(self) -> dict[str, Any]:
        """The private and excluded fields."""
        stored = self.own_fields()
        return {name: value for name, value in self.all_state().items() if name not in stored}

    def code(self) -> list[object]:
        """The user's classes and functions that it is set up with."""
        return [type(self.owner)]

    @abstractmethod
    def remember_setup(self, *, blank: bool = False) -> None:
        """Take the set-up as it is now for the code's. With `blank`, all of it counts as changed."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The framework's fields that have changed since then."""

    @abstractmethod
    def restore_setting(self, name: str, value: Any) -> list[str]:
        """`...` stands for the code's own value. Returns what in the value was `Lost`, in words."""

    def wiring(self) -> tuple[object, ...]:
        """Set-up that only the code can make exactly. While it differs from the start, no checkpoint is taken."""
        return ()

    @abstractmethod
    def records(self) -> Records:
        """The framework's lists, such as the memory. One that is the same object as before has only grown."""

    @abstractmethod
    def restore_records(self, records: Records) -> None: ...

    @abstractmethod
    def patch_record(self, name: str, start: int, items: list[Any]) -> None:
        """Replace a record's items from an index on."""

    @abstractmethod
    def receive(self, event: Event) -> None:
        """Take a recorded `message` or `put` again."""

    def outside_messages(self) -> list[Message]:
        """The messages that no role sent, and that wait to be read."""
        return []

    @abstractmethod
    def replace_message(self, old: Message, new: Message | None) -> None:
        """Replace or remove a message wherever it is held."""

    @abstractmethod
    def reset_clone(self, clone: S, clones: Clones) -> None:
        """Turn a shallow copy of the owner into one with no past."""

    def copy_state(self, clone: S, initial: dict[str, Any] | None, clones: Clones) -> None:
        """Give a clone the `initial` state, which is None if the owner has never run."""
        now = self.all_state()
        state = now if initial is None else initial
        for name in now.keys() - state.keys():
            delattr(clone, name)
        for name, value in state.items():
            set_field(clone, name, copy_data(value, clones))


def clone_all(parts: Iterable[Part[Any]], *holders: object) -> Clones:
    """Clone parts together with the Team or SOP that holds them, so that the clones refer to each other."""
    parts = list(parts)
    clones = {id(each): copy.copy(each) for each in (*holders, *(part.owner for part in parts))}
    for part in parts:
        part.reset_clone(clones[id(part.owner)], clones)
    return clones


def set_field(owner: BaseModel, name: str, value: Any) -> None:
    """Set a field, extra or private attribute, past validation and `frozen`."""
    if name in owner.__dict__:
        owner.__dict__[name] = value
    else:
        setattr(owner, name, value)


def copy_data(value: Any, clones: Clones) -> Any:
    """A copy of the data in a value, with its aliases and cycles. Clients, locks and set-up are shared."""
    if id(value) in clones:
        return clones[id(value)]
    if isinstance(value, MethodType) and id(value.__self__) in clones:
        return MethodType(value.__func__, clones[id(value.__self__)])
    if is_setup(value) or isinstance(value, Message):
        return value
    if type(value) is tuple:
        return tuple(copy_data(item, clones) for item in value)
    if not isinstance(value, list | deque | dict | set | Random | BaseModel) and not (
        dataclasses.is_dataclass(value) and hasattr(value, "__dict__")
    ):
        return value
    clone = clones[id(value)] = copy.copy(value)
    if isinstance(clone, list | deque):
        for index, item in enumerate(list(clone)):
            clone[index] = copy_data(item, clones)
    elif not isinstance(clone, set | Random):
        entries = clone if isinstance(clone, dict) else vars(clone)
        for key, item in list(entries.items()):
            entries[key] = copy_data(item, clones)
    return clone
