"""GroupChat. The models are scripted."""

import random
from itertools import pairwise
from types import SimpleNamespace

import pytest

from rolecall import (
    Approve,
    ConfigError,
    GroupChat,
    Limits,
    Message,
    ModelError,
    ReAct,
    Role,
    RunError,
    SpeakerContext,
    replay,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, assert_never_saw, assert_resumable, call
from tests.kit import contents, doing, prompt

pytestmark = pytest.mark.anyio


def members(*names, **fields):
    return [Role(name=name, goal=f"Be {name}", **fields) for name in names or ("Ann", "Bo", "Cy")]


def talk(choices=()):
    return ScriptedLLM({"GroupChat": list(choices), "*": lambda r: f"{r.role} at {len(r.messages)}"})


def speakers(result):
    return [message.sent_from for message in result.messages[1:]]


async def test_in_order_all_hear_everything():
    llm = talk()
    result = await GroupChat(members(), speaker="in_order").run(
        "Plan a trip.", llm=llm, limits=Limits(max_rounds=4)
    )
    assert (result.stop, speakers(result)) == ("max_rounds", ["Ann", "Bo", "Cy", "Ann"])
    said = [message["content"] for message in llm.requests[-1].messages[1:]]
    assert said == ["Plan a trip.", "Ann at 2", "Bo: Bo at 3", "Cy: Cy at 4"]
    assert "- Bo (Be Bo)" in prompt(llm.requests[0]) and not llm.requests[0].tools


@pytest.mark.slow
async def test_a_model_chooses_speakers_and_the_end_and_each_prompt_extends_the_last():
    llm = talk(["Cy", "Cy", "nobody knows", "Ann", "END"])
    result = await assert_resumable(lambda: GroupChat(members()), "Plan a trip.", llm=llm)
    assert (result.stop, speakers(result)) == ("finished", ["Cy", "Cy", "Ann"])
    assert result.answer == result.messages[-1].content
    for role in ("GroupChat", "Cy"):
        for before, after in pairwise(r.messages for r in llm.requests if r.role == role):
            assert after[: len(before)] == before
    assert all(text in prompt(llm.requests[-1]) for text in ("- Cy (Be Cy)", *contents(result.messages)))
    assert "never chosen to speak" in result.why("Bo")


@pytest.mark.parametrize(
    "reply, name",
    [
        ("**senior editor**.", "Senior Editor"),
        ("<think>Editor?</think>Senior Editor should go on", "Senior Editor"),
        ('{"next": "Editor"}', "Editor"),
        ("下一位由小王发言。", "小王"),
    ],
)
async def test_a_choice_is_read_as_models_write_it(reply, name):
    chat = GroupChat(members("Ann", "Editor", "Senior Editor", "小王"))
    assert speakers(await chat.run("Go.", llm=talk([reply, "END"]))) == [name]


@pytest.mark.parametrize("unreadable", ["Ann or Cy", "", "Annabel", "END"])
async def test_an_unreadable_choice_is_asked_again_and_then_falls_to_the_next_in_order(unreadable):
    llm = talk(["Ann", unreadable, unreadable])
    result = await GroupChat(members(), until=lambda m: m.sent_from != "Ann").run("Go.", llm=llm)
    assert speakers(result) == ["Ann", "Bo"] and prompt(llm.requests[3]).endswith("these: Ann, Bo, Cy")


@pytest.mark.slow
async def test_a_function_chooses_and_a_resume_keeps_its_choices():
    async def by_chance(messages):
        return random.SystemRandom().choice(["Ann", "Bo", "Cy"]) if len(messages) < 5 else None

    result = await assert_resumable(lambda: GroupChat(members(), speaker=by_chance), "Go.", llm=talk())
    assert (result.stop, len(result.messages)) == ("finished", 5)
    with pytest.raises(RunError, match=r'chose "Boo". Did you mean "Bo"'):
        await GroupChat(members(), speaker=lambda _: "Boo").run("Go.", llm=talk())
    with pytest.raises(ConfigError, match="speaker= is"):
        GroupChat(members(), speaker="round_robin")


async def test_it_ends_when_all_are_silent_or_repeat_themselves():
    llm = ScriptedLLM({"Ann": ["Hi."], "*": lambda _: call("stay_silent")})
    result = await GroupChat(members(), "in_order", collaborate=True).run("Go.", llm=llm)
    assert (result.stop, result.answer, len(llm.requests)) == ("finished", "Hi.", 4)
    result = await GroupChat(members(), "in_order").run("Go.", llm=ScriptedLLM(lambda _: "Thanks!"))
    assert result.stop == "repetition" and len(result.messages) < 20


async def test_a_private_message_stays_private_and_a_request_gives_the_floor():
    async def whisper(role):
        return Message("Psst.", send_to="Bo")

    chat = GroupChat([doing(whisper, "Ann"), *members("Bo", "Cy")], collaborate=True)
    script = {
        "Cy": [call("send_message", to="Bo", text="Yours."), "Asked."],
        "Bo": [call("finish", answer="Ok.")],
    }
    result = await chat.run("Go.", llm=(llm := ScriptedLLM(script | {"GroupChat": ["Ann", "Cy"]})))
    assert result.answer == "Ok." and "Psst." in prompt(llm.requests[-1])
    assert not any("Psst." in prompt(request) for request in llm.requests[:-1])
    assert_never_saw(result, "Cy", "Psst.")


async def test_it_resumes_after_an_approval_an_outage_and_its_limit():
    @tool(approval=True)
    async def book() -> str:
        return "Booked."

    def chat():
        return GroupChat(members(tools=[book]))

    choices = ["Bo", ModelError("Down."), "Ann", "END"]
    llm = ScriptedLLM({"GroupChat": choices, "Bo": [call("book"), "Booked it."], "Ann": ["Good."]})
    options = {"llm": llm, "journal": "runs.db"}
    paused = await run(chat(), "Go.", limits=Limits(max_rounds=2), run_id="r", **options)
    with pytest.raises(RunError, match="Down"):
        await resume(chat(), "r", answers={paused.pending[0].id: Approve()}, **options)
    assert (await resume(chat(), "r", **options)).stop == "max_rounds"
    result = await resume(chat(), "r", limits=Limits(max_rounds=9), **options)
    assert (result.stop, speakers(result), len(llm.requests)) == ("finished", ["Bo", "Ann"], 7)


async def test_in_a_session_the_model_that_chooses_remembers_too():
    llm = talk(["Bo", "END", "Cy", "END"])
    for text in ("去哪里？", "几点走？"):
        chat = GroupChat(members(mode=ReAct(language="zh")))
        result = await run(chat, text, llm=llm, journal="runs.db", session="s")
    assert speakers(result) == ["Cy"] and "你主持一个群聊" in prompt(llm.requests[0])
    for before, after in pairwise(r.messages for r in llm.requests if r.role == "GroupChat"):
        assert after[: len(before)] == before
    assert "去哪里？" in prompt(llm.requests[-2]) and "Bo: Bo at" in prompt(llm.requests[-2])


async def test_a_task_that_is_addressed_picks_the_first_speaker_and_a_handoff_the_next():
    roles = [*members("Ann", "Bo"), Role(name="Cy", handoffs=["Bo"])]
    llm = ScriptedLLM({"Cy": [call("transfer_to_Bo")], "Bo": ["Here."], "GroupChat": ["END"]})
    assert (await GroupChat(roles).run("Go.", send_to="Cy", llm=llm)).answer == "Here."
    assert GroupChat(members(watch=[])).check() == []


class Chair:
    """Asks the model with a prompt of its own, and ends the chat after Bo."""

    async def choose(self, chat: SpeakerContext):
        if chat.last_speaker == "Bo":
            return None
        system = f"{chat.language}\n{chat.roster}"
        name = await chat.ask(f"After {len(chat.messages)}, who?", system=system)
        return chat.roles[name] if name in chat.roles else await chat.ask("A name only.", system=system)


async def test_a_chooser_of_your_own_has_a_conversation_with_the_model_and_survives_a_resume():
    def chair(request):
        replies = {"1, who?": "<think>Hm.</think>Perhaps Cy?", "name only.": "Cy", "2, who?": "Bo"}
        return next(reply for end, reply in replies.items() if request.messages[-1]["content"].endswith(end))

    def chat():
        return GroupChat(members("Bo", "Cy"), speaker=Chair())

    script = {"GroupChat": chair, "Bo": lambda _: "Bo's view.", "Cy": lambda _: "Cy's view."}
    result = await run(chat(), "Go.", llm=(llm := ScriptedLLM(script)))
    assert [message.content for message in result.messages] == ["Go.", "Cy's view.", "Bo's view."]
    last = [request for request in llm.requests if request.role == "GroupChat"][-1]
    assert [message["content"] for message in last.messages] == [
        "en\n- Bo (Be Bo)\n- Cy (Be Cy)",
        "Go.\n\nAfter 1, who?",
        "Perhaps Cy?",
        "A name only.",
        "Cy",
        "Cy: Cy's view.\n\nAfter 2, who?",
    ]
    assert (await assert_resumable(chat, "Go.", llm=ScriptedLLM(script))).answer == "Bo's view."


@pytest.mark.parametrize(
    ("speaker", "advice"), [(Chair, r"Add \(\)"), (SimpleNamespace(choose=max), "async")]
)
def test_a_chooser_that_cannot_work_is_refused_at_once(speaker, advice):
    with pytest.raises(ConfigError, match=advice):
        GroupChat(members(), speaker=speaker)


async def test_inside_a_role_without_a_model_the_first_member_s_model_chooses():
    async def job(role):
        return (await run(GroupChat(members(llm=talk(["Bo", "END"]))), "Go.")).reply.sent_from

    assert (await run(doing(job), "Go.")).answer == "Bo"


async def test_a_chooser_that_would_now_choose_another_is_remembered_with_its_recorded_choice():
    class Fickle:
        def __init__(self, favourite):
            self.favourite = favourite

        async def choose(self, chat):
            await chat.ask("Who?", system="Advise me.")
            return None if chat.last_speaker else self.favourite

    result = await run(GroupChat(members(), Fickle("Bo")), "Go.", llm=talk(["Any."] * 2), journal="runs.db")
    again = await replay(GroupChat(members(), Fickle("Cy")), result.run_id, journal="runs.db")
    assert again.divergence is None and speakers(again) == ["Bo"]
