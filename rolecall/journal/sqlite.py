"""The journal in one SQLite file."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from rolecall.errors import JournalError
from rolecall.journal.database import (
    Membership,
    RunRow,
    TurnRow,
)
from rolecall.journal.packing import Row
from rolecall.journal.sharing import Item
from rolecall.journal.sqlite_connection import SQLiteConnection, patient
from rolecall.journal.sqlite_file import DAMAGED
from rolecall.journal.sqlite_schema import (
    UNDER_WAY,
    raise_version,
    version_of,
)

# The limit ends a damaged chain that runs in a circle. A plain UNION would too, but takes twice as long.
_CHAIN = """WITH RECURSIVE chain AS (
    SELECT * FROM items WHERE key = ? UNION ALL SELECT items.* FROM items JOIN chain ON items.key = chain.before
    LIMIT (SELECT coalesce(max(rowid), 0) FROM items)
) SELECT * FROM chain"""
_DROP_UNUSED = """DELETE FROM items WHERE key = :key AND NOT EXISTS (SELECT 1 FROM uses WHERE key = :key)
    AND NOT EXISTS (SELECT 1 FROM items WHERE before = :key)"""
_RUNS = (
    "SELECT id, name, meta, started, epoch, owner, status, events, updated, summary"
    " FROM runs LEFT JOIN states USING (id) "
)
_RUN_TYPES = (int, bytes, bytes, float, int, int | None, str, int, float, bytes)
_DUE = (
    "SELECT name FROM wake_ups JOIN runs ON id = run JOIN states USING (id)"
    " WHERE due <= ? AND status IN ('paused', 'crashed') ORDER BY due"
)
_ADD = "INSERT INTO events VALUES (?, ?)"


class SQLite(SQLiteConnection):
    @patient
    def insert(
        self, name: bytes, meta: bytes, summary: bytes, rows: Sequence[bytes], member: Membership | None
    ) -> int | None:
        with self._connection("BEGIN IMMEDIATE") as conn:
            if conn.execute("SELECT 1 FROM runs WHERE name = ?", (name,)).fetchone():
                return None
            now = time.time()
            run = conn.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", (name, now, meta)).lastrowid or 0
            conn.execute(
                "INSERT INTO states VALUES (?, 1, ?, 'crashed', ?, ?, ?)",
                (run, self._process_lock.token(), len(rows), now, summary),
            )
            conn.executemany(_ADD, enumerate(rows, run << 32))
            if member:
                _add_turn(conn, member.session, run, member.is_fork)
            return run

    @patient
    def set_meta(self, run: int, meta: bytes) -> None:
        with self._connection("BEGIN IMMEDIATE", repeatable=True) as conn:
            conn.execute("UPDATE runs SET meta = ? WHERE id = ?", (meta, run))

    def find(self, name: bytes) -> RunRow | None:
        return next(iter(self._select("WHERE name = ?", name)), None)

    def newest(self, limit: int | None) -> list[RunRow]:
        return self._select("ORDER BY id DESC LIMIT ?", -1 if limit is None else limit)

    def under_way(self) -> list[RunRow]:
        self._require_version(4)
        return self._select(f"WHERE id IN (SELECT id FROM states WHERE {UNDER_WAY}) ORDER BY id")

    @patient
    def due(self, now: float) -> list[bytes]:
        with self._connection() as conn:
            return [name for (name,) in conn.execute(_DUE, (now,))] if version_of(conn) >= 4 else []

    @patient
    def set_due(self, run: int, due: float | None) -> None:
        if due is None and self._version() < 4:
            return
        with self._connection("BEGIN IMMEDIATE", repeatable=True) as conn:
            raise_version(conn, 4)
            conn.execute("DELETE FROM wake_ups WHERE run = ?", (run,))
            if due is not None:
                conn.execute("INSERT INTO wake_ups SELECT id, ? FROM runs WHERE id = ?", (due, run))

    @patient
    def _select(self, clause: str, *values: Any) -> list[RunRow]:
        with self._connection() as conn:
            dead: set[int | None] = {None}
            while True:
                rows = conn.execute(_RUNS + clause, values).fetchall()
                if not all(all(map(isinstance, row, _RUN_TYPES)) for row in rows):
                    raise JournalError(f"The journal {self.label} {DAMAGED}.")
                owners = {row[5] for row in rows} - dead
                gone = {owner for owner in owners if not self._process_lock.alive(owner)}
                if not gone:
                    return [RunRow._make((*row, row[5] not in dead)) for row in rows]
                dead |= gone  # Look again: they may have finished cleanly since the query.

    @patient
    def take(self, run: RunRow) -> int | None:
        with self._connection("BEGIN IMMEDIATE") as conn:
            if not conn.execute(
                "UPDATE states SET epoch = epoch + 1, owner = ?,"
                " status = CASE WHEN owner IS NULL THEN status ELSE 'crashed' END"
                " WHERE id = ? AND epoch = ? AND owner IS ?",
                (self._process_lock.token(), run.id, run.epoch, run.owner),
            ).rowcount:
                return None
            if run.owner is not None:
                self._process_lock.sweep()
            return int(conn.execute("SELECT events FROM states WHERE id = ?", (run.id,)).fetchone()[0])

    @patient
    def add(self, run: int, epoch: int, start: int, rows: Sequence[bytes], summary: bytes | None) -> bool:
        with self._connection("BEGIN IMMEDIATE") as conn:
            if not conn.execute(
                "UPDATE states SET events = ?, updated = ?, summary = coalesce(?, summary)"
                " WHERE id = ? AND epoch = ? AND events = ?",
                (start + len(rows), time.time(), summary, run, epoch, start),
            ).rowcount:
                return False
            conn.executemany(_ADD, enumerate(rows, (run << 32) + start))
            return True

    @patient
    def release(self, run: int, epoch: int, status: str | None) -> None:
        with self._connection("BEGIN IMMEDIATE") as conn:
            conn.execute(
                "UPDATE states SET owner = NULL, status = coalesce(?, status), updated = coalesce(?, updated)"
                " WHERE id = ? AND epoch = ?",
                (status, None if status is None else time.time(), run, epoch),
            )

    @patient
    def rows(self, run: int, start: int, stop: int) -> list[Row]:
        with self._connection() as conn:
            query = "SELECT id & 0xFFFFFFFF, body FROM events WHERE id >= ? AND id < ? ORDER BY id"
            return conn.execute(query, ((run << 32) + start, (run << 32) + stop)).fetchall()

    @patient
    def put_items(self, name: bytes, items: Sequence[Item]) -> bool:
        with self._connection("BEGIN IMMEDIATE", repeatable=True) as conn:
            raise_version(conn, 2)
            before = items[0].before
            if before and not conn.execute("SELECT 1 FROM items WHERE key = ?", (before,)).fetchone():
                return False
            conn.executemany("INSERT OR IGNORE INTO items VALUES (?, ?, ?)", items)
            conn.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (name, items[-1].key))
            return True

    @patient
    def items(self, last: bytes) -> list[Item]:
        with self._connection() as conn:
            return [Item._make(row) for row in conn.execute(_CHAIN, (last,))]

    @patient
    def remove(self, run: RunRow) -> bool:
        with self._connection("BEGIN IMMEDIATE") as conn:
            query = "DELETE FROM states WHERE id = ? AND epoch = ? AND owner IS ?"
            if not conn.execute(query, (run.id, run.epoch, run.owner)).rowcount:
                return False
            conn.execute("DELETE FROM events WHERE id >= ? AND id < ?", (run.id << 32, run.id + 1 << 32))
            conn.execute("DELETE FROM answers WHERE run = ?", (run.id,))
            conn.execute("DELETE FROM runs WHERE id = ?", (run.id,))
            if version_of(conn) >= 2:
                _drop_items(conn, run.name)
            if version_of(conn) >= 3:
                conn.execute("DELETE FROM turns WHERE run = ? AND messages IS NULL", (run.id,))
            if version_of(conn) >= 4:
                conn.execute("DELETE FROM wake_ups WHERE run = ?", (run.id,))
            self._process_lock.sweep()
        self._shrink()
        return True

    @patient
    def put_answer(self, run: int, question: bytes, body: bytes) -> None:
        with self._connection("BEGIN IMMEDIATE") as conn:
            query = "INSERT OR IGNORE INTO answers SELECT id, ?, ? FROM runs WHERE id = ?"
            conn.execute(query, (question, body, run))

    @patient
    def replace_answer(self, run: int, question: bytes, body: bytes) -> None:
        with self._connection("BEGIN IMMEDIATE", repeatable=True) as conn:
            conn.execute("UPDATE answers SET body = ? WHERE run = ? AND question = ?", (body, run, question))
        self._shrink()

    @patient
    def answer(self, name: bytes, question: bytes) -> bytes | None:
        with self._connection() as conn:
            query = "SELECT body FROM answers JOIN runs ON id = run WHERE name = ? AND question = ?"
            return next((body for (body,) in conn.execute(query, (name, question)).fetchall()), None)

    @patient
    def answers(self, run: int) -> list[tuple[bytes, bytes]]:
        with self._connection() as conn:
            return conn.execute("SELECT question, body FROM answers WHERE run = ?", (run,)).fetchall()

    @patient
    def add_turn(self, session: bytes, run: int, is_fork: bool) -> None:
        with self._connection("BEGIN IMMEDIATE", repeatable=True) as conn:
            _add_turn(conn, session, run, is_fork)

    def turns(self, session: bytes, before: int | None, limit: int | None, *, forks: bool) -> list[TurnRow]:
        rows = self._on_turns(
            "SELECT run, name, messages FROM turns LEFT JOIN runs ON id = run"
            " WHERE session = ? AND is_fork = ? AND run < ? ORDER BY run DESC LIMIT ?",
            (session, forks, before or 2**62, -1 if limit is None else limit),
        )
        return list(map(TurnRow._make, rows))

    def sessions(self, limit: int | None) -> list[tuple[bytes, int]]:
        return self._on_turns(
            "SELECT session, count(*) FROM turns WHERE NOT is_fork"
            " GROUP BY session ORDER BY max(run) DESC LIMIT ?",
            (-1 if limit is None else limit,),
        )

    def keep_turn(self, session: bytes, run: int, messages: bytes) -> None:
        self._on_turns(
            "UPDATE turns SET messages = ? WHERE session = ? AND run = ?", (messages, session, run)
        )

    def drop_pruned_turns(self, session: bytes) -> None:
        self._on_turns("DELETE FROM turns WHERE session = ? AND run NOT IN (SELECT id FROM runs)", (session,))
        self._shrink()

    @patient
    def _on_turns(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        with self._connection() as conn:
            return conn.execute(statement, values).fetchall() if version_of(conn) >= 3 else []


def _add_turn(conn: sqlite3.Connection, session: bytes, run: int, is_fork: bool) -> None:
    raise_version(conn, 3)
    conn.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, NULL)", (run, session, is_fork))


def _drop_items(conn: sqlite3.Connection, name: bytes) -> None:
    """Shorten each of a run's chains from its end, up to an item that another run needs."""
    lasts = conn.execute("SELECT key FROM uses WHERE name = ?", (name,)).fetchall()
    conn.execute("DELETE FROM uses WHERE name = ?", (name,))
    for (key,) in lasts:
        while row := conn.execute("SELECT before FROM items WHERE key = ?", (key,)).fetchone():
            if not conn.execute(_DROP_UNUSED, {"key": key}).rowcount:
                break
            key = row[0]
