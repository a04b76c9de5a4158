"""The same tables in a SQLite file or on Postgres."""

from __future__ import annotations

import os
import re
import sqlite3
import stat
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

from rolecall.errors import ConfigError, JournalError
from rolecall.journal.database import too_new

if TYPE_CHECKING:
    from rolecall.journal.pool import Connection, Pool

T = TypeVar("T")
Query = Callable[..., list[Any]]
"""Runs a statement whose `?`s stand for the further arguments, and gives its rows."""

APPLICATION_ID = int.from_bytes(b"RLCM")
VERSION = 1
# Text is stored as UTF-8 bytes, since Postgres refuses a NUL in a string.
_SCHEMA = """
CREATE TABLE rolecall_namespaces (space {serial} PRIMARY KEY, name {bytes} NOT NULL UNIQUE,
    last_id bigint NOT NULL);
CREATE TABLE rolecall_memories (space bigint NOT NULL, id bigint NOT NULL, digest {bytes} NOT NULL UNIQUE,
    told double precision NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (space, id));
CREATE TABLE rolecall_terms (space bigint NOT NULL, term {bytes} NOT NULL, block bigint NOT NULL,
    members {bytes} NOT NULL, PRIMARY KEY (space, term, block)) {clustered};
CREATE TABLE rolecall_vectors (space bigint NOT NULL, id bigint NOT NULL, model {bytes} NOT NULL,
    signs {bytes} NOT NULL, vector {bytes} NOT NULL, PRIMARY KEY (space, id, model));
CREATE INDEX rolecall_memories_told ON rolecall_memories (space, told, id)
"""
_FORMS = "Give a file's path, sqlite:///memory.db or postgresql://user@host/database."
_NOT_A_MEMORY = "is not a rolecall memory, or its start is damaged. Choose another path"
_DAMAGED = "is damaged. Restore it from a backup, or choose another path"
_READ_ONLY = "cannot be opened for writing. Check the permissions of the file and its folder"
_FAULTS = {
    sqlite3.SQLITE_NOTADB: _NOT_A_MEMORY,
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_IOERR: "cannot be read or written. The disk may be full, over quota or failing",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_BUSY: "stays locked by another process. Stop that process, then try again",
}


def database_at(place: str | os.PathLike[str]) -> SQLite | Postgres:
    """Nothing is opened until it is used."""
    if not isinstance(place, str | os.PathLike):
        raise ConfigError(f"A memory is kept at a path or a URL, not {type(place).__name__}. {_FORMS}")
    text = os.fsdecode(place)
    if url := re.match(r"\s*postgres(?:ql)?:(//.*)", text, re.DOTALL | re.IGNORECASE):
        return Postgres(f"postgresql:{url[1].rstrip()}")
    if text.startswith("sqlite:///"):
        text = unquote(text.removeprefix("sqlite:///"))
    # The text is not shown, as it may hold a password.
    if re.search(r"^\s*(:memory:)?$|^\s*[A-Za-z][\w+.:-]+:/|(^|\s)(host|dbname|password)=|\0", text):
        raise ConfigError(f"That is not a place where a memory can be kept. {_FORMS}")
    return SQLite(Path(text).expanduser().absolute())


class SQLite:
    """A connection for each piece of work, so that threads and forked processes share none.

    There is no write-ahead log, in which forgotten text would linger.
    """

    def __init__(self, path: Path) -> None:
        self.label = f"The memory {path}"
        self._path = path

    def call(self, work: Callable[[Query], T], *, write: bool = False) -> T:
        """Do the work in one transaction."""
        try:
            self._make_file()
            with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as connection:
                connection.execute("PRAGMA secure_delete = ON")
                self._check_format(connection)
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                result = work(lambda statement, *values: connection.execute(statement, values).fetchall())
                connection.execute("COMMIT")
                return result
        except OSError as error:
            raise JournalError(f"{self.label} cannot be used: {error}. Check the path.") from None
        except sqlite3.Error as error:
            fault = _FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _DAMAGED)
            raise JournalError(f"{self.label} {fault}. (SQLite: {error})") from None

    def close(self) -> None:
        """Nothing stays open."""

    def _make_file(self) -> None:
        """Create the file with private permissions. SQLite would let other users read it."""
        if not self._path.exists():
            for folder in reversed(self._path.parents):
                if not folder.exists():
                    folder.mkdir(0o700, exist_ok=True)
            with suppress(FileExistsError), _CREATING:
                os.close(os.open(self._path.resolve(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with _CREATING:
            found = self._path.stat()
        if stat.S_ISDIR(found.st_mode):
            raise JournalError(f"{self.label} is a folder. Give a file, such as {self._path / 'memory.db'}.")
        # SQLite takes a file of one byte for an empty one, and would overwrite it.
        if not stat.S_ISREG(found.st_mode) or found.st_size == 1:
            raise JournalError(f"{self.label} {_NOT_A_MEMORY}.")

    def _check_format(self, connection: sqlite3.Connection) -> None:
        query = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
        if not any(connection.execute(query).fetchone()):
            connection.execute("BEGIN IMMEDIATE")
            if not any(connection.execute(query).fetchone()):
                schema = _SCHEMA.format(serial="integer", bytes="blob", clustered="WITHOUT ROWID")
                marks = f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {VERSION}"
                for statement in (*schema.split(";"), *marks):
                    connection.execute(statement)
            connection.execute("COMMIT")
        application, version, _ = connection.execute(query).fetchone()
        if application != APPLICATION_ID:
            raise JournalError(f"{self.label} {_NOT_A_MEMORY}.")
        if version > VERSION:
            raise too_new(self.label, version, VERSION)


# Closing any descriptor of a file drops the whole process's locks on it, SQLite's among them.
_CREATING = threading.Lock()


class Postgres:
    label = "The memory on Postgres"

    def __init__(self, url: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._pools: dict[int, Pool] = {}  # by process, since a forked child cannot use its parent's
        weakref.finalize(self, _close, self._pools)

    def call(self, work: Callable[[Query], T], *, write: bool = False) -> T:
        """Do the work, in one transaction if it writes. It is repeated if the connection is lost."""

        def attempt(connection: Connection) -> T:
            def query(statement: str, *values: Any) -> list[Any]:
                cursor = connection.execute(statement.replace("?", "%s"), values)
                return cursor.fetchall() if cursor.description else []

            if not write:
                return work(query)
            with connection.transaction():
                return work(query)

        return self._pool().call(attempt)

    def close(self) -> None:
        with self._lock:
            _close(self._pools)

    def _pool(self) -> Pool:
        from rolecall.journal.pool import Pool

        with self._lock:
            if os.getpid() not in self._pools:
                pool = Pool(self._url)
                try:
                    pool.migrate("memory", [_SCHEMA.format(serial="bigserial", bytes="bytea", clustered="")])
                except BaseException:
                    pool.close()
                    raise
                self._pools[os.getpid()] = pool
            return self._pools[os.getpid()]


def _close(pools: dict[int, Pool]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()


def query_in(query: Query, statement: str, fixed: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The rows of a statement that ends in `IN`, for any number of values."""
    parts = (values[start : start + 5000] for start in range(0, len(values), 5000))
    return [row for part in parts for row in query(f"{statement} {_placeholders(part)}", *fixed, *part)]


def insert(query: Query, table: str, rows: Sequence[Sequence[Any]], conflict: str = "") -> None:
    for start in range(0, len(rows), 500):
        part = rows[start : start + 500]
        slots = ",".join([_placeholders(part[0])] * len(part))
        query(f"INSERT INTO {table} VALUES {slots} {conflict}", *(value for row in part for value in row))


def _placeholders(values: Sequence[Any]) -> str:
    return f"({','.join('?' * len(values))})"
