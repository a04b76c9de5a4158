"""What holds for any text and any arguments."""

import contextlib
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from rolecall.llm.replies import Calls, Retry, Toolbox, json_values, read_json, read_native, read_text
from rolecall.model_types import ModelResponse, ToolCall
from tests.llm.replies.test_toolbox import TOOLS, outcome

PIECES = [
    *"{}[]()（）【】\"'“”`,:=\\ \n\r\0\ud800",
    *(
        "Action: ",
        "\nAction: ",
        "\nAction Input: ",
        "\nFinal Answer: ",
        "\nObservation: ",
        "Thought: ",
        "行动：",
    ),
    *("search", "weather", "typed", "now", "Finish", "city", "None", "1", "```", "```json\n", '"""', "PAUSE"),
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<function=", ">", "[TOOL_CALLS]", "[ARGS]"),
    *('{"name": "search", "arguments": ', '{"action": ', "<|im_end|>", "<|channel|>analysis<|message|>"),
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)
STORE = Toolbox({"store": {"properties": {"text": {"type": "string"}, "value": {}}, "required": ["text"]}})
QUICK = settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])


def dump(value):
    return json.dumps(value, ensure_ascii=False)


def named(args):
    return {"name": "store", "arguments": args}


def keywords(args):
    return ", ".join(f"{key}={value!r}" for key, value in args.items())


def tagged(template, args):
    return "".join(
        template.format(key, value if key == "text" else dump(value)) for key, value in args.items()
    )


DIALECTS = {
    "labels": lambda a: f"Thought: Go.\nAction: store\nAction Input: {json.dumps(a, indent=2)}",
    "Chinese": lambda a: f"行动：store\n输入：{a!r}",
    "colon": lambda a: f"Action: store: {dump(a)}\nPAUSE",
    "brackets": lambda a: f"Action: store({keywords(a)})",
    "positional": lambda a: f"Action: store[{a['text']!r}, {a['value']!r}]",
    "fenced": lambda a: f"Action:\n```json\n{dump({'action': 'store', 'action_input': a})}\n```",
    "JSON": lambda a: dump(named(a)),
    "pythonic": lambda a: f"[store({keywords(a)})]",
    "tag": lambda a: f"<tool_call>{dump(named(a))}</tool_call>",
    "encoded twice": lambda a: f"<tool_call>{dump(named(dump(a)))}</tool_call>",
    "Mistral": lambda a: f"[TOOL_CALLS]store[ARGS]{dump(a)}",
    "DeepSeek": lambda a: f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>store\n```json\n{dump(a)}\n```",
    "Kimi": lambda a: f"<|tool_call_begin|>functions.store:0<|tool_call_argument_begin|>{dump(a)}",
    "harmony": lambda a: f"<|channel|>commentary to=functions.store<|message|>{dump(a)}<|call|>",
    "Qwen": lambda a: "<function=store>" + tagged("<parameter={}>\n{}\n</parameter>", a) + "</function>",
    "GLM": lambda a: (
        "<tool_call>store" + tagged("<arg_key>{}</arg_key><arg_value>{}</arg_value>", a) + "</tool_call>"
    ),
}


@pytest.mark.slow
@QUICK
@given(TEXT, VALUES)
def test_any_arguments_survive_every_dialect(text, value):
    args = {"text": text, "value": value}
    for name, write in DIALECTS.items():
        reply = write(args)
        assert outcome(read_text(reply, STORE)) == [("store", args)], name
        assert outcome(read_native(ModelResponse(reply), STORE)) == [("store", args)], name


@pytest.mark.slow
@QUICK
@given(st.lists(VALUES, max_size=2), st.sampled_from([dump, repr]))
def test_any_json_is_read_whole_or_not_at_all(value, write):
    text = write({"a": value})
    assert read_json(text) == read_json(f"Here:\n```json\n{text}\n```") == {"a": value}
    for end in range(len(text)):
        with pytest.raises(ValueError):
            read_json(text[:end])


@pytest.mark.slow
@settings(QUICK, max_examples=500)
@given(TEXT, st.sampled_from(["stop", "length"]))
@example("Action: typed(" + "[" * 5000, "stop")
@example("<tool_call>" + '{"function": ' * 900 + "1" + "}" * 900, "stop")
@example("Action: typed(count=" + "9" * 5000 + ")", "stop")
def test_the_readers_never_raise(text, finish_reason):
    for tools in (TOOLS, Toolbox({})):
        for reading in (
            read_text(text, tools, finish_reason=finish_reason, language="zh"),
            read_native(ModelResponse(text, finish_reason=finish_reason), tools),
            read_native(ModelResponse(text, [ToolCall(text, raw=text)]), tools),
        ):
            if isinstance(reading, Calls):
                assert reading.calls and json.dumps([call.args for call in reading.calls], allow_nan=False)
            else:
                assert reading.reason if isinstance(reading, Retry) else reading.text
    for read in (read_json, lambda text: list(json_values(text))):
        with contextlib.suppress(ValueError):
            read(text)
