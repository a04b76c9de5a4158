"""Sessions and handoffs on the command line. The models are scripted."""

import json

import pytest

from rolecall.journal.connect import open_store
from rolecall.journal.events import Event
from tests.cli.conftest import SHOP
from tests.cli.test_chat import SAMPLE

COUNTER = """
from rolecall import Role

class Counter(Role):
    count: int = 0

    async def _act(self):
        self.count += 1
        return str(self.count)
"""
DESK = """
from rolecall import GroupChat, Role
from rolecall.testing import ScriptedLLM, call

llm = ScriptedLLM({"Triage": [call("transfer_to_Billing")], "Billing": lambda request: "Paid."})
desk = Role("Triage", llm=llm, handoffs=[Role("Billing", llm=llm, handoffs=["Triage"])])
wrong = Role("Triage", handoffs=["Biling"])
chat = GroupChat([Role("Ann"), Role("Bo")])
"""


@pytest.fixture
def count(cli, write):
    write("mine.py", COUNTER)
    return lambda text, session="s": cli(
        "run", "mine.py:Counter", text, "--session", session, "-q"
    ).out.strip()


def test_run_and_chat_take_turns_of_one_session_which_is_listed_printed_and_deleted(cli, count):
    assert "No sessions yet" in cli("sessions").err
    assert (count("a\x1b[2J"), count("other", "t")) == ("1", "1")
    assert cli("chat", "--session", "s", "--no-memory", stdin="b\n").out == "2\n"
    assert [(row["id"], row["turns"]) for row in cli("sessions", "--json").json] == [("s", 2), ("t", 1)]
    assert "older ones" in cli("sessions", "-n", 1).err
    assert cli("sessions", "s").out == "user: a\\x1b[2J\nCounter: 1\nuser: b\nCounter: 2\n"
    assert cli("sessions", "s", "--delete").code == 0 and len(cli("runs", "--json").json) == 1
    assert 'no session "s"' in cli("sessions", "s", "--delete").err and cli("sessions", "--delete").code == 2


def test_a_pruned_session_goes_on_and_still_reads_whole(cli, count):
    assert [count(text) for text in "abc"] == ["1", "2", "3"]
    before = cli("sessions", "s").out
    assert "Deleted 2 runs." in cli("prune", "--older-than", "0s").err
    refused = cli("prune", "last")
    assert refused.code == 1 and "sessions s --delete" in refused.err and cli("sessions", "s").out == before
    assert count("d") == "4" and cli("prune", "last").code == 0 and count("e") == "4"
    assert [message["content"] for message in cli("sessions", "s", "--json").json][::2] == list("abce")
    assert cli("sessions", "s", "--delete").code == 0 and count("f") == "1"
    assert len(cli("sessions", "s", "--json").json) == 2


def test_a_paused_turn_is_named_and_can_be_answered_or_interrupted(cli, write):
    write("shop.py", SHOP)
    turn = ("run", "shop.py:clerk", "Pay.", "--session", "s", "--json")
    paused = cli(*turn).json
    refused = cli(*turn)
    assert refused.code == 2 and paused["run_id"] in refused.err and "--interrupt" in refused.err
    assert cli("prune", "--older-than", "0s").err.count("Deleted 0") == 1
    again = cli(*turn, "--interrupt").json
    assert "was closed" in cli("resume", paused["run_id"], "--approve", paused["pending"][0]["id"]).err
    assert cli("resume", again["run_id"], "--approve", again["pending"][0]["id"]).code == 0


def test_a_version_1_chat_is_kept_by_prune_and_is_a_session_like_any_other(cli):
    sample = json.loads(SAMPLE.read_text(encoding="utf-8"))
    with open_store(".rolecall/runs.db") as store:
        for run_id, status in [("old", "finished"), ("failed", "error")]:
            store.create(run_id, sample["meta"], [Event(*event) for event in sample["events"]]).release(
                status
            )
    assert "Would delete 1 run." in cli("prune", "--older-than", "0s", "-n").err
    assert [(row["id"], row["run_id"]) for row in cli("sessions", "--json").json] == [("sample", "old")]
    assert "I am Ann" in cli("sessions", "sample").out
    assert cli("sessions", "sample", "--delete").code == 0 and cli("runs", "--json").json == []


def test_chat_show_graph_and_check_know_handoffs(cli, write):
    write("desk.py", DESK)
    done = cli("chat", "desk.py:desk", "--no-memory", stdin="a\nb\n")
    assert done.out == "Paid.\nPaid.\n" and "handoff" in done.err
    graph = cli("graph", "desk.py:desk").out
    assert (
        'r0 --o|"handoff"| r1' in graph and 'r1 --o|"handoff"| r0' in graph and graph.count("user -->") == 1
    )
    assert "chat <--> r1" in cli("graph", "desk.py:chat").out
    assert cli("check", "desk.py:desk").code == 0 and '"Biling"' in cli("check", "desk.py:wrong").out
