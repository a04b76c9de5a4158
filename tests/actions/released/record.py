"""Recorded the samples beside this file, with release 0.1.0 installed. They are never recorded again.

`pytest --rolecall-record` on this file wrote the journal, and the recordings that were moved beside it.
"""

from pathlib import Path

import pytest

import rolecall
from rolecall.testing import FakeServer, ScriptedLLM, call
from tests.actions.released.programs import PROGRAMS, approve, build, two_turns

pytestmark = [pytest.mark.anyio, pytest.mark.recorded]
JOURNAL = Path(__file__).with_name("0.1.0") / "runs.db"


@pytest.fixture
def anyio_backend():
    assert rolecall.__version__ == "0.1.0"
    return "asyncio"


@pytest.mark.parametrize("name", PROGRAMS)
async def test_runs(name):
    for run_id, on_question in ((f"{name}-paused", lambda question: None), (name, approve)):
        llm = ScriptedLLM(PROGRAMS[name][1])
        await rolecall.run(
            build(name), "Go.", llm=llm, journal=JOURNAL, run_id=run_id, on_question=on_question
        )


@pytest.mark.parametrize("name", ["native", "text", "plan", "team_plan"])
async def test_recording(name):
    with FakeServer(PROGRAMS[name][1]) as server:
        assert (await rolecall.run(build(name), "Go.", llm=server.llm(), on_question=approve)).ok


async def test_two_turns():
    with FakeServer([call("add", item="kettle"), "Added.", call("checkout"), "It was empty."]) as server:
        await two_turns(server.llm())
