"""The past that several runs begin with is stored once, and goes with the last run that has it."""

import sqlite3
from contextlib import closing

import anyio
import pytest

from rolecall import Role, fork, replay, resume, run_sync
from rolecall.errors import JournalError
from rolecall.journal.connect import open_store
from rolecall.journal.database import Busy
from rolecall.journal.events import Event
from rolecall.testing import ScriptedLLM
from tests.journal.stores import event, noise
from tests.journal.test_store import journal, store  # noqa: F401
from tests.services import postgres, postgres_url  # noqa: F401

# ruff: noqa: F811


def with_past(*numbers):
    state = {"Clerk": {"notes": ["=", [noise(number, 400) for number in numbers]]}}
    return [event(0), Event(1, "checkpoint", 1.5, "", "", {"state": state})]


def sql(journal, statement):
    if not str(journal).startswith("postgres"):
        with closing(sqlite3.connect(journal, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()
    import psycopg

    with psycopg.connect(journal, autocommit=True) as connection:
        cursor = connection.execute(statement.replace(" items", " rolecall_items"))
        return cursor.fetchall() if cursor.description else []


def items(journal):
    return sql(journal, "SELECT count(*) FROM items")[0][0]


@pytest.mark.parametrize("order", ["abc", "cba", "bac"])
def test_a_shared_item_is_stored_once_and_deleted_with_its_last_run(journal, store, order):
    pasts = {"a": range(10), "b": range(50), "c": [*range(12), 99]}
    for name, past in pasts.items():
        store.create(name, {}, with_past(*past)).release("finished")
    for name in order:
        assert items(journal) == len(set().union(*pasts.values()))
        assert all(store.read(kept) == with_past(*past) for kept, past in pasts.items())
        store.delete(name)
        del pasts[name]
    assert items(journal) == 0


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM items WHERE before IS NULL",
        "DELETE FROM items",
        "UPDATE items SET before = key WHERE before IS NULL",
    ],
    ids=["one missing", "all missing", "a circle"],
)
def test_a_broken_chain_is_reported_as_damage(journal, store, damage):
    store.create("a", {}, with_past(*range(10))).release("finished")
    sql(journal, damage)
    with pytest.raises(JournalError, match=r"damaged.*shares with other runs"):
        store.read("a")


def test_a_write_that_is_tried_again_still_shares_its_past(store, monkeypatch):
    def locked(*_):
        raise Busy("Another process is writing.")

    writer = store.create("a", {}, [])
    with monkeypatch.context() as patch, pytest.raises(Busy):
        patch.setattr(store.db, "add", locked)
        writer.append(with_past(*range(10)))
    writer.append(with_past(*range(10)))
    assert store.read("a") == with_past(*range(10))
    assert store.read("a", with_past=False) == with_past()


def test_a_run_that_is_refused_for_its_id_leaves_none_of_its_past(journal, store):
    store.create("a", {}, with_past(*range(10))).release("finished")
    with pytest.raises(JournalError, match="already has a run"):
        store.create("a", {}, with_past(*range(20, 30)))
    assert items(journal) == 10


def test_a_late_run_of_a_long_lived_role_replays_and_forks_after_the_others_are_deleted(journal, store):
    role, llm = Role(), ScriptedLLM(lambda request: noise(len(request.messages), 300))
    for number in range(8):
        run_sync(role, noise(-number, 300), llm=llm, journal=journal, run_id=str(number))
    assert items(journal)
    for number in range(7):
        store.delete(str(number))

    async def check():
        assert (await replay(Role(), "7", journal=journal)).divergence is None
        forked = await fork(Role(), "7", journal=journal, at=1, llm=llm)
        assert llm.requests[-1].messages == llm.requests[-2].messages
        store.delete("7")
        await resume(again := Role(), forked.run_id, journal=journal)
        assert len(again.get_memories()) == 16

    anyio.run(check)


@pytest.mark.slow
def test_a_postgres_journal_of_version_1_is_raised_with_its_runs(postgres_url):
    with open_store(postgres_url) as store:
        store.create("old", {}, [event(0, text="kept")]).release("paused")
    sql(
        postgres_url,
        "DROP TABLE rolecall_items, rolecall_uses, rolecall_turns, rolecall_wake_ups;"
        " DROP INDEX rolecall_under_way; UPDATE rolecall_versions SET version = 1",
    )
    with open_store(postgres_url, create=False) as store:
        store.create("new", {}, with_past(*range(10))).release("finished")
        assert store.read("old") == [event(0, text="kept")] and store.read("new") == with_past(*range(10))


@pytest.mark.parametrize(
    "grown",
    [
        lambda size: {str(n): noise(n, 300) for n in range(size)},
        lambda size: "写\ud800" + "".join(noise(n, 300) for n in range(size)),
        lambda size: {"$": "record", "v": {"name": "log", "lines": [noise(n, 300) for n in range(size)]}},
    ],
    ids=["dict", "text", "inside a model"],
)
def test_other_fields_that_grow_from_run_to_run_are_shared_too(journal, store, grown):
    def events(size):
        return [
            event(0),
            Event(1, "checkpoint", 1.5, "", "", {"state": {"Clerk": {"log": ["=", grown(size)]}}}),
        ]

    for size in range(10, 30):
        store.create(str(size), {}, events(size)).release("finished")
    assert 29 <= items(journal) <= 60
    assert all(store.read(str(size)) == events(size) for size in range(10, 30))


@pytest.mark.slow
def test_a_delete_that_fails_halfway_on_postgres_leaves_the_run_whole_for_another_try(postgres_url):
    refuse = "CREATE RULE refuse AS ON DELETE TO rolecall_items DO ALSO SELECT 1 / 0"
    with open_store(postgres_url) as store:
        store.create("a", {}, with_past(*range(10))).release("finished")
        sql(postgres_url, refuse)
        with pytest.raises(JournalError):
            store.delete("a")
        sql(postgres_url, "DROP RULE refuse ON rolecall_items")
        assert store.read("a") == with_past(*range(10))
        store.delete("a")
    assert items(postgres_url) == 0
