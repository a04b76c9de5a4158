import json
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall import (
    SOP,
    Approve,
    ConfigError,
    Executor,
    Limits,
    Message,
    Plan,
    PlanExecute,
    Planner,
    Refuse,
    Replanner,
    Role,
    RunError,
    Team,
    run,
    tool,
)
from rolecall.actions.toolset import Toolset
from rolecall.roles.modes.planning.reading import BadPlan, Finish, read_plan
from rolecall.testing import ScriptedLLM, call

pytestmark = pytest.mark.anyio
CASES = Path(__file__).parents[2] / "cases"


def cases(name):
    return [json.loads(line) for line in (CASES / name).read_text(encoding="utf-8").splitlines()]


@tool
async def size(city: str) -> int:
    """A city's population."""
    return {"Oslo": 7, "Bern": 1}[city]


def lookup(name, city, **more):
    return {"id": name, "task": f"Size of {city}", "tool": "size", "args": {"city": city}, **more}


def plan(*steps):
    return json.dumps(steps)


def prompt(request):
    return "\n".join(message["content"] for message in request.messages)


def ran(result):
    return [event.args for event in result.events if event.kind == "tool_call"]


@pytest.fixture(params=["one role", "three roles"])
def make(request):
    def build(tools=(size,), **settings):
        if request.param == "one role":
            return Role(name="Solo", tools=list(tools), mode=PlanExecute(**settings))
        return Team(roles=[Planner(), Executor(tools=list(tools)), Replanner(**settings)])

    return build


def read(reply, done=()):
    return read_plan(reply, {"Executor": Toolset([size])}, list(done))


@pytest.mark.parametrize(
    "dress", [str, lambda text: text.replace("\n", "\r\n"), "<think>['a']</think>\n{}".format]
)
@pytest.mark.parametrize("case", cases("plans.jsonl"), ids=lambda case: case["id"])
def test_each_planner_reply_is_read_as_labelled(case, dress):
    reply, expect = dress(case["reply"]), case["expect"]
    if "retry" in expect:
        with pytest.raises(BadPlan):
            read(reply)
    elif "finish" in expect:
        assert read(reply) == Finish(expect["finish"])
    else:
        assert [step.task for step in read(reply)] == expect["steps"]


@pytest.mark.parametrize(
    ("reply", "tasks"),
    [
        ("Step 1: Look\n- at the map\nStep 2: Go\n\nThat is all.", ["Look\n- at the map", "Go"]),
        (
            "**1.** Sort [8, 3]\n**2.** Take ['a']\n   1. then stop",
            ["Sort [8, 3]", "Take ['a']\n1. then stop"],
        ),
        ("第一步：查天气\n第二步：订票", ["查天气", "订票"]),
        ("（1）查天气\n（2）订票", ["查天气", "订票"]),
        ("- Look\n- Go", ["Look", "Go"]),
        ('Finished: the lookup.\nRemaining steps:\n["Go"]', ["Go"]),
        ("As in [1], the plan: ['Look', 'Go',]", ["Look", "Go"]),
        ('{"plan": {"steps": [{"step": 1, "task": "Look"}, {"step": "Go"}]}}', ["Look", "Go"]),
        ('["Look", "Go"]\nFINISH: a guess', ["Look", "Go"]),
        ('{"id": 1, "task": "Look"}\n{"id": 2, "task": "Go", "needs": "step 1"}', ["Look", "Go"]),
        ('[{"task": "Echo ${HOME} for $5"}]', ["Echo $${HOME} for $5"]),
    ],
)
def test_other_ways_to_write_a_plan_are_read(reply, tasks):
    assert [step.task for step in read(reply)] == tasks


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("**FINISH:** 8", "8"),
        ("1. Oslo has 7\n2. Bern has 1\nFINISH：8", "8"),
        ('FINISH: ["a", "b"]', '["a", "b"]'),
        ('{"done": true, "answer": "8"}', "8"),
        ("最终答案：八", "八"),
        ('The cities are ["Oslo", "Bern"].\nFINISH: 8', "8"),
        ('The tool gave {"name": "Oslo"}.\nFINISH: 7', "7"),
        ("Step 1 gave 7, so we are done. FINISH: 7", "7"),
        ("**FINISH: 8**", "8"),
        ("```\nFINISH: 8\n```", "8"),
        ("FINISH: ```8```", "```8```"),
    ],
)
def test_other_ways_to_finish_are_read(reply, answer):
    assert read(reply) == Finish(answer)


@given(
    st.text()
    | st.lists(st.sampled_from([*'[]{},:"', "1", '"id"', '"needs"', '"tool"', '"size"', '"task"', "${"])).map(
        "".join
    )
)
def test_any_reply_is_a_plan_an_answer_or_a_reason(reply):
    try:
        assert read(reply)
    except BadPlan as reason:
        assert str(reason)


async def test_eight_lookups_run_at_once_and_cost_two_model_calls(make):
    arrived, all_here = [], anyio.Event()

    async def fetch(n: int) -> int:
        arrived.append(n)
        if len(arrived) == 8:
            all_here.set()
        await all_here.wait()
        return n * 111

    llm = ScriptedLLM(
        [plan(*({"id": n, "tool": "fetch", "args": {"n": n}} for n in range(8))), "FINISH: all"]
    )
    with anyio.fail_after(10):
        result = await run(make([fetch]), "Fetch them", llm=llm)
    assert (result.answer, result.ok, result.usage.model_calls, result.usage.tool_calls) == (
        "all",
        True,
        2,
        8,
    )
    assert "fetch" in prompt(llm.requests[0])
    assert "777" in prompt(llm.requests[1])


async def test_a_step_is_a_react_turn_that_sees_the_task_and_only_what_it_depends_on(make):
    steps = plan(lookup("a", "Oslo"), lookup("b", "Bern"), {"id": "c", "task": "Compare", "needs": ["a"]})
    llm = ScriptedLLM([steps, call("size", city="Oslo"), "larger", "FINISH: done"])
    result = await run(make(), "The big question", llm=llm)
    assert result.answer == "done"
    assert "The big question" in prompt(llm.requests[1])
    assert "Oslo" in prompt(llm.requests[1])
    assert "Bern" not in prompt(llm.requests[1])
    assert "larger" in prompt(llm.requests[3])


async def test_a_result_passes_to_a_later_tool_with_its_type(make):
    def double(n: int, note: str) -> str:
        return f"{n * 2} {note}"

    steps = plan(lookup(1, "Oslo"), {"id": 2, "tool": "double", "args": {"n": "${1}", "note": "${1}"}})
    result = await run(make([size, double], replan="never"), "Go", llm=ScriptedLLM([steps]))
    assert (result.answer, result.ok) == ("14 7", True)


async def test_a_failed_step_blocks_only_its_dependents_and_finished_steps_never_run_again(make):
    first = plan(lookup(1, "Atlantis"), lookup(2, "Oslo"), {"id": 3, "task": "Add", "needs": [1, 2]})
    second = plan(lookup(1, "Oslo"), lookup(2, "Bern"), {"id": 3, "task": "Add", "needs": [1, 2]})
    llm = ScriptedLLM([first, second, "8", "FINISH: 8"])
    result = await run(make(), "Sum", llm=llm)
    assert (result.answer, result.ok) == ("8", True)
    assert sorted(args["city"] for args in ran(result)) == ["Atlantis", "Bern", "Oslo"]
    assert "KeyError" in prompt(llm.requests[1])
    assert "Oslo" in prompt(llm.requests[2])
    assert "Bern" in prompt(llm.requests[2])


async def test_each_step_asks_after_every_step_and_an_unchanged_plan_is_no_replan(make):
    llm = ScriptedLLM(['["One", "Two", "Three"]', "r1", '["Two", "Three"]', "r2", "FINISH: early"])
    result = await run(make(replan="each_step", max_replans=0), "Go", llm=llm)
    assert (result.answer, result.ok, llm.unused) == ("early", True, {})
    assert "r1" in prompt(llm.requests[3])


async def test_without_replanning_a_failed_step_is_the_runs_stop(make):
    result = await run(make(replan="never"), "Go", llm=ScriptedLLM([plan(lookup(1, "Atlantis"))]))
    assert result.stop == "error"


async def test_after_max_replans_one_call_sums_up(make):
    replies = [plan(lookup(1, f"Nowhere {n}")) for n in range(4)]
    llm = ScriptedLLM([*replies, "Nothing was found."])
    result = await run(make(max_replans=2), "Go", llm=llm)
    assert (result.stop, result.answer, len(ran(result)), llm.unused) == (
        "max_replans",
        "Nothing was found.",
        3,
        {},
    )


async def test_a_step_that_is_cut_short_is_a_failed_step_and_not_the_runs_stop(make):
    llm = ScriptedLLM(['["Look"]', call("size", city="Oslo"), "a guess", "FINISH: recovered"])
    result = await run(make(), "Go", llm=llm, limits=Limits(max_steps=1))
    assert (result.ok, result.answer) == (True, "recovered")
    assert "max_steps" in prompt(llm.requests[-1])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (plan(lookup(1, "Oslo", needs=[2]), lookup(2, "Bern", needs=[1])), "cycle"),
        (plan(lookup(1, "Oslo", needs=[5])), "step 5, which does not exist"),
        (plan({"id": 1, "tool": "sise", "args": {}}), 'unknown tool "sise". Did you mean "size"?'),
        ('["Look", "Go', "cut off"),
    ],
)
async def test_a_bad_plan_goes_back_with_the_reason(make, bad, reason):
    llm = ScriptedLLM([bad, plan(lookup(1, "Oslo")), "FINISH: 7"])
    result = await run(make(), "Go", llm=llm)
    assert reason in llm.requests[1].messages[-1]["content"]
    assert ran(result) == [{"city": "Oslo"}]


async def test_with_no_usable_plan_the_task_runs_as_one_step(make):
    llm = ScriptedLLM(["Hmm.", "Well.", "No.", "did it", "FINISH: did it"])
    result = await run(make(), "Explain ${this}", llm=llm)
    assert result.answer == "did it"
    assert "Explain ${this}" in prompt(llm.requests[3])
    assert any(step.kind == "thought" and "one step" in step.text for step in result.trace)


async def test_a_person_can_refuse_a_plan_with_a_reason_and_edit_the_next(make):
    answers = [Refuse("Not Oslo."), Approve({"steps": [lookup(1, "Bern")]})]
    llm = ScriptedLLM([plan(lookup(1, "Oslo")), plan(lookup(1, "Rome")), "FINISH: 1"])
    result = await run(make(approval=True), "Go", llm=llm, on_question=lambda question: answers.pop(0))
    assert "Not Oslo." in prompt(llm.requests[1])
    assert (ran(result), result.ok) == ([{"city": "Bern"}], True)


async def test_a_plan_that_is_refused_outright_or_unanswered_does_not_run(make):
    for on_question, stop in ((lambda question: Refuse(), "cancelled"), (None, "paused")):
        llm = ScriptedLLM([plan(lookup(1, "Oslo"))])
        result = await run(make(approval=True), "Go", llm=llm, on_question=on_question)
        assert (result.stop, ran(result)) == (stop, [])


async def test_prompts_can_be_chinese_or_the_users_own(make):
    llm = ScriptedLLM(["1、查询", "好了", "FINISH: 好"])
    await run(make(language="zh", replanner_prompt="Judge {task} with {tools}"), "任务甲", llm=llm)
    assert "制定" in prompt(llm.requests[0])
    assert "只完成这一个步骤" in prompt(llm.requests[1])
    assert "Judge 任务甲 with - size" in prompt(llm.requests[2])


async def test_three_roles_exchange_typed_plans_each_on_its_own_model():
    class Careful(Executor):
        steps_seen: int = 0

        async def _act(self):
            self.steps_seen += 1
            return await super()._act()

    executor = Careful(llm=ScriptedLLM(["worked"]), tools=[size])
    team = Team(
        [Planner(llm=ScriptedLLM(['["Work"]'])), executor, Replanner(llm=ScriptedLLM(["FINISH: ok"]))]
    )
    assert team.check() == []
    result = await run(team, "Go")
    assert [message.sent_from for message in result.messages] == ["", "Planner", "Careful", "Replanner"]
    assert isinstance(result.messages[1].instruct_content, Plan)
    assert [step.result for step in result.messages[2].instruct_content.steps] == ["worked"]
    assert (result.answer, executor.steps_seen) == ("ok", 2)


async def test_each_of_several_executors_does_its_own_steps_under_its_own_permissions():
    steps = plan(lookup(1, "Oslo"), {"id": 2, "task": "Rhyme ${1}", "executor": "poet"})
    roles = [
        Planner(),
        Executor("Poet", permissions={"*": "deny"}),
        Executor("Counter", tools=[size]),
        Replanner(),
    ]
    llm = ScriptedLLM({"Planner": [steps], "Poet": ["heaven"], "Replanner": ["FINISH: heaven"]})
    result = await run(Team(roles), "A secret task", llm=llm)
    assert (result.answer, result.usage.roles["Counter"].tool_calls) == ("heaven", 1)
    assert "Counter" in prompt(llm.requests[0])
    assert "Rhyme 7" in prompt(llm.requests[1])


async def test_a_plan_does_not_get_round_permissions():
    role = Role(name="Solo", tools=[size], mode="plan_and_act", permissions={"size": "deny"})
    llm = ScriptedLLM([plan(lookup(1, "Oslo")), "FINISH: not allowed"])
    assert ran(await run(role, "Go", llm=llm)) == []
    assert "denied" in prompt(llm.requests[1])


async def test_a_team_without_a_replanner_answers_with_the_last_step():
    result = await run(
        Team([Planner(), Executor(tools=[size])]), "Go", llm=ScriptedLLM([plan(lookup(1, "Oslo"))])
    )
    assert (result.answer, result.ok) == ("7", True)


async def test_a_plan_that_worked_becomes_an_sop_that_runs_from_yaml_with_no_planner(make, tmp_path):
    steps = plan(lookup(1, "Oslo"), lookup(2, "Bern"), {"id": 3, "task": "Add ${1} for $5", "needs": [2]})
    first = await run(make(), "Sum", llm=ScriptedLLM([steps, "8", "FINISH: 8"]))
    sop = SOP.from_plan(first)
    sop.save(tmp_path / "sum.yaml")
    for again in (sop, SOP.load(tmp_path / "sum.yaml", tools=[size])):
        llm = ScriptedLLM(["eight"])
        result = await run(again, "Sum again", llm=llm)
        assert (result.answer, len(ran(result))) == ("eight", 2)
        assert "Add 7 for $5" in prompt(llm.requests[0])
        assert "Sum again" in prompt(llm.requests[0])


async def test_the_planners_message_is_enough_to_make_an_sop():
    llm = ScriptedLLM([plan(lookup(1, "Oslo"), lookup(2, "Bern")), "FINISH: 8"])
    first = await run(Team([Planner(), Executor(tools=[size]), Replanner()]), "Sum", llm=llm)
    result = await run(SOP.from_plan(first.messages[1].instruct_content), "Sum")
    assert result.answer == "Size of Oslo: 7\nSize of Bern: 1"


def test_wrong_settings_are_named():
    with pytest.raises(ConfigError, match="sometimes"):
        Replanner(replan="sometimes")


def test_steps_that_are_only_numbered_run_in_order():
    assert [step.needs for step in read('[{"step": 1, "task": "A"}, {"step": 2, "task": "B"}]')] == [
        [],
        ["1"],
    ]


async def test_work_that_follows_from_a_new_step_is_a_new_step(make):
    def show(value: int) -> str:
        return f"<{value}>"

    def steps(city):
        return plan(lookup(1, city), {"id": 2, "tool": "show", "args": {"value": "${1}"}})

    llm = ScriptedLLM([steps("Oslo"), steps("Oslo"), steps("Bern"), "FINISH: both"])
    result = await run(make([size, show]), "Go", llm=llm)
    assert ran(result) == [{"city": "Oslo"}, {"value": 7}, {"city": "Bern"}, {"value": 1}]

    llm = ScriptedLLM(['["Test"]', "2 failed", '["Test", "Fix", "Test"]', "fixed", "passed", "FINISH: ok"])
    assert ((await run(make(), "Go", llm=llm)).answer, llm.unused) == ("ok", {})


async def test_a_follow_up_reaches_the_steps_and_the_replanner_with_what_went_before(make):
    target, llm = (
        make(),
        ScriptedLLM(['["Note"]', "noted", "FINISH: Hello.", '["Say"]', "Oslo", "FINISH: Oslo"]),
    )
    await run(target, "I live in Oslo", llm=llm)
    await run(target, "Where do I live?", llm=llm)
    assert ["I live in Oslo" in prompt(request) for request in llm.requests[3:]] == [True] * 3


async def test_a_planner_may_write_its_own_plan_and_an_executor_must_give_one_back():
    class Fixed(Planner):
        async def _act(self):
            return Message("Mine", instruct_content=Plan(steps=[lookup("a", "Oslo")]))

    class Idle(Executor):
        async def _act(self):
            return "Done!"

    llm = ScriptedLLM(["FINISH: 7"])
    result = await run(
        Team([Fixed(), Executor("A"), Executor("B", tools=[size]), Replanner()]), "How big?", llm=llm
    )
    assert ran(result) == [{"city": "Oslo"}]
    assert "How big?" in prompt(llm.requests[0])
    with pytest.raises(RunError, match="gave no Plan"):
        await run(Team([Fixed(), Idle(), Replanner()]), "How big?")


async def test_an_sop_from_a_plan_keeps_its_executors_model():
    team = Team([Planner(), Executor(llm=ScriptedLLM(["once", "twice"]))])
    first = await run(team, "Go", llm=ScriptedLLM(['["Work"]']))
    assert (await run(SOP.from_plan(first), "Go")).answer == "twice"
