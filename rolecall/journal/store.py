"""The interface of a journal's storage. A store holds plain JSON and knows nothing of its meaning."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from rolecall.journal.events import Event


@dataclass(frozen=True, slots=True)
class RunInfo:
    """One run in a listing.

    `status` is `running` while a live process owns the run, `crashed` when its owner died, and else the
    stop reason that it was released with. `meta` is fixed when the run is created; `summary` is the
    latest one written.
    """

    run_id: str
    status: str
    started: float
    updated: float
    events: int
    meta: dict[str, Any]
    summary: dict[str, Any]


class Writer(ABC):
    """The right to add to one run. It lasts until `release`, a takeover, or the end of the process."""

    @abstractmethod
    def append(self, events: Sequence[Event], summary: dict[str, Any] | None = None) -> None:
        """Store all the events or none. With none to store, it still checks the ownership.

        Raises `RunTaken` after a takeover, and `JournalError` for any other failure.
        """

    @abstractmethod
    def release(self, status: str | None) -> None:
        """Give the run up. None leaves its status as it was before this writer took it."""


class Store(ABC):
    """Runs and their events. Methods block, may be called from any thread, and raise `JournalError`."""

    remote: bool = False
    """Whether a call waits on the network, and so belongs in a thread."""

    @abstractmethod
    def create(self, run_id: str, meta: dict[str, Any], events: Sequence[Event]) -> Writer:
        """Start a run with its first events, all or nothing. An id in use is an error."""

    @abstractmethod
    def claim(self, run_id: str, *, force: bool = False) -> Writer:
        """Take a run over, raising its epoch. Without `force`, a live owner means `RunTaken`."""

    @abstractmethod
    def read(self, run_id: str, start: int = 0) -> list[Event]:
        """The run's events from seq `start` on. An unknown run is an error."""

    @abstractmethod
    def info(self, run_id: str) -> RunInfo | None:
        """The run with exactly this id."""

    @abstractmethod
    def runs(self, limit: int | None = None) -> list[RunInfo]:
        """The runs, newest first."""

    @abstractmethod
    def delete(self, run_id: str) -> None:
        """Remove a run and all its text. A live owner means `RunTaken`."""

    @abstractmethod
    def put_answer(self, run_id: str, question_id: str, answer: dict[str, Any]) -> None:
        """Leave an answer for the run's next owner. A different second answer is an error."""

    @abstractmethod
    def answers(self, run_id: str) -> dict[str, dict[str, Any]]:
        """The answers left for a run, by question id."""

    @abstractmethod
    def close(self) -> None:
        """Close files and connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()
