"""What is particular to Anthropic's Messages API. The server's replies are scripted."""

import json
import sys

import pytest
from pydantic import BaseModel, Field

from rolecall import AnthropicChat, ModelError, ModelRequest, ModelResponse, Role, ToolCall, run
from rolecall.model_types import assistant_message
from rolecall.testing import FakeServer, Fault
from rolecall.text import short_hash
from tests.kit import add
from tests.llm.test_providers import ANTHROPIC, HI, notes, thinking
from tests.llm.test_wire import TOOLS, ask, refusal, result, user

pytestmark = pytest.mark.anyio

RULES = {"role": "system", "content": "rules"}
THINK = {"thinking": {"type": "enabled", "budget_tokens": 5000}}


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


def message(*blocks, stop="end_turn", **more):
    return Fault(200, {"type": "message", "content": blocks, "stop_reason": stop, **more})


async def test_a_request_is_cached_streamed_and_limited_by_default(server):
    calls = [ToolCall("f", {}, "a"), ToolCall("f", {}, "b")]
    history = [RULES, user("hi"), assistant_message(" ", calls), result("a"), result("b", ""), user("more")]
    request = ModelRequest(history, tools=TOOLS, tool_choice="required", stop=["\n", "Observation:"])
    await server.script(["ok"]).llm(ANTHROPIC).complete(request)
    mark, (sent,) = {"type": "ephemeral"}, server.requests
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "done"}]},
        {"type": "tool_result", "tool_use_id": "b"},
    ]
    assert sent.body == {
        "model": "m",
        "max_tokens": 32_000,
        "stream": True,
        "cache_control": mark,
        "system": [{"type": "text", "text": "rules", "cache_control": mark}],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "any"},
        "stop_sequences": ["Observation:"],
        "messages": [
            user([{"type": "text", "text": "hi"}]),
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": i, "name": "f", "input": {}} for i in "ab"],
            },
            user([*results, {"type": "text", "text": "more"}]),
        ],
    }
    assert sent.path == "/v1/messages" and "anthropic-version" in sent.headers
    assert not [name for name in sent.headers if "stainless" in name]


async def test_caching_can_be_turned_off_or_kept_for_an_hour_at_that_price(server):
    usage = {"input_tokens": 0, "output_tokens": 1, "cache_creation_input_tokens": 1000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 1000}
    server.script([message({"type": "text", "text": "ok"}, usage=usage)] * 2)
    for mark in (None, {"type": "ephemeral", "ttl": "1h"}):
        llm = server.llm("anthropic:claude-sonnet-5-6", extra_body={"cache_control": mark})
        reply = await llm.complete(ask(RULES, user("hi")))
    off, hour = (json.dumps(request.body) for request in server.requests)
    assert "cache_control" not in off and hour.count('"ttl": "1h"') == 2
    assert reply.cost == pytest.approx(llm.price(2000, 1))  # an hour costs twice the input price


async def test_a_server_without_caching_is_sent_fewer_marks_and_then_none(server):
    no_marks = refusal("cache_control: Extra inputs are not permitted")
    llm = server.script(lambda r: no_marks if "cache_control" in json.dumps(r.body) else "ok").llm(ANTHROPIC)
    for _ in range(2):
        await llm.complete(ask(RULES, user("hi")))
    assert [json.dumps(request.body).count("cache_control") for request in server.requests] == [2, 1, 0, 0]


@pytest.mark.parametrize(
    ("from_budget", "cap", "budget"), [(None, 37_000, 5000), (4000, 4000, 2000), (1500, 1500, None)]
)
async def test_a_thinking_budget_stays_below_the_replys_limit(server, from_budget, cap, budget):
    await server.script(["ok"]).llm(ANTHROPIC, extra_body=THINK).complete(ask(max_tokens=from_budget))
    body = server.requests[0].body
    assert (body["max_tokens"], body.get("thinking", {}).get("budget_tokens")) == (cap, budget)


@pytest.mark.parametrize(
    ("said", "caps"),
    [
        (
            "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m",
            [8192, 8192],
        ),
        ("input length and `max_tokens` exceed context limit: 188240 + 32000 > 200000", [4096, 32_000]),
    ],
)
async def test_a_limit_that_is_refused_is_lowered_since_it_cannot_be_left_out(server, said, caps):
    llm = server.script([refusal(said), "ok", "ok"]).llm(ANTHROPIC)
    for _ in range(2):
        await llm.complete(HI)
    assert [request.max_tokens for request in server.requests[1:]] == caps


async def test_blocks_go_back_whole_and_in_their_order(server):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "s1"},
        {"type": "text", "text": "First. "},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "Second."},
        {"type": "tool_use", "id": "a", "name": "f", "input": {"z": 1, "a": 2}},
    ]
    llm = server.script([message(*blocks, stop="tool_use"), "ok"]).llm(ANTHROPIC)
    reply = await llm.complete(HI)
    await llm.complete(
        ask(user("hi"), assistant_message(reply.content, reply.tool_calls, reply.echo), result("a"))
    )
    assert server.requests[1].body["messages"][1]["content"] == blocks


async def test_when_the_start_of_a_conversation_changes_only_the_thinking_before_that_is_lost(server):
    """The server is scripted to check signatures as Anthropic documents for its newer models."""

    def reply(request):
        messages = request.body["messages"]
        for at, each in enumerate(messages):
            thoughts = [block["thinking"] for block in each["content"] if block["type"] == "thinking"]
            if thoughts not in ([], [signed(request, messages[:at])]):
                said = (
                    "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                )
                return refusal(f"messages.{at}.content.0: {said}")
        return thinking(signed(request, messages), "ok")

    def signed(request, messages):
        return short_hash(json.dumps([request.body["system"], messages]))

    server.script(reply)
    for rules in ("old", "old", "new", "new", "new"):
        llm = server.llm(ANTHROPIC, max_retries=0, extra_body={"thinking": {"type": "adaptive"}})
        assert (await run(Role(system_prompt=rules), "hi", llm=llm, journal="runs.db", session="s")).ok
    assert [json.dumps(request.body).count('"signature"') for request in server.requests] == [
        0,
        1,
        2,
        0,
        1,
        2,
    ]
    assert all("thinking" in request.body for request in server.requests)


async def test_calls_that_came_without_thinking_are_finished_without_it(server):
    wants_thinking = refusal(
        "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found"
    )
    server.script([ToolCall("add", {"a": 1, "b": 2}), wants_thinking, "3", "next"])
    llm = server.llm(ANTHROPIC, extra_body=THINK)
    done = await run(Role(tools=[add]), "Add.", llm=llm)
    await llm.complete(HI)
    assert ["thinking" in request.body for request in server.requests] == [True, True, False, True]
    assert "without thinking" in notes(done)[0]


async def test_a_call_that_the_limit_cut_off_is_not_taken_for_a_whole_one(server):
    use = {"type": "tool_use", "id": "a", "name": "write", "input": {"path": "notes.txt"}}
    cut = ModelResponse(tool_calls=[ToolCall("write", id="a", raw='{"path": "no')], finish_reason="length")
    llm = server.script([message(use, stop="max_tokens"), cut]).llm(ANTHROPIC)
    for _ in range(2):
        reply = await llm.complete(HI)
        assert (reply.finish_reason, reply.tool_calls[0].args) == ("length", {})
        assert reply.tool_calls[0].raw.startswith('{"path"')


async def test_a_schema_is_enforced_only_where_that_keeps_its_meaning(server):
    class Score(BaseModel):
        points: int = Field(ge=0)

    class Tally(BaseModel):
        votes: dict[str, int]

    llm = server.script([{"points": 1}, {"votes": {"Li": 2}}]).llm(ANTHROPIC)
    assert (await llm.aask("?", output=Score), await llm.aask("?", output=Tally)) == (
        Score(points=1),
        Tally(votes={"Li": 2}),
    )
    closed, left_to_the_prompt = (request.output_schema for request in server.requests)
    assert closed["additionalProperties"] is False and "minimum" not in closed["properties"]["points"]
    assert left_to_the_prompt is None


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (refusal("invalid x-api-key", 401), "Check ANTHROPIC_API_KEY"),
        (refusal("Your credit balance is too low to access the Anthropic API."), "Add credit"),
        (
            refusal(
                "No.", 429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}
            ),
            "spent",
        ),
    ],
)
async def test_a_fault_of_the_account_is_not_retried_and_names_anthropics_settings(server, fault, advice):
    with pytest.raises(ModelError, match=advice):
        await server.script([fault]).llm(ANTHROPIC).complete(HI)


async def test_an_overload_inside_a_stream_is_retried(server):
    overloaded = b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'
    assert (await server.script([Fault(200, [overloaded]), "ok"]).llm(ANTHROPIC).complete(HI)).content == "ok"


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(ImportError, match=r"rolecall\[anthropic\]"):
        AnthropicChat("m")


async def test_a_turn_that_ends_without_a_word_is_counted_and_not_asked_for_unchanged(server):
    usage = {"input_tokens": 100, "output_tokens": 3}
    adding = {"type": "tool_use", "id": "a", "name": "add", "input": {"a": 1, "b": 2}}
    replies = [[adding], [], [{"type": "text", "text": "3"}]]
    llm = server.script([message(*blocks, usage=usage) for blocks in replies]).llm(ANTHROPIC)
    done = await run(Role(tools=[add]), "Add.", llm=llm)
    _, silent, again = (request.body["messages"] for request in server.requests)
    assert (done.answer, done.usage.input_tokens) == ("3", 300)
    assert (
        "no answer" in str(again[-1]) and "no answer" not in str(silent) and all(m["content"] for m in again)
    )
