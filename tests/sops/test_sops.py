import json
import threading
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

from rolecall import (
    SOP,
    Action,
    Approve,
    ConfigError,
    Environment,
    Limits,
    Message,
    Refuse,
    Repeat,
    Role,
    RunError,
    Step,
    Team,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, assert_never_saw, call

pytestmark = pytest.mark.anyio
ARTICLE = Path(__file__).parents[2] / "examples" / "flows" / "article.yaml"
REVISE, APPROVE = {"verdict": "revise", "notes": "Add the moon."}, {"verdict": "approve", "notes": ""}


@tool
async def echo(value):
    return value


def give(name, value, **more):
    return Step(id=name, tool=echo, args={"value": value}, **more)


def last(request):
    return request.messages[-1]["content"]


async def test_a_review_loop_shows_the_writer_what_sent_it_back_and_then_asks_a_person():
    llm, asked = ScriptedLLM({"writer": ["v1", "v2"], "editor": [REVISE, APPROVE]}), []
    result = await run(
        SOP.load(ARTICLE), "tides", llm=llm, on_question=lambda q: asked.append(q) or Approve()
    )
    assert (result.answer, result.ok) == ("v2", True)
    assert "Add the moon." in last(llm.requests[2])
    assert {"role": "assistant", "content": "v1"} in llm.requests[2].messages
    assert [(question.kind, question.text) for question in asked] == [("step", "Publish? v2")]
    assert [m.cause_by for m in result.messages[1:5]] == ["draft", "review", "draft", "review"]


async def test_a_loop_that_runs_out_says_so():
    llm = ScriptedLLM({"writer": ["v1", "v2", "v3"], "editor": [REVISE] * 3})
    Path("lenient.yaml").write_text(ARTICLE.read_text().replace(", on_max: fail", ""))
    result = await run(SOP.load("lenient.yaml"), "tides", llm=llm, on_question=lambda question: Approve())
    assert (result.answer, result.stop, result.stops) == ("v3", "max_rounds", {"editor": "max_rounds"})
    assert any(step.kind == "thought" and "ran out" in step.text for step in result.trace)


@pytest.mark.parametrize("answer", [Refuse("Too long."), "no"])
async def test_a_refusal_stops_what_depends_on_it(answer):
    sop = SOP(steps=[Step(id="ok", approve="Go?"), give("send", 1, needs="ok")])
    result = await run(sop, "", on_question=lambda question: answer)
    assert (result.stop, result.answer, result.usage.tool_calls) == ("cancelled", None, 0)


async def test_a_refusal_inside_a_loop_goes_back_with_its_reason():
    steps = [
        Step(id="draft", prompt="Write"),
        Step(id="ok", approve="${draft}?", repeat=Repeat(back_to="draft", until="ok.approved", max=3)),
    ]
    llm, answers = ScriptedLLM(["long", "short"]), [Refuse("Too long."), Approve()]
    result = await run(SOP("s", steps, "${draft}"), "", llm=llm, on_question=lambda question: answers.pop(0))
    assert (result.answer, result.ok) == ("short", True)
    assert "Too long." in last(llm.requests[1])


async def test_a_skipped_branch_is_skipped_to_its_end_and_does_not_block_the_join():
    steps = [
        give("n", "${input}"),
        give("big", "B", when="n > 10"),
        give("bigger", "${big}!"),
        give("small", "S", when="not n > 10"),
        give("join", "[${bigger}${small}]"),
    ]
    sop = SOP(steps=steps)
    assert [(await run(sop, n)).answer for n in ("3", "30")] == ["[S]", "[B!]"]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("a.n * 2 + 1 == 7 and a.tags[0] != 'y'", True),
        ("'x' in a.tags and len(a.tags) >= 3", False),
        ("lower(a.word) in ['yes', '是'] or false", True),
        ("${a.tags.-1} == 'z' and 1 < a.n <= 3", True),
        ("a.none == null", True),
        (False, False),
    ],
)
async def test_conditions_compare_results(condition, holds):
    data = {"n": 3, "tags": ["x", "z"], "word": " Yes", "none": None}
    result = await run(SOP(steps=[give("a", data), give("b", 1, when=condition)]), "")
    assert (result.output == 1) is holds


@pytest.mark.parametrize(
    "condition",
    ["__import__('os')", "a.__class__", "a.upper()", "9 ** 9 ** 9", "[x for x in a]", "a = 1", "(" * 500],
)
def test_a_condition_is_never_python(condition):
    with pytest.raises(ConfigError, match="condition"):
        SOP(steps=[give("a", "x"), give("b", 1, when=condition)])


async def test_references_keep_types_and_are_filled_only_once():
    steps = [
        give("a", {"list": [1, 2], "text": "${input}"}),
        give("b", ["${a.list}", "$5 $${a} ${a.text} ${a.list}"]),
    ]
    assert (await run(SOP(steps=steps), "${a}")).output == [[1, 2], "$5 ${a} ${a} [1,2]"]


async def test_a_field_that_a_result_lacks_is_an_error_that_lists_its_fields():
    with pytest.raises(RunError, match=r'a has no "nmae". Did you mean "name"\?'):
        await run(SOP(steps=[give("a", {"name": 1}), give("b", "${a.nmae}")]), "")


async def test_for_each_keeps_order_and_the_concurrency_limit():
    running, most = [], []

    async def square(n: int) -> int:
        running.append(n)
        most.append(len(running))
        await anyio.sleep(0.001 * (9 - n))
        running.remove(n)
        return n * n

    each = {"tool": square, "args": {"n": "${item}"}}
    steps = [
        give("all", list(range(9))),
        Step(id="a", for_each="${all}", **each),
        Step(id="b", for_each=[], **each),
    ]
    result = await run(SOP(steps=steps, result=["${a}", "${b}"], max_concurrency=3), "")
    assert (result.output, max(most)) == ([[n * n for n in range(9)], []], 3)


async def test_concurrent_steps_of_one_role_are_apart_and_join_its_memory_in_step_order():
    second_done = anyio.Event()

    class Writer(Role):
        topic: str = ""

        async def _act(self):
            text = self.rc.news[-1].content
            if text == "one":
                await second_done.wait()
            second_done.set()
            self.topic = text
            return Message(f"{text} after {[message.content for message in self.rc.history[:-1]]}")

    writer = Writer()
    steps = [Step(id=name, role=writer, prompt=name) for name in ("one", "two")]
    result = await run(SOP(steps=[*steps, Step(id="three", role=writer, prompt="three", needs="two")]), "")
    assert result.answer == "three after ['two', 'two after []']"
    assert [message.content for message in writer.get_memories()][::2] == ["one", "two", "three"]
    assert writer.topic in ("one", "three")


async def test_a_typed_output_is_asked_for_again_and_comes_back_with_its_class():
    class Verdict(BaseModel):
        score: int

    sop = SOP(steps=[Step(id="a", role=Role(name="Judge"), prompt="Rate", output=Verdict)])
    result = await run(sop, "", llm=ScriptedLLM(['{"score": "high"}', '{"score": 4}']))
    assert (result.output, result.answer) == (Verdict(score=4), '{"score":4}')


async def test_a_failing_step_is_retried_and_then_fails_the_run_after_the_others_finish():
    tries = []

    async def flaky(good_at: int) -> str:
        tries.append(good_at)
        if tries.count(good_at) < good_at:
            raise OSError("down")
        return "up"

    def step(name, good_at):
        return Step(id=name, tool=flaky, args={"good_at": good_at}, retries=1)

    with pytest.raises(RunError, match="down") as caught:
        await run(
            SOP(steps=[step("bad", 9), give("after", 0, needs="bad"), step("good", 2), give("z", "${good}")]),
            "",
        )
    assert sorted(tries) == [2, 2, 9, 9]
    assert [
        event.args["value"]
        for event in caught.value.result.events
        if event.data.get("name") == "echo" and event.kind == "tool_call"
    ] == ["up"]


async def test_a_step_that_times_out_is_retried_and_then_is_the_runs_stop():
    async def hang(request):
        await anyio.sleep_forever()

    llm = ScriptedLLM(hang)
    result = await run(SOP(steps=[Step(id="a", prompt="Hi", timeout=0.02, retries=1)]), "", llm=llm)
    assert (result.stop, result.answer, len(llm.requests)) == ("timeout", None, 2)


async def test_a_blocked_tool_of_unknown_outcome_is_not_run_again():
    release, calls = threading.Event(), []

    def pay() -> None:
        calls.append(1)
        release.wait(10)

    result = await run(SOP(steps=[Step(id="a", tool=pay, timeout=0.05, retries=2)]), "")
    release.set()
    assert (result.stop, len(calls)) == ("timeout", 1)


async def test_actions_are_steps_with_arguments_or_with_the_history():
    class Shout(Action):
        async def run(self, text: str):
            return text.upper()

    class Last(Action):
        async def run(self, history):
            return f"saw {history[-1].content}"

    steps = [Step(id="a", action=Shout, args={"text": "${input}"}), Step(id="b", action=Last(), needs="a")]
    assert (await run(SOP(steps=steps), "hi")).answer == "saw HI"


async def test_a_nested_sop_takes_an_input_and_gives_its_result():
    inner = SOP("inner", [give("a", "<${input}>")])
    steps = [
        give("a", ["x", "y"]),
        Step(id="b", sop=inner, for_each="${a}"),
        Step(id="c", sop=inner, prompt="${b.1}"),
    ]
    assert (await run(SOP(steps=steps), "")).answer == "<<y>>"


async def test_outputs_reach_the_environment_and_a_role_from_a_file_starts_afresh():
    class Log(Environment):
        seen: list = []

        def on_message(self, message):
            self.seen.append(message.content)

    sop = SOP(steps=[Step(id="a", role="w", prompt="${input}")], roles={"w": {"goal": "Write"}}, env=Log())
    llm = ScriptedLLM(["A", "B"])
    await run(sop, "first", llm=llm)
    await run(sop, "second", llm=llm)
    assert sop.env.seen[:2] == ["first", "A"]
    assert [message["content"] for message in llm.requests[1].messages[1:]] == ["second"]


async def test_as_a_mode_the_role_does_the_steps_with_its_own_tools_and_in_private():
    sop = SOP(
        steps=[Step(id="a", tool="echo", args={"value": "${input}"}), Step(id="b", prompt="Polish ${a}")]
    )
    solo, spy = Role(name="Solo", tools=[echo], mode=sop), Role(name="Spy", watch=["Solo"], listen=["a", "b"])
    llm = ScriptedLLM({"Solo": [call("echo", value=1), "polished"], "Spy": ["seen"]})
    result = await Team([solo, spy], result=solo).run(idea="a secret", send_to="Solo", llm=llm)
    assert (result.answer, result.ok, last(llm.requests[0])) == ("polished", True, "Polish a secret")
    assert_never_saw(result, "Spy", "secret")
    with pytest.raises(ConfigError, match='Unknown tool "echo"'):
        await run(sop, "alone, nobody has that tool")


async def test_an_sop_does_not_get_round_permissions():
    guarded = {"permissions": {"echo": "deny"}}
    for target in (
        Role(mode=SOP(steps=[give("a", 1)]), **guarded),
        SOP(steps=[give("a", 1, role=Role(**guarded))]),
    ):
        result = await run(target, "go")
        assert (result.ok, result.usage.tool_calls) == (False, 0)


async def test_a_failed_step_is_tried_again_on_resume_and_finished_ones_are_not():
    def make():
        return SOP(steps=[Step(id="a", prompt="First"), Step(id="b", prompt="Then ${a}")])

    with pytest.raises(RunError):
        await run(make(), "", llm=ScriptedLLM(["A", OSError("down")]), journal="runs.db", run_id="r")
    assert (await resume(make(), "r", journal="runs.db", llm=ScriptedLLM(["B"]))).answer == "B"


async def test_a_step_cut_short_names_the_limit():
    sop = SOP(
        steps=[Step(id="a", role=Role(name="R", tools=[echo]), prompt="Go")], limits=Limits(max_steps=1)
    )
    result = await run(
        sop, "", llm=ScriptedLLM([call("echo", value=1), "guess"]), journal="runs.db", run_id="r"
    )
    assert (result.stop, result.answer) == ("max_steps", None)
    llm = ScriptedLLM(["found"])
    assert (
        await resume(sop.clone(), "r", journal="runs.db", llm=llm, limits=Limits(max_steps=5))
    ).answer == "found"


async def test_a_clone_runs_beside_the_original():
    sop, results = SOP(steps=[Step(id="a", role=Role(name="R"), prompt="${input}")]), {}

    async def one(target, task):
        results[task] = (await run(target, task, llm=ScriptedLLM(lambda request: last(request) * 2))).answer

    async with anyio.create_task_group() as group:
        group.start_soon(one, sop, "a")
        group.start_soon(one, sop.clone(), "b")
    assert results == {"a": "aa", "b": "bb"}


async def test_a_skipped_optional_step_does_not_skip_what_only_waits_for_it():
    steps = [Step(id="ok", approve="So much?", when="input > 100"), give("pay", "paid", needs="ok")]
    assert (await run(SOP(steps=steps), "5")).answer == "paid"


async def test_a_loop_whose_last_step_is_skipped_goes_on_to_what_follows():
    steps = [
        Step(id="test", prompt="Do the tests fail?"),
        Step(id="fix", prompt="Fix", when="test", repeat=Repeat(back_to="test", max=5)),
        give("ship", "shipped", needs="fix"),
    ]
    llm = ScriptedLLM(["Yes.", "fixed", "No."])
    assert ((await run(SOP(steps=steps), "", llm=llm)).answer, llm.unused) == ("shipped", {})


async def test_an_approval_ends_its_loop():
    steps = [give("draft", "d"), Step(id="ok", approve="${draft}?", repeat=Repeat(back_to="draft", max=3))]
    assert (await run(SOP(steps=steps), "", on_question=lambda question: True)).usage.tool_calls == 1


async def test_a_step_can_branch_on_a_refusal_and_the_others_stay_blocked():
    steps = [
        Step(id="ok", approve="Go?"),
        give("pay", 1, needs="ok"),
        give("sorry", "${ok.reason}", when="not ok.approved"),
    ]
    result = await run(SOP(steps=steps), "", on_question=lambda question: Refuse("Too dear."))
    assert (result.answer, result.ok, result.usage.tool_calls) == ("Too dear.", True, 1)


async def test_when_filters_items_and_a_failing_item_is_named_after_the_others_finish():
    sent = []

    async def send(to: str) -> None:
        if to == "bad":
            raise ValueError("no such address")
        await anyio.sleep(0.01)
        sent.append(to)

    step = Step(
        id="mail", tool=send, args={"to": "${item}"}, for_each=["a", "bad", "x", "c"], when="item != 'x'"
    )
    with pytest.raises(RunError, match=r'Step "mail" \(item 1\) failed: ValueError'):
        await run(SOP(steps=[step]), "")
    assert sorted(sent) == ["a", "c"]


async def test_an_sop_with_no_role_objects_serves_overlapping_runs_and_needs_its_task():
    sop, answers = SOP(steps=[give("a", "${input}")]), []

    async def one(task):
        answers.append((await run(sop, task)).answer)

    async with anyio.create_task_group() as group:
        group.start_soon(one, "a")
        group.start_soon(one, "b")
    assert sorted(answers) == ["a", "b"]
    with pytest.raises(ConfigError, match="give it a task"):
        await run(sop)


async def test_an_environment_keeps_its_own_roles_after_an_sop_has_used_them():
    member, guest = Role(name="Member"), Role(name="Guest")
    env = Environment(roles=[member])
    steps = [Step(id="a", role=member, prompt="x"), Step(id="b", role=guest, prompt="y")]
    await run(SOP(steps=steps, env=env), llm=ScriptedLLM(lambda request: "Done."))
    assert env.roles == {"Member": member} and member.rc.env is env and guest.rc.env is None


async def test_a_role_keeps_the_environment_until_the_last_nested_sop_that_has_it_ends():
    first_is_over = anyio.Event()

    class Looking(Role):
        async def _act(self):
            return f"{self.rc.env.desc}: {', '.join(self.rc.env.roles)}"

    async def wait(item: str) -> None:
        if item == "second":
            await first_is_over.wait()

    def watch(event):
        if event.kind == "step_finished" and event.step == "each[0]":
            first_is_over.set()

    role, env = Looking(name="R"), Environment("Shop")
    steps = [
        Step(id="a", tool=wait, args={"item": "${input}"}),
        Step(id="b", role=role, prompt="x", needs="a"),
    ]
    sop = SOP(steps=[Step(id="each", sop=SOP(steps=steps), for_each=["first", "second"])], env=env)
    assert json.loads((await run(sop, on_event=watch)).answer) == ["Shop: R", "Shop: R"]
    assert role.rc.env is None and not env.roles
