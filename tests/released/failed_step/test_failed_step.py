"""Release 0.1.0 showed a failed step's changes to the steps beside it at once, and its runs still resume."""

import shutil
from pathlib import Path

import pytest

from rolecall import RunError, replay, resume
from rolecall.journal.events import is_result
from tests.released.failed_step.programs import build
from tests.runtime.replay.cutting import JOURNAL, cut, stored

pytestmark = pytest.mark.anyio
RETRIED = ("flat", "nested", "plan")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def sample():
    shutil.copy(Path(__file__).with_name("0.1.0") / "runs.db", JOURNAL)


async def approved(name, run_id):
    sop, llm = build(name)
    return await resume(sop, run_id, journal=JOURNAL, llm=llm, on_question=lambda _: True), llm


@pytest.mark.parametrize("name", RETRIED)
async def test_a_paused_run_resumes_with_no_new_call_and_replays(name):
    result, llm = await approved(name, name)
    assert result.ok and not llm.requests
    assert (await replay(build(name)[0], name, journal=JOURNAL)).divergence is None


async def test_one_whose_error_nothing_handles_comes_to_that_error():
    with pytest.raises(RunError, match='Step "first" failed: down'):
        await approved("unhandled", "unhandled")


@pytest.mark.slow
@pytest.mark.parametrize("name", RETRIED)
async def test_a_run_that_crashed_after_the_failure_resumes(name):
    events = stored(name)
    failure = next(event for event in events if event.kind == "model_result" and "error" in event.data)
    for last in events[failure.seq : -1]:
        paid = sum(event.kind == "model_result" and is_result(event) for event in events[: last.seq + 1])
        result, llm = await approved(name, run_id := cut(name, last.seq))
        assert result.ok
        assert sum(event.kind == "model_result" for event in stored(run_id)) == paid + len(llm.requests)
        assert (await replay(build(name)[0], run_id, journal=JOURNAL)).divergence is None
