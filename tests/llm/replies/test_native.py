"""The native protocol."""

import pytest

from rolecall.llm.replies import Calls, Final, Retry, Toolbox, read_native
from rolecall.model_types import ModelResponse, ToolCall
from tests.llm.replies.test_text import ARGS, CALL, OSLO, STEP
from tests.llm.replies.test_toolbox import TOOLS, outcome

TAG = f"<tool_call>{CALL}</tool_call>"


def read(content="", *calls, **fields):
    return read_native(ModelResponse(content, calls, **fields), TOOLS)


@pytest.mark.parametrize(
    "raw", ["{'city': 'Oslo'}", '{"city": "Oslo",}', '"{\\"city\\": \\"Oslo\\"}"', f"```json\n{ARGS}\n```"]
)
def test_sloppy_arguments_are_read(raw):
    assert read("", ToolCall("functions.Weather", id="a", raw=raw)).calls == (ToolCall(*OSLO, id="a"),)


def test_calls_that_cannot_run_come_back_untouched_and_in_order():
    calls = (
        ToolCall("weather", id="a", raw='{"city": "Os'),
        ToolCall("weather", id="b", raw=ARGS + ARGS),
        ToolCall("weather", id="c", raw="[1]"),
        ToolCall("now", id="d", raw=""),
        ToolCall("send_email", {"to": 3}, id="e"),
        ToolCall("finish", id="f"),
        ToolCall("weather", id="g"),
    )
    assert read("", *calls, finish_reason="length").calls == calls


@pytest.mark.parametrize("calls", [(), (ToolCall(*OSLO),)])
def test_prose_is_kept_without_markup_or_reasoning(calls):
    reading = read(f"<think>b</think>Checking.\n{TAG}", *calls, reasoning="a")
    assert reading == Calls("a\nb\nChecking.", (ToolCall(*OSLO),), "Checking.")


@pytest.mark.parametrize(
    "content",
    [
        f"Checking. {TAG}",
        f"我来查一下{TAG}",
        f"```json\n{CALL}\n```",
        f"```xml\n{TAG}\n```",
        "weather('Oslo')",
    ],
)
def test_a_call_left_in_the_content_is_a_call(content):
    assert outcome(read(content)) == [OSLO]


@pytest.mark.parametrize(
    "content",
    [
        '{"name": "weather", "temperature": 3}',
        '{"name": "now"}',
        '{"action": "search"}',
        '{"name": "Ada", "arguments": {}}',
        '{"answer": 42}',
        '{"name": "Ada", "age":',
        f"{CALL}\nThat is how a call looks.",
        f"A call looks like this:\n```json\n{CALL}\n```",
        f"Qwen writes:\n```\n{TAG}\n```",
        f"Qwen writes `{TAG}`",
        f"Qwen writes {TAG} to call a tool.",
        'Qwen writes <tool_call>{"name": "f", "arguments": {...}}</tool_call> to call a tool.',
        "<tool_call> is the tag that Qwen uses.",
        "The tag is <tool_call>",
        f"> {TAG}",
        f"ReAct looks like this:\n```\n{STEP}\n```",
        "Minutes\nAction: Search\nOwner: Ada",
        "Minutes\nAction: Search (Ada, by Friday)\nDue: soon",
        "Action: call the plumber",
        "search(query) finds pages.",
        'search("cats") finds pages about cats.',
        "print('hello')",
        "```python\ndef now():\n    return 1\n```",
        "Answer: 42",
        "Thought: a noun.",
        "First line\nFinal Answer: 42",
    ],
)
def test_an_ordinary_answer_is_left_as_it_is(content):
    assert read(f" {content}\n") == Final("", content)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "<think>Hm.</think>",
        "Final Answer:",
        "<tool_call>",
        TAG[:40],
        f"Checking. {TAG[:40]}",
        CALL[:-3],
        '[weather(city="Os',
        STEP[:-3],
        TAG.replace("weather", "send_email"),
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>wea",
    ],
)
def test_broken_markup_and_silence_are_asked_again(content):
    assert outcome(read(content, reasoning="Hm.")) is Retry


def test_a_leading_answer_label_is_dropped():
    assert read("Thought: Easy.\nFinal Answer: 42") == Final("Easy.", "42")
    assert read(f"最终答案：这样写\n{STEP}") == Final("", f"这样写\n{STEP}")


def test_a_plain_answer_that_was_cut_off_is_still_the_answer():
    assert read("It is", finish_reason="length") == Final("", "It is")


def test_markup_is_not_an_answer_even_with_no_tools():
    assert "no tools" in read_native(ModelResponse(TAG), Toolbox({})).reason
