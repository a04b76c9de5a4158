"""`assert_resumable` passes what resumes, and names the event and the difference for what does not."""

import datetime as dt
import logging
import random
import sqlite3
import subprocess
import sys
import time
import uuid
from datetime import date, datetime
from pathlib import Path
from queue import Queue
from types import SimpleNamespace
from unittest.mock import Mock

import anyio
import pytest
from pydantic import BaseModel

from rolecall import (
    SOP,
    Action,
    ConfigError,
    Hook,
    Limits,
    Refuse,
    Role,
    RunContext,
    RunError,
    Step,
    Team,
    tool,
)
from rolecall.testing import NotResumable, ScriptedLLM, assert_resumable, call, resumable
from tests.kit import doing
from tests.runtime.replay.worlds import BUILDERS, World
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
also_on_trio = pytest.mark.parametrize("anyio_backend", slow_after(1, ["asyncio", "trio"]))
OUTBOX, SENT = [], 0


@pytest.fixture
def anyio_backend():
    return "asyncio"


def echo():
    return ScriptedLLM(lambda request: "Scripted reply.")


async def failure(make, llm=None, **options):
    with pytest.raises(NotResumable) as caught:
        await assert_resumable(make, "Go.", llm=llm or echo(), **options)
    assert isinstance(caught.value, AssertionError)
    assert f"after event {caught.value.seq} ({caught.value.result.events[caught.value.seq].kind}" in str(
        caught.value
    )
    return str(caught.value)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILDERS)
async def test_teams_plans_and_sops_pass(name):
    result = await assert_resumable(lambda: World(name, approval=True).target, "Go.", llm=World(name).llm)
    assert result.ok


@pytest.mark.slow
@also_on_trio
async def test_the_model_and_the_tools_are_called_as_in_one_run_and_its_result_is_returned():
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"Receipt {uuid.uuid4()}"

    async def make():
        return Role(name="Lead", tools=[Role(name="Clerk", tools=[pay]).as_tool(name="clerk")])

    llm = ScriptedLLM([call("clerk", task="Pay 5."), call(pay, amount=5), "Paid.", "Done."])
    result = await assert_resumable(make, "Go.", llm=llm)
    assert (result.answer, paid, len(llm.requests)) == ("Done.", [5], 4)


async def test_time_chance_and_effects_from_the_context_pass():
    outbox = []

    async def job(role):
        context, began = role.rc.run, time.time()
        await context.effect(outbox.append, "sent")
        await context.effect(Path("note.txt").write_text, "written")
        logging.getLogger("shop").info("It took %s s", time.time() - began)
        assert isinstance(context.now(), datetime) and date(2020, 1, 1) < context.now().date()
        return await role.llm.aask(f"{context.now()} {context.random.random()}")

    await assert_resumable(lambda: doing(job), "Go.", llm=echo)
    assert outbox == ["sent"]
    assert datetime is sys.modules["datetime"].datetime and time is sys.modules["time"]


@pytest.mark.parametrize(
    "read",
    [
        lambda: date.today(),
        lambda: f"{datetime.now():%A}",
        lambda: dt.datetime.now(dt.UTC).year,
        lambda: time.strftime("%H:%M"),
        lambda: int(time.time() // 3600),
        lambda: time.monotonic_ns(),
        lambda: random.random(),
        lambda: uuid.uuid4(),
    ],
)
async def test_a_clock_or_chance_in_a_prompt_is_named(read):
    async def job(role):
        return await role.llm.aask(f"Now it is {read()}.")

    text = await failure(lambda: doing(job))
    assert (
        "(model_result of Doer) diverges" in text
        and 'asks with "Now it is' in text
        and "rc.run.now()" in text
    )


async def test_a_date_from_when_the_target_is_built_is_named():
    def make():
        class Due(BaseModel):
            day: date

        assert Due(day="2020-01-01").day == date(2020, 1, 1)
        return Role(name="Clerk", goal=f"Today is {date.today()}")

    assert str(date.today()) in await failure(make)


@pytest.mark.slow
async def test_a_clock_in_an_answer_or_a_field_is_named():
    async def answers(role):
        return f"It is {date.today()}."

    async def keeps(role):
        role.seen_on = str(date.today())
        return await role.llm.aask("Hello.")

    assert f'says "It is {date.today()}."' in await failure(lambda: doing(answers))
    assert "Doer.seen_on ends as" in await failure(lambda: doing(keeps))


def count():
    global SENT
    SENT += 1


class Mailer:
    def __init__(self):
        self.sent = {}

    def send(self):
        self.sent[len(self.sent)] = "mail"


def appended(path):
    with open(path, "a") as file:
        file.write("line\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("deed", "deps", "shown"),
    [
        (lambda deps: OUTBOX.append("mail"), None, "OUTBOX changes again"),
        (lambda deps: count(), None, "SENT changes again"),
        (lambda deps: deps.mailer.send(), SimpleNamespace(mailer=Mailer()), "deps.mailer.sent changes again"),
        (lambda deps: deps["mailer"].send(), {"mailer": Mock()}, "deps['mailer'] changes again"),
        (lambda deps: appended("mail.txt"), None, "appended (test_resumable.py, line"),
        (lambda deps: subprocess.run([sys.executable, "-S", "-c", ""]), None, "runs ['"),
        (lambda deps: sqlite3.connect("mail.db").close(), None, "opens the database mail.db"),
        (lambda deps: deps.put("mail"), Queue(), "deps changes again"),
        (lambda deps: deps.append("mail"), ["mail"] * 20, " items) to ["),
    ],
)
async def test_a_side_effect_in_a_turn_is_named_with_the_event_after_which_it_comes(deed, deps, shown):
    async def job(role):
        await role.llm.aask("Hello.")
        deed(role.rc.run.deps)
        return "Sent."

    text = await failure(lambda: doing(job), deps=deps)
    assert "(model_result of Doer) repeats a side effect" in text and shown in text


class Send(Action):
    async def run(self, history):
        OUTBOX.append("mail")
        return await self._aask("Hello.")


class Sender(Role):
    async def _act(self):
        return await Send().run([])


def sending_sop():
    return SOP(steps=[Step(id="send", action=Send)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        sending_sop,
        lambda: SOP(steps=[Step(id="inner", sop=sending_sop())]),
        lambda: Role(mode=sending_sop()),
        lambda: SOP(steps=[Step(id="a", role="S", prompt="Send.")], roles={"S": {"class": Sender}}),
        lambda: Role(name="Boss", tools=[Sender(name="Sender").as_tool()]),
    ],
    ids=["action", "nested", "as a mode", "role as data", "delegate"],
)
async def test_a_side_effect_in_a_step_or_a_delegate_is_found(make):
    def reply(request):
        return call("Sender", task="Send.") if request.tools and len(request.messages) < 3 else "Sent."

    assert "OUTBOX changes again" in await failure(make, ScriptedLLM(reply))


async def test_a_write_to_a_file_that_is_open_already_is_a_side_effect():
    async def job(role):
        file.write("mail")

    with open("mail.txt", "w") as file:
        assert "file changes again, from position" in await failure(lambda: doing(job))


async def test_a_side_effect_that_shows_in_a_prompt_is_named_as_the_cause():
    async def job(role):
        OUTBOX.append("mail")
        return await role.llm.aask(f"{len(OUTBOX)} are sent.")

    assert "OUTBOX changes again" in await failure(lambda: doing(job))


async def test_a_row_that_a_turn_inserts_is_a_side_effect():
    async def job(role):
        role.rc.run.deps.execute("insert into mail values (1)")

    database = sqlite3.connect(":memory:")
    database.execute("create table mail (id)")
    assert "changed rows" in await failure(lambda: doing(job), deps=database)
    database.close()


@pytest.mark.slow
async def test_a_variable_can_be_ignored_and_hooks_may_keep_a_log():
    log, audit = [], []

    class Audit(Hook):
        async def on_model(self, request, context, proceed):
            audit.append(context.role)
            return await proceed(request)

    async def job(role):
        log.append("turn")
        return await role.llm.aask("Hello.")

    assert "log changes again" in await failure(lambda: doing(job), hooks=[Audit()])
    assert (await assert_resumable(lambda: doing(job), "Go.", llm=echo, hooks=[Audit()], ignore=["log"])).ok


class Shop(Role):
    _cart: list[str] = []

    @tool
    def add(self, item: str) -> str:
        """Add to the cart."""
        self._cart.append(item)
        return "Added."

    @tool
    def check_out(self) -> str:
        """Buy what is in the cart."""
        bought, self._cart = self._cart, []
        return f"Bought {bought}."


def shop_in_a_closure():
    cart = []

    def add(item: str) -> None:
        """Add to the cart."""
        cart.append(item)

    def check_out() -> str:
        """Buy what is in the cart."""
        return f"Bought {cart}."

    return Role(tools=[add, check_out])


def shop():
    role = Shop()
    role.tools = [role.add, role.check_out]
    return role


@pytest.mark.slow
@pytest.mark.parametrize("make", [shop, shop_in_a_closure])
@also_on_trio
async def test_state_that_one_tool_leaves_for_another_must_be_stored(make):
    text = await failure(make, ScriptedLLM([call("add", item="tea"), call("check_out"), "Done."]))
    assert "loses state" in text and "check_out() now gives Bought []. in place of Bought ['tea']." in text
    assert "cart is not stored: it was ['tea'], and is []" in text


class Counter(Role):
    _turns: int = 0
    _scratch: str = ""

    async def _act(self):
        self._turns += 1
        self._scratch = self.rc.news[-1].content
        return await self.llm.aask(f"Turn {self._turns}" if self.goal else self._scratch)


@pytest.mark.slow
async def test_private_state_fails_only_if_a_later_turn_needs_it():
    def make(goal):
        return Team([Counter(name="A", goal=goal, watch=["UserRequirement", "B"]), Role(name="B", watch="A")])

    limits = Limits(max_rounds=3)
    await assert_resumable(lambda: make(""), "Go.", llm=echo, limits=limits)
    text = await failure(lambda: make("Count"), limits=limits)
    assert '"Turn 1" in place of "Turn 2"' in text and "A._turns is not stored" in text


async def test_a_function_that_a_tool_defines_is_lost():
    class Learner(Role):
        @tool
        def learn(self) -> str:
            """Get another tool."""
            self.permissions = lambda call: "allow"
            return "Learnt."

    def make():
        role = Learner()
        role.tools = [role.learn]
        return role

    assert "loses set-up" in await failure(make, ScriptedLLM([call("learn"), "Done."]))


@pytest.mark.slow
async def test_waiting_for_what_a_finished_tool_did_fails_and_does_not_hang(monkeypatch):
    def make():
        opened = anyio.Event()

        @tool
        async def open_door() -> None:
            """Open it."""
            opened.set()

        async def job(role):
            await open_door.run()
            await opened.wait()
            return await role.llm.aask("In.")

        return doing(job)

    monkeypatch.setattr(resumable, "_PATIENCE", 1)
    assert "hangs on resume" in await failure(make)


@pytest.mark.slow
async def test_a_run_that_is_refused_paused_or_limited_is_checked_as_far_as_it_goes():
    def make():
        return SOP("s", [Step(id="a", role=Role(), prompt="Draft."), Step(id="b", approve="Send ${a}?")])

    assert (await assert_resumable(make, "Go.", llm=echo, on_question=None)).stop == "paused"
    assert not (await assert_resumable(make, "Go.", llm=echo, on_question=lambda _: Refuse("No."))).ok
    assert (await assert_resumable(make, "Go.", llm=echo, limits=Limits(max_tokens=1))).stop != "error"


async def test_mistakes_in_the_call_are_named():
    def broken(context: RunContext) -> None:
        raise KeyError("gone")

    async def job(role):
        broken(role.rc.run)

    role = Role()
    with pytest.raises(ConfigError, match="function that builds"):
        await assert_resumable(role, "Go.")
    with pytest.raises(ConfigError, match="new target each time"):
        await assert_resumable(lambda: role, "Go.", llm=echo)
    with pytest.raises(ConfigError, match="no journal="):
        await assert_resumable(Role, "Go.", journal="runs.db")
    with pytest.raises(RunError, match="gone"):
        await assert_resumable(lambda: doing(job), "Go.")
