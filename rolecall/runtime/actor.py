"""What the layers below roles/ may know of the role whose turn it is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rolecall.model_types import Model
from rolecall.runtime.state import Part

Permissions = Mapping[str, str | Callable[..., Any]] | Callable[..., Any]


class Guard(Protocol):
    """A run, Team, SOP or role, as the source of hooks and permissions for the calls made inside it."""

    @property
    def hooks(self) -> Sequence[object]: ...

    @property
    def permissions(self) -> Permissions | None: ...


@dataclass(frozen=True, slots=True)
class HookList:
    """The guard of a run, Team or SOP."""

    hooks: Sequence[object]
    permissions: None = None


class Instruction(Protocol):
    """A bare Action."""

    name: str
    instruction: str


class Actor(Guard, Protocol):
    @property
    def llm(self) -> Model: ...

    @property
    def is_human(self) -> bool: ...

    @property
    def language(self) -> str: ...

    async def system_prompt(self) -> str: ...

    def is_whole_history(self, messages: object) -> bool:
        """Whether these are all the messages that the role remembers."""

    async def follow(self, action: Instruction, llm: Model) -> Any:
        """Follow a bare Action's instruction in the role's own conversation."""

    @property
    def part(self) -> Part[Any]: ...
