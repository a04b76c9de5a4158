"""The state of roles and environments: what of it is stored, and how it is cloned."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from rolecall.bases import KeepInit, Setup
from rolecall.journal.events import Event
from rolecall.messages import Message
from rolecall.redaction import SecretHolder
from rolecall.runtime.copying import Clones, copy_data, foreign_objects

Records = dict[str, list[Any]]
Recipe = dict[str, Any]  # how a role was made: its `class`, and `args` and `keywords` or else an `original`
_RECIPE = "(recipe)"


class Lost:
    """Stands for set-up that a journal could not hold, such as a function that a tool defined."""

    @staticmethod
    def is_in(value: object) -> bool:
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return isinstance(value, Lost) or any(map(Lost.is_in, items))


class LostSetupWarning(UserWarning):
    """A resumed run goes on without something that was `Lost`."""


class Stateful(Setup, BaseModel, metaclass=KeepInit):
    """The base of roles and environments. A field is state, unless it is private, excluded or set-up."""

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True, defer_build=True)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __rolecall_part__(self) -> Part[Any]:
        raise NotImplementedError

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy of it as it is now, with a state and a memory of its own."""
        twin: Self = self.__rolecall_part__().copy_as_it_is()
        for name, value in (update or {}).items():
            set_field(twin, name, value)
            twin.model_fields_set.add(name)
        return twin

    if not TYPE_CHECKING:

        def __new__(cls, /, *args, **keywords):
            made = super().__new__(cls)
            made.__dict__[_RECIPE] = {"class": cls, "args": list(args), "keywords": keywords}
            return made


def take_recipe(owner: Stateful) -> Recipe | None:
    """Call first in `__init__`. The arguments of a subclass's constructor are known only to `__new__`."""
    recipe: Recipe | None = owner.__dict__.pop(_RECIPE, None)
    return recipe


def _assigning_frame() -> FrameType | None:
    """The frame of the code that makes the assignment under way."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "__setattr__":
        frame = frame.f_back
    while frame and frame.f_code.co_name == "__setattr__":
        frame = frame.f_back
    return frame


def is_assigned_by(owner: Stateful) -> bool:
    """Call in `__setattr__`. Whether the assignment is in one of the owner's own methods."""
    return bool((frame := _assigning_frame()) and frame.f_locals.get("self") is owner)


def note_if_given(owner: Stateful, value: object) -> None:
    """Call in `__setattr__`. What other code assigns to a role, and what is global, is not the role's own."""
    if not (objects := list(foreign_objects([value]))):
        return
    if is_assigned_by(owner) and (frame := _assigning_frame()):
        outer = (*frame.f_globals.values(), *(frame.f_locals.get(name) for name in frame.f_code.co_freevars))
        objects = [found for found in objects if any(found is other for other in outer)]
    owner.__rolecall_part__().given.update((id(found), found) for found in objects)


S = TypeVar("S", bound=Stateful)


class ActiveRun(Protocol):
    """The run that a role or an environment is in."""

    @property
    def is_live(self) -> bool: ...


class Anchor:
    """What the framework knows of a role or an environment, and keeps outside its fields."""

    def __init__(self) -> None:
        self.active_run: ActiveRun | None = None
        self.given: Clones = {}  # the objects that it was handed, such as a database. Its clones share these.
        self.initial_state: dict[str, Any] | None = None  # its own fields before its first run, for clones
        self.first_setup: dict[str, Any] = {}  # as its first run, or else its latest stored run, found it
        self.knows_setup = False
        self.forget_session: Callable[[], None] | None = None  # set while it has the state of a session


@dataclass(frozen=True)
class Unfinished:
    """What a session's turn did after its last checkpoint. `roles` names those of the session."""

    events: list[Event]
    roles: set[str]
    keeps_messages: bool

    @property
    def messages(self) -> list[Event]:
        events = self.events if self.keeps_messages else ()
        return [
            e
            for e in events
            if e.kind in ("message", "put") and "message" in e.data and "stage" not in e.data
        ]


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
    def anchor(self) -> Anchor: ...

    @property
    def given(self) -> Clones:
        return self.anchor.given

    def note_arguments(self, recipe: Recipe) -> None:
        self.given.update(
            (id(found), found) for found in foreign_objects([recipe["args"], recipe["keywords"]])
        )

    def remember_start(self) -> None:
        """Call before it does any work or gets any stored state."""
        anchor = self.anchor
        if anchor.initial_state is None:
            anchor.initial_state = copy_data(self.all_state(), dict(self.given), objects=True)
        if not anchor.knows_setup:
            self.remember_setup()

    @abstractmethod
    def copy_as_it_is(self) -> Any: ...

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
    def setup(self) -> dict[str, Any]:
        """A copy of the framework's fields."""

    def remember_setup(self, *, blank: bool = False) -> None:
        """Take the set-up as it is now for the code's. With `blank`, all of it counts as changed."""
        self.anchor.first_setup, self.anchor.knows_setup = {} if blank else self.setup(), True

    def hired(self) -> list[Part[Any]]:
        """The roles that have joined it since then."""
        return []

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
    def take_over(self, records: Records, removed: Mapping[str, Records]) -> None:
        """Take the records of an earlier run. `removed` has those of the roles that the code no longer builds."""

    @abstractmethod
    def set_messages_aside(self) -> Callable[[], None]:
        """Take out what has been sent to it. The function puts that back, after whatever it then has."""

    @abstractmethod
    def close_turn(self, unfinished: Unfinished) -> None: ...

    @abstractmethod
    def drop_summarised(self) -> None:
        """Forget the messages that a summary stands for, so that a long session stays as fast as a short one."""

    @abstractmethod
    def forget_past(self, keep: Container[Message]) -> None:
        """Go back to the state before its first run, but for these unread messages."""

    @abstractmethod
    def reset_clone(self, clone: S, clones: Clones, *, as_it_is: bool) -> None:
        """Turn a shallow copy of the owner into one with no past, or else with a copy of the owner's."""

    def copy_state(self, clone: S, initial: dict[str, Any] | None, clones: Clones) -> None:
        """Give a clone the `initial` state, which is None if the owner has never run."""
        now = self.all_state()
        state = now if initial is None else initial
        for name in now.keys() - state.keys():
            delattr(clone, name)
        clones |= self.given
        type(self)(clone).given.update(self.given)
        for name, value in state.items():
            set_field(clone, name, copy_data(value, clones, objects=True))


def clone_all(parts: Iterable[Part[Any]], *holders: object, as_it_is: bool = False) -> Clones:
    """Clone parts together with the Team or SOP that holds them, so that the clones refer to each other."""
    parts = list(parts)
    clones = {id(each): copy.copy(each) for each in (*holders, *(part.owner for part in parts))}
    for part in parts:
        part.reset_clone(clones[id(part.owner)], clones, as_it_is=as_it_is)
    return clones


def set_field(owner: BaseModel, name: str, value: Any) -> None:
    """Set a field, extra or private attribute, past validation and `frozen`."""
    if name in owner.__dict__:
        owner.__dict__[name] = value
    else:
        BaseModel.__setattr__(owner, name, value)
