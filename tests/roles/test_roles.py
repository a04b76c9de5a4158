from enum import StrEnum
from typing import Literal

import anyio
import pytest
from pydantic import BaseModel

from rolecall import (
    Action,
    ConfigError,
    Limits,
    Message,
    ModelError,
    OutputError,
    ReAct,
    Role,
    RolecallError,
    RunError,
    Team,
    run,
    run_sync,
    stream,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.kit import Say, Vote, add, contents, doing, last, prompt, saying

pytestmark = pytest.mark.anyio


class Ask(Action):
    async def run(self, history):
        return await self._aask(f"Q: {history[-1].content}")


async def test_a_result_has_the_answer_messages_trace_and_usage():
    llm = ScriptedLLM([call("add", a=1, b=2), "3"])
    result = await run(Role(name="Ann", tools=[add]), "1+2?", llm=llm, run_id="r1")
    assert (result.answer, result.output, result.stop, result.ok) == ("3", "3", "finished", True)
    assert (result.run_id, result.stops, result.pending) == ("r1", {}, [])
    assert [(m.content, m.cause_by) for m in result.messages] == [
        ("1+2?", "UserRequirement"),
        ("3", "FinalAnswer"),
    ]
    assert [(step.kind, step.role) for step in result.trace] == [("action", "Ann"), ("observation", "Ann")]
    for usage in (result.usage, result.usage.roles["Ann"]):
        assert (usage.model_calls, usage.tool_calls) == (2, 1)
        assert usage.input_tokens > 0 and usage.output_tokens > 0 and usage.seconds > 0


def test_run_sync_blocks():
    assert run_sync(saying("A"), "go").answer == "from A"


async def test_a_stream_has_text_deltas_and_then_the_result():
    async with stream(Role(name="A"), "go", llm=ScriptedLLM(["one two"])) as events:
        seen = [event async for event in events]
    assert [(e.role, e.text) for e in seen if e.kind == "text"] == [("A", "one "), ("A", "two")]
    assert (seen[0].kind, seen[-1].kind, events.result.answer) == ("run_started", "run_finished", "one two")


async def test_an_actions_model_outranks_its_roles_which_outranks_the_runs():
    async def answer(action=None, role=None):
        return (await Role(actions=[Ask(llm=action)], llm=role).run("go", llm=ScriptedLLM(["run"]))).content

    assert await answer() == "run"
    assert await answer(role=ScriptedLLM(["role"])) == "role"
    assert await answer(ScriptedLLM(["action"]), ScriptedLLM(["role"])) == "action"


async def test_with_no_model_the_first_call_says_what_to_set():
    with pytest.raises(RunError, match="OPENAI_"):
        await run(Role(), "go")


async def test_an_action_runs_outside_any_role():
    assert await Ask(llm=ScriptedLLM(["a"])).run([Message("x")]) == "a"
    assert await Action(instruction="Hi", llm=ScriptedLLM(["b"])).run() == "b"


@pytest.mark.parametrize("error", [KeyError("k"), ModelError("down")])
async def test_a_failure_is_one_run_error_with_all_that_happened(error):
    team = Team([saying("A"), Role(name="B", watch="A"), Role(name="C", watch="A")])
    with pytest.raises(RunError, match=r"[BC] failed") as caught:
        await run(team, "go", llm=ScriptedLLM([error, error]))
    assert caught.value.__cause__ is error and isinstance(caught.value, RolecallError)
    assert (caught.value.result.stop, contents(caught.value.result.messages)) == ("error", ["go", "from A"])


async def test_memory_lasts_from_run_to_run_and_a_clone_has_no_past():
    class Counter(Role):
        seen: list[str] = []

        async def _act(self):
            self.seen.append(self.rc.news[0].content)
            self.extra = 1
            return str(len(self.get_memories()))

    role = Counter(seen=["start"])
    assert [(await role.run(text)).content for text in "ab"] == ["1", "3"]
    twin = role.clone()
    assert (twin.seen, twin.get_memories(), hasattr(twin, "extra")) == (["start"], [], False)
    assert (await twin.run("c")).content == "1"
    assert role.seen == ["start", "a", "b"]


@pytest.mark.parametrize("decorate", [tool, lambda method: method])
async def test_a_clones_method_tools_act_on_the_clone(decorate):
    class Checkpointer(Role):
        notes: list[str] = []

        def __init__(self, **fields):
            super().__init__(**fields)
            self.tools = [self.keep]

        @decorate
        async def keep(self, note: str):
            self.notes.append(note)

    role = Checkpointer()
    twin = role.clone()
    await twin.run("go", llm=ScriptedLLM([call("keep", note="x"), "ok"]))
    assert (role.notes, twin.notes) == ([], ["x"])


async def test_class_level_defaults_may_hold_cached_tools_and_models():
    llm = ScriptedLLM(["ok"])

    class Clerk(Role):
        tools: list = [tool(add, cache=True)]
        actions: list = [Ask(llm=llm)]

    assert Clerk().tools[0] is Clerk().tools[0] and Clerk().actions[0].llm is llm


async def test_one_role_in_two_runs_is_an_error_that_names_clone():
    started, release = anyio.Event(), anyio.Event()

    async def job(role):
        started.set()
        await release.wait()

    role = doing(job)
    async with anyio.create_task_group() as group:
        group.start_soon(run, role, "one")
        await started.wait()
        with pytest.raises(ConfigError, match=r"clone\(\)"):
            await run(role, "two")
        release.set()
    assert contents(role.get_memories()) == ["one"]


async def test_the_history_is_stored_like_any_list():
    async def job(role):
        return len(await role.rc.run.effect(lambda: role.rc.history))

    assert (await run(doing(job), "go", journal="runs.db")).output == 1


async def test_a_run_inside_a_run_joins_it():
    async def job(role):
        return (await Role(name="Inner").run("sub")).content + (await Team([Role(name="T")]).run("x")).answer

    result = await run(doing(job), "go", llm=ScriptedLLM(["a", "b"]))
    assert (contents(result.messages), result.usage.model_calls) == (["go", "ab"], 2)


async def test_an_observe_that_returns_zero_means_no_turn():
    class Deaf(Role):
        async def _observe(self):
            await super()._observe()
            return 0

    assert await Deaf().run("go") is None


@pytest.mark.parametrize(
    ("sets", "returns", "acts"),
    [(True, None, True), (True, True, True), (True, False, False), (False, True, False)],
)
async def test_think_decides_whether_there_is_an_act(sets, returns, acts):
    class Thinker(Role):
        async def _think(self):
            self.rc.todo = Ask() if sets else None
            return returns

    reply = await Thinker(llm=ScriptedLLM(["ok"])).run("go")
    assert (reply and reply.content) == ("ok" if acts else None)


async def test_max_react_loop_bounds_the_acts_and_only_the_last_is_published():
    class Thrice(Role):
        max_react_loop: int = 3

    for role in (Role(actions=[Ask], max_react_loop=3), Thrice(actions=[Ask])):
        result = await run(role, "go", llm=ScriptedLLM(list("abc")))
        assert (contents(result.messages), contents(role.get_memories())) == (["go", "c"], ["go", *"abc"])


async def test_by_order_runs_actions_and_tools_whatever_they_take():
    class Start(Action):
        async def run(self):
            return "quiet"

    @tool
    def shout(text: str) -> str:
        return text.upper()

    role = Role(actions=[Start, shout, Ask], mode="by_order")
    llm = ScriptedLLM(["done"])
    assert ((await role.run("go", llm=llm)).cause_by, last(llm)) == ("Ask", "Q: QUIET")


async def test_put_message_waits_for_the_next_turn():
    role = saying("A")
    assert await role.run() is None
    role.put_message(Message("later"))
    assert (await role.run()).content == "from A"
    assert contents(role.rc.news) == ["later"]


async def test_the_system_prompt_is_the_roles_and_can_be_replaced():
    async def job(role):
        return await role.llm.aask("hi")

    llm, fields = (
        ScriptedLLM(lambda _: "ok"),
        {"profile": "Cook", "goal": "Feed {all}", "constraints": "No salt"},
    )
    for role in (
        Role(name="Ann", **fields),
        Role(name="Ann", actions=[Ask], **fields),
        doing(job, "Ann", **fields),
    ):
        await role.run("go", llm=llm)
        system = "You are Ann, Cook.\nYour goal: Feed {all}\nConstraints: No salt"
        assert (llm.requests[-1].messages[0]["content"], role._setting) == (system, "Ann(Cook)")
    await Role(name="Ann", system_prompt="Be brief.").run("go", llm=llm)
    assert prompt(llm.requests[-1]) == "Be brief.\ngo"


class Colour(StrEnum):
    red = "red"


class Tree(BaseModel):
    children: list["Tree"] = []


@pytest.mark.parametrize(
    "fields", [{}, {"tools": [add]}, {"actions": [Action(name="Bare")]}, {"actions": [Ask]}, {"mode": "cot"}]
)
@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (Vote, '```json\n{"name": "Bo"}\n```', Vote(name="Bo")),
        (list[int], "[1, 2]", [1, 2]),
        (bool, "false", False),
        (Literal["1", "2"], "1", "1"),
        (Colour, "red", Colour.red),
        (Tree, '{"children": [{}]}', Tree(children=[Tree()])),
    ],
)
def test_output_gives_a_value_of_that_type_from_one_reply(fields, kind, reply, value):
    result = run_sync(Role(output=kind, **fields), "go", llm=ScriptedLLM([reply]))
    assert result.output == value and type(result.output) is type(value)


async def test_output_uses_the_servers_mode_and_asks_again_with_the_error():
    llm = ScriptedLLM(['{"nom": 1}', '{"name": "Bo"}'])
    result = await run(Role(output=Vote), "go", llm=llm)
    assert result.answer == '{"name":"Bo"}'
    assert llm.requests[0].output_schema["required"] == ["name"] and "name: Field required" in last(llm)


async def test_asking_again_for_a_type_is_bounded():
    llm = ScriptedLLM(lambda _: "no")
    with pytest.raises(OutputError):
        await llm.aask("go", output=Vote)
    with pytest.raises(RunError, match="No valid Vote"):
        await run(Role(output=Vote), "go", llm=llm)
    assert len(llm.requests) == 6


class Other(BaseModel):
    name: str


@pytest.mark.parametrize("made", [{"name": "Bo"}, Other(name="Bo"), "I pick Bo."])
async def test_what_a_roles_own_code_makes_is_brought_to_the_output_type(made):
    async def job(role):
        return made

    result = await run(doing(job, output=Vote), "go", llm=ScriptedLLM([Vote(name="Bo")]))
    assert result.output == Vote(name="Bo")
    assert result.usage.model_calls == isinstance(made, str)


async def test_role_run_raises_if_a_limit_left_no_answer():
    with pytest.raises(RunError, match="budget") as caught:
        await Role().run("go", llm=ScriptedLLM(), limits=Limits(max_tokens=1))
    assert caught.value.result.stop == "budget"


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"mode": "reactt"}, 'Did you mean "react"'),
        ({"mode": ReAct}, "no mode"),
        ({"actions": [len]}, "goes in tools="),
        ({"tools": [Say]}, "goes in actions="),
        ({"tools": [add, tool(add)]}, "two tools"),
        ({"watch": [3]}, "Expected a role"),
        ({"permissions": {"add": "yes"}}, "allow"),
        ({"output": anyio.Event}, "output="),
    ],
)
def test_a_wrong_set_up_fails_at_once_and_says_why(fields, says):
    with pytest.raises(ConfigError, match=says):
        Role(**fields)


def test_a_near_miss_of_a_keyword_or_a_permission_warns():
    with pytest.warns(match="Did you mean tools="):
        Role(tool=[add])
    with pytest.warns(match='Did you mean "add"'):
        Role(tools=[add], permissions={"addd": "deny"})


async def test_mistakes_in_a_turn_say_what_to_change():
    class Blocking(Action):
        def run(self, history):
            return "x"

    class Wordy(Role):
        async def _think(self):
            self.rc.todo = "speak"

    for role, says in [
        (Role(actions=[Blocking]), "async def"),
        (Wordy(), "an Action"),
        (Role(mode="by_order"), "has none"),
    ]:
        with pytest.raises(RunError, match=says):
            await role.run("go")
