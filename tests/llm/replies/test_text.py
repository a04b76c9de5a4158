"""The text protocol, on variants of each kind of reply."""

import pytest

from rolecall.llm.replies import Calls, Final, Retry, Toolbox, read_text, split_thinking
from rolecall.model_types import ToolCall
from tests.llm.replies.test_toolbox import TOOLS, outcome

OSLO = ("weather", {"city": "Oslo"})
NOW = ("now", {})
ARGS = '{"city": "Oslo"}'
CALL = f'{{"name": "weather", "arguments": {ARGS}}}'
STEP = f"Action: weather\nAction Input: {ARGS}"


@pytest.mark.parametrize(
    "reply",
    [
        "行动：weather（“Oslo”）",
        "动作: weather【Oslo】",
        "行动1：weather\n行动输入1：｛“city”：“Oslo”｝",
        "【行动】weather\n【输入】「Oslo」",
        "思考：查一下。行动：weather，输入：Oslo",
        f"Thought: Check it. Action: weather Action Input: {ARGS}",
        f"1. Thought: Check.\n2. Action: weather\n3. Action Input: {ARGS}",
        f"- **Action**: **weather**\n- **Action Input**: {ARGS}",
        "**Action: weather**\n**Action Input:** Oslo",
        "**Action: weather(Oslo)**",
        f"## Action\nweather\n## Action Input\n{ARGS}",
        "```\nThought: Check.\nAction: weather\nAction Input: Oslo\n```",
        f"\ufeffaction: [weather]\naction_input: {ARGS} (the capital)",
        f"Action: weather (for the trip)\nAction Input: {ARGS}",
        f"Action: Use the weather tool.\nAction Input: {ARGS}",
        f"Action: weather {ARGS}",
        f"Action: weather\n```json\n{ARGS}\n```",
        f"Action: weather({ARGS})",
        f"Action: weather: {ARGS}\nPAUSE",
        "Action: weather: Oslo PAUSE",
        "Action: `weather('Oslo')`",
        "Action: weather(city=Oslo)",
        'Action: weather(\n  city="Oslo",\n)',
        "Action: weather(Oslo).\nI will wait for the result.",
        "Action:\n```python\nweather(city='Oslo')\n```",
        'Action: weather\nAction Input: city="Oslo"',
        "Action: weather\nAction Input:\ncity: Oslo",
        'Action: weather\nAction Input: {city: "Oslo" // the capital\n}',
        'Action: weather\nAction Input: "{\\"city\\": \\"Oslo\\"}"',
        "Action: weather\nAction Input: `Oslo`",
        'Action: weather\nAction Input: ["Oslo"]',
        'Action: weather\nAction Input: weather(city="Oslo")',
        f'Action: weather\nAction Input: {{"arguments": {ARGS}}}',
        "Action: weather\nAction Input: Oslo Observation: rain",
        f"Action: weather\nAction Input: {CALL}",
        f"{STEP}\nFinal Answer: It is sunny.",
        f"{STEP}\nAction: Finish[It is sunny.]",
        f"{STEP}\nObservation: rain\nAction: send_email",
        f"Action: {CALL}",
        'Action: {"tool": "weather", "city": "Oslo"}',
        '{"thought": "Check.", "action": "weather", "action_input": "Oslo"}',
        f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
        f"I will call: {CALL}",
        f"Checking. <tool_call>{CALL}",
        f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
        f"<tool_call>{CALL}</tool_call>\n<tool_response>rain</tool_response>\n<tool_call>{CALL}</tool_call>",
        f"<tool_call>{CALL}</tool_call> I will wait.",
        "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0"
        f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
        "<|channel|>analysis<|message|>Action: now<|end|><|start|>assistant"
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{ARGS}<|call|>",
        f"<|start|>assistant to=functions.weather<|channel|>commentary json<|message|>{ARGS}",
        '<minimax:tool_call><invoke name="weather"><parameter name="city">Oslo</parameter></invoke>',
        f"<function=weather>{ARGS}</function>",
        f"[TOOL_CALLS] weather{ARGS}",
        '<|python_start|>[weather(city="Oslo")]<|python_end|>',
        'weather(city="Oslo")',
        f"Thought: I could write `<tool_call>` or <tool_call> tags, or Action: now.\n{STEP}",
        f"Thought: Hm. <think>\nAction: now\n</think>\n{STEP}",
        f"Action: now\nor not.</think>{STEP}",
    ],
)
def test_one_call_can_be_written_in_many_ways(reply):
    assert outcome(read_text(reply, TOOLS)) == [OSLO]


@pytest.mark.parametrize(
    ("reply", "values"),
    [
        ("Action: search(Paris, France)", ["Paris, France"]),
        ("Action: search(what's a :) face)", ["what's a :) face"]),
        ('Action: search("tea" OR "coffee")', ['"tea" OR "coffee"']),
        ("Action: search[Dune [novel]]", ["Dune [novel]"]),
        ("Action: search(site:example.org cats)", ["site:example.org cats"]),
        ('Action: search(intitle:"cats")', ['intitle:"cats"']),
        ("Action: search('90s music)", ["'90s music"]),
        ("Action: search: https://example.org/a", ["https://example.org/a"]),
        ("Action: calculate(3.10)", ["3.10"]),
        ("Action: calculate(expression=(1+2)*3)", ["(1+2)*3"]),
        ("Action: calculate\nAction Input: 42", ["42"]),
        ("Action: calculate\nAction Input:\n```\n1 +\n\n2\n```", ["1 +\n\n2"]),
        ("Action: weather('Oslo', 'Monday')", ["Oslo", "Monday"]),
        ('Action: weather\nAction Input: "Oslo", "Monday"', ["Oslo", "Monday"]),
        ("Action: weather(city=Paris, France, date=Monday)", ["Paris, France", "Monday"]),
        ("Action: write\\_file(a.txt, hello)", ["a.txt", "hello"]),
        ('Action: write_file("a", content="""x\nAction: now\n"y" """)', ["a", 'x\nAction: now\n"y" ']),
        (
            'Action: write_file\nInput: {"path": "a", "content": "x\nObservation: y\n</think>\nAnswer: z"}',
            ["a", "x\nObservation: y\n</think>\nAnswer: z"],
        ),
        (r'Action: write_file: {"path": "C:\temp\data", "content": "\d+"}', [r"C:\temp\data", r"\d+"]),
    ],
)
def test_arguments_arrive_as_they_were_meant(reply, values):
    [(_, args)] = outcome(read_text(reply, TOOLS))
    assert list(args.values()) == values


@pytest.mark.parametrize(
    "reply",
    [
        "Action: now()\nAction: weather[Oslo]",
        "Action: now(), weather(Oslo)",
        "Action 1: now\nAction Input 1:\nThought: And the sky.\nAction 2: weather\nAction Input 2: Oslo",
        "Action: [now(), weather('Oslo')]",
        f'[TOOL_CALLS][{{"name": "now"}}, {CALL}]',
        f"[TOOL_CALLS]now[ARGS]{{}}[TOOL_CALLS]weather[ARGS]{ARGS}",
        f'{{"name": "now", "parameters": {{}}}}; {CALL}',
        "<tool_call>now</tool_call><function=weather><parameter=city>Oslo</parameter></function>",
    ],
)
def test_several_calls_keep_their_order(reply):
    assert outcome(read_text(reply, TOOLS)) == [NOW, OSLO]


def test_the_schema_types_xml_parameters():
    values = {"count": "3", "text": "3", "flag": "true", "numbers": "[1, 2]", "note": '{"a": 1}'}
    tags = "".join(f"<parameter={key}>\n{value}\n</parameter>" for key, value in values.items())
    assert outcome(read_text(f"<function=typed>{tags}</function>", TOOLS)) == [
        ("typed", {"count": 3, "text": "3", "flag": True, "numbers": [1, 2], "note": '{"a": 1}'})
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: I know it. Final Answer: 42",
        "答案: 42",
        "**Final Answer: 42**",
        "行动：完成（42）",
        'Action: finish(answer="42")',
        "Action: Finish[42]\nObservation: done",
        "Action: Finish(42)\nThat is all.",
        "Action: Final Answer\nAction Input: 42",
        "Action: Finish\nFinal Answer: 42",
        "Action: N/A (no tool is needed)\nAction Input: N/A\nFinal Answer: 42",
        "行动：无\n输入：无\n最终答案：42",
        "Action:\nAction Input:\nFinal Answer: 42",
        '{"thought": "Known.", "final_answer": 42}',
        '<tool_call>{"name": "final_answer", "arguments": {"answer": "42"}}</tool_call>',
        "```\nThought: Known.\nFinal Answer: 42\n```",
        f"A step looks like this:\n```\n{STEP}\n```\nFinal Answer: 42",
        "Final Answer: 42\nObserv",
        "Final Answer: 42<|im_end|>\nmore",
        "Final Answer: 42\nFinal Answer: 42",
        f"Final Answer: 42\n\nQuestion: And Oslo?\nThought: Check.\n{STEP}",
        f"Final Answer: 42\nThought: One more.\n{STEP}",
        "Answer: I think 41.\nFinal Answer: 42",
        "<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant<|channel|>final<|message|>42<|return|>",
    ],
)
def test_an_answer_can_be_written_in_many_ways(reply):
    assert outcome(read_text(reply, TOOLS)) == "42"


@pytest.mark.parametrize(
    "answer",
    [
        f"Write this:\n```\nThought: x\n{STEP}\nObservation: y\n```",
        f"Write this:\n{STEP}\nObservation: y",
        f"<tool_call>{CALL}</tool_call>",
        "Lab notes\nHypothesis: it floats\nObservation: it sank",
        "A quiz\nQuestion: 1 + 1?\nAnswer: 2",
        "Reasoning ends at </think> and starts at `<think>`.",
        "Models put it between <think> and </think> tags.",
        "<think> opens a block of reasoning.",
    ],
)
def test_an_answer_keeps_what_it_quotes(answer):
    assert outcome(read_text(f"Final Answer: {answer}", TOOLS)) == answer


@pytest.mark.parametrize(
    "reply",
    [
        "It is 42.",
        "Thought: I should check.",
        "Final Answer:",
        f"<think>\n{STEP}",
        "Observation: rain\nFinal Answer: It rains.",
        "Action: weather",
        "Action: search the web\nAction Input: cats",
        "Action: weather(Paris, France)",
        "Action: weather('a', 'b', 'c')",
        "Action: weather('a', city='b')",
        "Action: weather(Oslo",
        'Action: search(query="cats)',
        'Action: search(query="a" + b)',
        "Action: calculate(1 + 2) * 3",
        "Action: Finish(It is",
        "Action: write_file\nAction Input: a.txt",
        'Action: weather\nAction Input: {"city": "Oslo"',
        'Action: weather\nAction Input: "Osl',
        'Action: weather\nAction Input: {"city": "Oslo"}, "date": "Monday"}',
        'Action: search\nAction Input: {"query": "the "best" tea"}',
        "Action: search\nAction Input: cats\n\nI will wait.",
        f"{STEP}\nAction Input: {ARGS}",
        f"{STEP}\nAction: send_email",
        f"<tool_call>{CALL}</tool_call>\n<tool_call>{CALL[:-1]}</tool_call>",
        "<function=weather>\n<parameter=city>\nOslo\n</parameter>",
        "<function=weather><parameter=city>Oslo<parameter=date>Monday</parameter></function>",
        f"I could write <tool_call>{CALL}</tool_call> but will not.",
        f"> Action: weather\n> Action Input: {ARGS}",
    ],
)
def test_a_reply_that_needs_a_guess_is_asked_again(reply):
    assert outcome(read_text(reply, TOOLS)) is Retry


def test_after_the_length_limit_only_closed_calls_run():
    def read(reply):
        return read_text(reply, TOOLS, finish_reason="length")

    assert outcome(read(STEP)) == outcome(read("Action: weather: Oslo\nObservation: It is")) == [OSLO]
    assert outcome(read("Action: now")) is outcome(read(f"{STEP}\nAction: weather: Berg")) is Retry
    assert "shorter" in read("Final Answer: It is").reason


def test_the_reason_says_what_was_wrong_in_the_roles_language():
    assert "search, calculate" in read_text("Action: send_email", TOOLS).reason
    missing = read_text('Thought: Save.\nAction: write_file(path="a")', TOOLS, language="zh")
    assert missing == Retry("调用 write_file 时缺少必填参数：content。请补上后重新调用。", "Save.")


def test_the_history_keeps_the_reply_up_to_its_last_call():
    reading = read_text(f"<think>Hm.</think>Thought: Check.\n{STEP}\nObservation: rain", TOOLS)
    assert reading == Calls("Hm.\nCheck.", (ToolCall(*OSLO),), f"Thought: Check.\n{STEP}")


@pytest.mark.parametrize(
    "text", ["It is 42.", CALL, "Minutes\nAction: call the plumber", "Lab notes\nObservation: it sank"]
)
def test_with_no_tools_plain_text_is_the_answer(text):
    assert read_text(text, Toolbox({})) == Final("", text)


def test_with_no_tools_labels_are_still_read():
    assert read_text("Thought: Six sevens.\nFinal Answer: 42", Toolbox({})) == Final("Six sevens.", "42")
    assert "no tools" in read_text(STEP, Toolbox({})).reason


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" plain ", ("", "plain")),
        ("<think>a</think>\n<think>b</think> c", ("a\nb", "c")),
        ("a\n</think>\nb", ("a", "b")),
        ("<think>a", ("a", "")),
        ("<think> a b", ("a b", "")),
        ("[THINK]a[/THINK]b", ("a", "b")),
        ('{"a": "</think>"}', ("", '{"a": "</think>"}')),
        ("```\n<think>a</think>\n```", ("", "```\n<think>a</think>\n```")),
    ],
)
def test_thinking_is_split_from_the_rest(text, parts):
    assert split_thinking(text) == parts
