"""Handoffs. The models are scripted."""

import pytest

from rolecall import (
    SOP,
    Approve,
    ConfigError,
    Hook,
    Limits,
    Message,
    ReAct,
    Role,
    RunError,
    Step,
    Team,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, assert_never_saw, assert_resumable, call
from tests.kit import Vote, assert_calls_have_results, prompt

pytestmark = pytest.mark.anyio
TO_BILLING, TO_TRIAGE = call("transfer_to_Billing"), call("transfer_to_Triage")


@tool
async def look_up() -> str:
    """Look the customer up."""
    return "risk score 97"


@tool
async def refund(amount: int) -> str:
    """Pay money back."""
    return f"Refunded {amount}."


def desk(billing=None, **triage):
    fields = {"goal": "Handle refunds", "tools": [refund], "handoffs": ["Triage"], **(billing or {})}
    return Role(name="Triage", tools=[look_up], handoffs=[Role(name="Billing", **fields)], **triage)


@pytest.fixture(params=["alone", "in a team"])
def make(request):
    def make(*args, **fields):
        return desk(*args, **fields) if request.param == "alone" else Team([desk(*args, **fields)])

    return make


def asked(llm):
    return [request.role for request in llm.requests]


async def test_the_receiver_goes_on_with_the_conversation_and_gives_the_answer(make):
    llm = ScriptedLLM({"Triage": [TO_BILLING], "Billing": [call("refund", amount=5), "Done."]})
    result = await run(make(), "I paid twice.", llm=llm)
    assert (result.answer, result.stop, asked(llm)) == ("Done.", "finished", ["Triage", "Billing", "Billing"])
    assert "I paid twice." in prompt(llm.requests[1])
    offered = {spec["function"]["name"]: spec["function"] for spec in llm.requests[0].tools}
    assert list(offered) == ["look_up", "transfer_to_Billing"]
    assert "Billing (Handle refunds)" in offered["transfer_to_Billing"]["description"]


@pytest.mark.parametrize(
    "language, reply",
    [("en", "Action: transfer_to_Billing\nAction Input: {}"), ("zh", "行动：transfer_to_Billing\n输入：{}")],
)
async def test_it_works_in_the_text_protocol(make, language, reply):
    mode = ReAct(protocol="text", language=language)
    llm = ScriptedLLM({"Triage": [reply], "Billing": ["Final Answer: Done."]})
    result = await run(make({"mode": mode}, mode=mode), "I paid twice.", llm=llm)
    assert (result.answer, asked(llm)) == ("Done.", ["Triage", "Billing"])
    assert ("已把对话转交给Billing" in prompt(llm.requests[1])) == (language == "zh")


async def test_the_sessions_next_message_goes_to_the_receiver_until_it_hands_back(make):
    script = {
        "Triage": [TO_BILLING, "We open at 9.", "Bye."],
        "Billing": ["Which order?", "Paid.", TO_TRIAGE],
    }
    llm = ScriptedLLM(script)
    texts = ["I paid twice.", "Order 7.", "When do you open?", "Thanks."]
    answers = [(await run(make(), text, llm=llm, journal="runs.db", session="s")).answer for text in texts]
    assert answers == ["Which order?", "Paid.", "We open at 9.", "Bye."]
    assert asked(llm) == ["Triage", "Billing", "Billing", "Billing", "Triage", "Triage"]
    first, back, last = (request.messages for request in llm.requests if request.role == "Triage")
    assert back[: len(first)] == first and last[: len(back)] == back
    assert_calls_have_results(last)
    seen = prompt(llm.requests[-1])
    assert [seen.count(text) for text in (*texts, "Billing: Paid.")] == [1] * 5
    assert seen.index("Which order?") < seen.index("Order 7.") < seen.index("When do you open?")


async def test_passing_a_user_to_and_fro_stops_as_repetition(make):
    llm = ScriptedLLM({"Triage": lambda _: TO_BILLING, "Billing": lambda _: TO_TRIAGE})
    result = await run(make(), "Help.", llm=llm)
    assert (result.stop, result.answer, len(llm.requests)) == ("repetition", None, 5)
    unbounded = await run(make(), "Help.", llm=llm, limits=Limits(max_repeats=None, max_rounds=8))
    assert (unbounded.stop, unbounded.usage.model_calls) == ("max_rounds", 8)


async def test_a_handoff_in_each_turn_of_a_session_is_no_repetition(make):
    script = {"Triage": [TO_BILLING, "t"] * 4, "Billing": ["b", TO_TRIAGE] * 4}
    llm, target = ScriptedLLM(script), make()
    assert [(await run(target, "Hi.", llm=llm)).answer for _ in range(8)] == ["b", "t"] * 4


async def test_permissions_are_the_receivers_own(make):
    script = {"Triage": [TO_BILLING], "Billing": [call("refund", amount=5), "Done."]}
    result = await run(make(permissions={"refund": "deny"}), "Pay.", llm=ScriptedLLM(script))
    assert result.trace[-1].text == "Refunded 5."
    result = await run(make({"permissions": {"refund": "deny"}}), "Pay.", llm=ScriptedLLM(script))
    assert "Permission denied" in result.trace[-1].text


async def test_a_handoff_that_is_denied_leaves_the_turn_to_go_on(make):
    llm = ScriptedLLM({"Triage": [TO_BILLING, "I will do it myself."]})
    result = await run(make(permissions={"transfer_to_*": "deny"}), "Pay.", llm=llm)
    assert result.answer == "I will do it myself."


async def test_private_messages_and_tool_results_stay_with_the_sender(make):
    target = make()
    triage = target if isinstance(target, Role) else target.roles["Triage"]
    triage.put_message(Message("Suspected of fraud.", send_to="Triage", wake=False))
    script = {"Triage": [call("look_up"), call("transfer_to_Billing", note="Order {7}.")], "Billing": ["Ok."]}
    result = await run(target, "Pay.", llm=(llm := ScriptedLLM(script)))
    assert "fraud" in prompt(llm.requests[0]) and "Order {7}." in prompt(llm.requests[-1])
    assert_never_saw(result, "Billing", "fraud")
    assert_never_saw(result, "Billing", "risk score")


async def test_the_first_of_two_handoffs_in_one_reply_counts_and_other_calls_still_run():
    triage = Role(name="Triage", tools=[look_up], handoffs=[Role(name="Billing"), Role(name="售后 服务")])
    llm = ScriptedLLM(
        {"Triage": [[call("look_up"), TO_BILLING, call("transfer_to_售后_服务")]], "Billing": ["Ok."]}
    )
    assert (await run(triage, "Pay.", llm=llm)).answer == "Ok."
    results = [m["content"] for m in triage.dump_state()["parts"]["Triage"]["records"]["chat"][2:]]
    assert results[0] == "risk score 97" and "no effect" in results[2]


async def test_a_handoff_needs_no_type_and_passes_no_output_hook_while_the_entrys_input_hook_stays(make):
    class Guard(Hook):
        async def on_input(self, message, context):
            return message.content.replace("4111", "[card]")

        async def on_output(self, message, context):
            raise AssertionError("Triage gave no answer")

    llm = ScriptedLLM({"Triage": [TO_BILLING], "Billing": ["Your card?", "Thanks."]})
    for text in ("Pay.", "It is 4111."):
        await run(make(output=Vote, hooks=[Guard()]), text, llm=llm, journal="runs.db", session="s")
    assert llm.requests[-1].messages[-1]["content"] == "It is [card]."


@pytest.mark.slow
async def test_a_receivers_approval_resumes_and_so_does_every_cut(make):
    script = {"Triage": [TO_BILLING, "Anything else?"], "Billing": [call("refund", amount=5), TO_TRIAGE]}
    llm, ask = ScriptedLLM(script), {"permissions": {"refund": "ask"}}
    paused = await run(make(ask), "Pay.", llm=llm, journal="runs.db")
    answers = {paused.pending[0].id: Approve()}
    result = await resume(make(ask), paused.run_id, journal="runs.db", answers=answers, llm=llm)
    assert (result.answer, len(llm.requests)) == ("Anything else?", 4)
    await assert_resumable(lambda: make(ask), "Pay.", llm=ScriptedLLM(script))


async def test_in_a_delegate_each_call_has_receivers_of_its_own():
    triage = desk()
    script = {"Boss": [call("Triage", task="One."), call("Triage", task="Two."), "Both done."]}
    llm = ScriptedLLM(script | {"Triage": [TO_BILLING] * 2, "Billing": ["Paid one.", "Paid two."]})
    result = await run(Role(name="Boss", tools=[triage.as_tool()]), "Go.", llm=llm)
    assert "Paid two." in prompt(llm.requests[-1]) and "One." not in prompt(llm.requests[-2])
    assert result.answer == "Both done." and not triage.handoffs[0].get_memories()


@pytest.mark.slow
async def test_in_an_sop_the_receiver_answers_that_step_in_its_type():
    def flow():
        triage = desk()
        vote = Step(id="vote", role=triage, prompt="Decide ${input}", output=Vote)
        return SOP("flow", [vote, Step(id="tell", role=triage, prompt="Tell ${vote.name}")])

    script = {"Triage": [TO_BILLING, "Told."], "Billing": [call("refund", amount=5), Vote(name="yes")]}
    result = await assert_resumable(flow, "order 7", llm=(llm := ScriptedLLM(script)))
    assert result.answer == "Told." and "Decide order 7" in prompt(llm.requests[1])
    assert llm.requests[-1].messages[-1]["content"] == "Tell yes"
    circle = ScriptedLLM({"Triage": lambda _: TO_BILLING, "Billing": lambda _: TO_TRIAGE})
    assert (await run(flow(), "order 7", llm=circle)).stop == "repetition"


async def test_a_roles_own_code_can_hand_over():
    class Router(Role):
        async def _act(self):
            return Message("Yours.", cause_by="Handoff", send_to="Billing")

    llm = ScriptedLLM({"Billing": ["Ok."]})
    assert (await run(Router(handoffs=[Role(name="Billing")]), "Pay.", llm=llm)).answer == "Ok."


async def test_a_tool_of_your_own_replaces_the_built_in_one_and_survives_a_resume():
    @tool(idempotent=True, ends_turn=lambda text: Message(text, cause_by="Handoff", send_to="Billing"))
    def transfer_to_Billing(order: int) -> str:
        return f"Please look at order {order}."

    def triage():
        return Role(name="Triage", tools=[transfer_to_Billing], handoffs=[Role(name="Billing")])

    script = {"Triage": lambda _: call("transfer_to_Billing", order=7), "Billing": prompt}
    result = await assert_resumable(triage, "Charged twice.", llm=ScriptedLLM(script))
    assert "Charged twice." in result.answer and "Please look at order 7." in result.answer


async def test_in_a_team_names_will_do_and_only_the_way_in_wakes():
    roles = [
        Role(name="Billing"),
        Role(name="Triage", handoffs=["Billing"]),
        Role(name="Log", watch=["Triage"]),
    ]
    team, llm = Team(roles, result="Triage"), ScriptedLLM({"Triage": [TO_BILLING], "Billing": ["Ok."]})
    result = await team.clone().run("Pay.", llm=llm)
    assert (result.answer, asked(llm), team.check()) == ("Ok.", ["Triage", "Billing"], [])


async def test_handoffs_can_be_assigned_later():
    triage, billing = Role(name="Triage"), Role(name="Billing")
    triage.handoffs, billing.handoffs = [billing], [triage]
    llm = ScriptedLLM({"Triage": [TO_BILLING, "Back."], "Billing": [TO_TRIAGE]})
    assert (await run(triage.clone(), "Pay.", llm=llm)).answer == "Back." and not billing.get_memories()


async def test_a_subclass_keeps_its_own_meaning_of_the_name():
    class Declared(Role):
        handoffs: list[str] = []

    class Assigned(Role):
        def __init__(self):
            super().__init__()
            self.handoffs = ["night shift"]

    for role in (Declared(handoffs=["night shift"]), Assigned()):
        await run(role, "Hi.", llm=(llm := ScriptedLLM(["Hello."])))
        assert role.handoffs == ["night shift"] and not llm.requests[0].tools


@pytest.mark.parametrize("data", [[{"shift": "night"}], [3, 4], ("night", 3), "night shift", {"night": 3}, 3])
async def test_data_that_is_no_list_of_roles_or_names_stays_a_plain_attribute(data):
    with pytest.warns(UserWarning, match="keeps handoffs= as a plain attribute"):
        given = Role(handoffs=data)
    assigned, emptied = Role(), Role(handoffs=[])
    assigned.handoffs = emptied.handoffs = data
    for role in (given, given.clone(), assigned, emptied):
        result = await run(role, "Hi.", llm=(llm := ScriptedLLM(["Hello."])))
        assert result.answer == "Hello." and role.handoffs == data and not llm.requests[0].tools


async def test_a_role_that_has_handoffs_refuses_other_data_and_loses_them_with_none():
    triage = desk()
    with pytest.raises(ConfigError, match="takes a list of roles or their names, not 3"):
        triage.handoffs = [3]
    triage.handoffs = None
    await run(triage, "Hi.", llm=(llm := ScriptedLLM(["Hello."])))
    assert [each["function"]["name"] for each in llm.requests[0].tools] == ["look_up"]


async def test_wrong_wiring_is_named():
    wrong = 'Triage has a handoff to "Biling". Did you mean "Billing"'
    with pytest.raises(ConfigError, match=wrong):
        await run(Role(name="Triage", handoffs=[Role(name="Billing"), "Biling"]), "Hi.")
    team = Team([Role(name="Triage", handoffs=["Biling"]), Role(name="Billing", watch=[])])
    assert [finding.kind for finding in team.check()] == ["unknown_handoff", "unreachable"]
    with pytest.raises(RunError, match=wrong):
        await team.run("Hi.", llm=ScriptedLLM())
    assert Team([desk(mode="cot")]).check()[0].kind == "unused_handoff"
    for handoffs, problem in [([Role], r"Add \(\)"), (["Triage"], "to itself"), ([Role(), 3], "not 3")]:
        with pytest.raises(ConfigError, match=problem):
            Role(name="Triage", handoffs=handoffs)


async def test_why_tells_of_handoffs(make):
    target, llm = make(), ScriptedLLM({"Triage": ["Hi.", TO_BILLING], "Billing": ["Ok.", "Ok."]})
    kept, handed, after = [await run(target, "Hi.", llm=llm) for _ in range(3)]
    assert "Triage can hand the conversation to it, and did not." in kept.why("Billing")
    assert "it handed the conversation to Billing" in handed.why("Triage")
    assert "was handed the conversation by Triage" in handed.why("Billing")
    assert "went to Billing, which has the conversation" in after.why("Triage")


async def test_a_tool_that_ends_the_turn_gives_the_answer_unless_it_fails():
    @tool(ends_turn=True)
    async def vote(name: str) -> Vote:
        return Vote(name=name)

    llm = ScriptedLLM([call("vote"), call("vote", name="Ann")])
    assert (await run(Role(tools=[vote]), "Vote.", llm=llm)).output == Vote(name="Ann")
