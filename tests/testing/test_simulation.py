from itertools import pairwise

import pytest

from rolecall import (
    Approve,
    Blocked,
    ConfigError,
    Hook,
    Limits,
    Message,
    ModelResponse,
    Role,
    RunError,
    Team,
    tool,
)
from rolecall.testing import (
    Judge,
    ScriptedLLM,
    SimulatedUser,
    assert_tools_called,
    call,
    simulate,
)
from tests.model_server import model_server  # noqa: F401

pytestmark = pytest.mark.anyio

USER = SimulatedUser("Get order 17 refunded.", persona="Impatient.")


def refund(order: int) -> str:
    """Refund an order."""
    return "ledger line 99"


def asked_of(llm, role):
    return [request.messages for request in llm.requests if request.role == role]


def last_shown(llm):
    return asked_of(llm, "User")[-1][-1]["content"].partition("\n\n---")[0]


async def test_the_target_remembers_and_the_user_sees_only_answers(llm):
    llm.script(
        {
            "User": ["Refund me.", "Order 17.", "[DONE] It is refunded."],
            "Clerk": ["Which order?", call(refund, order=17), "<think>a pest</think>Done.\nuser: Thanks"],
        }
    )
    conversation = await simulate(Role("Clerk", tools=[refund]), USER)
    assert (conversation.satisfied, conversation.reason) == (True, "It is refunded.")
    assert str(conversation).splitlines() == [
        "user: Refund me.",
        "assistant: Which order?",
        "user: Order 17.",
        "assistant: Done.",
        "    user: Thanks",
        "stop: satisfied (It is refunded.)",
    ]
    assert_tools_called(conversation.turns[1], call(refund, order=17))
    to_clerk, to_user = str(asked_of(llm, "Clerk")[-1]), str(asked_of(llm, "User")[-1])
    assert "Refund me." in to_clerk and "Impatient" not in to_clerk and "DONE" not in to_clerk
    assert "Impatient" in to_user and "ledger" not in to_user and "pest" not in to_user


@pytest.mark.parametrize(("language", "word"), [("en", "Your goal"), ("zh", "你的目标")])
async def test_the_users_prompts_extend_each_other_also_after_a_useless_reply(language, word):
    llm = ScriptedLLM({"User": ["[DONE]", "Hi.", "", "More.", "[DONE]"], "Clerk": ["Yes?", "Fine."]})
    conversation = await simulate(Role("Clerk"), SimulatedUser("Say {hi}.", language=language), llm=llm)
    assert [message.content for message in conversation.messages] == ["Hi.", "Yes?", "More.", "Fine."]
    prompts = asked_of(llm, "User")
    assert len(prompts) == 5 and all(later[: len(first)] == first for first, later in pairwise(prompts))
    assert word in prompts[0][0]["content"] and "Say {hi}." in prompts[0][0]["content"]
    assert "[DONE]" not in str(prompts[0]) and "[DONE]" in prompts[2][-1]["content"]


@pytest.mark.parametrize(
    ("reply", "stop", "reason"),
    [
        ("Thanks! [DONE]", "satisfied", "Thanks!"),
        ("Thanks!\n**[done]** It worked.", "satisfied", "Thanks! It worked."),
        ("【GIVE UP】：没用", "gave_up", "没用"),
        (
            "Why is it [DONE] in the app?",
            "max_turns",
            "The user would have gone on: Why is it [DONE] in the app?",
        ),
    ],
)
async def test_the_user_reads_the_last_answer_and_may_still_end_the_chat(reply, stop, reason):
    llm = ScriptedLLM({"User": ["Hi.", reply], "Clerk": ["[DONE]"]})
    conversation = await simulate(Role("Clerk"), USER, max_turns=1, llm=llm)
    assert (conversation.stop, conversation.reason, len(conversation.turns)) == (stop, reason, 1)


async def test_usage_is_summed_for_each_side_and_a_factory_is_called_once():
    def priced(text, cost):
        return ModelResponse(text, input_tokens=10, output_tokens=1, cost=cost)

    made = []

    async def make():
        made.append(Role("Clerk"))
        return made[-1]

    own = ScriptedLLM([priced(text, 1) for text in ("One.", "Two.", "[DONE]")])
    llm = ScriptedLLM(lambda request: priced("Yes.", 0.25))
    conversation = await simulate(make, SimulatedUser("Count.", llm=own), llm=llm, journal="j.db")
    assert (conversation.usage.cost, conversation.usage.roles["Clerk"].tokens) == (0.5, 22)
    assert (conversation.user_usage.cost, conversation.user_usage.model_calls) == (3, 3)
    assert len(made) == 1 and len({turn.run_id for turn in conversation.turns}) == 2


class Whisperer(Role):
    async def _act(self):
        return Message("He is a fraud risk.", send_to="Clerk", wake=self.wakes)


@pytest.mark.parametrize(
    ("wakes", "shown"), [(True, "The assistant replies:\nNo."), (False, "The assistant does not reply.")]
)
async def test_a_teams_private_messages_stay_hidden_even_if_one_is_its_last(wakes, shown):
    team = Team([Whisperer("Risk", wakes=wakes), Role("Clerk", watch="Risk")])
    llm = ScriptedLLM({"User": ["Refund me.", "Please.", "[GIVE UP]"], "*": lambda request: "No."})
    conversation = await simulate(team, USER, llm=llm)
    assert (conversation.stop, last_shown(llm)) == ("gave_up", shown)
    assert "fraud" in str(conversation.turns[1].messages)
    assert "fraud" not in str(asked_of(llm, "User")) + str(conversation)


async def test_an_approval_pauses_the_conversation_unless_it_is_answered():
    async def talk(**options):
        llm = ScriptedLLM({"User": ["Refund 17.", "[DONE]"], "Clerk": [call(refund, order=17), "Done."]})
        return await simulate(Role("Clerk", tools=[tool(refund, approval=True)]), USER, llm=llm, **options)

    paused = await talk()
    assert (paused.stop, paused.turns[0].pending[0].tool) == ("paused", "refund")
    assert "refund" in paused.reason and "assistant: (no answer) [paused]" in str(paused)
    assert (await talk(on_question=lambda question: Approve())).satisfied


@pytest.mark.parametrize("place", ["on_input", "on_output"])
async def test_after_a_blocked_turn_the_user_goes_on_without_learning_the_rule(place):
    async def screen(self, message, context):
        if "Rude" in message.content:
            raise Blocked("rule 7")
        return message

    llm = ScriptedLLM({"User": ["Rude.", "Sorry.", "[DONE]"], "Clerk": lambda r: r.messages[-1]["content"]})
    conversation = await simulate(
        Role("Clerk"), USER, llm=llm, hooks=[type("Screen", (Hook,), {place: screen})()]
    )
    assert [turn.stop for turn in conversation.turns] == ["blocked", "finished"]
    seen = str(asked_of(llm, "User")[-1])
    assert conversation.satisfied and "refuses" in seen and "rule 7" not in seen


async def test_a_limit_that_leaves_no_answer_ends_the_conversation():
    llm = ScriptedLLM({"User": ["Refund 17."], "Clerk": lambda request: call(refund, order=17)})
    conversation = await simulate(Role("Clerk", tools=[refund]), USER, llm=llm, limits=Limits(max_tokens=1))
    assert (conversation.stop, conversation.turns[0].stop) == ("cut_short", "budget")
    assert not conversation.satisfied and "budget" in conversation.reason


async def test_a_failure_on_either_side_is_raised_with_the_conversation_so_far():
    llm = ScriptedLLM({"User": ["One.", "Two."], "Clerk": ["Yes.", KeyError("x")]})
    with pytest.raises(RunError, match="Clerk failed") as raised:
        await simulate(Role("Clerk"), USER, llm=llm)
    assert raised.value.__notes__ == ["The conversation so far:\nuser: One.\nassistant: Yes.\nuser: Two."]
    with pytest.raises(RunError, match=r"User failed: None of its 3 replies.*before the first message"):
        await simulate(Role("Clerk"), USER, llm=ScriptedLLM(lambda request: "[DONE]"))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"target": "Clerk"}, "Expected a Role, Team or SOP"),
        ({"target": lambda: None}, "Expected a Role, Team or SOP"),
        ({"user": "Get a refund."}, "takes a SimulatedUser"),
        ({"max_turns": 0}, "max_turns="),
        ({"run_id": "x"}, "leave out run_id="),
        ({"limits": 3}, "limits= takes"),
    ],
)
async def test_wrong_arguments_are_found_before_any_call(llm, change, said):
    with pytest.raises(ConfigError, match=said):
        await simulate(**{"target": Role(), "user": USER} | change)
    assert not llm.requests


@pytest.mark.parametrize("kind", [SimulatedUser, Judge])
def test_a_user_and_a_judge_check_their_settings(kind):
    for text, options, said in (
        (" ", {}, "not empty"),
        ("x", {"language": "fr"}, '"en" or "zh"'),
        ("x", {"llm": "gpt"}, "llm= takes a model"),
    ):
        with pytest.raises(ConfigError, match=said):
            kind(text, **options)


@pytest.mark.slow
@pytest.mark.live
async def test_a_real_server_takes_the_users_requests_and_the_judges(model_server):  # noqa: F811
    llm = model_server.llm(max_tokens=200)
    user = SimulatedUser("Learn the capital of France.")
    conversation = await simulate(Role("Guide"), user, max_turns=1, llm=llm)
    verdict = await Judge("The assistant is polite.", llm=llm).score(conversation)
    assert len(conversation.turns) == 1 and conversation.messages[0].content
    for usage in (conversation.usage, conversation.user_usage, verdict.usage):
        assert usage.output_tokens and not usage.estimated_calls


async def test_a_conversation_through_a_stored_session_has_a_fresh_target_each_turn():
    built = []

    def desk():
        built.append(Role(name="Triage", handoffs=[Role(name="Billing")]))
        return built[-1]

    script = {"User": ["I paid twice.", "Order 7.", "[DONE]"], "Triage": [call("transfer_to_Billing")]}
    llm = ScriptedLLM(script | {"Billing": ["Which order?", "Refunded."]})
    talk = await simulate(desk, SimulatedUser("Get a refund."), llm=llm, journal="runs.db", session="s")
    assert talk.satisfied and talk.messages[-1].content == "Refunded." and len(built) == 2
