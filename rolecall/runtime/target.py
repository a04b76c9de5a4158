"""What `run` needs of a Role, a Team or an SOP."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeGuard

from typing_extensions import TypeVar

from rolecall.errors import ConfigError
from rolecall.journal.events import Data, Event
from rolecall.limits import Limits, StopReason
from rolecall.messages import Message
from rolecall.runtime.actor import Guard
from rolecall.runtime.state import Part

Out = TypeVar("Out", covariant=True, default=Any)


class Target(ABC, Generic[Out]):
    """One way to start work. `Out` is the type of its answer."""

    limits: Limits | None = None
    hooks: Sequence[object] = ()  # those of a Team or an SOP; a role's apply during its turns

    @abstractmethod
    def parts(self) -> dict[str, Part[Any]]:
        """Its roles and environment, by label."""

    def made_afresh(self) -> set[str]:
        """The labels of the roles that it makes for each run, and that are therefore not among its parts."""
        return set()

    @abstractmethod
    def describe(self) -> Data:
        """Its `kind`, `name` and `roles`, for readers of the journal."""

    def definition(self) -> dict[str, str] | None:
        """The files that it was read from, for a run to store."""
        return None

    def as_defined(self, definition: dict[str, str]) -> Target[Out]:
        """The target that those files made, with this one's code."""
        raise ConfigError("A stored definition needs an SOP from SOP.load, which says where its modules are.")

    @abstractmethod
    def prepare(self, task: Message | None) -> Message | None:
        """The task to start with. Raises, with nothing changed, if it cannot start."""

    @abstractmethod
    def readers(self, message: Message) -> Sequence[Guard]:
        """The roles that a message from outside would reach, whose `on_input` hooks it must pass."""

    @abstractmethod
    def begin(self, task: Message | None) -> None:
        """Publish the task. A run that resumes from a later checkpoint skips this."""

    @abstractmethod
    def recall(self, history: Sequence[Message]) -> None:
        """Before a run: take these for the conversation so far."""

    @abstractmethod
    def deliver(self, message: Message, **facts: Any) -> bool:
        """Publish a further message from the user. Returns whether `perform` has work to do for it."""

    @abstractmethod
    async def perform(self, task: Message | None) -> StopReason | None:
        """Work until all is quiet, or until the limit returned."""

    @abstractmethod
    def reply(self, events: list[Event]) -> Message | None:
        """The result, given the `message` and `turn_finished` events of its own stage."""


class Runnable(Protocol[Out]):
    """A Role, a Team or an SOP. The method's name keeps clear of any that a subclass may choose."""

    def __rolecall_target__(self) -> Target[Out]: ...


def is_runnable(value: object) -> TypeGuard[Any]:
    return is_runnable_class(type(value))


def is_runnable_class(value: object) -> bool:
    return isinstance(value, type) and any("__rolecall_target__" in vars(cls) for cls in value.__mro__)


def target_of(runnable: Runnable[Out]) -> Target[Out]:
    if not is_runnable_class(type(runnable)):
        hint = " Create one: add ()." if callable(runnable) else ""
        raise ConfigError(f"Expected a Role, Team or SOP to run, and got {runnable!r}.{hint}")
    return runnable.__rolecall_target__()
