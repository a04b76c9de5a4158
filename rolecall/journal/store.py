"""A journal's storage, on SQLite or Postgres. A store holds plain JSON and knows nothing of its meaning."""

from __future__ import annotations

import json
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from rolecall.errors import ConfigError, JournalError, NoSuchRun, RunTaken
from rolecall.journal.database import Busy, Database, Membership, RunRow, held, may_wait
from rolecall.journal.events import Event
from rolecall.journal.packing import (
    Damaged,
    Packer,
    Row,
    Unpacker,
    check_complete,
    seal,
    to_bytes,
    to_text,
    unseal,
)
from rolecall.journal.sharing import Item, Restorer, Sharer, compressed

_RECENT = (8, 64)  # how many of a chain's last items are offered to the journal, before all of them


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What a journal knows of one run, without reading its events.

    `status` is `queued` while a submitted run waits to start, `running` while a live process has the run,
    `crashed` if that process died, and otherwise the run's stop reason. `started` and `updated` are in seconds
    since the epoch, and `events` is the number of its events. `meta` is fixed when the run starts, and
    `summary` is the latest one written.
    """

    run_id: str
    status: str
    started: float
    updated: float
    events: int
    meta: dict[str, Any]
    summary: dict[str, Any]


class AnswerTaken(JournalError, ConfigError):
    """A question was given a second, different answer. The first stands, even if the run has not used it yet."""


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


def _quote(text: str) -> str:
    """Safe to print, whatever the text holds."""
    return f'"{text}"' if text.isprintable() else json.dumps(text)


def _share(db: Database, name: bytes, chain: list[Item]) -> None:
    """Store the items that the journal lacks. Most often these are the last few."""
    for count in (*_RECENT, len(chain)):
        if db.put_items(name, list(map(compressed, chain[-count:]))):
            return


class _Writer(Writer):
    def __init__(self, store: Store, run_id: str, run: int, epoch: int, packer: Packer) -> None:
        self._db = store.db
        self._writers = store.writers
        self._run_id = run_id
        self._run = run
        self._epoch = epoch
        self._packer: Packer | None = packer
        self._lock = threading.Lock()
        self._writers.add(self)

    def append(self, events: Sequence[Event], summary: dict[str, Any] | None = None) -> None:
        with held(self._lock):
            packer = self._packer
            if packer is None:
                raise RunTaken(f"Run {_quote(self._run_id)} was released. Resume it to go on.")
            start = packer.count
            try:
                if events or summary is not None:
                    sealed = None if summary is None else seal(summary, to_bytes(self._run_id))
                    is_owned = self._db.add(self._run, self._epoch, start, packer.pack(events), sealed)
                else:
                    run = self._db.find(to_bytes(self._run_id))
                    is_owned = run is not None and (run.id, run.epoch) == (self._run, self._epoch)
                if not is_owned:
                    raise RunTaken(f"Another process has taken run {_quote(self._run_id)} over.")
            except BaseException:
                packer.rewind(start)
                raise

    def release(self, status: str | None) -> None:
        with held(self._lock):
            if self._packer is None:
                return
            try:
                self._db.release(self._run, self._epoch, status)
            except BaseException as error:
                if not isinstance(error, Busy) or may_wait.get():  # or else it is tried again in a thread
                    self._db.unreleased[self._run, self._epoch] = status
                    self._forget()
                raise
            self._forget()

    def _forget(self) -> None:
        self._packer = None
        self._writers.discard(self)


class Store:
    """Runs and their events. Methods block, may be called from any thread, and raise `JournalError`.

    It is one user's handle on a shared database. `on_close` is called once, when it closes.
    """

    def __init__(self, db: Database, on_close: Callable[[], None]) -> None:
        self._db: Database | None = db
        self._on_close = on_close
        self._closing = threading.Lock()
        self.remote = db.remote  # whether a call waits on the network, and so belongs in a thread
        self.deadline = math.inf  # on the loop's clock: async code gives up a call that outlasts this
        self.writers: set[_Writer] = set()

    @property
    def db(self) -> Database:
        if self._db is None:
            raise JournalError("The journal is closed. Open it again.")
        return self._db

    def create(self, run_id: str, meta: dict[str, Any], events: Sequence[Event]) -> Writer:
        """Start a run with its first events, all or nothing. An id in use is an error.

        With a `session` in its meta it is that session's next turn, unless it is `forked_from` another run.
        """
        self._retry_releases()
        name = to_bytes(run_id)
        packer = self._new_packer(name)
        member = Membership(to_bytes(meta["session"]), "forked_from" in meta) if "session" in meta else None
        run = None
        if not self.db.find(name):  # packing stores the shared lists, which would stay with the other run
            run = self.db.insert(name, seal(meta, name), seal({}, name), packer.pack(events), member)
        if run is None:
            raise JournalError(
                f"{self.db.label} already has a run {_quote(run_id)}. Resume it, or choose another run id."
            )
        return _Writer(self, run_id, run, 1, packer)

    def set_meta(self, run_id: str, meta: dict[str, Any]) -> None:
        """For a run that was created before all was known of it."""
        self.db.set_meta(self.row(run_id).id, seal(meta, to_bytes(run_id)))

    def claim(self, run_id: str, *, force: bool = False) -> Writer:
        """Take a run over, raising its epoch. Without `force`, a live owner means `RunTaken`."""
        with self._reporting_damage(run_id):
            while True:
                run = self.row(run_id, unowned=not force)
                packer = Packer() if run.events else self._new_packer(run.name)
                # Read first, so that a damaged run is left as it is.
                packer.learn(self._rows(run, 0, run.events))
                if (count := self.db.take(run)) is not None:
                    break
            writer = _Writer(self, run_id, run.id, run.epoch + 1, packer)
            try:
                packer.learn(self._rows(run, run.events, count))
            except BaseException:
                writer.release(None)
                raise
            return writer

    def read(self, run_id: str, start: int = 0, *, with_past: bool = True) -> list[Event]:
        """The run's events from seq `start` on. An unknown run is an error.

        Without `with_past`, its state and prompts lack the earlier conversation that it shares with other runs.
        """
        fill = Restorer(self.db.items).put_back if with_past else lambda event, links: None
        run = self.row(run_id)
        with self._reporting_damage(run_id):
            rows = self._rows(run, max(start, 0), run.events)
            return Unpacker(partial(self.db.rows, run.id), fill).unpack(rows)

    def info(self, run_id: str) -> RunInfo | None:
        """The run with exactly this id."""
        self._retry_releases()
        run = self.db.find(to_bytes(run_id))
        return self._describe(run) if run else None

    def runs(self, limit: int | None = None) -> list[RunInfo]:
        """The runs, newest first."""
        self._retry_releases()
        return [self._describe(run) for run in self.db.newest(None if limit is None else max(limit, 0))]

    def unattended(self) -> list[RunInfo]:
        """The runs that are queued or have crashed, oldest first."""
        self._retry_releases()
        return [self._describe(run) for run in self.db.under_way() if not run.alive]

    def due(self, now: float) -> list[str]:
        """The ids of the paused or crashed runs whose time from `set_due` has come, the longest overdue first."""
        return [to_text(name) for name in self.db.due(now)]

    def set_due(self, run_id: str, due: float | None) -> None:
        self.db.set_due(self.row(run_id).id, due)

    def delete(self, run_id: str) -> None:
        """Remove a run, and all its text that no other run begins with. A live owner means `RunTaken`."""
        while not self.db.remove(self.row(run_id, unowned=True)):
            pass

    def put_answer(self, run_id: str, question_id: str, answer: dict[str, Any]) -> None:
        """Leave an answer for the run's next owner. A different second answer is an error."""
        question = to_bytes(question_id)
        body = seal(answer, question)
        self.db.put_answer(self.row(run_id).id, question, body)
        stored = self.answers(run_id).get(question_id)
        # The bytes differ when the keys' order does, and the values when they hold a NaN.
        if stored != unseal(body, question) and seal(stored, question) != body:
            raise AnswerTaken(
                f"Question {_quote(question_id)} of run {_quote(run_id)} already has a different answer."
            )

    def replace_answer(self, run_id: str, question_id: str, answer: dict[str, Any]) -> None:
        """For text that must not stay in the journal."""
        question = to_bytes(question_id)
        self.db.replace_answer(self.row(run_id).id, question, seal(answer, question))

    def answer(self, run_id: str, question_id: str) -> dict[str, Any] | None:
        question = to_bytes(question_id)
        with self._reporting_damage(run_id):
            body = self.db.answer(to_bytes(run_id), question)
            return None if body is None else unseal(body, question)

    def answers(self, run_id: str) -> dict[str, dict[str, Any]]:
        """The answers left for a run, by question id."""
        with self._reporting_damage(run_id):
            found = {name: unseal(body, name) for name, body in self.db.answers(self.row(run_id).id)}
        return {to_text(name): answer for name, answer in found.items()}

    def close(self) -> None:
        """Close files and connections."""
        with self._closing:
            if self._db is None:
                return
            try:
                for writer in list(self.writers):
                    with suppress(JournalError):
                        writer.release("crashed")
            finally:
                self._db = None
                self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def _new_packer(self, name: bytes) -> Packer:
        return Packer(Sharer(partial(_share, self.db, name)).split)

    def _retry_releases(self) -> None:
        for key, status in self.db.unreleased.copy().items():
            try:
                self.db.release(*key, status)
            except JournalError:
                return
            self.db.unreleased.pop(key, None)

    def row(self, run_id: str, *, unowned: bool = False) -> RunRow:
        """An unknown run is an error, and with `unowned` so is one that has a live owner."""
        self._retry_releases()
        run = self.db.find(to_bytes(run_id))
        if run is None:
            raise NoSuchRun(f"{self.db.label} has no run {_quote(run_id)}. `rolecall runs` lists them.")
        if unowned and run.alive:
            raise RunTaken(f"Run {_quote(run_id)} is still running. Wait for it, or stop its process.")
        return run

    def _rows(self, run: RunRow, start: int, stop: int) -> list[Row]:
        rows = self.db.rows(run.id, start, stop) if start < stop else []
        check_complete(rows, start, stop)
        return rows

    def _describe(self, run: RunRow) -> RunInfo:
        try:
            meta, summary = unseal(run.meta, run.name), unseal(run.summary, run.name)
        except Damaged as error:
            name = run.name.decode(errors="replace") if isinstance(run.name, bytes) else str(run.name)
            raise self._damaged(name, error) from None
        status = "running" if run.alive else run.status if run.owner is None else "crashed"
        return RunInfo(to_text(run.name), status, run.started, run.updated, run.events, meta, summary)

    @contextmanager
    def _reporting_damage(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self.row(run_id)  # Rows also vanish when the run is deleted during a read.
            raise self._damaged(run_id, error) from None

    def _damaged(self, run_id: str, error: Damaged) -> JournalError:
        return JournalError(
            f"Run {_quote(run_id)} in {self.db.label} is damaged: {error}. "
            "Restore the journal from a backup, or delete the run."
        )
