"""Pooled Postgres connections that survive a server restart, and safe migrations, for any of our stores."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from rolecall.errors import JournalError, MissingExtra
from rolecall.journal.database import NoJournal, too_new
from rolecall.redaction import redact

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool, PoolClosed
except ImportError as error:
    raise MissingExtra("Storage on Postgres", "postgres") from error

T = TypeVar("T")
Connection = psycopg.Connection[Any]

_DEFAULTS = {
    "application_name": "rolecall",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
# The timeouts free the locks of a frozen process, and the keepalives those of a machine that is gone.
_SESSION = """
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5s';
    SET lock_timeout = '10s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3
"""
# SQLSTATEs: a lost connection, a shutdown, a timed-out session, too many connections, a lost race.
_TRANSIENT = ("08", "57P", "25P03", "53300", "40", "55P03")
_MIGRATION_LOCK = int.from_bytes(b"rolecall")


def _parse(url: str) -> dict[str, Any]:
    """A badly quoted password ends up in other fields, and from there in libpq's messages."""
    try:
        params: dict[str, Any] = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        pass
    else:
        stray = "@" in params.get("host", "")[1:] + params.get("dbname", "") or "\0" in url
        if (
            not stray
            and url.partition("?")[0].count("@") < 2
            and re.fullmatch(r"[0-9,]*", params.get("port", ""))
        ):
            return params
    raise JournalError(
        "The Postgres URL is malformed. Write postgresql://user:password@host:5432/database, "
        "and percent-encode any @ / ? or % in the password."
    )


class Pool:
    """Raises `JournalError`, never with the password. Opening fails at once if the server is not there."""

    def __init__(self, url: str, *, size: int = 8, patience: float = 30.0) -> None:
        params = _parse(url)
        place = ":".join(params[part] for part in ("host", "port") if part in params)
        self.label = f"postgresql://{place}/{params.get('dbname', '')}"
        self._patience = patience
        self._secrets = [params[name] for name in ("password", "sslpassword") if params.get(name)]
        # A ClientCursor sends a statement as one message, which the server runs and commits by itself.
        # So a process that freezes halfway through a write holds no lock.
        self._options = {**_DEFAULTS, **params, "client_encoding": "utf8", "autocommit": True}
        self._options["cursor_factory"] = psycopg.ClientCursor
        try:
            self.connect().close()
        except (psycopg.Error, UnicodeError) as error:
            advice = "Check that the server is up, and the URL's host, database, user and password."
            raise self._explain(f"Cannot connect to {self.label}", error, advice) from None
        self._pool = ConnectionPool(
            kwargs=self._options,
            configure=_configure,
            min_size=1,
            max_size=size,
            timeout=2,
            # The pool's back-off doubles without end. Giving up early lets the next caller try afresh.
            reconnect_timeout=1,
            num_workers=1,
            open=True,
        )

    def connect(self) -> Connection:
        """A connection outside the pool. It raises psycopg's own errors."""
        conn = psycopg.connect(**self._options)
        try:
            _configure(conn)
        except BaseException:
            conn.close()
            raise
        return conn

    def retry(self, work: Callable[[], T]) -> T:
        """Retry transient errors. `work` may have committed before it failed, so it must be safe to repeat."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return work()
            except psycopg.Error as error:
                state = error.sqlstate
                transient = (
                    state.startswith(_TRANSIENT) if state else isinstance(error, psycopg.OperationalError)
                )
                if not transient or isinstance(error, PoolClosed):
                    raise self._explain(f"{self.label} refused a request", error) from None
                if time.monotonic() > deadline:
                    what = f"{self.label} was out of reach for {self._patience:g} seconds"
                    raise self._explain(what, error, "Try again when the server is back.") from None
            time.sleep(0.05)

    def call(self, work: Callable[[Connection], T]) -> T:
        """`retry` on a pooled connection, which commits each statement by itself."""

        def attempt() -> T:
            with self._pool.connection() as conn:
                return work(conn)

        return self.retry(attempt)

    def run(self, statement: str, **values: Any) -> list[Any]:
        """`call` for one statement with `%(name)s` placeholders. Returns its rows."""
        return self.call(lambda conn: _rows(conn, statement, values))

    def migrate(self, part: str, steps: Sequence[str], *, create: bool = True) -> None:
        """Bring the tables of `part` to version `len(steps)`. Step n is the SQL from version n to n + 1."""

        def version(conn: Connection) -> int:
            # Unlike to_regclass, this sees a table that was made while we waited for the lock.
            exists = (
                "SELECT 1 FROM pg_tables"
                " WHERE tablename = 'rolecall_versions' AND schemaname = ANY(current_schemas(false))"
            )
            query = "SELECT version FROM rolecall_versions WHERE part = %(part)s"
            rows = _rows(conn, exists) and _rows(conn, query, {"part": part})
            found: int = rows[0][0] if rows else 0
            if found > len(steps):
                raise too_new(f"The {part} in {self.label}", found, len(steps))
            if not found and not create:
                raise NoJournal(f"There is no {part} in {self.label}. Check the URL, or start a run first.")
            return found

        def upgrade(conn: Connection) -> None:
            if version(conn) == len(steps):
                return
            with conn.transaction():
                conn.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
                conn.execute(
                    "CREATE TABLE IF NOT EXISTS rolecall_versions"
                    " (part text PRIMARY KEY, version int NOT NULL)"
                )
                for step in steps[version(conn) :]:
                    conn.execute(step)
                conn.execute(
                    "INSERT INTO rolecall_versions VALUES (%s, %s)"
                    " ON CONFLICT (part) DO UPDATE SET version = excluded.version",
                    (part, len(steps)),
                )

        self.call(upgrade)

    def close(self) -> None:
        self._pool.close()

    def _explain(self, what: str, error: Exception, advice: str = "") -> JournalError:
        # The primary message leaves out the statement, which holds users' text.
        primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
        reason = " ".join((primary or str(error)).partition("\n")[0].split())
        return JournalError(redact(f"{what}: {reason}. {advice}".rstrip(), self._secrets))


def _configure(conn: Connection) -> None:
    conn.execute(_SESSION)


def _rows(conn: Connection, statement: str, values: Mapping[str, Any] | None = None) -> list[Any]:
    cursor = conn.execute(statement, values or None)
    return cursor.fetchall() if cursor.description else []
