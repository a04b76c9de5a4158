"""What needs neither Temporal nor Postgres: bad input, the stored format, and one attempt on SQLite."""

import subprocess
import sys
import time

import pytest

from rolecall import ConfigError, JournalError, Limits, Role, replay
from rolecall.cli import main
from rolecall.cli.hosting import by_name
from rolecall.journal.connect import open_store
from rolecall.journal.store import RunInfo
from rolecall.viewer.api_data import run_data
from rolecall.workers import Client, Worker
from rolecall.workers.attempt import GaveUp, WorkerContext
from rolecall.workers.client import wake
from rolecall.workers.leased_attempt import LeasedAttempt
from rolecall.workers.orders import read_state
from rolecall.workers.targets import Targets
from tests.workers import shop

pytestmark = pytest.mark.anyio

ROUTE = {
    "address": "127.0.0.1:1",
    "namespace": "default",
    "queue": "rolecall",
    "name": "echo",
    "takeover": 3.5,
}
TASK = {"$": "message", "v": {"id": "a1", "content": "你好"}}
VERSION_1 = [
    {"version": 1, "do": "start", "limits": {"max_steps": 2, "max_rounds": 5}, "task": TASK},
    {"version": 1, "do": "cancel", "limits": {}},
    {"version": 1, "do": "resume", "limits": {"max_steps": None}},
]


@pytest.fixture
def store():
    with open_store("runs.db") as opened:
        opened.create("r", {"target": "echo", "temporal": ROUTE}, []).release("queued")
        for number, order in enumerate(VERSION_1):
            opened.put_answer("r", f"@{number}", order)
        yield opened


def attempt(store, name="echo", age=0):
    context = WorkerContext(store, "runs.db", Targets({name: shop.echo}), {}, 1)
    return LeasedAttempt(context, name, "r", 30, time.monotonic() - age)


async def test_a_submission_in_format_1_is_carried_out_once(store):
    assert read_state(store, store.info("r")).limits == Limits(max_steps=None, max_rounds=5)
    assert not await attempt(store).execute()
    done = store.info("r")
    assert done.status == "finished" and done.summary["answer"].endswith("你好")
    assert not await attempt(store).execute()
    assert store.info("r") == done
    assert run_data(store, "r")["answers"] == {}


async def test_a_worker_finishes_a_cancellation_that_was_cut_off(store):
    store.put_answer("r", "@3", VERSION_1[1])
    await attempt(store).execute()
    assert (store.info("r").status, store.info("r").events) == ("cancelled", 0)


async def test_an_attempt_that_has_missed_its_heartbeats_takes_no_run(store):
    owner = store.claim("r")
    assert await attempt(store, age=31).execute()
    owner.append([])
    assert store.info("r").events == 0


async def test_a_run_of_another_target_is_never_started(store):
    with pytest.raises(GaveUp, match="no such run"):
        await attempt(store, "other").execute()
    assert store.info("r").status == "queued"


def test_an_order_from_a_newer_release_is_refused(store):
    store.put_answer("r", "@3", {"version": 4})
    with pytest.raises(JournalError, match="Upgrade"):
        read_state(store, store.info("r"))


@pytest.mark.parametrize("command", ["show", "replay", "fork", "diagnose", "export"])
def test_commands_say_that_a_queued_run_has_not_started(store, capsys, command):
    assert main([command, "r", "--journal", "runs.db"]) == 1
    assert "has not started, and its status is queued" in capsys.readouterr().err


async def test_a_queued_run_cannot_be_replayed_yet(store):
    with pytest.raises(JournalError, match="submitted to workers or a Runner"):
        await replay(Role(), "r", journal="runs.db")


def test_a_queued_run_is_listed_and_the_viewer_explains_it(store, capsys):
    assert main(["runs", "--status", "queued", "--journal", "runs.db"]) == 0
    assert "echo" in capsys.readouterr().out
    with pytest.raises(JournalError, match="has not started"):
        run_data(store, "r")


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("app.roles:team", "team"),
        ("src/roles.py:team", "team"),
        ("src/roles.py", "roles"),
        ("app.roles", "roles"),
        ("flows/v1.2.yaml", "v1.2"),
        ("a=b/x=1.py:team", "a"),
        ("./x=1.py", "x=1"),
        ("审稿=roles.py:team", "审稿"),
    ],
)
def test_a_target_is_named_by_the_end_of_its_spec(word, name):
    assert list(by_name([word])) == [name]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: by_name(["a.py:team", "b.py:team"]), "Two targets"),
        (lambda: Worker([Role("A")], journal="j"), "by name"),
        (lambda: Worker({"a": "roles.py:team"}, journal="j"), "neither"),
        (lambda: Worker({"a/b": Role("A")}, journal="j"), "without"),
        (lambda: Worker({"a": Role("A")}, journal="j", concurrency=0), "concurrency"),
        (lambda: Client("j", queue="x" * 201), "200 bytes"),
        (lambda: Client("j", takeover=0), "takeover"),
        (lambda: Client("j", address="me:hunter2@host:7233"), "^Temporal's address is host:port, such as"),
    ],
)
def test_a_wrong_set_up_is_explained(make, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make()


async def test_a_key_is_not_sent_to_an_address_that_only_the_journal_names(monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "k3y-0123456789abcdef")
    monkeypatch.setattr(
        "rolecall.workers.temporal.TemporalConnection.connect", lambda self: pytest.fail("it connected")
    )
    with pytest.raises(ConfigError, match="Set TEMPORAL_ADDRESS"):
        await wake(RunInfo("r", "paused", 0, 0, 1, {"temporal": ROUTE}, {}))


@pytest.mark.slow
def test_without_the_extra_the_command_says_how_to_install_it():
    code = "import sys; sys.modules['temporalio'] = None; from rolecall.cli import main; "
    code += "main(['worker', 'x.py']); main(['submit', 'x', 'y'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.count("rolecall[temporal]") == 2
