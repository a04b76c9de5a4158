"""AG-UI's answers. The real client is in clients/. The models are scripted."""

import pytest

from rolecall import SOP, Runner, Step
from tests.server import desk
from tests.server.conftest import served

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("text", "stop"), [("no thanks", "cancelled"), ("不行", "cancelled"), ("yes", "finished")]
)
async def test_a_text_for_a_tools_approval_is_a_yes_or_a_no_and_never_its_result(text, stop):
    steps = [Step(id="refund", tool=desk.refund, args={"order": 1})]
    steps.append(Step(id="close", tool=desk.look_up, args={"order": 1}, needs=["refund"]))
    runner = Runner({"flow": SOP("flow", steps)}, journal="runs.db")
    async with served(runner) as site:
        run_id = await site.submit("flow")
        (question,) = (await site.result(run_id))["pending"]
        entry = {"interruptId": f"{run_id}:{question['id']}:0", "status": "resolved", "payload": text}
        body = {"threadId": "t", "runId": "r", "messages": [], "resume": [entry]}
        assert (await site.http.post("/ag-ui/flow", json=body)).status_code == 200
        result = await runner.result(run_id)
    called = [event.name for event in result.events if event.kind == "tool_call"]
    assert (result.stop, called) == (stop, ["refund", "look_up"] if text == "yes" else [])
