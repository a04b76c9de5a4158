"""A server that takes only text. Its replies are scripted."""

import pytest

from rolecall import SOP, Message, ReAct, Role, RunError, Step, replay, run
from rolecall.testing import FakeServer, Fault, ScriptedLLM, assert_resumable, call

pytestmark = pytest.mark.anyio
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
REFUSAL = Fault(400, {"error": {"message": "messages[3]: unknown variant `image_url`, expected `text`"}})


def look():
    return Message("The yard.", images=[PNG])


def text_only(request):
    sent = str(request.messages)
    if "image_url" in sent:
        return REFUSAL
    if "The yard." in sent:
        return "Final Answer: No picture." if "not shown" in sent else "Final Answer: Not told."
    return call("look") if request.tools else "Action: look\nAction Input: {}"


TARGETS = {
    "native": lambda: Role(tools=[look]),
    "text": lambda: Role(tools=[look], mode=ReAct(protocol="text")),
    "sop": lambda: SOP(steps=[Step(id="a", tool=look), Step(id="b", role=Role(), prompt="Describe: ${a}")]),
}


@pytest.mark.parametrize("name", TARGETS)
async def test_the_model_goes_on_without_a_tools_picture_and_is_told(name):
    with FakeServer(text_only) as server:
        result = await run(TARGETS[name](), "Go.", llm=server.llm(), journal="runs.db")
    assert result.answer.endswith("No picture.")
    assert any(event.kind == "note" and "goes on without it" in event.text for event in result.events)
    assert (await replay(TARGETS[name](), result.run_id, journal="runs.db")).divergence is None


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
async def test_such_a_run_resumes(name):
    with FakeServer(text_only) as server:
        assert (await assert_resumable(TARGETS[name], "Go.", llm=server.llm())).answer.endswith("No picture.")


async def test_the_next_turn_is_not_refused_again():
    with FakeServer(text_only) as server:
        for text in ("Go.", "And now?"):
            await run(TARGETS["text"](), text, llm=server.llm(), journal="runs.db", session="s")
    assert sum("image_url" in str(request.messages) for request in server.requests) == 1


async def test_a_picture_from_an_earlier_turn_in_the_text_protocol_is_dropped_too():
    role = TARGETS["text"]()
    await run(role, "Go.", llm=ScriptedLLM(["Action: look\nAction Input: {}", "Final Answer: A yard."]))
    with FakeServer(text_only) as server:
        assert (await run(role, "And now?", llm=server.llm())).answer == "No picture."


async def test_a_damaged_pdf_from_a_tool_does_not_end_the_run():
    def download():
        return b"%PDF-1.4 and no more"

    said = "The file you uploaded is badly formatted or corrupted. Please fix the file and try again."
    damaged = Fault(400, {"error": {"message": said, "param": "input", "code": "invalid_file"}})
    with FakeServer([call("download"), damaged, "It is damaged."]) as server:
        result = await run(Role(tools=[download]), "Go.", llm=server.llm("openai-responses:m"))
    assert result.answer == "It is damaged."
    assert ["input_file" in str(request.body) for request in server.requests] == [False, True, False]


@pytest.mark.parametrize("text", ["What is this?", "Observation: it leaks."])
async def test_a_picture_of_the_users_is_never_dropped(text):
    with FakeServer(text_only) as server, pytest.raises(RunError, match="rejected an image"):
        await run(Role(), Message(text, images=[PNG]), llm=server.llm())
