"""What was stored in version 2 of the journal must open and resume in every later release."""

import shutil
from pathlib import Path

import pytest

from rolecall import Role, resume
from rolecall.testing import ScriptedLLM
from tests.runtime.replay.cutting import check_replay, check_resume, uninterrupted
from tests.runtime.replay.pausing import confirm
from tests.runtime.replay.samples.write import NAMES
from tests.runtime.replay.test_delegates import WAYS, echo
from tests.slow import slow_after

pytestmark = pytest.mark.anyio


@pytest.fixture
def sample():
    return shutil.copy(Path(__file__).parent / "samples" / "version2.db", "sample.db")


@pytest.mark.parametrize("name", slow_after(1, NAMES))
async def test_the_sample_s_runs_replay_and_resume(sample, name):
    for state in ("finished", "paused", "crashed"):
        setup = {"approval": state == "paused"}
        _, expected, calls = await uninterrupted(name, 0, **setup)
        await check_replay(name, f"{name}-{state}", sample, **setup)
        await check_resume(name, f"{name}-{state}", expected, calls, 0, sample, **setup)


@pytest.mark.parametrize("build", WAYS)
async def test_roles_that_came_in_mid_run_resume_with_their_fields(sample, build):
    options = {"journal": sample, "llm": ScriptedLLM(echo), "on_question": lambda _: True}
    assert (await resume(build(), build.__name__, **options)).answer == "Bought ['pen', 'ink'], last ink."


async def test_a_run_that_shares_its_past_resumes_with_all_of_it(sample):
    llm = ScriptedLLM(["Done."])
    await resume(Role(tools=[confirm]), "veteran8", journal=sample, llm=llm, on_question=lambda _: True)
    asked = [message["content"] for message in llm.requests[0].messages if message["role"] == "user"]
    assert asked == [f"Task {number}." for number in range(9)]
