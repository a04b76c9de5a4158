"""The targets of the stored samples, and their scripted model."""

from datetime import date

from rolecall import GroupChat, Role, Team, tool
from rolecall.testing import call

FIRST = "我被扣了两次钱。" * 40  # long enough to be stored compressed


class Billing(Role):
    refunds: dict[int, date] = {}

    def note(self, order: int) -> str:
        self.refunds[order] = date(2026, 12, order)
        return f"Noted {order}."


@tool(approval=True)
def refund(order: int) -> str:
    return f"Refunded {order}."


def desk():
    billing = Billing(name="Billing")
    billing.tools = [billing.note, refund]
    return Team([Role(name="Triage", handoffs=["Billing"]), billing])


def panel():
    return GroupChat([Role(name="A"), Role(name="B")], "in_order", until=lambda said: said.sent_from == "B")


def scripted(request):
    last = request.messages[-1]
    if request.role == "Triage":
        return call("transfer_to_Billing")
    if request.role != "Billing":
        return f"{request.role} speaks after {len(request.messages)}."
    if last["role"] == "tool":
        return last["content"]
    verb, _, order = last["content"].rpartition("\n")[2].rpartition(": ")[2].partition(" ")
    return call(verb, order=int(order)) if verb in ("note", "refund") else "Billing here."
