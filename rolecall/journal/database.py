"""The few atomic steps that differ between SQLite and Postgres."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from rolecall.errors import JournalError
from rolecall.journal.packing import Row
from rolecall.journal.sharing import Item

may_wait: ContextVar[bool] = ContextVar("rolecall_may_wait", default=True)


class NoJournal(JournalError):
    """There is none at that place, and it was not to be created."""


class Busy(JournalError):
    """Another process has the database locked, and nothing was written."""


@contextmanager
def without_waiting() -> Iterator[None]:
    """In this block a locked database raises `Busy` at once, until the block has written something."""
    token = may_wait.set(False)
    try:
        yield
    finally:
        may_wait.reset(token)


@contextmanager
def held(lock: threading.Lock) -> Iterator[None]:
    """For a lock that another thread may hold while it waits for the database."""
    if not lock.acquire(blocking=may_wait.get()):
        raise Busy("Another thread is waiting for the journal.")
    try:
        yield
    finally:
        lock.release()


class RunRow(NamedTuple):
    """A run as stored. `id` is never reused, and `status` is valid only while there is no `owner`.

    `epoch` goes up with each new owner, so that a write by an earlier owner can be refused.
    """

    id: int
    name: bytes
    meta: bytes
    started: float
    epoch: int
    owner: int | None
    status: str
    events: int
    updated: float
    summary: bytes
    alive: bool


class TurnRow(NamedTuple):
    """A run's place in a session. `name` is None once the run is deleted, and then there are `messages`."""

    run: int
    name: bytes | None
    messages: bytes | None


class Membership(NamedTuple):
    """The session that a new run belongs to: as its next turn, or as a fork of one of its turns."""

    session: bytes
    is_fork: bool


def too_new(where: str, found: int, known: int) -> JournalError:
    return JournalError(
        f"{where} has format version {found}, and this rolecall reads up to {known}. Upgrade rolecall."
    )


class Database(ABC):
    """One process's connection to a journal, shared by all its runs and threads."""

    label: str
    remote = False

    def __init__(self) -> None:
        self.unreleased: dict[tuple[int, int], str | None] = {}
        """Releases that failed, by run and epoch. Until they are stored, those runs look alive."""

    @abstractmethod
    def insert(
        self, name: bytes, meta: bytes, summary: bytes, rows: Sequence[bytes], member: Membership | None
    ) -> int | None:
        """Add a run that this process owns at epoch 1, and return its id. None if the name is in use.

        A session's runs become visible in the order of their ids.
        """

    @abstractmethod
    def set_meta(self, run: int, meta: bytes) -> None: ...

    @abstractmethod
    def find(self, name: bytes) -> RunRow | None: ...

    @abstractmethod
    def newest(self, limit: int | None) -> list[RunRow]: ...

    @abstractmethod
    def under_way(self) -> list[RunRow]:
        """The runs that are queued, running or crashed, oldest first."""

    @abstractmethod
    def due(self, now: float) -> list[bytes]:
        """The names of the paused or crashed runs whose time to be woken has come, the longest overdue first."""

    @abstractmethod
    def set_due(self, run: int, due: float | None) -> None: ...

    @abstractmethod
    def take(self, run: RunRow) -> int | None:
        """Raise the epoch and return the number of events. None if the owner or epoch has changed."""

    @abstractmethod
    def add(self, run: int, epoch: int, start: int, rows: Sequence[bytes], summary: bytes | None) -> bool:
        """Store the rows from seq `start` on. False if another owner has taken the run."""

    @abstractmethod
    def release(self, run: int, epoch: int, status: str | None) -> None:
        """Clear the owner, unless another has taken the run."""

    @abstractmethod
    def rows(self, run: int, start: int, stop: int) -> list[Row]: ...

    @abstractmethod
    def put_items(self, name: bytes, items: Sequence[Item]) -> bool:
        """Store the end of a chain, and keep all of it for the run of that name. False if its start is missing."""

    @abstractmethod
    def items(self, last: bytes) -> list[Item]:
        """The chain that ends with a key."""

    @abstractmethod
    def remove(self, run: RunRow) -> bool:
        """False if the owner or epoch has changed."""

    @abstractmethod
    def put_answer(self, run: int, question: bytes, body: bytes) -> None:
        """Store an answer, unless the question has one or the run is gone."""

    @abstractmethod
    def replace_answer(self, run: int, question: bytes, body: bytes) -> None: ...

    @abstractmethod
    def answer(self, name: bytes, question: bytes) -> bytes | None: ...

    @abstractmethod
    def answers(self, run: int) -> list[tuple[bytes, bytes]]: ...

    @abstractmethod
    def add_turn(self, session: bytes, run: int, is_fork: bool) -> None: ...

    @abstractmethod
    def turns(self, session: bytes, before: int | None, limit: int | None, *, forks: bool) -> list[TurnRow]:
        """A session's turns or else its forks, newest first."""

    @abstractmethod
    def sessions(self, limit: int | None) -> list[tuple[bytes, int]]:
        """Each session's name and number of turns, the most recently continued first."""

    @abstractmethod
    def keep_turn(self, session: bytes, run: int, messages: bytes) -> None:
        """A turn that has messages is not removed with its run."""

    @abstractmethod
    def drop_pruned_turns(self, session: bytes) -> None:
        """Remove the turns whose runs are gone."""

    @abstractmethod
    def close(self) -> None: ...

    def before_fork(self) -> None:  # noqa: B027
        """Close whatever a child process must not inherit."""

    @abstractmethod
    def after_fork(self, child: bool) -> None:
        """In the child, drop the inherited lock, or the parent would look alive after it has died."""
