"""The answer of a team that ends by `finish` or `until`. The models are scripted."""

import pytest

from rolecall import Hook, Message, ReAct, Role, RunError, Team, replay, resume, run, stream
from rolecall.guardrails import Block, Redact
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.kit import add, prompt

pytestmark = pytest.mark.anyio
PHONE = "13812345678"


def pair(output=None, **options):
    return Team([Role(name="W", output=output), Role(name="C", watch=["W"])], collaborate=True, **options)


def solo(**fields):
    return Team([Role(name="A", **fields)], collaborate=True)


async def test_result_names_the_answer_whoever_finishes():
    llm = ScriptedLLM({"W": ["[1]"], "C": [call("finish", answer="Looks good.")]})
    assert (await run(pair(list[int], result="W"), "Go.", llm=llm)).output == [1]


async def test_finish_answers_if_the_role_in_result_has_not():
    llm = ScriptedLLM([call("finish", answer="Nothing to do.")])
    assert (await run(pair(result="C"), "Go.", llm=llm)).answer == "Nothing to do."


async def test_a_private_message_that_ends_the_work_is_the_answer():
    llm = ScriptedLLM([call("send_message", to="C", text="APPROVED")])
    assert (
        await run(pair(until=lambda said: "APPROVED" in said.content), "Go.", llm=llm)
    ).answer == "APPROVED"


async def test_all_know_in_the_next_turn_what_the_user_was_given():
    llm = ScriptedLLM({"W": ["Draft.", "Entwurf."], "C": [call("finish", answer="The poem.")] * 2})
    for text in ("A poem.", "Translate that."):
        await run(pair(), text, llm=llm, journal="runs.db", session="s")
    assert llm.requests[2].role == "W" and "C: The poem." in prompt(llm.requests[2])


@pytest.mark.parametrize("on_error", ["stop", "continue"])
async def test_a_fault_in_until_ends_the_run_and_the_reply_is_not_paid_for_again(on_error):
    options = {"llm": ScriptedLLM(["Done."]), "journal": "runs.db"}
    with pytest.raises(RunError, match="The until= function failed: ZeroDivisionError"):
        await run(Team([Role()], until=lambda _: 1 / 0, on_error=on_error), "Go.", run_id="r", **options)
    assert (await resume(Team([Role()], until=bool, on_error=on_error), "r", **options)).answer == "Done."


FINISHES = {
    "native": call("finish", answer=f"Call {PHONE}."),
    "text": f'Thought: {PHONE} it is.\nAction: finish\nAction Input: {{"answer": "Call {PHONE}."}}',
}


@pytest.mark.parametrize("protocol", FINISHES)
@pytest.mark.parametrize(
    ("hook", "answer"), [(Redact(), "Call [phone]."), (Block(lambda text: PHONE in text, on="output"), None)]
)
async def test_no_event_has_what_hooks_take_out_of_finish(protocol, hook, answer):
    options = {"journal": "runs.db", "hooks": [hook]}
    team, llm = solo(mode=ReAct(protocol=protocol)), ScriptedLLM([FINISHES[protocol]])
    async with stream(team, "Go.", llm=llm, run_id="r", **options) as events:
        assert [event.kind async for event in events if PHONE in repr(event.data)] == []
    again = await replay(solo(mode=ReAct(protocol=protocol)), "r", journal="runs.db")
    assert again.answer == answer and PHONE not in repr(again.events)


class Shorten(Hook):
    async def on_output(self, message, context):
        return Message(message.content.replace(PHONE, "us"))


@pytest.mark.slow
@pytest.mark.parametrize(("said", "passed"), [(PHONE, "us"), ("later", "later")])
async def test_a_finish_under_hooks_resumes_and_only_what_passed_is_in_later_prompts(said, passed):
    def model():
        return ScriptedLLM([call(add, a=1, b=2), call("finish", answer=f"Call {said}."), "Bye."])

    result = await assert_resumable(lambda: solo(tools=[add]), "Go.", llm=model(), hooks=[Shorten()])
    assert result.answer == f"Call {passed}."
    llm = model()
    for text in ("Go.", "Thanks."):
        await run(solo(tools=[add]), text, llm=llm, hooks=[Shorten()], journal="runs.db", session="s")
    sent = str(llm.requests[-1].messages)
    assert f"Call {passed}." in sent and PHONE not in sent and "add" in sent


async def test_a_permission_on_finish_holds_beside_hooks():
    llm = ScriptedLLM([call("finish", answer="Early."), "Not finished."])
    result = await run(solo(permissions={"finish": "deny"}), "Go.", llm=llm, hooks=[Redact()])
    assert result.answer == "Not finished."
