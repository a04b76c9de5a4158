"""Tables other than the journal's, such as a memory's or a budget's, in a SQLite file or on Postgres."""

from __future__ import annotations

import os
import re
import sqlite3
import stat
import threading
import weakref
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

from rolecall.errors import ConfigError, JournalError
from rolecall.journal.database import too_new
from rolecall.journal.sqlite_file import DAMAGED, FAULTS, could_be_database, create_private_file, error_code

if TYPE_CHECKING:
    from rolecall.journal.pool import Connection, Pool

T = TypeVar("T")
Query = Callable[..., list[Any]]
"""Runs a statement whose `?`s stand for the further arguments, and gives its rows."""

VERSION = 1
_FORMS = "Give a file's path, sqlite:///{kind}.db or postgresql://user@host/database."
_FOREIGN = "is not a rolecall {kind}, or its start is damaged. Choose another path"
_OTHER_KIND = "is a file of other rolecall data, such as a journal. Give the {kind} a file of its own"
_FAULTS = FAULTS | {
    sqlite3.SQLITE_NOTADB: _FOREIGN,
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_TOOBIG: "cannot hold a value this large",
}


@dataclass(frozen=True)
class Tables:
    """The tables of one kind of data, such as "memory"."""

    kind: str
    mark: bytes  # four letters that start with RLC, and tell its SQLite files from others
    schema: str  # `{serial}`, `{bytes}` and `{clustered}` stand for what the two databases spell differently


def database_at(place: str | os.PathLike[str], tables: Tables) -> SQLite | Postgres:
    """Nothing is opened until it is used."""
    kind, forms = tables.kind, _FORMS.format(kind=tables.kind)
    if not isinstance(place, str | os.PathLike):
        raise ConfigError(f"A {kind} is kept at a path or a URL, not {type(place).__name__}. {forms}")
    text = os.fsdecode(place)
    if url := re.match(r"\s*postgres(?:ql)?:(//.*)", text, re.DOTALL | re.IGNORECASE):
        return Postgres(f"postgresql:{url[1].rstrip()}", tables)
    if text.startswith("sqlite:///"):
        text = unquote(text.removeprefix("sqlite:///"))
    # The text is not shown, as it may hold a password.
    if re.search(r"^\s*(:memory:)?$|^\s*[A-Za-z][\w+.:-]+:[/\\]|(^|\s)(host|dbname|password)=|\0", text):
        raise ConfigError(f"That is not a place where a {kind} can be kept. {forms}")
    return SQLite(Path(text).expanduser().absolute(), tables)


class SQLite:
    """A connection for each piece of work, so that threads and forked processes share none.

    There is no write-ahead log, in which forgotten text would linger.
    """

    def __init__(self, path: Path, tables: Tables) -> None:
        self.label, self.address = f"The {tables.kind} {path}", str(path)
        self._path, self._tables = path, tables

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
            fault = _FAULTS.get(error_code(error), DAMAGED)
            raise JournalError(f"{self._explain(fault)} (SQLite: {error})") from None

    def close(self) -> None:
        """Nothing stays open."""

    def _explain(self, fault: str) -> str:
        return f"{self.label} {fault.format(kind=self._tables.kind)}."

    def _make_file(self) -> None:
        with _CREATING:
            if not self._path.exists():
                create_private_file(self._path)
            found = self._path.stat()
        if stat.S_ISDIR(found.st_mode):
            example = self._path / f"{self._tables.kind}.db"
            raise JournalError(f"{self.label} is a folder. Give a file, such as {example}.")
        if not could_be_database(found):
            raise JournalError(self._explain(_FOREIGN))

    def _check_format(self, connection: sqlite3.Connection) -> None:
        own_id = int.from_bytes(self._tables.mark)
        query = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
        if not any(connection.execute(query).fetchone()):
            connection.execute("BEGIN IMMEDIATE")
            if not any(connection.execute(query).fetchone()):
                schema = self._tables.schema.format(serial="integer", bytes="blob", clustered="WITHOUT ROWID")
                marks = f"PRAGMA application_id = {own_id}", f"PRAGMA user_version = {VERSION}"
                for statement in (*schema.split(";"), *marks):
                    connection.execute(statement)
            connection.execute("COMMIT")
        application, version, _ = connection.execute(query).fetchone()
        if application != own_id:
            is_ours = application.to_bytes(4, signed=True).startswith(b"RLC")
            raise JournalError(self._explain(_OTHER_KIND if is_ours else _FOREIGN))
        if version > VERSION:
            raise too_new(self.label, version, VERSION)


# Closing any descriptor of a file drops the whole process's locks on it, SQLite's among them.
_CREATING = threading.Lock()


class Postgres:
    def __init__(self, url: str, tables: Tables) -> None:
        self.label, self._tables = f"The {tables.kind} on Postgres", tables
        self.address = url  # it may hold a password, so messages use `label`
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
                schema = self._tables.schema.format(serial="bigserial", bytes="bytea", clustered="")
                pool = Pool(self.address)
                try:
                    pool.migrate(self._tables.kind, [schema])
                except BaseException:
                    pool.close()
                    raise
                self._pools[os.getpid()] = pool
            return self._pools[os.getpid()]


def _close(pools: dict[int, Pool]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()
