"""`sql`: a SQLite database, read-only."""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rolecall.actions.builtin.excerpts import clip
from rolecall.actions.tool import Tool, tool
from rolecall.decoding import decode
from rolecall.errors import ConfigError, ToolError
from rolecall.portability import sqlite_uri

# Together these bound the memory of one row.
MAX_VALUE_BYTES = 4 * 2**20
MAX_COLUMNS = 250

_LOOKUP_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list"}
_VALUE_PRAGMAS = {"data_version", "user_version", "page_size"}  # Full-text tables ask for these.
_READ_ONLY = "The database is read-only. Only SELECT statements can run."


def sql(
    database: str | Path,
    *,
    max_rows: int = 100,
    max_cell_chars: int = 1000,
    max_chars: int = 20_000,
    timeout: float = 10,
) -> list[Tool]:
    """Make the tools `sql_schema` and `sql_query`, which read a SQLite file and cannot change it.

    Raises `ConfigError` if the file is missing or is not a database.
    """
    path = Path(database).expanduser().resolve()
    if not path.is_file():
        raise ConfigError(f"There is no database at {path}. Give the path of a SQLite file.")
    try:
        with _connect(path, timeout):
            pass
    except ToolError as error:
        raise ConfigError(f"{path} cannot be read as a SQLite database. {error}") from None

    @tool(idempotent=True)
    def sql_schema() -> str:
        """Show the tables and views of the SQLite database, with their columns."""
        with _connect(path, timeout) as db:
            rows = db.execute(
                "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            )
            return clip("\n".join(f"{text};" for (text,) in rows), max_chars) or "The database has no tables."

    # SQLite checks the deadline between steps, and one step (a LIKE on a huge text) can be long.
    @tool(idempotent=True, timeout=timeout + 5)
    def sql_query(query: str) -> dict[str, Any]:
        """Run one SELECT statement on the SQLite database, which is read-only.

        Args:
            query: The statement, in SQLite's dialect.
        """
        with _connect(path, timeout) as db:
            cursor = db.execute(query)
            if cursor.description is None:
                raise ToolError(f"That statement gives no rows. {_READ_ONLY}")
            rows: list[list[Any]] = []
            result: dict[str, Any] = {"columns": [column[0] for column in cursor.description], "rows": rows}
            size = 0
            for row in cursor:
                if len(rows) >= max_rows or size >= max_chars:
                    result["note"] = f"Only the first {len(rows)} rows are shown. Filter, aggregate or page."
                    break
                rows.append([_cell(value, max_cell_chars) for value in row])
                size += len(str(rows[-1]))
            return result

    return [sql_schema, sql_query]


@contextmanager
def _connect(path: Path, timeout: float) -> Iterator[sqlite3.Connection]:
    deadline = time.monotonic() + timeout
    try:
        with closing(
            sqlite3.connect(sqlite_uri(path, "ro"), timeout=timeout, isolation_level=None, uri=True)
        ) as db:
            db.text_factory = decode
            db.execute("PRAGMA query_only = ON")  # mode=ro alone leaves temporary tables writable.
            db.execute("SELECT count(*) FROM sqlite_master")  # Loads the schema, to which no limit applies.
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            db.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, MAX_COLUMNS)
            db.set_authorizer(_authorize)
            db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            yield db
    except (sqlite3.Error, ValueError) as error:
        explained = {
            "SQLITE_INTERRUPT": f"The query took more than {timeout:g} s. Make it simpler.",
            "SQLITE_TOOBIG": f"A value is larger than {MAX_VALUE_BYTES // 2**20} MB. Leave that column out.",
            "SQLITE_READONLY": _READ_ONLY,
            "SQLITE_AUTH": _READ_ONLY,
        }
        raise ToolError(explained.get(getattr(error, "sqlite_errorname", ""), f"SQLite: {error}")) from None


def _authorize(action: int, name: str | None, value: str | None, *_: str | None) -> int:
    """Denies what a read-only connection still allows. VACUUM INTO is an ATTACH.

    Writes pass here and fail later, because virtual tables prepare some just to be read.
    """
    if action == sqlite3.SQLITE_PRAGMA:
        pragma = (name or "").lower()
        allowed = pragma in _LOOKUP_PRAGMAS or (pragma in _VALUE_PRAGMAS and value is None)
    elif action == sqlite3.SQLITE_FUNCTION:
        allowed = value not in ("load_extension", "fts3_tokenizer")
    else:
        allowed = action not in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _cell(value: object, limit: int) -> object:
    match value:
        case str():
            return clip(value, limit)
        case bytes():
            return f"x'{value.hex()}'" if len(value) <= 32 else f"[{len(value)} bytes]"
        case float() if not math.isfinite(value):
            return str(value)
    return value
