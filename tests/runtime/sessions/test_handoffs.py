"""Handoffs in a session. The models are scripted."""

import pytest

from rolecall import Role, Team, run, tool
from rolecall.guardrails import Block
from rolecall.testing import ScriptedLLM, call
from tests.kit import prompt

pytestmark = pytest.mark.anyio
OPTIONS = {"journal": "runs.db", "session": "s"}
WAYS = pytest.mark.parametrize("wrap", [lambda role: role, lambda role: Team([role])], ids=["role", "team"])


@tool
def refund(order: int) -> str:
    return "Paid to account 99."


def desk(receiver="Billing", **fields):
    return Role(name="Triage", handoffs=[Role(name=receiver, tools=[refund])], **fields)


@WAYS
async def test_a_sender_that_gets_the_conversation_back_knows_the_calls_but_not_their_results(wrap):
    transfer = call("transfer_to_Billing")
    llm = ScriptedLLM([transfer, call(refund, order=7), "Rude words.", transfer, "It is done."])
    for text in ("Refund 7.", "Well?"):
        await run(wrap(desk()), text, llm=llm, hooks=[Block(lambda t: "Rude" in t, on="output")], **OPTIONS)
    triage, billing = map(prompt, llm.requests[-2:])
    assert 'Billing called refund({"order":7})' in triage and "account 99" not in triage
    assert "account 99" in billing and "Well?" in billing


@WAYS
async def test_what_a_removed_receiver_was_told_goes_back_to_the_sender(wrap):
    llm = ScriptedLLM([call("transfer_to_Billing"), "Which order?", call(refund, order=7), "Done."])
    for text in ("I was charged twice.", "Order 7."):
        await run(wrap(desk()), text, llm=llm, **OPTIONS)
    llm = ScriptedLLM([call("transfer_to_Payments"), "Soon."])
    await run(wrap(desk("Payments")), "When?", llm=llm, **OPTIONS)
    for seen in map(prompt, llm.requests):
        assert "Order 7." in seen and "Billing: Done." in seen and "account 99" not in seen


async def test_a_sender_is_told_that_its_summary_is_not_passed_on():
    llm = ScriptedLLM(lambda request: "Fine. " * 30)
    for number in range(8):
        await run(desk(memory_tokens=400), f"Chat {number}. " * 30, llm=llm, **OPTIONS)
    first, *_, last = (str(request.tools) for request in llm.requests if request.tools)
    assert "your summary" not in first and "your summary" in last
