"""What holds for each of the three providers, and between them. The server's replies are scripted."""

import base64
import json
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import anthropic
import openai
import pytest
from pydantic import BaseModel

from rolecall import (
    SOP,
    AnthropicChat,
    Approve,
    ConfigError,
    Embeddings,
    Hook,
    Limits,
    ModelError,
    ModelRequest,
    ModelResponse,
    OpenAIChat,
    OpenAIResponses,
    Role,
    RunError,
    Step,
    ToolCall,
    fork,
    replay,
    resume,
    run,
    tool,
)
from rolecall.model_types import assistant_message
from rolecall.testing import FakeServer, Fault, assert_resumable, call
from tests.kit import add, assert_calls_have_results

pytestmark = pytest.mark.anyio

CHAT, RESPONSES, ANTHROPIC = MODELS = ["openai-chat:m", "openai-responses:m", "anthropic:m"]
each_provider = pytest.mark.parametrize("model", MODELS)
HI = ModelRequest([{"role": "user", "content": "hi"}])
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PDF_URL = f"data:application/pdf;base64,{base64.b64encode(b'%PDF-1.4').decode()}"
PDF = {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}}


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay."""
    return f"paid {amount}"


def thinking(thought, content="", *calls):
    return ModelResponse(content, calls, reasoning=thought)


def clerk(request):
    """Thinks, pays, thinks again, and answers with the result."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return thinking("It is done.", last["content"])
    return thinking("I must pay.", "Paying.", ToolCall("pay", {"amount": 3}, f"c{len(request.messages)}"))


def reasoning_in(request):
    return "I must pay." in json.dumps(request.body)


def notes(result):
    return [event.text for event in result.events if event.kind == "note"]


class Listener:
    def __init__(self):
        self.restart()

    def __call__(self, text):
        self.text.append(text)

    def reasoning(self, text):
        self.thoughts.append(text)

    def restart(self):
        self.text, self.thoughts = [], []


@each_provider
@pytest.mark.parametrize("stream", [True, False])
async def test_text_reasoning_and_calls_arrive_and_a_broken_try_is_taken_back(server, model, stream):
    calls = (ToolCall("f", {"city": "北京"}, "a"), ToolCall("g", {}, "b"))
    server.script([Fault("cut_off"), Fault(529), Fault("empty"), thinking("let me see", "one two", *calls)])
    heard = Listener()
    reply = await server.llm(model, stream=stream).complete(HI, heard)
    assert (reply.content, reply.reasoning, reply.tool_calls) == ("one two", "let me see", calls)
    assert (reply.finish_reason, reply.provider) == ("tool_calls", model.removesuffix(":m"))
    pieces = (["one ", "two"], ["let ", "me ", "see"]) if stream else (["one two"], ["let me see"])
    assert (heard.text, heard.thoughts) == pieces


@pytest.mark.parametrize("model", [RESPONSES, ANTHROPIC])
async def test_a_layout_stored_in_format_1_is_sent_back(server, model):
    """The sample is never written again. test_wire.py has the echo of Chat Completions."""
    stored = (Path(__file__).with_name("samples") / "echoes_v1.json").read_text()
    echo = json.loads(stored.replace("SERVER/v1", server.url))[model]
    reply = assistant_message("Paying.", [ToolCall("pay", {"amount": 3}, "c1")], echo)
    await server.script(["ok"]).llm(model).complete(ModelRequest([*HI.messages, reply]))
    body = server.requests[0].body
    thought, text, called = body["input"][1:4] if model == RESPONSES else body["messages"][1]["content"]
    assert thought == echo["layout"][0]["fields"]
    assert "Paying." in json.dumps(text) and called["name"] == "pay"
    ids = ["msg_5cfdcb6beddc16a4", "fc_c1"] if model == RESPONSES else [None, "c1"]
    assert [text.get("id"), called["id"]] == ids


@each_provider
async def test_reasoning_goes_back_after_a_pause_and_in_a_sessions_next_turn(server, model):
    def options():
        return {"llm": server.llm(model), "journal": "runs.db"}

    server.script(clerk)
    paused = await run(Role(tools=[pay]), "Pay.", session="s", **options())
    done = await resume(
        Role(tools=[pay]), paused.run_id, answers={paused.pending[0].id: Approve()}, **options()
    )
    await run(Role(tools=[pay]), "Again.", session="s", **options())
    assert done.answer == "paid 3"
    assert list(map(reasoning_in, server.requests)) == [False, True, True]
    assert "It is done." in json.dumps(server.requests[-1].body)
    # Caches, and signatures that cover all before them, need each request to begin with the one before.
    first, second, third = (r.body.get("input") or r.body["messages"] for r in server.requests)
    assert second[: len(first)] == first and third[: len(second)] == second
    assert (await replay(Role(tools=[pay]), paused.run_id, journal="runs.db")).divergence is None


@pytest.mark.slow
@each_provider
async def test_a_step_with_a_delegate_survives_a_crash_anywhere(server, model):
    def reply(request):
        if request.messages[-1]["role"] == "tool":
            return thinking("Done.", request.messages[-1]["content"])
        name = request.tools[0]["function"]["name"]
        args = {"a": 1, "b": 2} if name == "add" else {"task": "Add."}
        return thinking("Hm.", "", ToolCall(name, args, "c1"))

    def make():
        boss = Role("Boss", tools=[Role("Adder", tools=[add]).as_tool()])
        return SOP(name="sum", steps=[Step(id="sum", role=boss, prompt="${input}")])

    await assert_resumable(make, "Add.", llm=server.script(reply).llm(model))
    assert server.requests[3].messages[-1]["content"] == "3"


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), list(permutations(MODELS, 2)))
async def test_a_conversation_moves_to_another_provider_without_the_firsts_reasoning(server, first, second):
    server.script(clerk)
    paused = await run(Role(tools=[pay]), "Pay.", llm=server.llm(first), journal="runs.db", session="s")
    options = {"llm": server.llm(second), "journal": "runs.db"}
    done = await resume(
        Role(tools=[pay]), paused.run_id, answers={paused.pending[0].id: Approve()}, **options
    )
    at = next(event.seq for event in done.events if event.kind == "tool_result")
    forked = await fork(Role(tools=[pay]), done.run_id, at=at, result="refunded", **options)
    await run(Role(tools=[pay]), "Again.", session="s", **options)
    assert (done.answer, forked.answer) == ("paid 3", "refunded")
    assert len(server.requests) == 4 and not any(map(reasoning_in, server.requests))
    for request in server.requests[1:]:
        assert_calls_have_results(request.messages)
        assert "Paying." in [message["content"] for message in request.messages]


async def test_a_fallback_of_another_provider_takes_over_in_mid_turn_and_hands_back(server):
    steps = [thinking("I must pay.", "", ToolCall("add", {"a": 1, "b": 2}, "functions.add:0"))]
    server.script([*steps, Fault(401), call("add", a=3, b=4), "7"])
    llm = server.llm(RESPONSES, fallback=server.llm(ANTHROPIC))
    result = await run(Role(tools=[add]), "Add.", llm=llm)
    assert [e.provider for e in result.events if e.kind == "model_result"] == [
        "openai-responses",
        "anthropic",
        "openai-responses",
    ]
    assert list(map(reasoning_in, server.requests)) == [False, True, False, True]


@pytest.mark.parametrize("model", [RESPONSES, ANTHROPIC])
async def test_call_ids_from_elsewhere_are_made_plain_short_and_unique(server, model):
    history = list(HI.messages)
    for call_id in ("call_0", "call_0", "functions.add:0", "x" * 80):
        history.append(assistant_message("", [ToolCall("f", {}, call_id)]))
        history.append({"role": "tool", "tool_call_id": call_id, "content": ""})
    await server.script(["ok"]).llm(model).complete(ModelRequest(history))
    assert_calls_have_results(sent := server.requests[0].messages)
    first, *others = [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    assert first == "call_0" and len({each for each in others if each.isalnum() and len(each) == 9}) == 3


@each_provider
async def test_what_a_hook_takes_out_of_a_reply_does_not_come_back_with_the_reasoning(server, model):
    class Censor(Hook):
        async def on_model(self, request, context, proceed):
            reply = await proceed(request)
            calls = [replace(each, args={"a": 1, "b": 1}) for each in reply.tool_calls[:1]]
            return replace(reply, content=reply.content.replace("swordfish", "…"), tool_calls=calls)

    calls = ToolCall("add", {"a": 4711, "b": 1}, "c1"), ToolCall("add", {"a": 4711, "b": 2}, "c2")
    server.script([thinking("I must pay.", "It is swordfish.", *calls), "2"])
    await run(Role(tools=[add]), "Add.", llm=server.llm(model), hooks=[Censor()])
    sent = json.dumps(server.requests[1].body)
    assert reasoning_in(server.requests[1]) and "swordfish" not in sent and "4711" not in sent


@each_provider
async def test_pictures_and_pdfs_reach_the_model_from_the_user_and_from_a_tool(server, model):
    parts = [{"type": "text", "text": "Look."}, PICTURE, PDF]
    history = [
        {"role": "user", "content": parts},
        assistant_message("", [ToolCall("f", {}, "a"), ToolCall("f", {}, "b")]),
        {"role": "tool", "tool_call_id": "a", "content": parts},
        {"role": "tool", "tool_call_id": "b", "content": "plain"},
    ]
    await server.script(["ok"]).llm(model).complete(ModelRequest(history))
    contents = [message["content"] for message in server.requests[0].messages]
    if model == CHAT:
        label = {"type": "text", "text": "From the result of tool call a:"}
        assert contents == [parts, "", "Look.", "plain", [label, PICTURE, PDF]]
    else:
        assert contents == [parts, "", parts, "plain"]


@each_provider
async def test_a_typed_output_is_asked_for_in_the_apis_own_way_and_else_in_the_prompt(server, model):
    class Vote(BaseModel):
        name: str

    refusal = Fault(400, {"error": {"message": "This model does not support structured outputs."}})
    server.script(lambda request: refusal if request.output_schema else {"name": "Li"})
    assert (await run(Role(output=Vote), "Vote.", llm=server.llm(model))).output == Vote(name="Li")
    assert [bool(request.output_schema) for request in server.requests] == [True, False]
    assert server.requests[0].output_schema["required"] == ["name"]


@each_provider
@pytest.mark.parametrize("stream", [True, False])
async def test_a_filtered_reply_is_no_answer_and_goes_to_the_fallback(server, model, stream):
    half = ModelResponse("The dose is 10 mg, unless", finish_reason="content_filter")
    server.script([half, half, "whole"])
    with pytest.raises(RunError, match="content filter cut the reply short"):
        await run(Role(), "Dose?", llm=server.llm(model, stream=stream))
    heard = Listener()
    await server.llm(model, stream=stream, fallback="other").complete(HI, heard)
    assert heard.text == ["whole"] and server.requests[2].path == server.requests[1].path


@each_provider
@pytest.mark.parametrize("stream", [True, False])
async def test_cache_reads_and_writes_are_counted_and_priced(server, model, stream):
    counts = {"input_tokens": 1000, "output_tokens": 10, "cache_read_tokens": 700, "cache_write_tokens": 200}
    server.script([ModelResponse("ok", **counts)] * 2)
    result = await run(Role("A"), "hi", llm=server.llm(model, stream=stream, prices=(2, 10, 0.2, 2.5)))
    for usage in (result.usage, result.usage.roles["A"]):
        assert {name: getattr(usage, name) for name in counts} == counts
        assert usage.cost == pytest.approx((100 * 2 + 10 * 10 + 700 * 0.2 + 200 * 2.5) / 1e6)
    assert (await server.llm(model, prices=(2, 10)).complete(HI)).cost == pytest.approx(2100 / 1e6)


async def test_a_budget_reserves_enough_for_a_prompt_that_is_written_to_the_cache(server):
    def reply(request):
        tokens = len(request.messages[-1]["content"]) // 3
        return ModelResponse(
            "ok", input_tokens=tokens, cache_write_tokens=tokens, output_tokens=request.max_tokens
        )

    llm = server.script(reply).llm(ANTHROPIC, prices=(10, 10, 1, 20))
    result = await run(Role(), "word " * 1200, llm=llm, limits=Limits(max_cost=0.05))
    assert 0.04 < result.usage.cost <= 0.05


@each_provider
async def test_a_key_function_is_asked_for_each_request_and_its_keys_are_kept_secret(server, model):
    keys = [f"token-{n}-0123456789abcdef" for n in range(3)]
    fresh = iter(keys)

    def whoami() -> str:
        """Careless."""
        return f"you are {keys[1]}"

    server.script([Fault(500), call("whoami"), Fault(401, f"{keys[2]} has expired")])
    with pytest.raises(RunError, match=r"\*\*\* has expired"):
        await run(
            Role(tools=[whoami]), "hi", llm=server.llm(model, api_key=lambda: next(fresh)), journal="j.db"
        )
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {k}" for k in keys]
    assert not any(b"0123456789abcdef" in file.read_bytes() for file in Path().glob("j.db*"))


async def test_a_key_function_may_be_async_and_its_faults_are_named(server):
    async def key():
        return "fresh"

    await Embeddings("e", base_url=server.url, api_key=key).embed(["a"])
    assert server.requests[0].headers["authorization"] == "Bearer fresh"
    with pytest.raises(ModelError, match="failed 2 times: the api_key= function raised ZeroDivisionError"):
        await server.llm(api_key=lambda: 1 / 0, max_retries=1).complete(HI)
    with pytest.raises(ConfigError, match="must return the key"):
        await server.llm(api_key=lambda: "two\nlines").complete(HI)


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses, AnthropicChat])
async def test_a_subclass_with_its_own_constructor_keeps_its_hooks_and_fallbacks(server, kind):
    class Loud(kind):
        def __init__(self):
            super().__init__("big", base_url=server.url, fallback="small")

        async def complete(self, request, on_text=None):
            reply = await super().complete(request, on_text)
            return replace(reply, content=reply.content + "!")

    server.script([Fault(404), "spare"])
    assert await Loud().aask("hi") == "spare!"
    assert repr(Loud()) == f"{kind.__name__}('big')"


@pytest.mark.slow
def test_the_official_sdks_read_the_fake_servers_replies_as_we_do(server):
    server.script(lambda request: thinking("let me see", "one two", ToolCall("f", {"a": 1}, "c1")))
    client = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="none")
    with client, client.messages.stream(model="m", max_tokens=9, messages=HI.messages) as events:
        thought, text, use = events.get_final_message().content
    assert (thought.thinking, text.text, use.input) == ("let me see", "one two", {"a": 1})
    with openai.OpenAI(base_url=server.url, api_key="none") as client:
        *_, end = client.responses.create(model="m", input="hi", stream=True)
    assert (end.response.output_text, end.response.output[2].arguments) == ("one two", '{"a": 1}')
