"""What the viewer needs of those who can make a run go. It never runs a target's code itself."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from rolecall.journal.events import Event
from rolecall.journal.store import RunInfo
from rolecall.limits import Limits
from rolecall.questions import Answer

Wake = Callable[[RunInfo], Awaitable[bool]]
"""Gets a run going again now that it has an answer, or returns False if only its own program can."""


class Runs(Protocol):
    """The methods that a `Runner` and the workers' `Client` share."""

    async def submit(self, name: str, task: str, *, session: str, interrupt: bool) -> str: ...

    def events(self, run_id: str, start: int, *, paused: bool) -> AsyncIterator[Event]: ...

    async def answer(self, run_id: str, question_id: str, answer: Answer) -> None: ...

    async def resume(self, run_id: str, *, limits: Limits | None) -> None: ...

    async def cancel(self, run_id: str) -> bool: ...


@dataclass(frozen=True, slots=True)
class Fork:
    """The last event to share, and perhaps a new text for its message or for its tool's result."""

    at: int
    message: str | None = None
    result: str | None = None  # JSON, or else plain text

    def flags(self) -> list[str]:
        """As `rolecall fork` takes it."""
        given = {"at": self.at, "message": self.message, "result": self.result}
        return [f"--{name}={value}" for name, value in given.items() if value is not None]


class Launcher(Protocol):
    """Resumes and forks stored runs in other processes."""

    async def resume(self, info: RunInfo, limits: Limits | None) -> bool:
        """False if only the run's own program can."""

    async def fork(self, info: RunInfo, fork: Fork) -> str | None:
        """The new run's id once it has begun, or None if only the run's own program can fork it."""
