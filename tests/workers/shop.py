"""Targets for the workers under test, on scripted models. Tools leave their traces in the working folder."""

import json
import os
import signal
import time
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from rolecall import SOP, Role, RunContext, Step, Team, tool
from rolecall.testing import ScriptedLLM, call


def trace(what, **facts):
    with open("trace.jsonl", "a") as file:
        file.write(json.dumps({"what": what, "pid": os.getpid(), "time": time.time(), **facts}) + "\n")


def traced(what=None):
    lines = Path("trace.jsonl").read_text().split("\n")[:-1] if Path("trace.jsonl").exists() else []
    return [entry for entry in map(json.loads, lines) if what in (None, entry["what"])]


def calling(*calls, latency=0):
    """A model that makes these calls in turn, and then answers with their results."""

    def reply(request):
        seen = [message["content"] for message in request.messages if message["role"] == "tool"]
        return calls[len(seen)] if len(seen) < len(calls) else " ".join(seen)

    return ScriptedLLM(reply, latency=latency)


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay."""
    trace("pay", amount=amount)
    return f"paid {amount}"


@tool
async def hold(name: str) -> str:
    """Wait for a file of this name."""
    trace("hold", name=name)
    try:
        while not Path(name).exists():
            await anyio.sleep(0.02)
    finally:
        trace("let go", name=name)
    return name


@tool
def region(run: RunContext) -> str:
    """Where we are."""
    return run.deps["region"]


@tool(idempotent=True)
async def die() -> str:
    """End the process."""
    trace("die")
    os.kill(os.getpid(), signal.SIGKILL)


@tool(idempotent=True)
async def linger() -> str:
    """Wait for the file `go`."""
    return await hold("go")


def clerk():
    return Role("Clerk", tools=[pay], llm=calling(call("pay", amount=3)))


def porter():
    return Role("Porter", tools=[hold], llm=calling(call("hold", name="one"), call("hold", name="two")))


def local():
    return Role("Local", tools=[region], llm=calling(call("region")))


def killer():
    return Role("Killer", tools=[die], llm=calling(call("die")))


def bystander():
    return Role("Bystander", tools=[linger], llm=calling(call("linger")))


def sleeper():
    @tool
    def wake(run: RunContext) -> str:
        """Not idempotent, so a second call would show."""
        trace("woke", run=run.run_id)
        return "awake"

    return SOP("sleeper", [Step(id="nap", sleep="${input}"), Step(id="wake", tool=wake, needs=["nap"])])


echo = Role(
    "Echo", llm=ScriptedLLM(lambda request: f"{len(request.messages)} {request.messages[-1]['content']}")
)


@asynccontextmanager
async def connections():
    yield {"region": "华东"}
    trace("closed")


def orders():
    """Looks a price up, charges it (not idempotent) and confirms. A file `trap-PID` holds a signal to take."""
    built = time.time()

    @tool(idempotent=True)
    async def price(order: int, run: RunContext) -> int:
        """The price of an order."""
        trace("price", run=run.run_id, built=built)
        await anyio.sleep(0.2)
        return order * 7

    @tool
    async def charge(amount: int, run: RunContext) -> str:
        """Charge the customer."""
        trace("charge", run=run.run_id, built=built)
        if (trap := Path(f"trap-{os.getpid()}")).exists():
            number = int(trap.read_text())
            trap.unlink()
            trace("trapped", run=run.run_id, built=built)
            os.kill(os.getpid(), number)
        await anyio.sleep(0.2)
        return f"charged {amount}"

    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return last["content"]
        number = int(last["content"].split()[-1])
        return call("price", order=number) if request.role == "Seller" else call("charge", amount=number)

    llm = ScriptedLLM(reply, latency=0.1)
    trace("built")
    return Team(
        [Role("Seller", tools=[price], llm=llm), Role("Cashier", tools=[charge], watch=["Seller"], llm=llm)]
    )
