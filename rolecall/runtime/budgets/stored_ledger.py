"""The ledger that processes share, in a SQLite file or on Postgres."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from rolecall.errors import RolecallError, describe
from rolecall.journal.tables import Postgres, Query, SQLite, Tables, database_at
from rolecall.runtime.budgets.ledger import Account, Hold, Ledger, Totals
from rolecall.runtime.budgets.waiting_line import Wakeup

T = TypeVar("T")

_LEASE = 30.0  # seconds after which a hold that was not renewed counts as spent
_RENEWAL = 5.0  # seconds between renewals, and of idleness before the connections are closed
_TABLES = Tables(
    "budget",
    b"RLCB",
    """
    CREATE TABLE rolecall_budgets (name text NOT NULL, period text NOT NULL, tokens bigint NOT NULL,
        cost double precision NOT NULL, PRIMARY KEY (name, period)) {clustered};
    CREATE TABLE rolecall_budget_holds (name text NOT NULL, period text NOT NULL, id text NOT NULL,
        tokens bigint NOT NULL, cost double precision, expires double precision NOT NULL,
        PRIMARY KEY (name, period, id)) {clustered}
    """,
)
_ACCOUNT = "name = ? AND period = ?"
_HOLD = f"{_ACCOUNT} AND id = ?"

_ledgers: dict[tuple[int, str], StoredLedger] = {}  # by process too, since a forked child has no threads


def address_of(store: str | os.PathLike[str]) -> str:
    """A store's absolute path or its URL, which may hold a password. Nothing is opened."""
    return database_at(store, _TABLES).address


def ledger_at(address: str) -> StoredLedger:
    """This process's one ledger for a store, however many budgets use it."""
    key = os.getpid(), address
    return _ledgers.get(key) or _ledgers.setdefault(key, StoredLedger(database_at(address, _TABLES)))


class StoredLedger(Ledger):
    """One thread does all its database work, in the order of asking.

    So no event loop is blocked, and the hold of a cancelled call is never freed before it is added.
    """

    def __init__(self, database: SQLite | Postgres) -> None:
        super().__init__()
        self._database = database
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._lock = threading.RLock()
        self._has_thread = False
        self._own_holds: set[tuple[Account, str]] = set()  # to renew; only the thread touches it

    async def read(self, account: Account) -> Totals:
        return await self._ask(partial(self._database.call, partial(_read, account)))

    async def add(self, account: Account, hold: Hold, fits: Callable[[Totals], bool]) -> bool:
        def job() -> bool:
            if is_added := self._database.call(partial(_add, account, hold, fits), write=True):
                self._own_holds.add((account, hold.id))
            return is_added

        return await self._ask(job)

    def settle(self, account: Account, hold: Hold, tokens: int, cost: float) -> None:
        def job() -> None:
            if self._database.call(partial(_settle, account, hold, tokens, cost), write=True):
                self.waiting.wake_first(account)

        def when_done(future: Future[None]) -> None:
            self._own_holds.discard((account, hold.id))
            if error := future.exception():
                text = 'A call was not settled, so the budget "%s" may count all that it reserved. %s'
                logging.getLogger("rolecall").warning(text, account.name, describe(error))

        self._submit(job, when_done)

    async def flush(self) -> None:
        await self._ask(lambda: None)

    async def _ask(self, job: Callable[[], T]) -> T:
        done = Wakeup()
        future = self._submit(job, lambda _: done.set())
        await done.wait()
        return future.result()

    def _submit(self, job: Callable[[], T], when_done: Callable[[Future[T]], None]) -> Future[T]:
        future: Future[T] = Future()
        future.add_done_callback(when_done)
        with self._lock:
            self._jobs.put((job, future))
            if not self._has_thread:
                threading.Thread(target=self._serve, name="rolecall-budget", daemon=True).start()
                self._has_thread = True
        return future

    def _serve(self) -> None:
        renewed = time.monotonic()
        while self._do_next_job() or not self._stop_if_idle():
            if time.monotonic() - renewed >= _RENEWAL:
                renewed = time.monotonic()
                self._renew()

    def _do_next_job(self) -> bool:
        try:
            job, future = self._jobs.get(timeout=_RENEWAL)
        except Empty:
            return False
        try:
            future.set_result(job())
        except Exception as error:
            # The jobs behind it fail too, or each would wait for the database as long again.
            for failed in [future, *(self._jobs.get()[1] for _ in range(self._jobs.qsize()))]:
                failed.set_exception(error)
        return True

    def _renew(self) -> None:
        if self._own_holds:
            with suppress(RolecallError):  # a hold that lapses is still corrected when its call is settled
                self._database.call(partial(_renew, self._own_holds), write=True)

    def _stop_if_idle(self) -> bool:
        if self._own_holds:
            return False
        self._database.close()
        with self._lock:
            self._has_thread = not self._jobs.empty()
            return not self._has_thread


def _read(account: Account, query: Query) -> Totals:
    # One statement, so that a call which is settled meanwhile is seen exactly once.
    rows = query(
        f"SELECT id, tokens, cost, expires FROM rolecall_budget_holds WHERE {_ACCOUNT}"
        f" UNION ALL SELECT NULL, tokens, cost, NULL FROM rolecall_budgets WHERE {_ACCOUNT}",
        *account,
        *account,
    )
    totals, now = Totals(), time.time()
    for hold_id, tokens, cost, expires in rows:
        if hold_id and expires > now:
            totals.holds[hold_id] = Hold(hold_id, tokens, cost)
        else:  # what was settled, or the hold of a process that died, whose call may have been billed
            totals.tokens += tokens
            totals.cost += cost or 0.0
    return totals


def _lock(account: Account, query: Query) -> None:
    """Make the account's row if it is new, and keep other writers from it until the transaction ends."""
    upsert = "ON CONFLICT (name, period) DO UPDATE SET tokens = rolecall_budgets.tokens"
    query(f"INSERT INTO rolecall_budgets VALUES (?, ?, 0, 0) {upsert}", *account)


def _add(account: Account, hold: Hold, fits: Callable[[Totals], bool], query: Query) -> bool:
    _lock(account, query)
    if has_room := fits(_read(account, query)):
        row = *account, *hold, time.time() + _LEASE
        query("INSERT INTO rolecall_budget_holds VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)
    return has_room


def _settle(account: Account, hold: Hold, tokens: int, cost: float, query: Query) -> bool:
    _lock(account, query)
    if not query(f"SELECT 1 FROM rolecall_budget_holds WHERE {_HOLD}", *account, hold.id):
        return False
    query(f"DELETE FROM rolecall_budget_holds WHERE {_HOLD}", *account, hold.id)
    charge = f"UPDATE rolecall_budgets SET tokens = tokens + ?, cost = cost + ? WHERE {_ACCOUNT}"
    query(charge, tokens, cost, *account)
    return True


def _renew(holds: set[tuple[Account, str]], query: Query) -> None:
    expires = time.time() + _LEASE
    for account, hold_id in holds:
        query(f"UPDATE rolecall_budget_holds SET expires = ? WHERE {_HOLD}", expires, *account, hold_id)
