"""A call that a role's own timeout gave up stays given up, even if only nested work shows that the role went on."""

import shutil
from pathlib import Path

import pytest

from rolecall import replay, resume, run
from tests.released.own_timeout.programs import NAMES, build
from tests.runtime.replay.cutting import JOURNAL

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.parametrize("stored_by", ["0.1.0", "today"])
@pytest.mark.parametrize("name", NAMES)
async def test_a_run_that_paused_in_nested_work_resumes_and_replays(name, stored_by):
    if stored_by == "today":
        role, llm = build(name)
        await run(role, "Go.", llm=llm, journal=JOURNAL, run_id=name)
    else:
        shutil.copy(Path(__file__).with_name(stored_by) / "runs.db", JOURNAL)

    role, llm = build(name)
    result = await resume(role, name, journal=JOURNAL, llm=llm, on_question=lambda _: True)
    assert result.answer == "Paid."
    assert {request.messages[-1]["content"] for request in llm.requests} == {"Paid."}
    assert (await replay(build(name)[0], name, journal=JOURNAL)).divergence is None
