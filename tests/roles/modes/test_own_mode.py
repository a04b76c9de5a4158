"""Modes that users write. The models here are scripted."""

import pytest

from examples.reflexion import Critique, Reflexion
from rolecall import (
    SOP,
    ConfigError,
    FinalAnswer,
    Hook,
    Limits,
    PlanExecute,
    Policy,
    ReAct,
    Role,
    RunError,
    Step,
    resume,
    run,
)
from rolecall.testing import ScriptedLLM, call
from tests.kit import Say, Vote, add, contents, prompt
from tests.runtime.replay.cutting import JOURNAL, cut, stored

pytestmark = pytest.mark.anyio
REPLIES = ["Draft.", Critique(good_enough=False, faults=["vague"]), "Redraft.", Critique(good_enough=True)]


class Fixed:
    def __init__(self, make):
        self.policy = make


async def test_reflexion_sees_its_drafts_and_remembers_only_its_answer():
    role, llm = Role(mode=Reflexion()), ScriptedLLM([*REPLIES, "Bye.", REPLIES[-1]])
    assert (await run(role, "Write.", llm=llm)).answer == "Redraft."
    assert "Draft." in prompt(llm.requests[2]) and "vague" in prompt(llm.requests[2])
    await run(role, "Thanks.", llm=llm)
    assert prompt(llm.requests[4]) == "Write.\nRedraft.\nThanks."


@pytest.mark.slow
async def test_reflexion_resumes_from_any_event_and_pays_only_for_the_rest():
    whole = await run(Role(mode=Reflexion()), "Write.", llm=ScriptedLLM(REPLIES), journal=JOURNAL)
    events = stored(whole.run_id)
    for end in range(1, len(events)):
        paid = sum(event.kind == "model_result" for event in events[: end + 1])
        llm = ScriptedLLM(REPLIES[paid:])
        result = await resume(Role(mode=Reflexion()), cut(whole.run_id, end), journal=JOURNAL, llm=llm)
        assert (result.answer, result.trace, llm.unused) == ("Redraft.", whole.trace, {})


async def test_a_mode_of_ones_own_gives_a_type_in_a_step_as_a_delegate_and_under_hooks():
    class Count(Hook):
        calls = 0

        async def on_model(self, request, context, proceed):
            self.calls += 1
            return await proceed(request)

    expert, count = Role(name="Expert", mode=Reflexion()), Count()
    flow = SOP(
        steps=[
            Step(id="a", tool=expert.as_tool(), args={"task": "Write."}),
            Step(id="b", role=expert, prompt="Vote on ${a}", output=Vote),
        ]
    )
    llm = ScriptedLLM([*REPLIES, Vote(name="x"), REPLIES[-1]])
    assert ((await run(flow, "", llm=llm, hooks=[count])).output, count.calls) == (Vote(name="x"), 6)


async def test_a_policy_hands_out_actions_and_tools_until_it_has_no_more():
    class Steps(Policy):
        def __init__(self, turn):
            self.turn, self.results = turn, []

        async def next(self):
            if len(self.results) == 2:
                return None
            total = await (await self.turn.tools())["add"].run(len(self.results), 10)
            return Say(text=f"{self.turn.news[0].content} {total}")

        def acted(self, todo, message):
            self.results.append(message)

    role = Role(mode=Fixed(Steps), tools=[add])
    assert (await run(role, "Sum")).answer == "Sum 11"
    assert contents(role.rc.history) == ["Sum", "Sum 10", "Sum 11"]


async def test_a_policy_can_see_which_tools_there_are():
    class Look(Policy):
        def __init__(self, turn):
            self.turn = turn

        async def next(self):
            tools = await self.turn.tools()
            assert list(tools) == ["add"] and "add" in tools and "sub" not in tools
            return tools["ad"]

    with pytest.raises(RunError, match=r'There is no tool "ad"\. Did you mean'):
        await run(Role(mode=Fixed(Look), tools=[add]), "Go.")


async def test_max_steps_ends_a_policy_that_goes_on_and_more_steps_let_it_finish():
    class Count(Policy):
        def __init__(self, turn):
            self.turn, self.said = turn, 0

        async def next(self):
            self.said += 1
            return Say(text=str(self.said)) if self.said <= 4 else FinalAnswer(answer="Done.")

    short = await run(Role(mode=Fixed(Count)), "Go.", limits=Limits(max_steps=3), journal=JOURNAL)
    assert (short.stop, short.answer) == ("max_steps", "3")
    longer = await resume(Role(mode=Fixed(Count)), short.run_id, limits=Limits(max_steps=4), journal=JOURNAL)
    assert (longer.stop, longer.answer) == ("finished", "Done.")


async def test_max_steps_does_not_bound_actions_that_the_programmer_has_listed():
    role = Role(mode="by_order", actions=[Say(name=f"Say{n}", text=str(n)) for n in range(5)])
    result = await run(role, "Go.", limits=Limits(max_steps=2))
    assert (result.stop, result.answer) == ("finished", "4")


@pytest.mark.parametrize(
    ("mode", "replies"),
    [
        (ReAct(), [call("add", a=1, b=2), "3"]),
        (
            PlanExecute(),
            ['[{"id": "1", "task": "Add", "tool": "add", "args": {"a": 1, "b": 2}}]', "FINISH: 3"],
        ),
        (SOP(steps=[Step(id="a", tool="add", args={"a": 1, "b": 2})]), []),
    ],
)
async def test_the_built_in_modes_work_through_the_protocol_alone(mode, replies):
    result = await run(Role(mode=Fixed(mode.policy), tools=[add]), "Add.", llm=ScriptedLLM(replies))
    assert (result.answer, result.usage.tool_calls) == ("3", 1)


async def test_a_wrong_mode_says_what_is_wrong():
    with pytest.raises(ConfigError, match=r"an instance: Reflexion\(\)"):
        Role(mode=Reflexion)
    with pytest.raises(RunError, match="returns a Policy"):
        await run(Role(mode=Fixed(lambda turn: None)), "Go.")
