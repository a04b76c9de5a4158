"""What is particular to the Responses API. The server's replies are scripted."""

import json

import pytest

from rolecall import ContextOverflow, ModelError, ModelRequest, ReAct, Role, RunError, ToolCall, replay, run
from rolecall.model_types import assistant_message
from rolecall.testing import Fault, call
from tests.kit import add
from tests.llm.test_providers import HI, RESPONSES, Listener, notes, thinking
from tests.llm.test_wire import TOOLS, refusal, result, user

pytestmark = pytest.mark.anyio

NO_TOOLS_HERE = refusal(
    "Function tools with reasoning_effort are not supported for gpt-6-luna in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)
ONLY_THERE = refusal("This model is only supported in v1/responses and not in v1/chat/completions.", 404)


def events(*sent):
    return Fault(200, [f"data: {json.dumps(event)}\n\n".encode() for event in sent])


def paths(server):
    return [request.path.rpartition("/")[2] for request in server.requests]


def adder(request):
    if request.messages[-1]["role"] == "tool":
        return "3"
    return thinking("Add them.", "", ToolCall("add", {"a": 1, "b": 2}, "c1"))


async def test_a_request_stores_nothing_and_joins_the_users_settings_with_its_own(server):
    extra = {"reasoning_effort": "low", "include": ["x"], "text": {"verbosity": "low"}}
    llm = server.script(["{}", "ok"]).llm(RESPONSES, max_tokens=99, extra_body=extra)
    await llm.complete(ModelRequest(HI.messages, output_schema={"type": "object"}, stop=["x"], max_tokens=5))
    await llm.complete(ModelRequest(HI.messages, tools=TOOLS, tool_choice="f"))
    first, second = (request.body for request in server.requests)
    form = {"type": "json_schema", "name": "output", "schema": {"type": "object"}, "strict": False}
    assert first == {
        "model": "m",
        "store": False,
        "include": ["x", "reasoning.encrypted_content"],
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": form},
        "max_output_tokens": 16,
        "input": HI.messages,
    }
    assert second["tools"] == [
        {"type": "function", "name": "f", "parameters": {"type": "object"}, "strict": False}
    ]
    assert (second["tool_choice"], second["max_output_tokens"]) == ({"type": "function", "name": "f"}, 99)


async def test_a_model_that_does_not_reason_is_not_asked_for_its_reasoning_twice(server):
    server.script([refusal("Encrypted content is not supported with this model.", param="include"), "a", "b"])
    llm = server.llm(RESPONSES)
    assert [notes(await run(Role(), "hi", llm=llm)) for _ in range(2)] == [[], []]
    assert ["include" in request.body for request in server.requests] == [True, False, False]


async def test_reasoning_whose_call_has_left_the_history_stays_out_with_its_ids(server):
    llm = server.script(
        [thinking("Hm.", "", ToolCall("f", {}, "a"), ToolCall("f", {}, "b")), "ok", "ok"]
    ).llm(RESPONSES)
    reply = await llm.complete(HI)
    for kept in reply.tool_calls:
        await llm.complete(
            ModelRequest([user("hi"), assistant_message("", [kept], reply.echo), result(kept.id)])
        )
    ids = [
        [item["id"][:3] for item in request.body["input"] if "id" in item] for request in server.requests[1:]
    ]
    assert ids == [["rs_", "fc_"], []]


async def test_reasoning_that_the_server_cannot_decrypt_is_left_out_and_later_reasoning_is_not(server):
    stale = refusal(
        "The encrypted content for item rs_1 could not be verified.", code="invalid_encrypted_content"
    )
    steps = [thinking(word, "", ToolCall("add", {"a": len(word), "b": 1}, word)) for word in ("old", "newer")]
    server.script([steps[0], stale, steps[1], "done"])
    assert (await run(Role(tools=[add]), "Add.", llm=server.llm(RESPONSES, max_retries=0))).ok
    sent = [[i["summary"][0]["text"] for i in r.body["input"] if "summary" in i] for r in server.requests]
    assert sent == [[], ["old"], [], ["newer"]]


async def test_a_remark_on_the_way_to_the_answer_is_no_part_of_it(server):
    def message(phase, text):
        return {
            "type": "message",
            "id": phase,
            "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        }

    output = [message("commentary", "Let me see."), message("final_answer", "42")]
    deltas = [{"type": "response.output_text.delta", "delta": text} for text in ("Let me see.", "42")]
    server.script([events(*deltas, {"type": "response.completed", "response": {"output": output}})])
    heard = Listener()
    reply = await server.llm(RESPONSES).complete(HI, heard)
    assert (reply.content, reply.reasoning, heard.text) == ("42", "Let me see.", ["42"])


async def test_a_failure_inside_a_stream_is_judged_by_its_code(server):
    def failed(code):
        return events({"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}})

    llm = server.llm(RESPONSES)
    server.script([failed("server_error"), events({"type": "error", "code": "rate_limit_exceeded"}), "ok"])
    assert (await llm.complete(HI)).content == "ok"
    for code, error in (("context_length_exceeded", ContextOverflow), ("bio_policy", ModelError)):
        with pytest.raises(error, match="failed: HTTP"):
            await server.script([failed(code)]).llm(RESPONSES).complete(HI)


@pytest.mark.parametrize("refused", [NO_TOOLS_HERE, ONLY_THERE])
async def test_a_run_without_a_model_moves_when_the_server_says_so(server, refused):
    server.script(lambda request: refused if "chat" in request.path else adder(request))
    done = await run(Role(tools=[add]), "Add.", journal="runs.db")
    assert (done.answer, paths(server)) == ("3", ["completions", "responses", "responses"])
    assert "Add them." in json.dumps(server.requests[-1].body)
    (note,) = notes(done)
    assert "openai-responses:scripted" in note
    assert (await replay(Role(tools=[add]), done.run_id, journal="runs.db")).divergence is None


async def test_behind_a_gateway_without_that_api_reasoning_is_turned_off_instead(server):
    server.script([NO_TOOLS_HERE, Fault(404), NO_TOOLS_HERE, call("add", a=1, b=2), "3"])
    done = await run(Role(tools=[add]), "Add.")
    assert paths(server) == ["completions", "responses", "completions", "completions", "completions"]
    assert done.answer == "3" and ["reasoning off" in note for note in notes(done)] == [True]


@pytest.mark.parametrize("protocol", ["auto", "native"])
async def test_a_chosen_openai_chat_stays_and_has_reasoning_off_only_along_with_tools(server, protocol):
    def reply(request):
        if not request.tools:
            return "hello"
        return adder(request) if request.body.get("reasoning_effort") == "none" else NO_TOOLS_HERE

    llm = server.script(reply).llm(extra_body={"reasoning_effort": "high"})
    done = await run(Role(tools=[add], mode=ReAct(protocol=protocol)), "Add.", llm=llm)
    plain = await run(Role(), "Hello?", llm=llm)
    assert [request.body["reasoning_effort"] for request in server.requests] == [
        "high",
        "none",
        "none",
        "high",
    ]
    assert (done.answer, len(notes(done)), notes(plain)) == ("3", 1, [])


async def test_a_chosen_openai_chat_names_the_client_that_the_model_needs(server):
    with pytest.raises(RunError, match="use OpenAIResponses"):
        await run(Role(), "hi", llm=server.script([ONLY_THERE]).llm())
