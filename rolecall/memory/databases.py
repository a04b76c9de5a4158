"""The memory's tables, and statements on many rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rolecall.journal.tables import Query, Tables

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
TABLES = Tables("memory", b"RLCM", _SCHEMA)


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
