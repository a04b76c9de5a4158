"""What the first release stored must open and resume in every later one."""

import shutil
import sys
from pathlib import Path

import pytest

import rolecall
from rolecall import Diverged, Role, resume, run
from rolecall.journal.codec import Codec
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM
from tests.runtime.replay import worlds
from tests.runtime.replay.cutting import JOURNAL, check_replay, check_resume, cut, uninterrupted
from tests.runtime.replay.samples.write import NAMES

pytestmark = pytest.mark.anyio
STATES = ("finished", "paused", "crashed")


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.setitem(sys.modules, "tests.durable.worlds", worlds)  # the sample names its classes by this
    return shutil.copy(Path(__file__).parent / "samples" / "version1.db", "sample.db")


def test_the_sample_opens_whole(sample):
    with open_store(sample, create=False) as store:
        runs = store.runs()
        assert {run.run_id: run.status for run in runs} == {
            f"{n}-{state}": state for n in NAMES for state in STATES
        }
        for info in runs:
            events = list(map(Codec().decode_event, store.read(info.run_id)))
            assert [event.seq for event in events] == list(range(info.events))
            assert events[0].task.content == info.meta["task"] == "Go."


@pytest.mark.parametrize("name", NAMES)
async def test_the_sample_s_runs_replay_and_resume(sample, name):
    for state in STATES:
        setup = {"approval": state == "paused"}
        _, expected, calls = await uninterrupted(name, 0, **setup)
        await check_replay(name, f"{name}-{state}", sample, **setup)
        await check_resume(name, f"{name}-{state}", expected, calls, 0, sample, **setup)


async def test_a_later_release_may_word_prompts_otherwise_but_not_call_tools_otherwise(monkeypatch):
    def role(words, tool_name="add"):
        async def add(n: int) -> int:
            return n + 1

        class Adder(Role):
            async def _act(self):
                n = int(await self.llm.aask(words))
                return str(await rolecall.tool(add, name=tool_name).run(n=n))

        return Adder()

    await run(role("old words"), "Go.", llm=ScriptedLLM(["1"]), journal=JOURNAL, run_id="r")
    crashed = cut("r", "tool_result")
    with pytest.raises(Diverged):
        await resume(role("new words"), crashed, journal=JOURNAL)
    monkeypatch.setattr(rolecall, "__version__", "99")
    with pytest.raises(Diverged):
        await resume(role("new words", "sum"), crashed, journal=JOURNAL)
    assert (await resume(role("new words"), crashed, journal=JOURNAL)).answer == "2"
