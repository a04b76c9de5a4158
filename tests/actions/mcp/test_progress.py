"""A served run's reports of its progress. The models are scripted."""

import sys
from pathlib import Path

import anyio
import pytest

from rolecall import SOP, Role, Step, run
from rolecall.actions.mcp import progress
from rolecall.testing import ScriptedLLM, call
from tests.kit import add

pytestmark = pytest.mark.anyio

DESK = """
from rolecall import Role
from rolecall.testing import ScriptedLLM, call

def look(room: str) -> str:
    return "Keys."

def clerk():
    return Role(name="Clerk", tools=[look], llm=ScriptedLLM([call("look", room="cellar"), "The cellar."]))
"""


async def test_each_step_and_call_is_reported_even_if_a_report_fails():
    heard = []

    async def report(*told):
        heard.append(told)
        raise anyio.BrokenResourceError

    sop = SOP("sum", [Step(id="work", role=Role(name="Clerk", tools=[add]), prompt="Add.")])
    async with progress.reporting_progress(report) as listener:
        result = await run(sop, "Go", llm=ScriptedLLM([call("add", a=1, b=2), "3"]), on_event=listener)
    said = [
        "Started.",
        "Step work has started.",
        "Clerk is thinking.",
        "Clerk is using add.",
        "Clerk is thinking.",
    ]
    assert (result.answer, heard) == ("3", [(number, None, text) for number, text in enumerate(said, 1)])


async def test_reports_go_on_while_nothing_happens(monkeypatch):
    monkeypatch.setattr(progress, "_HEARTBEAT", 0.001)
    numbers, enough = [], anyio.Event()

    async def report(number, total, message):
        numbers.append(number)
        if number == 3:
            enough.set()

    with anyio.fail_after(30):
        async with progress.reporting_progress(report):
            await enough.wait()
    assert numbers[:3] == [1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_sdks_client_hears_from_a_served_role(mode):
    mcp, heard = pytest.importorskip("mcp"), []

    async def on_progress(number, total, message):
        heard.append(message)

    Path("desk.py").write_text(DESK)
    root = {"PYTHONPATH": str(Path(__file__).parents[3])}
    command = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "rolecall", "mcp", "desk.py:clerk"], env=root
    )
    async with mcp.Client(command, mode=mode) as client:
        result = await client.call_tool("Clerk", {"task": "Find my keys."}, progress_callback=on_progress)
    assert result.content[0].text == "The cellar."
    assert heard == ["Started.", "Clerk is thinking.", "Clerk is using look.", "Clerk is thinking."]
