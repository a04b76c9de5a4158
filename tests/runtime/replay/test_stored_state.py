import datetime as dt
import subprocess
import sys
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import anyio
import pytest
from pydantic import BaseModel, Field, HttpUrl, RootModel, SecretStr

from rolecall import (
    Approve,
    Environment,
    JournalError,
    Message,
    OpenAIChat,
    Role,
    RunError,
    Team,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.cutting import JOURNAL, cut, status, stored

pytestmark = pytest.mark.anyio
T = TypeVar("T")


class Suit(Enum):
    HEARTS = "♥"


class Rights(Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Card:
    suit: Suit
    at: Point


class Page(BaseModel, Generic[T]):
    items: list[T]
    page_number: int = Field(default=1, alias="page")


class Hand(RootModel[list[Card]]):
    def __iter__(self):
        return iter(self.root)


class Aside(Message):
    whispered: bool = True


CARD = Card(Suit.HEARTS, Point(1, 2))
VALUES = [
    *(
        None,
        True,
        1,
        1.0,
        2**70,
        float("inf"),
        "中文\x00\ud800",
        b"\xff",
        bytearray(b"a"),
        1j,
        range(1, 9, 2),
    ),
    *((1, [2]), {1}, frozenset({(1, 2)}), {1: "a", (2, 3): "b"}, {"$": "set", "v": []}, deque([1], 3)),
    *(Counter(a=2), OrderedDict(b=1), defaultdict(list, a=[1]), Decimal("1.10"), Fraction(1, 3), UUID(int=5)),
    *(dt.date(2020, 1, 2), dt.time(3, 4), dt.timedelta(1, 2, 3), dt.datetime(2020, 1, 2), Path("a/b")),
    *(dt.datetime(2020, 1, 2, tzinfo=ZoneInfo("Asia/Shanghai")), HttpUrl("https://example.com/a")),
    *(
        Suit.HEARTS,
        Rights.READ | Rights.WRITE,
        CARD,
        Hand([CARD]),
        Page[int](items=[1]),
        Page(items=[], page=2),
    ),
    *(Message("hi", send_to="A", instruct_content=Page(items=[CARD])), Aside("psst")),
]


class Keeps(Role):
    """Runs `doing` as its turn."""

    held: Any = None
    doing: Any = None

    async def _act(self):
        return await self.doing(self)


async def nothing(role):
    return "done"


async def test_each_kind_of_value_comes_back_with_its_type_from_fields_extras_and_the_environment():
    async def fill(role):
        role.held, role.extra, role.rc.env.board = list(VALUES), list(VALUES), list(VALUES)

    def build():
        return Team([Keeps(name="K", doing=fill)], env=Environment())

    await run(build(), "Go.", journal=JOURNAL, run_id="r")
    team = build()
    await resume(team, "r", journal=JOURNAL)
    for restored in (team.roles["K"].held, team.roles["K"].extra, team.env.board):
        assert restored == VALUES
        assert list(map(repr, restored)) == list(map(repr, VALUES))
        assert list(map(type, restored)) == list(map(type, VALUES))
    assert Page[int](items=[1]).model_fields_set == team.env.board[-4].model_fields_set


async def test_changes_that_equality_overlooks_and_removed_attributes_are_kept():
    async def change(role):
        role.held["flag"] = True
        role.held["order"] = {"b": 2, "a": 1}
        role.seen = role.rc.history
        role.scores["x"] += 1
        role.goal = "A new goal"
        del role.spare

    def build():
        held = {"flag": 1, "order": {"a": 1, "b": 2}}
        return Keeps(doing=change, held=held, spare=1, scores=defaultdict(lambda: 100))

    await run(build(), "Go.", journal=JOURNAL, run_id="r")
    role = build()
    held = role.held
    await resume(role, "r", journal=JOURNAL)
    assert role.held is held
    assert repr(held) == "{'flag': True, 'order': {'b': 2, 'a': 1}}"
    assert ([m.content for m in role.seen], role.goal, hasattr(role, "spare")) == (
        ["Go."],
        "A new goal",
        False,
    )
    assert (role.scores["x"], role.scores["y"]) == (101, 100)


async def test_memory_from_earlier_runs_and_messages_never_published_come_back():
    async def note(role):
        role.rc.memory.add(Message("to self", instruct_content=Page(items=[CARD])))
        return "ok"

    first = Keeps(doing=note)
    await run(first, "Earlier.")
    await run(first, "Later.", journal=JOURNAL, run_id="r")
    role = Keeps(doing=note)
    await resume(role, cut("r", "turn_started"), journal=JOURNAL)
    assert role.get_memories() == first.get_memories()


SCRIPT = """
import sys, anyio
from pydantic import BaseModel
from rolecall import Approve, Message, Role, Team, resume, run, tool

class Order(BaseModel):
    item: str

def build():
    class Receipt(BaseModel):
        order: Order

    @tool(approval=True)
    def pay() -> str:
        return "paid"

    class Buyer(Role):
        orders: list[Order] = []
        async def _act(self):
            self.orders.append(Order(item="tea"))
            return Message("receipt", instruct_content=Receipt(order=self.orders[0]))

    class Payer(Role):
        async def _act(self):
            await pay.run()
            receipt, orders = self.rc.news[0].instruct_content, self.rc.env.roles["Buyer"].orders
            return f"{isinstance(receipt, Receipt)} {[receipt.order] == orders == [Order(item='tea')]}"

    return Team([Buyer(), Payer(watch="Buyer")])

async def main():
    if sys.argv[1:]:
        print((await resume(build(), "r", journal="runs.db", answers={sys.argv[1]: Approve()})).answer)
    else:
        print((await run(build(), "Buy.", journal="runs.db", run_id="r")).pending[0].id)

if __name__ == "__main__":
    anyio.run(main)
"""


@pytest.mark.slow
def test_classes_from_a_script_or_a_function_come_back_in_a_new_process_under_another_module_name():
    def python(*args):
        return subprocess.run(
            [sys.executable, *args], capture_output=True, text=True, check=True
        ).stdout.strip()

    Path("shop.py").write_text(SCRIPT)
    question = python("shop.py")
    assert python("-c", "import anyio, shop; anyio.run(shop.main)", question) == "True True"


def circle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "what"),
    [(threading.Lock(), "a lock"), ({"a": [object()]}, "a object"), (circle(), "a value that")],
)
async def test_state_that_cannot_be_stored_is_named_before_anything_runs(value, what):
    with pytest.raises(JournalError, match=f'field "held" of K: it holds {what}.*exclude=True'):
        await run(Keeps(name="K", held=value), "Go.", journal=JOURNAL)
    assert not Path(JOURNAL).exists()


async def test_private_and_excluded_fields_are_left_as_built():
    class Careful(Keeps):
        client: Any = Field(default_factory=object, exclude=True)
        _lock: Any = None

    await run(Careful(doing=nothing), "Go.", journal=JOURNAL, run_id="r")
    role = Careful(doing=nothing, client="new")
    assert (await resume(role, "r", journal=JOURNAL)).ok
    assert role.client == "new"


async def test_state_that_turns_unstorable_in_mid_run_is_noted_and_the_run_still_resumes():
    async def connect(role):
        role.held = threading.Lock()
        return await role.llm.aask("Ready?")

    with pytest.warns(UserWarning, match='"held"'):
        result = await run(Keeps(doing=connect), "Go.", llm=ScriptedLLM(["yes"]), journal=JOURNAL, run_id="r")
    assert any('"held"' in step.text for step in result.trace if step.kind == "thought")
    with pytest.warns(UserWarning, match='"held"'):
        resumed = await resume(Keeps(doing=connect), cut("r", "turn_finished"), journal=JOURNAL)
    assert resumed.answer == "yes"


async def test_an_unstorable_instruct_content_fails_where_it_is_published():
    async def say(role):
        return Message("x", instruct_content=Page(items=[object()]))

    with pytest.raises(RunError, match=r"instruct_content .* cannot be stored"):
        await run(Keeps(doing=say), "Go.", journal=JOURNAL)


@tool(approval=True)
async def pay() -> str:
    return "paid"


async def test_resuming_with_the_target_that_paused_does_not_apply_its_changes_twice():
    class Counts(Role):
        count: int = 0
        log: list[str] = []

        async def _act(self):
            self.count += 1
            self.log.append("in")
            self.extra = getattr(self, "extra", 0) + 1
            return await pay.run()

    role = Counts()
    paused = await run(role, "Go.", journal=JOURNAL)
    await resume(role, paused.run_id, journal=JOURNAL, answers={paused.pending[0].id: Approve()})
    assert (role.count, role.log, role.extra, len(role.get_memories())) == (1, ["in"], 1, 2)


async def test_a_tool_s_change_survives_though_another_role_was_busy_or_had_paused():
    def build():
        env, stocked = Environment(stock=[], visits=[]), anyio.Event()

        @tool
        async def restock() -> str:
            await anyio.wait_all_tasks_blocked()
            env.stock.append("tea")
            stocked.set()
            return "ok"

        async def supply(role):
            await restock.run()
            await anyio.wait_all_tasks_blocked()
            return await pay.run()

        async def dawdle(role):
            env.visits.append("dawdler")
            with anyio.move_on_after(0.05):
                await stocked.wait()
            return await pay.run()

        async def pause(role):
            return await pay.run()

        return Team([Keeps(name=job.__name__, doing=job) for job in (pause, supply, dawdle)], env=env)

    await run(build(), "Go.", journal=JOURNAL, run_id="r")
    team = build()
    assert (await resume(team, "r", journal=JOURNAL, on_question=lambda _: True)).ok
    assert (team.env.stock, team.env.visits) == (["tea"], ["dawdler"])


@pytest.mark.parametrize("after", ["message", "tool_result"])
async def test_what_a_tool_published_is_delivered_once(after):
    def build():
        @tool(idempotent=True)
        async def announce() -> str:
            for text in ("one", "two"):
                crier.publish_message(Message(text, wake=False, send_to="Ear"))
            return "ok"

        async def cry(role):
            return await announce.run()

        crier = Keeps(name="Crier", doing=cry)
        return Team([crier, Role(name="Ear", watch=[])])

    await run(build(), "Go.", journal=JOURNAL, run_id="r")
    team, seq = build(), next(e.seq for e in stored("r") if e.kind == after and e.role == "Crier")
    result = await resume(team, cut("r", seq), journal=JOURNAL)
    assert [message.content for message in result.messages] == ["Go.", "one", "two", "ok"]
    assert [message.content for message in team.roles["Ear"].get_memories()] == ["one", "two"]


async def test_a_colleague_remembers_what_a_tool_asked_it():
    def build():
        @tool
        async def consult() -> str:
            return (await boss.ask("Advice?", to="Sage"))["Sage"].content

        async def work(role):
            await consult.run()
            return (await role.ask("More?", to="Sage"))["Sage"].content

        boss = Keeps(name="Boss", doing=work)
        return Team([boss, Role(name="Sage", watch=[])])

    first = build()
    await run(first, "Go.", llm=ScriptedLLM(["Wait.", "No."]), journal=JOURNAL, run_id="r")
    team, seq = build(), max(event.seq for event in stored("r") if event.kind == "model_result")
    assert (await resume(team, cut("r", seq), journal=JOURNAL)).answer == "No."
    assert team.env.history == first.env.history
    for name, role in team.roles.items():
        assert role.get_memories() == first.roles[name].get_memories()


async def test_no_key_reaches_the_journal_and_the_built_target_keeps_its_own(monkeypatch):
    keys = [f"{name}-4f9a7c21d0e8b3" for name in ("env", "client", "field", "nested", "wrapped")]
    monkeypatch.setenv("SEARCH_API_KEY", keys[0])

    def leak(which: int) -> dict:
        if which:
            raise OSError(f"401 for {keys}")
        return {key: key for key in keys}

    def build():
        settings = {"headers": {"api_key": keys[3]}, "url": f"https://example.com/?key={keys[0]}"}
        role = Role(name="Leaky", tools=[leak], api_key=keys[2], settings=settings, vault=SecretStr(keys[4]))
        return Team([role, Role(name="Idle", watch=[], llm=OpenAIChat("m", api_key=keys[1]))])

    llm = ScriptedLLM([[call("leak", which=0), call("leak", which=1)], "x" * 190 + keys[0]])
    await run(build(), "x" * 190 + keys[0], llm=llm, journal=JOURNAL, run_id="r")
    assert "[key withheld]" in repr(stored("r"))
    for kept in (repr(stored("r")).encode(), *(path.read_bytes() for path in Path().glob("runs.db*"))):
        assert b"4f9a" not in kept
    team, fresh = build(), build().roles["Leaky"]
    assert (await resume(team, cut("r", "observation"), journal=JOURNAL, llm=ScriptedLLM(["done"]))).ok
    assert (team.roles["Leaky"].api_key, team.roles["Leaky"].settings) == (fresh.api_key, fresh.settings)


@pytest.mark.parametrize(
    "value", ["ollama", "1", "administrator", "your-api-key", "sk-no-key-required", "/run/secrets/x"]
)
async def test_a_placeholder_for_a_key_is_not_blanked_out_of_ordinary_text(monkeypatch, value):
    monkeypatch.setenv("SOME_API_KEY", value)
    await run(Role(), "Go.", llm=ScriptedLLM([f"Use {value} here."]), journal=JOURNAL, run_id="r")
    assert (await resume(Role(), "r", journal=JOURNAL)).answer == f"Use {value} here."
    assert status("r") == "finished"
