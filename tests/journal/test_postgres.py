"""What only Postgres can suffer: restarts, lost replies, frozen clients and bad addresses."""

# ruff: noqa: F811
import random
import signal
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from rolecall.errors import JournalError
from rolecall.journal import pool
from rolecall.journal.connect import open_store
from tests.journal.stores import child, event, hear, noise, tell
from tests.services import postgres, postgres_url  # noqa: F401

slow = pytest.mark.slow


@pytest.fixture
def dead_port():
    """A port of our own where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def failure(url):
    with pytest.raises(JournalError) as caught:
        open_store(url)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "hunter2/a", "12/hunter2", "hunter2%zz"])
def test_a_bad_address_is_an_error_without_the_password(dead_port, password):
    text = failure(f"postgres://me:{password}@127.0.0.1:{dead_port}/runs")
    assert ("Cannot connect" if password == "hunter2" else "percent-encode") in text
    assert "hunter2" not in text


def test_a_missing_driver_names_the_extra(dead_port):
    code = """
        sys.modules["psycopg"] = None
        try:
            open_store(journal)
        except ImportError as error:
            print(error)
    """
    with child(code, f"postgresql://127.0.0.1:{dead_port}/runs") as process:
        assert "rolecall[postgres]" in hear(process)


@slow
def test_a_wrong_password_or_database_is_named(postgres):
    text = failure(postgres.url().replace(postgres.password, "hunter" + "2"))
    assert "password authentication failed" in text
    assert "hunter2" not in text
    assert 'database "nope" does not exist' in failure(postgres.url("nope"))


@slow
def test_each_migration_runs_once_and_a_newer_version_is_refused(postgres_url):
    steps = ["CREATE TABLE notes (n int)", "INSERT INTO notes VALUES (7 % 4)"]

    def migrate(steps):
        with closing(pool.Pool(postgres_url)) as links:
            links.migrate("notes", steps)
            return links.run("SELECT n FROM notes")

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(migrate, [steps[:1]] * 6)) == [[]] * 6
        assert list(threads.map(migrate, [steps] * 6)) == [[(3,)]] * 6
    with pytest.raises(JournalError, match="refused"):
        migrate([*steps, "DELETE FROM notes", "nonsense"])
    assert migrate(steps) == [(3,)]
    with pytest.raises(JournalError, match=r"format version 2.*Upgrade"):
        migrate(steps[:1])


@slow
def test_every_write_may_lose_its_reply(postgres_url, monkeypatch):
    real, calls = pool._rows, iter(range(10**6))

    def lossy(*args):
        rows = real(*args)
        if next(calls) % 2 == 0:
            raise psycopg.OperationalError("the connection is lost")
        return rows

    with open_store(postgres_url) as store:
        monkeypatch.setattr(pool, "_rows", lossy)
        writer = store.create("a", {}, [event(0)])
        writer.append([event(1, text=noise(1)), event(2)])
        writer.release("paused")
        store.put_answer("a", "q", {})
        writer = store.claim("a")
        writer.append([event(3, text=noise(1))])
        writer.release(None)
        assert store.read("a") == [event(0), event(1, text=noise(1)), event(2), event(3, text=noise(1))]
        assert store.info("a").status == "paused"
        store.delete("a")
        assert store.runs() == []


@slow
def test_writers_and_their_ownership_outlast_a_restart(postgres, postgres_url):
    stop = threading.Event()

    def keep_writing(name):
        writer, seq = store.create(name, {}, []), 0
        while not stop.is_set():
            writer.append([event(seq, text=noise(seq // 2))])
            seq += 1
        return seq

    code = 'open_store(journal).create("idle", {}, []); print("ready"); input()'
    with (
        open_store(postgres_url) as store,
        child(code, postgres_url) as idle,
        ThreadPoolExecutor() as threads,
    ):
        assert hear(idle) == "ready"
        counts = threads.map(keep_writing, "abcd")
        try:
            time.sleep(0.3)
            postgres.stop()
            time.sleep(2)
            postgres.start()
            before, deadline = store.info("a").events, time.monotonic() + 5
            while time.monotonic() < deadline:
                assert store.info("idle").status == "running"
                time.sleep(0.02)
        finally:
            stop.set()
        for name, count in zip("abcd", counts, strict=True):
            assert store.read(name) == [event(seq, text=noise(seq // 2)) for seq in range(count)]
        assert store.info("a").events > before


@slow
def test_a_server_that_stays_away_is_an_error_in_the_end(postgres, postgres_url):
    with closing(pool.Pool(postgres_url, patience=0.5)) as links:
        postgres.stop()
        with pytest.raises(JournalError, match="out of reach"):
            links.run("SELECT 1")
        postgres.start()
        time.sleep(2)
        assert links.run("SELECT 1") == [(1,)]


@slow
def test_a_frozen_writer_blocks_no_takeover_and_is_fenced_off_when_it_thaws(postgres_url):
    code = """
        store = open_store(journal)
        while True:
            name = input() or str(len(store.runs()))
            writer = store.create(name, {}, [])
            print(name)
            try:
                for seq in range(10**9):
                    writer.append([event(seq, text=os.urandom(10_000).hex())])
            except RunTaken:
                print("fenced")
    """
    rng = random.Random(1)
    with open_store(postgres_url) as store, child(code, postgres_url) as owner:
        for _ in range(30):
            tell(owner)
            name = hear(owner)
            time.sleep(rng.random() / 30)
            owner.send_signal(signal.SIGSTOP)
            assert store.info(name).status == "running"
            store.claim(name, force=True)
            count = store.info(name).events
            owner.send_signal(signal.SIGCONT)
            assert hear(owner) == "fenced"
            assert len(store.read(name)) == count
