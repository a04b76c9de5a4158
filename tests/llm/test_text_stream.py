"""What listeners get while a reply is being written. The models are scripted."""

import io
import json
from dataclasses import replace

import pytest
from pydantic import BaseModel

from rolecall import LLM, Action, GroupChat, Hook, Limits, ModelResponse, ReAct, Role, Team, run, stream, tool
from rolecall.cli.display import Display
from rolecall.guardrails import Block, Redact
from rolecall.llm.replies import Final, read_native, read_text
from rolecall.llm.text_stream import ReplyStream, TextStream
from rolecall.model_types import stream_reasoning
from rolecall.testing import FakeServer, ScriptedLLM, call
from tests.kit import add, doing
from tests.llm.replies.test_cases import CASES, REAL
from tests.llm.replies.test_toolbox import TOOLS

pytestmark = pytest.mark.anyio
TEXT = ReAct(protocol="text")
LIVE = ("text", "reasoning", "partial")


class Chunked(LLM):
    """A script whose replies come `size` characters at a time. `heard_by_end` counts the events until then."""

    def __init__(self, replies, size=1):
        self.script, self.size, self.events, self.heard_by_end = ScriptedLLM(replies), size, [], 0

    async def complete(self, request, on_text=None):
        response = await self.script.complete(request)
        for piece in chunks(response.reasoning, self.size):
            stream_reasoning(on_text, piece)
        for piece in chunks(response.content, self.size) if on_text else ():
            on_text(piece)
        self.heard_by_end = len(self.events)
        return response

    async def run(self, role, **options):
        return await run(role, "Go.", llm=self, on_event=self.events.append, **options)


def chunks(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def on_page(events, kind="text"):
    """What a page shows that obeys restarts."""
    text = ""
    for event in events:
        if event.kind == kind:
            text = "" if event.data.get("restart") else text + event.text
    return text


def ever_sent(events, kind="text"):
    return "".join(event.text for event in events if event.kind == kind)


def values(events):
    return [event.value for event in events if event.kind == "partial"]


async def test_a_think_block_from_a_server_stays_out_of_the_text():
    with FakeServer(["<think>I may go down to 40.</think>I can do 55."]) as server:
        async with stream(Role(), "Any discount?", llm=server.llm()) as events:
            heard = [event async for event in events]
    assert ever_sent(heard) == events.result.answer == "I can do 55."
    assert ever_sent(heard, "reasoning") == "I may go down to 40."
    assert not {event.kind for event in events.result.events} & set(LIVE)


@pytest.mark.parametrize(
    "reply",
    [
        "<think>\nGo to 40.\n</think>\n\nI can do 55",
        "\n<THINKING>Go to 40.</THINKING>I can do 55",
        "<thought>Go to 40.</thought>I can do 55",
        "<mm:think>Go to 40.</mm:think>I can do 55",
        "<seed:think>Go to 40.</seed:think>I can do 55",
        "[THINK]Go to 40.[/THINK]I can do 55",
        "◁think▷Go to 40.◁/think▷I can do 55",
        "<|channel>thought\nGo to 40.<channel|>I can do 55",
        "<|open|>think<|sep|>Go to 40.<|close|>think<|sep|><|open|>response<|sep|>I can do 55"
        "<|close|>response<|sep|><|close|>message<|sep|>",
        "<|channel|>analysis<|message|>Go to 40.<|end|><|start|>assistant<|channel|>final<|message|>I can do 55"
        "<|return|>",
        "Thought: Go to 40.\nFinal Answer: I can do 55",
        "**Thought:** Go to 40. Final Answer: I can do 55",
        "思考：Go to 40.\r\n最终答案：I can do 55",
    ],
)
async def test_reasoning_and_answer_stream_apart_however_the_reply_is_split(reply):
    for size in (1, 2, 3, 7, 1000):
        llm = Chunked([reply], size)
        assert (await llm.run(Role())).answer == "I can do 55"
        early = llm.events[: llm.heard_by_end]
        assert ever_sent(early) == ever_sent(llm.events) == "I can do 55"
        assert (
            ever_sent(early, "reasoning").strip() == ever_sent(llm.events, "reasoning").strip() == "Go to 40."
        )


@pytest.mark.parametrize("size", [1, 4, 1000])
async def test_the_text_protocol_streams_no_step(size):
    first = 'Thought: I must add.\nAction: add\nAction Input: {"a": 1, "b": 2}'
    llm = Chunked([first, "I know it.\nFinal Answer: It is\n\nthree.\nObservation: invented"], size)
    result = await llm.run(Role(tools=[add], mode=TEXT))
    assert (
        ever_sent(llm.events[: llm.heard_by_end])
        == ever_sent(llm.events)
        == result.answer
        == "It is\n\nthree."
    )
    assert ever_sent(llm.events, "reasoning") == "I must add.I know it."


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>',
        '{"name": "add", "arguments": {"a": 1, "b": 2}}',
        '```json\n{"name": "add", "arguments": {"a": 1, "b": 2}}\n```',
        "add(a=1, b=2)",
        "[add(a=1, b=2)]",
        'Action: add\nAction Input: {"a": 1, "b": 2}',
        '[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}',
        "<|tool_call>call:add{a:1,b:2}<tool_call|>",
        ' to=functions.add<|channel|>commentary<|message|>{"a":1,"b":2}<|call|>',
        ']<]minimax[>[<invoke name="add">]<]minimax[>[<a>1]<]minimax[>[</a>]<]minimax[>[<b>2]<]minimax[>[</b>'
        "]<]minimax[>[</invoke>",
    ],
)
async def test_a_call_that_a_server_left_in_the_text_is_not_streamed(written):
    llm = Chunked([written, "Three."])
    result = await llm.run(Role(tools=[add]))
    assert result.usage.tool_calls == 1 and ever_sent(llm.events) == "Three."


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [False, True])
def test_every_recorded_reply_streams_as_it_is_read(labelled):
    class Listened(TextStream):
        def _emit(self, kind, data):
            nonlocal text
            if kind == "text":
                text = "" if "restart" in data else text + data["text"]
                sent.append(data["text"])

    def read(response):
        return read_text(response.content, TOOLS) if labelled else read_native(response, TOOLS)

    for name, case in (CASES | REAL).items():
        response = ModelResponse(case["reply"])
        answer = reading.text if isinstance(reading := read(response), Final) else ""
        for size in (1, 5, 10_000):
            text, sent = "", []
            on_text = Listened(ReplyStream(read, TOOLS, labelled), None, "")
            for piece in chunks(response.content, size):
                on_text(piece)
            on_text.finish(response)
            assert text.rstrip() == answer, name
            for label in (
                "<think>",
                "Thought:",
                "Action:",
                "Action Input:",
                "思考：",
                "行动：",
                "<tool_call>",
            ):
                assert label in answer or label not in "".join(sent), name


@pytest.mark.parametrize(
    "answer",
    [
        "Wrap it in <think> tags.",
        "1 < 2 and [1] ◁",
        "```\n<think>\nx\n</think>\n```",
        "Minutes\nAction: call Ada",
        "行",
        "42",
    ],
)
async def test_an_answer_that_only_looks_like_markup_arrives_whole(answer):
    llm = Chunked([answer])
    assert (await llm.run(Role(tools=[add]))).answer == ever_sent(llm.events) == answer


async def test_text_before_a_lone_closing_tag_is_taken_back():
    llm = Chunked(["Go to 40.\n</think>\n\nI can do 55."])
    await llm.run(Role())
    early = llm.events[: llm.heard_by_end]
    assert (on_page(early), on_page(early, "reasoning").strip()) == ("I can do 55.", "Go to 40.")
    assert "think" not in ever_sent(llm.events)


async def test_words_beside_a_native_call_end_up_as_reasoning():
    llm = Chunked([ModelResponse("Let me add.", [call("add", a=1, b=2)]), "Three."])
    await llm.run(Role(tools=[add]))
    assert (on_page(llm.events), on_page(llm.events, "reasoning")) == ("Three.", "Let me add.")


async def test_a_providers_own_reasoning_streams_once():
    llm = Chunked([ModelResponse("Yes.", reasoning="It is so.")], size=3)
    await llm.run(Role())
    assert [e.text for e in llm.events if e.kind == "reasoning"] == ["It ", "is ", "so."]


async def test_a_model_that_does_not_stream_gives_each_in_one_piece():
    class Whole(LLM):
        async def complete(self, request, on_text=None):
            return ModelResponse("<think>Hm.</think>Yes.")

    heard = []
    await run(Role(), "Go.", llm=Whole(), on_event=heard.append)
    assert [(e.kind, e.text) for e in heard if e.kind in LIVE] == [("reasoning", "Hm."), ("text", "Yes.")]


async def test_a_retry_voids_the_reasoning_and_an_open_block():
    class Flaky(LLM):
        async def complete(self, request, on_text=None):
            on_text("<think>First try")
            on_text.restart()
            on_text("Yes.")
            return ModelResponse("Yes.")

    heard = []
    await run(Role(), "Go.", llm=Flaky(), on_event=heard.append)
    assert ever_sent(heard, "reasoning") == "First try"
    assert (on_page(heard), on_page(heard, "reasoning")) == ("Yes.", "")


class Order(BaseModel):
    name: str
    count: int
    extras: list[str] = []


ORDER = {"name": "fig jam", "count": 120, "extras": ["lid"]}


@pytest.mark.parametrize(
    ("make", "form"),
    [
        (lambda: Role(output=Order), "{}"),
        (lambda: Role(output=Order, tools=[add]), "<think>{{no}}</think>```json\n{}\n```"),
        (lambda: Role(output=Order, tools=[add], mode=TEXT), "Thought: {{no}}\nFinal Answer: {}"),
        (lambda: Role(output=Order, tools=[add], mode=TEXT), "{}"),
        (lambda: doing(lambda role: role.llm.aask("Order?", output=Order)), "Here: {}"),
    ],
)
async def test_a_typed_answer_streams_as_a_growing_value(make, form):
    llm = Chunked([form.format(json.dumps(ORDER))])
    assert (await llm.run(make())).output == Order(**ORDER)
    early = values(llm.events[: llm.heard_by_end])
    assert {"name": "fig jam", "count": 120, "extras": ["l"]} in early
    assert values(llm.events)[-1] == ORDER and values(llm.events).count(ORDER) == 1
    assert {value.get("count") for value in early} == {None, 120}


@pytest.mark.parametrize(
    ("kind", "reply", "last"),
    [
        (list[int], "[1, 22]", [1, 22]),
        (int, "7", 7),
        (Order, "{'name': 'a', 'count': 1,}", {"name": "a", "count": 1}),
    ],
)
async def test_any_typed_answer_ends_with_its_whole_value(kind, reply, last):
    llm = Chunked([reply])
    await llm.run(Role(output=kind))
    assert values(llm.events)[-1] == last


@pytest.mark.parametrize("actions", [[], [Action(name="Take", instruction="Take the order.")]])
async def test_an_invalid_value_is_taken_back(actions):
    llm = Chunked([{"name": "x"}, ORDER], size=1000)
    await llm.run(Role(output=Order, actions=actions))
    assert values(llm.events) == [{"name": "x"}, None, ORDER]
    assert json.loads(on_page(llm.events)) == ORDER


async def test_a_long_value_is_not_read_again_for_every_piece():
    llm = Chunked([json.dumps(["word"] * 2000)], size=4)
    await llm.run(Role(output=list[str]))
    assert 50 < len(values(llm.events)) < 500 and len(values(llm.events)[-1]) == 2000


async def test_under_redact_only_the_passed_answer_and_its_value_stream():
    secret = "li@example.com"
    reply = ModelResponse(f'<think>{secret}</think>{{"name": "{secret}", "count": 1}}', reasoning=secret)
    llm = Chunked([ModelResponse("", [call("add", a=1, b=2)], reasoning=secret), reply])
    await llm.run(Role(output=Order, tools=[add]), hooks=[Redact()])
    live = [event for event in llm.events if event.kind in LIVE]
    assert [event.kind for event in live] == ["text", "partial"] and secret not in str(live)
    assert values(live) == [{"name": "[email]", "count": 1, "extras": []}]


async def test_nothing_of_a_blocked_answer_streams():
    llm = Chunked([ModelResponse(json.dumps(ORDER), reasoning="Hm.")])
    result = await llm.run(Role(output=Order), hooks=[Block(lambda text: "jam" in text, on="output")])
    assert result.stop == "blocked" and not [event for event in llm.events if event.kind in LIVE]


async def test_a_reply_from_an_on_model_hook_is_sorted_too():
    class Swap(Hook):
        async def on_model(self, request, context, proceed):
            return replace(await proceed(request), content="<think>Mine.</think>No.")

    llm = Chunked(["<think>Its own.</think>Yes."])
    await llm.run(Role(), hooks=[Swap()])
    assert (on_page(llm.events), on_page(llm.events, "reasoning")) == ("No.", "Mine.")


async def test_a_plan_is_reasoning_and_the_replanners_answer_is_text():
    llm = Chunked(
        [{"steps": [{"id": "1", "tool": "add", "args": {"a": 1, "b": 2}}]}, "FINISH: Three."], size=5
    )
    result = await llm.run(Role(tools=[add], mode="plan_and_act"))
    assert ever_sent(llm.events) == result.answer == "Three."
    assert '"steps"' in ever_sent(llm.events, "reasoning")


async def test_a_summary_and_the_choice_of_a_speaker_are_not_text():
    llm = Chunked(lambda request: "A summary." if "Summarise" in str(request.messages) else "Fine.", size=5)
    role = Role(memory_tokens=300)
    for _ in range(3):
        await run(role, "word " * 150, llm=llm, on_event=llm.events.append)
    assert ever_sent(llm.events) == "Fine." * 3 and "A summary." in ever_sent(llm.events, "reasoning")

    llm = Chunked({"Ann": ["Hello."], "*": ["Ann", "END"]})
    await llm.run(GroupChat([Role(name="Ann"), Role(name="Bo")]), limits=Limits(max_rounds=3))
    assert ever_sent(llm.events) == "Hello."


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("hide", [(), ("thought",)])
async def test_the_terminal_shows_reasoning_until_the_answer_begins(hide, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    frames = []

    def listen(event):
        display(event)
        if event.kind in ("reasoning", "text"):
            frames.append(
                " ".join(" ".join(row.plain for row in display._screen._writing().renderables).split())
            )

    with Display(Terminal(), hide=hide) as display:
        await run(Role(name="A"), "Go.", llm=Chunked(["<think>Hm\x1b.</think>Yes."], 100), on_event=listen)
    assert frames == ["A writing ..." if hide else "A thinking Hm\\x1b.", "A writing Yes."]


@tool(ends_turn=True)
def ticket() -> str:
    return "Ticket 17 is open."


@pytest.mark.parametrize("hooks", [[], [Redact()]], ids=["plain", "held"])
@pytest.mark.parametrize(
    ("target", "replies"),
    [
        (lambda: Role(tools=[ticket]), [call("ticket")]),
        (lambda: Team([Role()], collaborate=True), [call("finish", answer="Ticket 17 is open.")]),
    ],
    ids=["ends_turn", "finish"],
)
async def test_an_answer_that_a_tool_gives_streams_once(target, replies, hooks):
    model = Chunked(replies)
    result = await model.run(target(), hooks=hooks)
    assert ever_sent(model.events) == result.answer == "Ticket 17 is open."


@pytest.mark.parametrize("hooks", [[], [Redact()]], ids=["plain", "held"])
async def test_a_handoff_is_no_part_of_the_answer(hooks):
    model = Chunked([call("transfer_to_Billing"), "Paid."])
    await model.run(Role(name="Triage", handoffs=[Role(name="Billing")]), hooks=hooks)
    assert ever_sent(model.events) == "Paid."
