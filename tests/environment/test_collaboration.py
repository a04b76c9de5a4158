"""`Team(collaborate=True)` and `until=`. The models are scripted."""

from itertools import pairwise

import anyio
import pytest

from rolecall import SOP, ConfigError, ReAct, Role, Step, Team, replay, resume, run, tool
from rolecall.testing import ScriptedLLM, assert_never_saw, assert_resumable, call
from tests.kit import contents, doing, observations, prompt, saying

pytestmark = pytest.mark.anyio
SILENT = call("stay_silent")


def review(**fields):
    writer = Role(name="Writer", goal="Write a poem", watch=["UserRequirement", "Critic"], **fields)
    return [writer, Role(name="Critic", goal="Judge it", watch=["Writer"], **fields)]


def office():
    others = [Role(name=name, watch=[]) for name in ("Ann", "Bo")]
    return Team([Role(name="Lead"), *others], collaborate=True)


def prompts_of(llm, role):
    return [request for request in llm.requests if request.role == role]


@pytest.mark.slow
async def test_a_review_loop_knows_the_task_and_ends_by_itself():
    script = {"Writer": ["Draft.", "Better."], "Critic": ["Too short.", call("finish", answer="Better.")]}
    llm = ScriptedLLM(script)
    result = await assert_resumable(lambda: Team(review(), collaborate=True), "The tide", llm=llm)
    assert (result.stop, result.answer, result.usage.model_calls) == ("finished", "Better.", 4)
    system, task, draft = prompts_of(llm, "Critic")[0].messages
    assert (task["content"], draft["content"]) == ("The tide", "Writer: Draft.")
    assert "- Writer (Write a poem)" in system["content"] and "reply goes to Writer" in system["content"]
    for role in script:
        for before, after in pairwise(prompts_of(llm, role)):
            assert after.messages[: len(before.messages)] == before.messages and after.tools == before.tools


async def test_a_request_wakes_its_addressee_whose_plain_answer_wakes_the_sender():
    lead = [call("send_message", to="Ann", text="Count the figs."), SILENT, call("finish", answer="7 figs")]
    llm = ScriptedLLM({"Lead": lead, "Ann": ["7"]})
    result = await assert_resumable(office, "Take stock.", llm=llm)
    assert result.answer == "7 figs" and "Take stock." in prompt(prompts_of(llm, "Ann")[0])
    assert prompts_of(llm, "Lead")[-1].messages[-1]["content"] == "Ann: 7"
    assert_never_saw(result, "Bo", "Count the figs.")


async def test_an_answer_by_message_starts_no_exchange_of_thanks():
    script = {
        "Lead": [call("send_message", to="Ann", text="Count."), SILENT, "There are 7."],
        "Ann": [call("send_message", to="Lead", text="7"), SILENT],
    }
    result = await office().run("Take stock.", llm=ScriptedLLM(script))
    assert (result.stop, result.answer) == ("finished", "There are 7.")


@pytest.mark.parametrize("name", ["Anne", "Lead", ""])
async def test_a_wrong_name_goes_back_to_the_model_with_the_right_ones(name):
    llm = ScriptedLLM({"Lead": [call("send_message", to=name, text="Go."), "Never mind."]})
    result = await office().run("Go.", llm=llm)
    assert "Your teammates: Ann, Bo." in observations(result)[0] and len(result.messages) == 2


async def test_a_task_that_is_addressed_starts_with_that_role_and_is_told_to_all():
    team = Team([Role(name="Lead"), Role(name="Ann")], collaborate=True)
    await team.run("Take stock.", send_to="Lead", llm=ScriptedLLM({"Lead": ["Done."]}))
    assert contents(team.roles["Ann"].get_memories()) == ["Take stock."]


async def test_it_works_in_chinese_and_in_the_text_protocol():
    script = {"Writer": ["最终答案：潮起。"], "Critic": ['行动：finish\n输入：{"answer": "潮起。"}']}
    team = Team(review(mode=ReAct(protocol="text", language="zh")), collaborate=True)
    result = await team.run("写一首诗", llm=(llm := ScriptedLLM(script)))
    system = llm.requests[-1].messages[0]["content"]
    assert result.answer == "潮起。" and "你的队友" in system and "teammate" not in system


async def test_roles_that_code_drives_ask_no_model_and_a_roles_own_tool_keeps_its_name():
    async def finish() -> str:
        return "varnished"

    async def work(role):
        return "by code"

    roles = [
        saying("Fixed"),
        doing(work, actions=[]),
        Role(name="Joiner", tools=[finish], system_prompt="Join."),
    ]
    llm = ScriptedLLM({"Joiner": [call("finish"), "Done."]})
    result = await Team(roles, collaborate=True).run("Go.", llm=llm)
    assert observations(result)[-1] == "varnished" and len(llm.requests) == 2
    assert llm.requests[0].messages[0]["content"].startswith("Join.\n\nYou work in a team.")


@pytest.mark.slow
async def test_until_ends_the_run_at_the_first_such_message_but_not_at_the_task():
    def team(**fields):
        return Team(review(), until=lambda message: "APPROVED" in message.content, **fields)

    script = {"Writer": ["Draft.", "Better."], "Critic": ["Too short.", "APPROVED"]}
    result = await assert_resumable(team, "Write until APPROVED", llm=ScriptedLLM(script))
    assert (result.stop, result.answer, len(result.messages)) == ("finished", "APPROVED", 5)
    assert "ended the team's work" in result.why("Writer")
    assert (await team(result="Writer").run("Write", llm=ScriptedLLM(script))).answer == "Better."


async def test_the_message_that_ended_one_turn_wakes_nobody_in_the_next():
    script = {"Writer": ["One.", "Two."], "Critic": [call("finish", answer=text) for text in "12"]}
    llm = ScriptedLLM(script)
    for text in "12":
        result = await run(Team(review(), collaborate=True), "Go.", llm=llm, journal="runs.db", session="s")
        assert (result.answer, result.usage.model_calls) == (text, 2)


async def test_after_the_end_a_turn_under_way_makes_no_further_call():
    over = anyio.Event()

    async def late(request):
        await over.wait()
        return call("refund")

    async def refund() -> str:
        raise AssertionError("the work had ended")

    def team():
        return Team([Role(name="Fast"), Role(name="Slow", tools=[refund])], collaborate=True)

    llm = ScriptedLLM({"Fast": [call("finish", answer="Done.")], "Slow": [late]})
    result = await team().run(
        "Go.", llm=llm, journal="runs.db", on_event=lambda event: "ends" in event.data and over.set()
    )
    assert (result.stop, result.answer, result.usage.tool_calls) == ("finished", "Done.", 1)
    assert not (await replay(team(), result.run_id, journal="runs.db")).divergence


async def test_a_question_that_is_open_at_the_end_is_still_settled_and_its_turn_then_stops():
    asked = anyio.Event()

    @tool(approval=True)
    async def refund() -> str:
        raise AssertionError("nobody approved")

    async def late(request):
        await asked.wait()
        return call("finish", answer="Done.")

    def team():
        return Team([Role(name="Asker", tools=[refund]), Role(name="Closer")], collaborate=True)

    llm = ScriptedLLM({"Asker": [call("refund")], "Closer": [late]})
    result = await team().run(
        "Go.", llm=llm, journal="runs.db", on_event=lambda event: event.kind == "question" and asked.set()
    )
    assert (result.stop, result.answer) == ("paused", "Done.")
    result = await resume(
        team(), result.run_id, journal="runs.db", llm=llm, answers={result.pending[0].id: False}
    )
    assert (result.stop, result.answer, len(llm.requests)) == ("finished", "Done.", 2)
    assert not (await replay(team(), result.run_id, journal="runs.db")).divergence


@pytest.mark.slow
async def test_finishing_an_inner_team_ends_only_that_team():
    async def write(topic: str) -> str:
        return (await Team(review(), collaborate=True).run(topic)).answer

    def flow():
        poem = Step(id="poem", tool=tool(write, idempotent=True), args={"topic": "${input}"})
        return SOP("flow", [poem, Step(id="print", role=Role(name="Printer"), prompt="Print ${poem}")])

    script = {"Writer": ["Draft."], "Critic": [call("finish", answer="Draft.")], "Printer": ["Printed."]}
    assert (await assert_resumable(flow, "The tide", llm=ScriptedLLM(script))).answer == "Printed."


def test_check_knows_that_a_model_can_call_on_any_teammate():
    assert office().check() == []
    assert Team([saying("Fixed"), Role(name="Ann", watch=[])], collaborate=True).check()[0].role == "Ann"


def test_until_is_a_plain_function():
    async def later(message):
        return True

    for until in ("APPROVED", later):
        with pytest.raises(ConfigError, match="until= takes a plain function"):
            Team(until=until)


async def test_a_subclass_keeps_its_own_until():
    class Shift(Team):
        until = "six o'clock"

    team = Shift([saying("Ann")])
    assert (await team.run("Go.")).answer == "from Ann" and team.until == "six o'clock"
