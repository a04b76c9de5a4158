import json
from itertools import count, pairwise
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

from rolecall import Action, Limits, Message, ModelResponse, ReAct, Role, RunError, Team, ToolCall, run, tool
from rolecall.errors import ModelSlip, ToolsRejected
from rolecall.testing import FakeServer, ScriptedLLM, call
from tests.kit import Say, Vote, add, assert_calls_have_results, doing, last, observations, prompt

pytestmark = pytest.mark.anyio
TEXT = ReAct(protocol="text")


def recording_tools(ran):
    async def search(query: str):
        ran.append({"name": "search", "args": {"query": query}})

    async def calculate(expression: str):
        ran.append({"name": "calculate", "args": {"expression": expression}})

    async def weather(city: str, date: str = "today"):
        ran.append({"name": "weather", "args": {"city": city, "date": date}})

    async def write_file(path: str, content: str):
        ran.append({"name": "write_file", "args": {"path": path, "content": content}})

    async def now():
        ran.append({"name": "now", "args": {}})

    return [tool(function) for function in (search, calculate, weather, write_file, now)]


async def test_every_reply_case_has_its_outcome_through_a_role():
    ran = []
    tools = recording_tools(ran)
    lines = (Path(__file__).parents[2] / "cases/replies.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        ran.clear()
        expect = case["expect"]
        reply = ModelResponse(case["reply"], finish_reason=case.get("finish_reason", "stop"))
        llm = ScriptedLLM([reply, "Final Answer: second"])
        result = await run(Role(tools=tools, mode=TEXT), "go", llm=llm)
        calls = [
            {**c, "args": {"date": "today", **c["args"]}} if c["name"] == "weather" else c
            for c in expect.get("calls", [])
        ]
        assert sorted(ran, key=str) == sorted(calls, key=lambda c: str(ran[ran.index(c)])), case["id"]
        assert result.answer == expect.get("answer", "second"), case["id"]
        if "answer" not in expect:
            reasons = [event.reason for event in result.events if event.kind == "unreadable"]
            assert last(llm).count("Observation: ") == len(calls) if calls else [last(llm)] == reasons


@pytest.mark.parametrize(
    "reply",
    [
        call("add", a="1", b=2.0),
        ToolCall("add", raw="{'a': 1, 'b': 2,}"),
        ToolCall("add", raw=json.dumps('{"a": 1, "b": 2}')),
        call("functions.add", a=1, b=2),
        '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>',
    ],
)
async def test_sloppy_native_calls_run_and_leave_a_clean_history(reply):
    llm = ScriptedLLM([reply, "3"])
    assert observations(await run(Role(tools=[add]), "go", llm=llm)) == ["3"]
    messages = llm.requests[1].messages
    assert_calls_have_results(messages)
    function = messages[1]["tool_calls"][0]["function"]
    assert (function["name"], json.loads(function["arguments"])) == ("add", {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (call("subtract it", a=1), 'no tool "subtract it"'),
        (call("add", a="x"), "b: Field required"),
        (call("add", a=1, b=2, c=3), "c: Extra"),
        (ToolCall("add", raw='{"a": 1, "b": 2'), "cut off"),
    ],
)
async def test_a_call_that_cannot_run_becomes_an_observation(reply, says):
    llm = ScriptedLLM([reply, "sorry"])
    result = await run(Role(tools=[add]), "go", llm=llm)
    assert (result.answer, result.usage.tool_calls, result.trace[-1].error) == ("sorry", 0, True)
    assert says in last(llm)
    assert " " not in llm.requests[1].messages[1]["tool_calls"][0]["function"]["name"]


async def test_calls_run_together_and_answer_in_call_order_even_under_one_id():
    second_ran = anyio.Event()

    async def step(n: int):
        await second_ran.wait() if n == 1 else second_ran.set()
        return n

    llm = ScriptedLLM([[ToolCall("step", {"n": n}, "same") for n in (1, 2)], "ok"])
    result = await run(Role(tools=[step]), "go", llm=llm, limits=Limits(max_seconds=5))
    assert observations(result) == [m["content"] for m in llm.requests[1].messages[-2:]] == ["1", "2"]
    assert_calls_have_results(llm.requests[1].messages)


async def test_chinese_prompts_and_labels():
    llm = ScriptedLLM(['思考：要算\n行动：add\n输入：{"a": 1, "b": 2}', "最终答案：三"])
    result = await run(Role(name="小王", tools=[add], mode=ReAct("text", "zh")), "算", llm=llm)
    assert (result.answer, result.trace[0].text, last(llm)) == ("三", "要算", "观察：3")
    assert prompt(llm.requests[0]).startswith("你是小王。") and not llm.requests[0].tools


async def test_auto_falls_back_to_text_and_native_does_not():
    replies = [call("add", a=1, b=1), ToolsRejected("no"), "Action: add(1, 2)", "Final Answer: 3"]
    llm = ScriptedLLM(replies)
    assert observations(await run(Role(tools=[add]), "go", llm=llm)) == ["2", "3"]
    assert not llm.requests[-1].tools
    assert not [m for m in llm.requests[-1].messages if m["role"] == "tool" or "tool_calls" in m]
    with pytest.raises(RunError):
        await run(Role(tools=[add], mode=ReAct("native")), "go", llm=ScriptedLLM(replies))


async def test_over_http_a_rejection_of_tools_is_met_once():
    with FakeServer(
        [ToolsRejected("no"), "Action: add(1, 2)", "Final Answer: 3", "Final Answer: 4"]
    ) as server:
        llm = server.llm()
        assert [(await run(Role(tools=[add]), "go", llm=llm)).answer for _ in "12"] == ["3", "4"]
    assert ["tools" in request.body for request in server.requests] == [True, False, False, False]


async def test_reasoning_is_a_thought_and_goes_back_to_the_server():
    first = ModelResponse(tool_calls=[ToolCall("add", {"a": 1, "b": 2}, "c1")], reasoning="I must add.")
    with FakeServer([first, "<think>Easy.</think>3"]) as server:
        result = await run(Role(tools=[add]), "go", llm=server.llm())
    assert [step.text for step in result.trace if step.kind == "thought"] == ["I must add.", "Easy."]
    assert (result.answer, server.requests[1].messages[1]["reasoning_content"]) == ("3", "I must add.")


async def test_a_call_that_the_server_threw_away_is_asked_for_again():
    llm = ScriptedLLM([ModelSlip("bad call"), "ok"])
    assert (await run(Role(tools=[add]), "go", llm=llm)).answer == "ok"
    assert last(llm) == "bad call"


async def test_asking_again_is_bounded_without_a_step_limit():
    llm = ScriptedLLM(lambda _: "Hmm.")
    result = await run(Role(tools=[add], mode=TEXT), "go", llm=llm, limits=Limits(max_steps=None))
    assert (result.stop, result.answer, len(llm.requests)) == ("repetition", None, 4)


async def test_at_the_step_limit_it_asks_once_with_no_tools():
    llm = ScriptedLLM([call("add", a=1, b=1), call("add", a=2, b=2), "about 4"])
    result = await run(Role(name="A", tools=[add], limits=Limits(max_steps=2)), "go", llm=llm)
    assert (result.answer, result.stop, result.stops) == ("about 4", "max_steps", {"A": "max_steps"})
    assert not llm.requests[-1].tools and "no steps left" in last(llm)


@pytest.mark.parametrize(("final", "answer"), [("About 2.", "About 2."), ("Action: add(5, 5)", None)])
async def test_the_last_word_in_text_needs_no_label_and_runs_no_tool(final, answer):
    llm = ScriptedLLM(["Action: add(1, 1)", final])
    result = await run(Role(tools=[add], mode=TEXT), "go", llm=llm, limits=Limits(max_steps=1))
    assert (result.answer, result.stop, result.usage.tool_calls) == (answer, "max_steps", 1)


@pytest.mark.parametrize(("cycle", "requests"), [([1], 3), ([1, 2], 6)])
async def test_going_in_circles_is_warned_of_and_then_stopped(cycle, requests):
    llm = ScriptedLLM([call("add", a=n, b=0) for n in cycle * 5])
    result = await run(Role(tools=[add]), "go", llm=llm)
    assert (result.stop, result.answer, len(llm.requests)) == ("repetition", None, requests)
    assert "same call" in last(llm) and "same call" not in last(llm, 1)


async def test_polling_that_gives_new_results_is_no_repetition():
    ticks = count()
    llm = ScriptedLLM([call("poll")] * 6 + ["done"])
    assert (await run(Role(tools=[tool(lambda: next(ticks), name="poll")]), "go", llm=llm)).ok


async def test_the_model_chooses_among_plain_actions():
    role = Role(actions=[Say(name="Hum", desc="Hum a tune"), Say(name="Sing", text="la")])
    llm = ScriptedLLM([call("Sing")])
    reply = await role.run("go", llm=llm)
    assert (reply.content, reply.cause_by) == ("la", "Sing")
    assert llm.requests[0].tools[0]["function"]["description"] == "Hum a tune"


async def test_the_next_turn_sees_every_action_of_the_last_once():
    role = Role(actions=[Say(name="A", text="alpha"), Say(name="B", text="beta")], max_react_loop=2)
    llm = ScriptedLLM([call("A"), call("B"), "ok"])
    assert (await role.run("go", llm=llm)).content == "beta"
    await role.run("more", llm=llm)
    assert prompt(llm.requests[-1]).split() == ["go", "alpha", "beta", "more"]
    assert_calls_have_results(llm.requests[-1].messages)


async def test_a_turn_cut_short_never_publishes_a_tools_result():
    role = Role(actions=[Say], tools=[add], max_react_loop=2)
    result = await run(role, "go", llm=ScriptedLLM([call("Say"), *[call("add", a=1, b=1)] * 3]))
    assert (result.stop, result.answer) == ("repetition", "said")


async def test_an_overridden_act_sees_and_may_change_tool_results_and_the_answer():
    class Loud(Role):
        async def _act(self):
            return Message((await super()._act()).content + "!")

    llm = ScriptedLLM([call("add", a=1, b=2), "three"])
    assert ((await Loud(tools=[add]).run("go", llm=llm)).content, last(llm)) == ("three!", "3!")


async def test_an_overridden_think_may_turn_down_the_models_choice():
    class Wary(Role):
        async def _think(self):
            await super()._think()
            if self.rc.todo.name != "FinalAnswer":
                await super()._think()

    llm = ScriptedLLM([call("add", a=1, b=2), "fine"])
    result = await run(Wary(tools=[add]), "go", llm=llm)
    assert (result.answer, result.usage.tool_calls, last(llm)) == ("fine", 0, "Not done.")


@pytest.mark.parametrize(
    ("mode", "reply", "offers"),
    [("direct", "4", False), ("cot", "2 and 2.\nFinal Answer: 4", False), ("act_only", "4", True)],
)
async def test_the_baselines(mode, reply, offers):
    llm = ScriptedLLM([reply])
    assert (await run(Role(tools=[add], mode=mode), "2+2", llm=llm)).answer == "4"
    assert bool(llm.requests[0].tools) == offers and llm.requests[0].messages[0]["role"] == "system"


async def test_a_prompt_can_be_replaced_and_given_examples():
    mode = ReAct("text", prompt='Use {tool_names} like {"a": 1}.\n{tools}', examples=["Q: one", "Q: two"])
    llm = ScriptedLLM(["Final Answer: x"])
    await run(Role(tools=[add], mode=mode), "go", llm=llm)
    system = llm.requests[0].messages[0]["content"]
    assert system.startswith('Use add like {"a": 1}.\n- add: Add two') and system.endswith("Q: one\n\nQ: two")


@pytest.mark.parametrize("label", ["", "Final Answer: "])
async def test_in_text_a_typed_answer_may_have_keys_that_look_like_labels(label):
    class Verdict(BaseModel):
        thought: str
        answer: str

    llm = ScriptedLLM([label + '{"thought": "t", "answer": "a"}'])
    result = await run(Role(tools=[add], mode=TEXT, output=Verdict), "go", llm=llm)
    assert result.output == Verdict(thought="t", answer="a")


def assert_each_extends_the_last(requests):
    assert len(requests) > 2
    for before, after in pairwise(requests):
        assert json.dumps(after.messages).startswith(json.dumps(before.messages)[:-1] + ", ")
        assert json.dumps(list(after.tools)) == json.dumps(list(before.tools))


@pytest.mark.parametrize("protocol", ["native", "text"])
async def test_every_prompt_on_the_wire_extends_the_one_before(protocol):
    step = "Action: add\nAction Input: " + '{"a": %d, "b": 0}'
    replies = [step % 1, step % 1, "Action: add\nAction Input: {", step % 2, "Final Answer: a"] * 2
    role = Role(name="A", tools=[add], mode=ReAct(protocol))
    with FakeServer(replies) as server:
        for task in ("one", "二"):
            assert (await role.run(task, llm=server.llm())).content == "a"
    assert_each_extends_the_last(server.requests)


@pytest.mark.parametrize(
    "fields", [{}, {"tools": [add]}, {"actions": [Action(name="Speak", instruction="Speak.")]}]
)
async def test_questions_with_and_without_a_type_keep_the_prefix(fields):
    async def job(role):
        for output in (None, Vote, None, Vote):
            await role.ask("Who?", to="B", output=output)

    llm = ScriptedLLM(["hm", Vote(name="x")] * 2)
    await run(Team([doing(job), Role(name="B", watch=[], **fields)]), "go", llm=llm)
    assert_each_extends_the_last(llm.requests)
    assert "JSON Schema" in last(llm) and "JSON Schema" not in last(llm, -2)
