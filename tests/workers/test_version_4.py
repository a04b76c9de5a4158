"""What was stored in version 4 of the journal, and version 2 of an SOP file, must go on in every later release."""

import shutil
from pathlib import Path

import anyio
import pytest

from rolecall import SOP, Approve, Role, Runner
from rolecall.testing import ScriptedLLM, time_travel
from tests.workers import shop
from tests.workers.conftest import PATIENCE, said_to
from tests.workers.samples.write import FLOW

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("stored_definition", [False, True])
async def test_its_waiting_asking_and_queued_runs_go_on(stored_definition):
    shutil.copy(Path(__file__).with_name("samples") / "version4.db", "runs.db")
    Path("flow.yaml").write_text("steps: [{id: other, approve: Go}]" if stored_definition else FLOW)
    clerks, laters = ScriptedLLM(["Paid."]), ScriptedLLM(["安."])
    targets = {
        "flow": SOP.load("flow.yaml"),
        "clerk": Role("Clerk", tools=[shop.pay], llm=clerks),
        "later": Role(llm=laters),
    }
    with time_travel() as clock, anyio.fail_after(PATIENCE):
        clock.advance(days=3650)
        async with Runner(targets, journal="runs.db") as runner:
            await runner.resume("waiting", stored_definition=stored_definition)
            assert not await runner.signal("waiting", "early", 9, id="e1")
            await runner.signal("waiting", "late", 2)
            await runner.answer(
                "asking", (await runner.result("asking", paused=True)).pending[0].id, Approve()
            )
            answers = [(await runner.result(run_id)).answer for run_id in ("waiting", "asking", "queued")]
    assert answers == ["5 1 2", "Paid.", "安."]
    assert (said_to(clerks)[-1], said_to(laters)[0]) == (("user", "请快点"), ("user", "I am 安."))
