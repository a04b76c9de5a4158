"""A support desk whose conversations last. Each command is a process of its own:

    python support_desk.py "I was charged twice for order 7, on card 4111 1111 1111 1111."
    python support_desk.py --approve
    python support_desk.py "When will I have it?"

With no arguments it starts afresh and runs those three. The model is scripted, unless OPENAI_MODEL is set.
"""

import subprocess
import sys
from functools import partial

import anyio

from rolecall import Approve, OpenAIChat, Role, delete_session, list_sessions, resume, run, tool
from rolecall.guardrails import Redact
from rolecall.testing import ScriptedLLM, call

JOURNAL, CUSTOMER = "desk.db", "customer-42"
DEMO = ["I was charged twice for order 7, on card 4111 1111 1111 1111.", "--approve", "When will I have it?"]


@tool(approval=True)
def refund(order: int) -> str:
    """Pay back an order that was charged twice."""
    return f"Order {order} is refunded. The money arrives within 3 days."


def desk() -> Role:
    """Every request builds its own. The journal gives it the conversation."""
    billing = Role(name="Billing", goal="Settle charges and refunds", tools=[refund], handoffs=["Triage"])
    return Role(name="Triage", goal="Answer general questions", handoffs=[billing])


def scripted(request):
    last = request.messages[-1]
    if request.role == "Triage":
        return call("transfer_to_Billing")
    if last["role"] == "tool":
        return "I have refunded order 7."
    return call("refund", order=7) if last["content"].startswith("Triage:") else "Within 3 days."


async def main(text: str) -> None:
    llm = None if OpenAIChat().model else ScriptedLLM(scripted)
    # A question gets no answer here, so its turn pauses.
    options = {"journal": JOURNAL, "llm": llm, "hooks": [Redact("card")], "on_question": lambda _: None}
    if text == "--approve":
        [session] = await list_sessions(journal=JOURNAL)
        result = await resume(desk(), session.run_id, **options | {"on_question": lambda _: Approve()})
    else:
        result = await run(desk(), text, session=CUSTOMER, interrupt=True, **options)
        print("Customer:", result.messages[0].content)
    waiting = " ".join(question.text for question in result.pending)
    print("Desk (scripted):" if llm else "Desk:", result.answer or f"[{result.stop}] {waiting}")


if __name__ == "__main__":
    if sys.argv[1:]:
        anyio.run(main, sys.argv[1])
    else:
        anyio.run(partial(delete_session, CUSTOMER, journal=JOURNAL))
        for text in DEMO:
            subprocess.run([sys.executable, __file__, text], check=True)
