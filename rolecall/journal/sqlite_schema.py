"""The tables of a SQLite journal, version by version."""

from __future__ import annotations

import sqlite3

APPLICATION_ID = int.from_bytes(b"RLCL")
VERSION = 4
UNDER_WAY = "owner IS NOT NULL OR status IN ('queued', 'crashed')"

# Columns that change at every write are in `states`, so that the long `meta` in `runs` is not rewritten.
SCHEMA = (
    "CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL UNIQUE,"
    " started REAL NOT NULL, meta BLOB NOT NULL)",
    "CREATE TABLE states (id INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, owner INTEGER,"
    " status TEXT NOT NULL, events INTEGER NOT NULL, updated REAL NOT NULL, summary BLOB NOT NULL)",
    "CREATE TABLE events (id INTEGER PRIMARY KEY, body BLOB NOT NULL)",
    "CREATE TABLE answers (run INTEGER NOT NULL, question BLOB NOT NULL, body BLOB NOT NULL,"
    " PRIMARY KEY (run, question)) WITHOUT ROWID",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)
# A file is raised to version 2 only when runs first share something.
_SHARING = (
    "CREATE TABLE items (key BLOB NOT NULL UNIQUE, before BLOB, body BLOB NOT NULL)",
    "CREATE INDEX items_before ON items (before)",
    "CREATE TABLE uses (name BLOB NOT NULL, key BLOB NOT NULL, PRIMARY KEY (name, key)) WITHOUT ROWID",
    "CREATE INDEX uses_key ON uses (key)",
    "PRAGMA user_version = 2",
)
# And to version 3 when it gets its first session.
_SESSIONS = (
    "CREATE TABLE turns (run INTEGER PRIMARY KEY, session BLOB NOT NULL, is_fork INTEGER NOT NULL, messages BLOB)",
    "CREATE INDEX turns_session ON turns (session, is_fork)",
    "PRAGMA user_version = 3",
)
# And to version 4 when a run first has a time to be woken at, or a Runner first opens it.
_WAKE_UPS = (
    "CREATE TABLE wake_ups (run INTEGER PRIMARY KEY, due REAL NOT NULL)",
    "CREATE INDEX wake_ups_due ON wake_ups (due)",
    f"CREATE INDEX states_under_way ON states (id) WHERE {UNDER_WAY}",
    "PRAGMA user_version = 4",
)


def version_of(conn: sqlite3.Connection) -> int:
    return int(conn.execute("PRAGMA user_version").fetchone()[0])


def raise_version(conn: sqlite3.Connection, wanted: int) -> None:
    for version in range(version_of(conn) + 1, wanted + 1):
        for statement in {2: _SHARING, 3: _SESSIONS, 4: _WAKE_UPS}[version]:
            conn.execute(statement)
