"""Stored runs for the viewer's tests. Every model here is scripted."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anyio.from_thread

from rolecall import Action, Limits, Message, Role, Team, run, tool
from rolecall.testing import ScriptedLLM, call

HOSTILE = (
    '</script><script>window.pwned = 1</script><img src=x onerror="window.pwned = 2">'
    "<!--<script><b>bold</b> {script} &amp; 你好 😀"
)


def wait_for(function, *args, **options):
    """Call an async function from a test whose own thread may belong to the browser's loop."""
    with anyio.from_thread.start_blocking_portal() as portal:
        return portal.call(partial(function, *args, **options))


def store(target, task, replies=(), run_id="one", journal="runs.db", **options):
    return wait_for(run, target, task, llm=ScriptedLLM(replies), journal=journal, run_id=run_id, **options)


@tool
def price(fruit: str) -> int:
    """Price of one kilogram."""
    return {"apple": 10, "pear": 8}[fruit]


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay the supplier."""
    return f"paid {amount}"


def clerk():
    return Role(name="Clerk", goal="Quote prices", tools=[price, pay])


def echo_the_tool(first):
    """Makes one call, and then answers with its result."""
    return lambda request: (
        f"It gave {m['content']}" if (m := request.messages[-1])["role"] == "tool" else first
    )


def paused(**options):
    return store(clerk(), "Pay the bill.", echo_the_tool(call("pay", amount=30)), **options)


def paying_clerk():
    """For the command line, which gives it no model."""
    return Role(name="Clerk", tools=[pay], llm=ScriptedLLM(echo_the_tool(call("pay", amount=30))))


@tool(approval=True)
def ship(parcel: str) -> str:
    """Ship a parcel. The one called "slow" takes until there is a file "go"."""
    with Path("shipped").open("a") as log:
        log.write(f"{parcel}\n")
    while parcel == "slow" and not Path("go").exists():
        time.sleep(0.02)
    return f"shipped {parcel}"


def shipper(*parcels):
    """Asks to ship all the parcels at once."""
    calls = [call("ship", parcel=parcel) for parcel in parcels or ("slow", "quick")]
    return Role(name="Shipper", tools=[ship], llm=ScriptedLLM(echo_the_tool(calls)))


def quoting_clerk():
    return Role(name="Clerk", tools=[price], llm=ScriptedLLM(echo_the_tool(call("price", fruit="apple"))))


def write_shop():
    """A file through which the command line finds the targets of this one."""
    code = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
    Path("shop.py").write_text(f"{code}from tests.viewer.stories import *\n")


def started_by_the_command(factory, *flags):
    """Has `rolecall run` run a target of this file, and gives what it prints."""
    write_shop()
    command = [sys.executable, "-m", "rolecall", "run", f"shop.py:{factory}", "Go.", "--json", *flags]
    done = subprocess.run([*command, "--journal", "runs.db"], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


class Dealer(Role):
    async def _act(self):
        self.publish_message(Message("Your card is the wolf.", send_to="Ann", wake=False))
        self.publish_message(Message("你的身份是预言家。", send_to="小明", wake=False))
        return Message("Speak now.", cause_by="Open")


def card_table():
    players = [Role(name=name, watch=["Open"]) for name in ("Ann", "小明")]
    return Team([Dealer(name="Dealer"), *players, Role(name="Judge", watch=["Verdict"])], name="cards")


def cards(**options):
    return store(card_table(), "Deal.", {"Ann": ["I am a villager."], "小明": ["我是好人。"]}, **options)


def replanned(**options):
    def look_up(fruit):
        return {"id": fruit, "task": f"Price {fruit}", "tool": "price", "args": {"fruit": fruit}}

    def total(*needs):
        return {"id": "total", "task": "Add them", "needs": needs}

    first = [look_up("apple"), look_up("durian"), total("apple", "durian")]
    replies = [json.dumps(first), json.dumps([look_up("pear"), total("apple", "pear")]), "18", "FINISH: 18"]
    return store(Role(name="Buyer", tools=[price], mode="plan_and_act"), "A basket.", replies, **options)


class Paste(Action):
    async def run(self, history):
        return await self._aask(f"So far: {history}")


def pasting_debate(rounds, **options):
    """Each prompt holds the whole history as one text."""
    sides = [
        Role(name="Pro", actions=[Paste], watch=["UserRequirement", "Con"]),
        Role(name="Con", actions=[Paste], watch=["Pro"]),
    ]
    llm = ScriptedLLM([f"Point {n}: 😀 {'和 so on ' * 30}" for n in range(rounds)])
    limits = Limits(max_rounds=rounds)
    wait_for(run, Team(sides), "Argue.", llm=llm, limits=limits, journal="runs.db", run_id="one", **options)
    return llm.requests
