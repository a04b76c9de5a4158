"""The journal in Postgres.

Every write is one statement. It stores a random ticket in the run's row, so that a retry can tell
whether an attempt whose reply was lost had committed.
"""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from rolecall.journal.advisory_lock import AdvisoryLock, random_id
from rolecall.journal.database import Database, Membership, RunRow, TurnRow
from rolecall.journal.packing import Row
from rolecall.journal.pool import Pool
from rolecall.journal.postgres_schema import MIGRATIONS, UNDER_WAY
from rolecall.journal.sharing import Item

# Each is sent as one message, and so is one transaction. The lock keeps a chain from being cut as it is extended.
_LOCK = "hashtextextended('rolecall_items', 0)"
_PUT_ITEMS = f"""
    SELECT pg_advisory_xact_lock_shared({_LOCK});
    WITH start AS (
        SELECT 1 WHERE %(before)s::bytea IS NULL OR EXISTS (SELECT 1 FROM rolecall_items WHERE key = %(before)s)
    ), added AS (
        INSERT INTO rolecall_items SELECT given.*
        FROM start, unnest(%(keys)s::bytea[], %(befores)s::bytea[], %(bodies)s::bytea[]) AS given
        ON CONFLICT DO NOTHING
    ) INSERT INTO rolecall_uses SELECT %(run)s, %(last)s FROM start ON CONFLICT DO NOTHING"""
_CHAIN = """WITH RECURSIVE chain AS (
        SELECT * FROM rolecall_items WHERE key = %(last)s
        UNION SELECT item.* FROM rolecall_items item JOIN chain ON item.key = chain.before
    ) SELECT * FROM chain"""
# A chain is shortened from its end, up to an item that another run uses or another chain goes on from.
_DROP_CHAIN = f"""
    SELECT pg_advisory_xact_lock({_LOCK});
    DELETE FROM rolecall_uses WHERE run = %(key)s AND key = %(last)s
        AND NOT EXISTS (SELECT 1 FROM rolecall_runs WHERE key = %(key)s);
    WITH RECURSIVE unused(key, before) AS (
        SELECT NULL::bytea, %(last)s::bytea
        UNION ALL SELECT item.key, item.before FROM rolecall_items item JOIN unused ON item.key = unused.before
        WHERE NOT EXISTS (SELECT 1 FROM rolecall_uses WHERE key = item.key) AND NOT EXISTS (
            SELECT 1 FROM rolecall_items next WHERE next.before = item.key AND next.key IS DISTINCT FROM unused.key
        )
    ) DELETE FROM rolecall_items WHERE key IN (SELECT key FROM unused)"""
_NOW = "date_part('epoch', now())"
_WITH_ROWS = """, added AS (
        INSERT INTO rolecall_events SELECT id, %(start)s + n - 1, body
        FROM held, unnest(%(rows)s::bytea[]) WITH ORDINALITY AS given(body, n) ON CONFLICT DO NOTHING
    ) SELECT id FROM held"""
_INSERT = f"""WITH held AS (
        INSERT INTO rolecall_runs VALUES (DEFAULT, %(key)s, %(name)s, %(meta)s, {_NOW}, 1, %(me)s,
            'crashed', %(count)s, {_NOW}, %(summary)s, %(ticket)s)
        ON CONFLICT (key) DO NOTHING RETURNING id
    ){_WITH_ROWS}"""
# Without the lock, a turn could commit after one with a higher id had looked for the turns before it.
_INSERT_TURN = f"""
    SELECT pg_advisory_xact_lock(hashtextextended(encode(%(session_key)s, 'hex'), 0));
    {_INSERT};
    INSERT INTO rolecall_turns SELECT id, %(session_key)s, %(session)s, %(is_fork)s FROM rolecall_runs
    WHERE key = %(key)s AND ticket = %(ticket)s ON CONFLICT DO NOTHING"""
_ADD = f"""WITH held AS (
        UPDATE rolecall_runs SET events = %(count)s, updated = {_NOW}, ticket = %(ticket)s,
            summary = coalesce(%(summary)s, summary)
        WHERE id = %(run)s AND epoch = %(epoch)s AND owner IS NOT NULL
            AND (events = %(start)s OR ticket = %(ticket)s)
        RETURNING id
    ){_WITH_ROWS}"""
_UNCHANGED = "epoch = %(epoch)s AND owner IS NOT DISTINCT FROM %(owner)s"
_TAKE = f"""
    UPDATE rolecall_runs SET epoch = %(epoch)s + 1, owner = %(me)s, ticket = %(ticket)s,
        status = CASE WHEN %(owner)s::bigint IS NULL THEN status ELSE 'crashed' END
    WHERE id = %(run)s AND (({_UNCHANGED}) OR ticket = %(ticket)s) RETURNING events"""
_REMOVE = f"""
    WITH gone AS (DELETE FROM rolecall_runs WHERE id = %(run)s AND {_UNCHANGED} RETURNING id)
    DELETE FROM rolecall_turns WHERE run IN (SELECT id FROM gone) AND messages IS NULL"""
_RELEASE = f"""
    UPDATE rolecall_runs SET owner = NULL, status = coalesce(%(status)s, status),
        updated = CASE WHEN %(status)s::text IS NULL THEN updated ELSE {_NOW} END
    WHERE id = %(run)s AND epoch = %(epoch)s"""
# A restart drops every lock, so earlier owners get a few seconds to take theirs again.
_RUNS = """
    SELECT id, name, meta, started, epoch, owner, status, events, updated, summary, owner IS NOT NULL AND (
        owner = %(me)s
        OR owner IN (SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory')
        OR (now() < pg_postmaster_start_time() + interval '3s'
            AND updated < date_part('epoch', pg_postmaster_start_time()))
    ) FROM rolecall_runs """


class Postgres(Database):
    remote = True

    def __init__(self, url: str, *, create: bool) -> None:
        super().__init__()
        self._pool = Pool(url)
        self._run = self._pool.run
        self._process_lock = AdvisoryLock(self._pool)
        self.label = self._pool.label
        try:
            self._pool.migrate("journal", MIGRATIONS, create=create)
        except BaseException:
            self._pool.close()
            raise

    def insert(
        self, name: bytes, meta: bytes, summary: bytes, rows: Sequence[bytes], member: Membership | None
    ) -> int | None:
        run = {"key": sha256(name).digest(), "ticket": random_id(), "me": self._process_lock.acquire()}
        run |= {"name": name, "meta": meta, "summary": summary, "start": 0, "count": len(rows), "rows": rows}
        if member:
            self._run(_INSERT_TURN, session_key=sha256(member.session).digest(), **member._asdict(), **run)
        elif found := self._run(_INSERT, **run):
            return int(found[0][0])
        found = self._run("SELECT id FROM rolecall_runs WHERE key = %(key)s AND ticket = %(ticket)s", **run)
        return int(found[0][0]) if found else None

    def set_meta(self, run: int, meta: bytes) -> None:
        self._run("UPDATE rolecall_runs SET meta = %(meta)s WHERE id = %(run)s", run=run, meta=meta)

    def find(self, name: bytes) -> RunRow | None:
        return next(iter(self._select("WHERE key = %(key)s", key=sha256(name).digest())), None)

    def newest(self, limit: int | None) -> list[RunRow]:
        return self._select("ORDER BY id DESC LIMIT %(limit)s", limit=limit)

    def under_way(self) -> list[RunRow]:
        return self._select(f"WHERE {UNDER_WAY} ORDER BY id")

    def due(self, now: float) -> list[bytes]:
        query = (
            "SELECT name FROM rolecall_wake_ups JOIN rolecall_runs ON id = run"
            " WHERE due <= %(now)s AND status IN ('paused', 'crashed') ORDER BY due"
        )
        return [name for (name,) in self._run(query, now=now)]

    def set_due(self, run: int, due: float | None) -> None:
        put = (
            "INSERT INTO rolecall_wake_ups SELECT id, %(due)s FROM rolecall_runs WHERE id = %(run)s"
            " ON CONFLICT (run) DO UPDATE SET due = excluded.due"
        )
        self._run(
            "DELETE FROM rolecall_wake_ups WHERE run = %(run)s" if due is None else put, run=run, due=due
        )

    def _select(self, clause: str, **values: Any) -> list[RunRow]:
        return [RunRow._make(row) for row in self._run(_RUNS + clause, me=self._process_lock.token, **values)]

    def take(self, run: RunRow) -> int | None:
        me = self._process_lock.acquire()
        found = self._run(_TAKE, run=run.id, epoch=run.epoch, owner=run.owner, me=me, ticket=random_id())
        return int(found[0][0]) if found else None

    def add(self, run: int, epoch: int, start: int, rows: Sequence[bytes], summary: bytes | None) -> bool:
        place = {"run": run, "epoch": epoch, "start": start, "count": start + len(rows)}
        return bool(self._run(_ADD, rows=rows, summary=summary, ticket=random_id(), **place))

    def release(self, run: int, epoch: int, status: str | None) -> None:
        self._run(_RELEASE, run=run, epoch=epoch, status=status)

    def rows(self, run: int, start: int, stop: int) -> list[Row]:
        return self._run(
            "SELECT seq, body FROM rolecall_events"
            " WHERE run = %(run)s AND seq >= %(start)s AND seq < %(stop)s ORDER BY seq",
            run=run,
            start=start,
            stop=stop,
        )

    def remove(self, run: RunRow) -> bool:
        key = sha256(run.name).digest()
        used = self._run("SELECT key FROM rolecall_uses WHERE run = %(key)s", key=key)
        lasts = {f"last{number}": last for number, (last,) in enumerate(used)}
        # Sent together, they are one transaction, so a crash cannot leave the run's text behind without the run.
        statements = [_REMOVE, *(_DROP_CHAIN.replace("%(last)s", f"%({name})s") for name in lasts)]
        self._run(";".join(statements), run=run.id, epoch=run.epoch, owner=run.owner, key=key, **lasts)
        return not self._run("SELECT 1 FROM rolecall_runs WHERE id = %(run)s", run=run.id)

    def put_items(self, name: bytes, items: Sequence[Item]) -> bool:
        keys, befores, bodies = map(list, zip(*items, strict=True))
        use = {"run": sha256(name).digest(), "last": keys[-1]}
        self._run(_PUT_ITEMS, before=befores[0], keys=keys, befores=befores, bodies=bodies, **use)
        return bool(self._run("SELECT 1 FROM rolecall_uses WHERE run = %(run)s AND key = %(last)s", **use))

    def items(self, last: bytes) -> list[Item]:
        return [Item._make(row) for row in self._run(_CHAIN, last=last)]

    def put_answer(self, run: int, question: bytes, body: bytes) -> None:
        self._run(
            "INSERT INTO rolecall_answers SELECT id, %(key)s, %(question)s, %(body)s"
            " FROM rolecall_runs WHERE id = %(run)s ON CONFLICT DO NOTHING",
            run=run,
            key=sha256(question).digest(),
            question=question,
            body=body,
        )

    def replace_answer(self, run: int, question: bytes, body: bytes) -> None:
        update = "UPDATE rolecall_answers SET body = %(body)s WHERE run = %(run)s AND key = %(key)s"
        self._run(update, run=run, key=sha256(question).digest(), body=body)

    def answer(self, name: bytes, question: bytes) -> bytes | None:
        rows = self._run(
            "SELECT body FROM rolecall_answers answer JOIN rolecall_runs owner ON id = run"
            " WHERE owner.key = %(name)s AND answer.key = %(key)s",
            name=sha256(name).digest(),
            key=sha256(question).digest(),
        )
        return next((body for (body,) in rows), None)

    def answers(self, run: int) -> list[tuple[bytes, bytes]]:
        return self._run("SELECT question, body FROM rolecall_answers WHERE run = %(run)s", run=run)

    def add_turn(self, session: bytes, run: int, is_fork: bool) -> None:
        self._run(
            "INSERT INTO rolecall_turns VALUES (%(run)s, %(key)s, %(session)s, %(is_fork)s) ON CONFLICT DO NOTHING",
            run=run,
            key=sha256(session).digest(),
            session=session,
            is_fork=is_fork,
        )

    def turns(self, session: bytes, before: int | None, limit: int | None, *, forks: bool) -> list[TurnRow]:
        rows = self._run(
            "SELECT run, name, messages FROM rolecall_turns turn LEFT JOIN rolecall_runs ON id = run"
            " WHERE turn.key = %(key)s AND is_fork = %(forks)s AND run < %(before)s"
            " ORDER BY run DESC LIMIT %(limit)s",
            key=sha256(session).digest(),
            forks=forks,
            before=before or 2**62,
            limit=limit,
        )
        return list(map(TurnRow._make, rows))

    def sessions(self, limit: int | None) -> list[tuple[bytes, int]]:
        return self._run(
            "SELECT session, count(*) FROM rolecall_turns WHERE NOT is_fork"
            " GROUP BY session ORDER BY max(run) DESC LIMIT %(limit)s",
            limit=limit,
        )

    def keep_turn(self, session: bytes, run: int, messages: bytes) -> None:
        update = "UPDATE rolecall_turns SET messages = %(messages)s WHERE key = %(key)s AND run = %(run)s"
        self._run(update, key=sha256(session).digest(), run=run, messages=messages)

    def drop_pruned_turns(self, session: bytes) -> None:
        self._run(
            "DELETE FROM rolecall_turns turn WHERE turn.key = %(key)s"
            " AND NOT EXISTS (SELECT 1 FROM rolecall_runs WHERE id = turn.run)",
            key=sha256(session).digest(),
        )

    def close(self) -> None:
        self._process_lock.close()
        self._pool.close()

    def after_fork(self, child: bool) -> None:
        if child:
            self._process_lock.close_in_child()
