"""How servers differ: in what they send, and in what they take."""

import json
import re

import pytest

from rolecall.errors import ContextOverflow, ModelError, ModelSlip, ToolsRejected
from rolecall.model_types import ModelRequest, ModelResponse, ToolCall, assistant_message
from rolecall.testing.server import FakeServer, Fault

pytestmark = pytest.mark.anyio

TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


def user(content):
    return {"role": "user", "content": content}


def result(call_id, content="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def ask(*messages, **fields):
    return ModelRequest(list(messages or [user("hi")]), **fields)


def whole(finish="stop", usage=None, **message):
    return Fault(200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage})


def stream(*deltas, end="\n\n"):
    chunks = [{"choices": []}, *({"choices": [{"delta": delta}]} for delta in deltas)]
    chunks += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": [{"finish_reason": None}]}]
    data = "".join(f"data:{json.dumps(chunk)}{end}" for chunk in chunks).encode()
    return Fault(200, [data[at : at + 7] for at in range(0, len(data), 7)])


def wire_call(name=None, arguments=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


def refusal(message, status=400, **more):
    return Fault(status, {"error": {"message": message, **more}})


@pytest.mark.parametrize(
    ("arguments", "args", "raw"),
    [
        ('{"a": "北京"}', {"a": "北京"}, None),
        ({"a": 1}, {"a": 1}, None),
        ("", {}, None),
        (None, {}, None),
        (json.dumps('{"a": 1}'), {"a": 1}, None),
        ('{"a": "cut', {}, '{"a": "cut'),
        ("{'a': 1}", {}, "{'a': 1}"),
        ('{"a": NaN}', {}, '{"a": NaN}'),
        ([1], {}, "[1]"),
        ("[" * 5000, {}, "[" * 5000),
    ],
    ids=range(10),
)
async def test_arguments_are_an_object_or_stay_raw(server, arguments, args, raw):
    server.script([whole(tool_calls=[wire_call("f", arguments, id="x")])])
    assert (await server.llm().complete(ask())).tool_calls == (ToolCall("f", args, "x", raw),)


async def test_a_call_cut_off_after_its_name_is_not_one_without_arguments(server):
    server.script([whole("length", tool_calls=[wire_call("f", "", id="x")])])
    assert (await server.llm().complete(ask())).tool_calls[0].raw == ""


async def test_missing_and_repeated_ids_are_replaced_by_nine_letters_or_digits(server):
    server.script([whole(tool_calls=[wire_call("f", "{}", id=each) for each in ("same", "same", "", None)])])
    first, *made = [call.id for call in (await server.llm().complete(ask())).tool_calls]
    assert first == "same"
    assert len({each for each in made if re.fullmatch("[a-zA-Z0-9]{9}", each)}) == 3


A, B = '{"n": 1}', '{"n": 2}'
TWO_CALLS = {
    "no index": [wire_call("f", A[:3], id="a"), wire_call(None, A[3:]), wire_call("f", B, id="b")],
    "no index and no id": [wire_call("f", A, id=""), wire_call("f", B, id="")],
    "always index 0": [wire_call("f", A, id="a", index=0), wire_call("f", B, id="b", index=0)],
    "one id for both": [wire_call("f", A, id="a", index=0), wire_call("f", B, id="a", index=1)],
    "blank ids and names later, interleaved": [
        wire_call("f", "", id="a", index=0),
        wire_call("f", B[:3], id="b", index=1),
        wire_call("", A, id="", index=0),
        wire_call("", B[3:], id="", index=1),
    ],
    "name and id on every piece": [
        wire_call("f", A[:3], id="a", index=0),
        wire_call("f", A[3:], id="a", index=0),
        wire_call("f", B, id="b", index=1),
    ],
    "a new id on every piece": [
        wire_call("f", A[:3], id="a", index=0),
        wire_call(None, A[3:], id="b", index=0),
        wire_call("f", B, id="c", index=1),
    ],
}


@pytest.mark.parametrize("kind", TWO_CALLS)
async def test_streamed_calls_are_put_together(server, kind):
    server.script([stream(*({"tool_calls": [piece]} for piece in TWO_CALLS[kind]))])
    calls = (await server.llm().complete(ask(), lambda text: None)).tool_calls
    assert [(call.name, call.args) for call in calls] == [("f", {"n": 1}), ("f", {"n": 2})]
    assert calls[0].id != calls[1].id


@pytest.mark.parametrize("end", ["\n\n", "\r\n\r\n", "\r\r", "\n", "\n: keep-alive\n\n"])
async def test_a_stream_keeps_characters_whole_whatever_its_line_ends(server, end):
    server.script([stream({"content": "你好\u2028"}, {"content": "\ud83d"}, {"content": "\ude00"}, end=end)])
    heard = []
    reply = await server.llm().complete(ask(), heard.append)
    assert reply.content == "".join(heard) == "你好\u2028😀"
    assert (reply.input_tokens, reply.output_tokens, reply.cost) == (None, None, None)


async def test_thinking_that_only_the_total_counts_is_output(server):
    server.script(
        [whole(content="x", usage={"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109})]
    )
    assert (await server.llm().complete(ask())).output_tokens == 74


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_and_signatures_go_back_only_to_the_server_that_sent_them(server, field):
    signature = {"google": {"thought_signature": "abc"}}
    details = [
        {"type": "reasoning.text", "index": 0, **more}
        for more in ({"text": "h"}, {"text": "m", "signature": "s"})
    ]
    calls = [wire_call("f", A, id="a", extra_content=signature), wire_call("g", B, id="b")]
    deltas = [{field: each["text"], "reasoning_details": [each]} for each in details]
    server.script([stream(*deltas, {"tool_calls": calls}), "ok", "ok"])
    llm = server.llm()
    reply = await llm.complete(ask())
    assert reply.reasoning == "hm"
    echo = json.loads(json.dumps(reply.echo))

    for kept in ([ToolCall("renamed", {}, "a"), reply.tool_calls[1]], [reply.tool_calls[1]]):
        again = ask(user("hi"), assistant_message("", kept, echo), *(result(c.id) for c in kept), memo={})
        await llm.complete(again)
        sent = server.requests[-1].messages[1]
        assert sent[field] == "hm"
        assert sent["reasoning_details"] == [
            {"type": "reasoning.text", "index": 0, "text": "hm", "signature": "s"}
        ]
        assert [call.get("extra_content") for call in sent["tool_calls"]] == [signature, None][: len(kept)]

    with FakeServer(["ok"]) as other:
        await other.llm().complete(again)
    assert other.requests[0].messages[1] == assistant_message("", kept) | {
        "tool_calls": [{"id": "b", "type": "function", "function": {"name": "g", "arguments": '{"n":2}'}}]
    }


async def test_an_echo_stored_in_format_1_is_sent_back(server):
    stored = (
        '{"v": 1, "origin": "URL", "fields": {"reasoning_content": "hm"},'
        ' "calls": [{"id": "a", "fields": {"extra_content": {"k": 1}}}]}'
    )
    echo = json.loads(stored.replace("URL", server.url))
    await (
        server.script(["ok"])
        .llm()
        .complete(ask(user("hi"), assistant_message("", [ToolCall("f", id="a")], echo)))
    )
    sent = server.requests[0].messages[1]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == ("hm", {"k": 1})


async def test_a_history_is_put_in_the_order_that_strict_servers_want(server):
    calls = [wire_call("f", "", id="a"), wire_call("f", '{"cut', id="b")]
    history = [
        {"role": "system", "content": "one"},
        {"role": "system", "content": "two"},
        user("hi") | {"name": "Mr Li"},
        {"role": "system", "content": "late"},
        {"role": "assistant", "content": "so"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        result("a"),
        user([IMAGE]),
        result("lost"),
        {"role": "assistant", "content": "end \ud83d"},
    ]
    before = json.dumps(history)
    await server.script(["ok"]).llm().complete(ask(*history))
    mended = [{"id": each, "type": "function", "function": {"name": "f", "arguments": "{}"}} for each in "ab"]
    assert server.requests[0].body == {
        "model": "scripted",
        "messages": [
            {"role": "system", "content": "one\n\ntwo"},
            user("Mr Li: hi\n\nlate"),
            {"role": "assistant", "content": "so", "tool_calls": mended},
            result("a"),
            result("b", "This call has no result."),
            user([IMAGE, {"type": "text", "text": "Tool result:\ndone"}]),
            {"role": "assistant", "content": "end ?"},
            user("Continue."),
        ],
    }
    assert json.dumps(history) == before


FOREIGN = [
    {"role": "system", "content": "rules"},
    user("hi"),
    assistant_message("", [ToolCall("f", {}, "call_from_elsewhere")]),
    result("call_from_elsewhere"),
    user("reminder"),
]
# What a server says, and what it takes.
REFUSALS = [
    (
        refusal(
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", param="max_tokens"
        ),
        lambda body: body.get("max_completion_tokens") == 90_000 and "max_tokens" not in body,
    ),
    (
        refusal("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        lambda body: body["max_tokens"] == 8192,
    ),
    (refusal("max_tokens is too large for model-20250219"), lambda body: "max_tokens" not in body),
    (
        refusal("The maximum context length is 8192 tokens. You requested 90020 (90000 in the completion)"),
        lambda body: "max_tokens" not in body,
    ),
    (
        refusal("'temperature' does not support 0.2 with this model.", code="unsupported_value"),
        lambda body: "temperature" not in body and "stop" in body,
    ),
    (refusal("Unsupported parameter: 'stop'", param="stop"), lambda body: "stop" not in body),
    (
        Fault(
            422,
            {
                "message": {
                    "detail": [
                        {
                            "loc": ["body", "seed"],
                            "msg": "Extra inputs are not permitted",
                            "input": "temperature",
                        }
                    ]
                }
            },
        ),
        lambda body: "seed" not in body and "temperature" in body,
    ),
    (
        refusal("parameter.enable_thinking must be set to false for non-streaming calls"),
        lambda body: body.get("stream"),
    ),
    (
        refusal("System role not supported", 500),
        lambda body: body["messages"][0] == user("rules\n\nhi"),
    ),
    (
        refusal("Unexpected role 'user' after role 'tool'"),
        lambda body: body["messages"][-1] == result("call_from_elsewhere", "done\n\nreminder"),
    ),
    (
        refusal("Tool call id was call_from_elsewhere but must be a-z, A-Z, 0-9, with a length of 9."),
        lambda body: (
            len(sent := body["messages"][2]["tool_calls"][0]["id"]) == 9
            and body["messages"][3] == result(sent)
        ),
    ),
    (
        refusal("Missing `reasoning_content` field in the assistant message at message index 2."),
        lambda body: "reasoning_content" in body["messages"][2],
    ),
    (
        Fault(400, [{"error": {"code": 400, "message": "Function call is missing a thought_signature"}}]),
        lambda body: "extra_content" in body["messages"][2]["tool_calls"][0],
    ),
]


@pytest.mark.parametrize(("refused", "takes"), REFUSALS)
async def test_what_a_server_rejects_is_adapted_once_and_remembered(server, refused, takes):
    server.script(lambda request: "ok" if takes(request.body) else refused)
    llm = server.llm(temperature=0.2, extra_body={"seed": 1}, max_retries=0)
    request = ask(*FOREIGN, stop=["\nObservation:"], max_tokens=90_000, tools=TOOLS, memo={})
    assert [(await llm.complete(request)).content for _ in range(2)] == ["ok", "ok"]
    assert len(server.requests) == 3


async def test_reasoning_is_kept_from_a_server_that_sends_it_but_rejects_it(server):
    llm = server.script(
        [ModelResponse("a", reasoning="hm"), refusal("property 'reasoning_content' is unsupported"), "ok"]
    ).llm()
    reply = await llm.complete(ask())
    await llm.complete(ask(user("hi"), assistant_message("a", echo=reply.echo), user("more")))
    assert ["reasoning_content" in request.messages[1] for request in server.requests[1:]] == [True, False]


async def test_a_requests_temperature_overrides_the_models_own(server):
    llm = server.script(["ok"] * 2).llm(temperature=0.7)
    await llm.complete(ask(temperature=0))
    await llm.complete(ask())
    assert [request.body["temperature"] for request in server.requests] == [0, 0.7]


FORCE_F = {"type": "function", "function": {"name": "f"}}


@pytest.mark.parametrize(
    ("choice", "sent"),
    [("auto", "auto"), ("none", "none"), ("required", "required"), ("f", FORCE_F), (FORCE_F, FORCE_F)],
)
async def test_a_tool_choice_is_sent_only_along_with_tools(server, choice, sent):
    llm = server.script(["ok"] * 3).llm()
    for request in (ask(tools=TOOLS, tool_choice=choice), ask(tool_choice=choice), ask(tools=TOOLS)):
        await llm.complete(request)
    assert [request.body.get("tool_choice", "unsent") for request in server.requests] == [
        sent,
        "unsent",
        "unsent",
    ]


@pytest.mark.parametrize("name", ["temperature", "tool_choice"])
async def test_a_rejected_temperature_or_tool_choice_is_left_out_from_then_on(server, name):
    llm = server.script([refusal(f"This model does not support {name}"), "ok", "ok"]).llm(max_retries=0)
    for _ in range(2):
        await llm.complete(ask(tools=TOOLS, tool_choice="required", temperature=0.2))
    every = {"tools", "tool_choice", "temperature"}
    assert [every & request.body.keys() for request in server.requests] == [
        every,
        every - {name},
        every - {name},
    ]


async def test_a_change_that_did_not_help_is_forgotten(server):
    llm = server.script([refusal("invalid temperature")] * 2 + ["ok"]).llm(temperature=0)
    with pytest.raises(ModelError, match="invalid temperature"):
        await llm.complete(ask())
    await llm.complete(ask())
    assert [request.body.get("temperature") for request in server.requests] == [0, None, 0]


async def test_a_plain_word_in_an_error_drops_no_parameter(server):
    llm = server.script([refusal("The provider had to stop: invalid prompt")]).llm(
        extra_body={"provider": {}}
    )
    with pytest.raises(ModelError, match="had to stop"):
        await llm.complete(ask(stop=["x"]))
    assert len(server.requests) == 1


async def test_a_server_that_will_not_stream_still_feeds_the_listener(server):
    server.script(
        [refusal("Unknown parameter: stream_options"), refusal("'stream' is not supported"), "all of it"]
    )
    heard = []
    await server.llm().complete(ask(), heard.append)
    assert heard == ["all of it"]
    assert [sorted(request.body)[2:] for request in server.requests] == [
        ["stream", "stream_options"],
        ["stream"],
        [],
    ]


@pytest.mark.parametrize(
    ("own", "budget", "sent"), [(None, None, None), (50, 20, 20), (50, 90, 50), (None, 9, 9)]
)
async def test_the_reply_limit_is_the_smaller_of_the_users_and_the_budgets(server, own, budget, sent):
    await server.script(["ok"]).llm(max_tokens=own).complete(ask(max_tokens=budget))
    assert server.requests[0].max_tokens == sent


def formats(server):
    return [request.body.get("response_format", {}).get("type") for request in server.requests]


async def test_json_mode_steps_down_to_the_prompt_alone(server):
    llm = server.script([refusal("This response_format type is unavailable now")] * 2 + ["{}"] * 2).llm()
    for _ in range(2):
        await llm.complete(ask(output_schema=SCHEMA))
    assert formats(server) == ["json_schema", "json_object", None, None]
    assert server.requests[0].output_schema == SCHEMA


async def test_one_rejected_schema_does_not_turn_off_schemas_and_tools_go_without_one(server):
    llm = server.script([refusal("Invalid schema for response_format 'output'"), "[]", "{}", "{}"]).llm()
    await llm.complete(ask(output_schema={"type": "array"}))
    await llm.complete(ask(output_schema=SCHEMA))
    await llm.complete(ask(output_schema=SCHEMA, tools=TOOLS))
    assert formats(server) == ["json_schema", None, "json_schema", None]


async def test_stop_words_that_end_a_reply_too_soon_are_left_out(server):
    llm = server.script([Fault("empty"), "a", ModelResponse(reasoning="hm"), "b"]).llm()
    replies = [await llm.complete(ask(stop=["Observation:"])) for _ in range(3)]
    assert [reply.content for reply in replies] == ["a", "", "b"]
    assert [bool(request.stop) for request in server.requests] == [True, False, True, False]


async def test_a_piece_of_the_stop_word_is_dropped(server):
    reply = await server.script(["Action: now\nObserv"]).llm().complete(ask(stop=["\nObservation:"]))
    assert reply.content == "Action: now"


@pytest.mark.parametrize(
    "refused",
    [
        refusal("tools param requires --jinja flag", 500),
        refusal("Unsupported param: tools", 500),
        refusal("registry.ollama.ai/library/gemma:2b does not support tools"),
        refusal('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
        refusal("No endpoints found that support tool use.", 404),
        refusal("deepseek-reasoner does not support Function Calling"),
        refusal("`tool calling` is not supported with this model"),
        refusal("Unrecognized request argument supplied: tools"),
    ],
)
async def test_a_server_that_rejects_tools_is_not_asked_twice(server, refused):
    llm = server.script([refused, "ok"]).llm()
    for _ in range(2):
        with pytest.raises(ToolsRejected):
            await llm.complete(ask(tools=TOOLS))
    assert (await llm.complete(ask())).content == "ok"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("refused", "error", "window"),
    [
        (refusal("too much", code="context_length_exceeded"), ContextOverflow, None),
        (
            refusal(
                "Provider returned error", 200, code=400, metadata={"raw": "maximum context length (8192)"}
            ),
            ContextOverflow,
            8192,
        ),
        (
            refusal("The input token count (9) exceeds the maximum number of tokens allowed"),
            ContextOverflow,
            None,
        ),
        (refusal("Please reduce the length of the messages or completion."), ContextOverflow, None),
        (
            refusal("request (5021 tokens) exceeds the available context size (4096 tokens)"),
            ContextOverflow,
            4096,
        ),
        (refusal("Range of input length should be [1, 30720]"), ContextOverflow, 30720),
        (refusal("prompt is too long: 210000 tokens > 200000 maximum"), ContextOverflow, None),
        (refusal("Rate limit reached: reduce the length of the messages", 413), ModelError, None),
        (refusal("Failed to call a function", code="tool_use_failed"), ModelSlip, None),
        (refusal("Invalid schema for function 'f': unsupported type in tools[0]"), ModelError, None),
    ],
)
async def test_errors_that_the_caller_can_cure_have_their_own_type(server, refused, error, window):
    llm = server.script([refused]).llm(max_retries=0)
    with pytest.raises(ModelError) as caught:
        await llm.complete(ask(tools=TOOLS))
    assert (caught.type, llm.context_window) == (error, window)


async def test_a_model_without_eyes_says_so_at_once(server):
    server.script([refusal("image input is not supported - hint: you may need to provide the mmproj", 500)])
    with pytest.raises(ModelError, match="Use one that takes images"):
        await server.llm().complete(ask(user([IMAGE])))
    assert len(server.requests) == 1
