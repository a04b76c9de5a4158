"""Real exchanges with OpenAI's Responses API and Anthropic's Messages API, served over HTTP."""

import json
from itertools import groupby

import anyio
import pytest

from rolecall import ModelError, ModelRequest
from rolecall.llm.anthropic_chat.decode import MessagesReader
from rolecall.llm.openai_responses.decode import ResponsesReader
from rolecall.model_types import assistant_message
from rolecall.testing import FakeServer, Fault
from tests.llm.test_wire_recordings import HELLO, outcome, split

MODELS = {"responses": "openai-responses:m", "anthropic": "anthropic:m"}


@pytest.fixture
def exchanges(shared):
    lines = (shared / "data" / "native_exchanges.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 32
    return {case["id"]: case for case in map(json.loads, lines)}


def served(case, pieces=1):
    body = split(case["body"].encode(), case["id"], pieces)
    return Fault(case["status"], body, headers={"content-type": case["content_type"]})


@pytest.mark.slow
@pytest.mark.parametrize(("pieces", "backend"), [(1, "asyncio"), (25, "trio")])
def test_every_exchange_gives_its_content_calls_or_error(exchanges, pieces, backend):
    async def check(server, case):
        llm, heard = server.script([served(case, pieces)]).llm(MODELS[case["api"]]), []
        if case["expect"].get("error"):
            with pytest.raises(ModelError, match="HTTP 400: This model does not support effort"):
                await llm.complete(HELLO)
            return
        reply = await llm.complete(HELLO, heard.append)
        assert outcome(reply) == case["expect"], case["id"]
        assert "".join(heard) == reply.content

    async def check_all(server):
        for case in exchanges.values():
            await check(server, case)

    with FakeServer() as server:
        anyio.run(check_all, server, backend=backend)
    assert len(server.requests) == len(exchanges)


def test_an_exchange_reads_the_same_wherever_it_is_split(exchanges):
    def read(api, pieces):
        heard = []
        reader = (ResponsesReader if api == "responses" else MessagesReader)(heard.append)
        for piece in pieces:
            reader.feed(piece)
        return reader.response(), heard

    for case in (case for case in exchanges.values() if case["status"] == 200):
        data = case["body"].encode()
        splits = [split(data, seed, 40) for seed in range(3)] + [[bytes([byte]) for byte in data]]
        assert [read(case["api"], pieces) for pieces in splits] == [read(case["api"], [data])] * 4, case["id"]


@pytest.mark.anyio
async def test_each_whole_reply_costs_what_the_price_table_makes_of_its_usage(exchanges):
    from genai_prices import extract_usage

    whole = [c for c in exchanges.values() if c["status"] == 200 and "json" in c["content_type"]]
    with FakeServer([served(case) for case in whole]) as server:
        for case in whole:
            reply = await server.llm(MODELS[case["api"]]).complete(HELLO)
            source = ("openai", "responses") if case["api"] == "responses" else ("anthropic", "default")
            theirs = extract_usage(json.loads(case["body"]), provider_id=source[0], api_flavor=source[1])
            assert (reply.input_tokens or 0) == theirs.usage.input_tokens, case["id"]
            assert reply.cache_read_tokens == (theirs.usage.cache_read_tokens or 0)
            assert (reply.cost or 0) == pytest.approx(float(theirs.calc_price().total_price)), case["id"]


def is_from_model(item):
    return item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call")


def text_in(content):
    return content if isinstance(content, str) else "".join(b.get("text") or json.dumps(b) for b in content)


def from_the_user(item):
    """A recorded item of the user's side, as the messages that a role would have."""
    if item.get("type") == "function_call_output":
        return [{"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}]
    if isinstance(item["content"], str):
        return [item]
    return [
        {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text_in(block["content"])}
        if block["type"] == "tool_result"
        else {"role": "user", "content": block["text"]}
        for block in item["content"]
    ]


def comparable(items):
    """Without what the API takes in either form, and what pydantic-ai alone sends."""
    has_reasoning = any(item.get("type") == "reasoning" for item in items)
    for item in (dict(item) for item in items if item.get("content") != ""):
        if item.get("type") == "message" and "id" not in item:
            del item["type"]
        if item.get("type") == "function_call":
            item["arguments"] = json.loads(item["arguments"])
            item["id"] = item.get("id") if has_reasoning else None
        if isinstance(item.get("content"), list):
            item["content"] = [
                (block["tool_use_id"], text_in(block["content"])) if block["type"] == "tool_result" else block
                for block in item["content"]
            ]
        # The cassettes store requests with plain quotation marks.
        yield json.loads(
            json.dumps(item, ensure_ascii=False).translate({0x2019: "'", 0x201C: '\\"', 0x201D: '\\"'})
        )


@pytest.mark.slow
@pytest.mark.anyio
async def test_each_recorded_history_is_what_we_would_have_sent(exchanges):
    """The model's turns are read from replies: the recorded one where there is one, else one made of the turn."""
    # Here pydantic-ai, unlike today, sent the item's id in place of the call's.
    stream = exchanges["responses-805131-1"]["request"]["input"]
    stream[1]["call_id"] = stream[2]["call_id"] = "call_kL0PCQV7M2WMoVX8V8OtYSAL"
    real_replies = 0
    with FakeServer() as server:
        for name, case in exchanges.items():
            llm, key = server.llm(MODELS[case["api"]]), "input" if case["api"] == "responses" else "messages"
            cassette, history, turns = name.rpartition("-")[0], [], 0
            for by_model, group in groupby(case["request"][key], is_from_model):
                items = list(group)
                if not by_model:
                    history += [message for item in items for message in from_the_user(item)]
                    continue
                earlier = exchanges.get(f"{cassette}-{turns}", case)
                if earlier is not case and "auto_load" not in json.dumps(items):  # a call that no model made
                    server.script([served(earlier)])
                    real_replies, turns = real_replies + 1, turns + 1
                else:
                    output = {"output": [{"type": "message"} | item for item in items]}
                    server.script([Fault(200, output if key == "input" else items[0])])
                reply = await llm.complete(HELLO)
                history.append(assistant_message(reply.content, reply.tool_calls, reply.echo))
            server.script(["ok"])
            await llm.complete(ModelRequest(json.loads(json.dumps(history, sort_keys=True))))
            sent = server.requests[-1].body[key]
            assert list(comparable(sent)) == list(comparable(case["request"][key])), name
    assert real_replies == 8
