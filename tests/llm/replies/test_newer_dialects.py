"""Gemma 4, Kimi K3, MiniMax M3 and gpt-oss, in the forms that servers' own parsers read. Model-written."""

import pytest

from rolecall import Role, run_sync
from rolecall.llm.replies import Retry, Toolbox, read_native, read_text, split_thinking
from rolecall.model_types import ModelResponse
from rolecall.testing import ScriptedLLM
from tests.llm.replies.test_toolbox import outcome

STOP = {"type": "object", "properties": {"zip": {"type": "string"}, "nights": {"type": "integer"}}}
PARAMETERS = {
    "note": {"type": "string"},
    "stops": {"type": "array", "items": STOP},
    "tags": {"type": "array"},
}
TOOLS = Toolbox({"trip": {"properties": PARAMETERS, "required": ["note"]}})
NOTE = 'a "b" {c}, <think>d</think> \\n\n<b>e</b>'
ARGS = {"note": NOTE, "stops": [{"zip": "018", "nights": 2}], "tags": []}
M3, Q = "]<]minimax[>[", '<|"|>'


def tag(name, inner):
    return f"{M3}<{name}>{inner}{M3}</{name}>"


def kimi(name, attributes, inner):
    return f"<|open|>{name}{attributes}<|sep|>{inner}<|close|>{name}<|sep|>"


STOPS = tag("stops", tag("item", tag("zip", "018") + tag("nights", "2")))
KIMI_ARGUMENTS = (
    kimi("argument", ' key="note" type="string"', NOTE)
    + kimi("argument", ' key="stops" type="array"', '[{"zip": "018", "nights": 2}]')
    + kimi("argument", ' key="tags" type="array"', "[]")
)
# Each is one call, and what goes around one or several.
DIALECTS = {
    "Gemma": (
        f"<|tool_call>call:trip{{note:{Q}{NOTE}{Q},stops:[{{zip:{Q}018{Q},nights:2}}],tags:[]}}<tool_call|>",
        "{}",
    ),
    "Kimi": (
        kimi("call", ' tool="trip" index="1"', KIMI_ARGUMENTS),
        kimi("tools", "", "{}") + "<|close|>message<|sep|>",
    ),
    "MiniMax": (
        f'{M3}<invoke name="trip">{tag("note", NOTE)}{STOPS}{tag("tags", "")}{M3}</invoke>\n',
        tag("tool_call", "\n{}"),
    ),
}


def both(reply):
    native, text = outcome(read_native(ModelResponse(reply), TOOLS)), outcome(read_text(reply, TOOLS))
    assert native == text
    return native


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("before", ["", "I will book it.", "<mm:think>Hm.</mm:think>"])
def test_calls_keep_their_nested_arguments(name, before):
    one, around = DIALECTS[name]
    assert both(before + around.format(one)) == [("trip", ARGS)]
    assert both(before + around.format(one * 2)) == [("trip", ARGS)] * 2


@pytest.mark.parametrize("name", DIALECTS)
def test_a_call_that_is_cut_off_never_runs_in_part(name):
    one, around = DIALECTS[name]
    reply = around.format(one)
    for end in range(reply.index("trip"), len(reply)):
        assert both(reply[:end]) in (Retry, [("trip", ARGS)]), reply[:end]


@pytest.mark.parametrize(
    "reply",
    [
        '<|tool_call>call:trip{"note": "Oslo"}<tool_call|><|tool_response>',
        kimi("response", "", "Booking.")
        + kimi("tools", "", kimi("call", ' tool="trip"', kimi("json", ' type="object"', '{"note": "Oslo"}'))),
        f'{M3}<tool_call>{M3}<invoke name="trip">{M3}<note>Oslo</note>{M3}</invoke>{M3}</tool_call>',
        ' to=functions.trip<|channel|>commentary<|message|>{"note":"Oslo"}<|call|>',
        'to=functions.trip<|channel|>commentary <|constrain|>json<|message|>{"note":"Oslo"}',
    ],
)
def test_their_other_spellings_are_read(reply):
    assert both(reply) == [("trip", {"note": "Oslo"})]


def test_an_object_that_is_left_open_does_not_swallow_the_next_call():
    one = f"<|tool_call>call:trip{{note:{Q}Oslo{Q}"
    assert both(one + "<tool_call|>" + one + "}}<tool_call|>") is Retry


@pytest.mark.parametrize(
    "reply",
    [
        "<thought>I am the wolf.</thought>Wet.",
        "<|channel>thought\nI am the wolf.<channel|>Wet.",
        "<mm:think>I am the wolf.</mm:think>Wet.",
        "I am the wolf.</mm:think>Wet.",
        "<|START_THINKING|>I am the wolf.<|END_THINKING|><|START_RESPONSE|>Wet.<|END_RESPONSE|>",
        "I am the wolf.<|close|>think<|sep|>" + kimi("response", "", "Wet."),
    ],
)
def test_newer_thinking_tags_stay_out_of_the_answer(reply):
    assert split_thinking(reply) == ("I am the wolf.", "Wet.")
    assert run_sync(Role(), "Oslo?", llm=ScriptedLLM([reply])).answer == "Wet."


@pytest.mark.parametrize(
    "answer",
    [
        "Gemma writes `<|tool_call>call:trip{}`.",
        "Use <thought> tags.",
        "It ends in `<|end_of_msg|>`.",
        "Set to=Oslo.",
    ],
)
def test_a_mention_of_their_markup_is_an_answer(answer):
    assert outcome(read_native(ModelResponse(answer), TOOLS)) == answer
