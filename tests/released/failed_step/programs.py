"""Programs written against release 0.1.0, in which a step reads what a failed step beside it left in their role."""

import json

import anyio

from rolecall import SOP, ModelError, PlanExecute, Role, Step
from rolecall.testing import ScriptedLLM

PLAN = [
    {"id": "1", "task": "fails"},
    {"id": "2", "task": "wait"},
    {"id": "3", "task": "beside", "needs": ["2"]},
]


def log_turn(tries, messages):
    return f"{tries} tries, {messages} messages."


class Counting(Role):
    """Counts its tries at the step that fails, and logs each turn.

    A resume compares an effect's arguments, even where it lets a prompt differ.
    """

    tries: int = 0

    async def _observe(self):
        found = await super()._observe()
        if self.rc.history[-1].content.endswith("fails"):
            self.tries += 1
        await self.rc.run.effect(log_turn, self.tries, len(self.rc.memory), idempotent=True)
        return found


def build(name, *, has_outage=False):
    """The SOP of this name, and its scripted model. An outage fails one call, and the step "wait" outlasts that."""
    is_over = anyio.Event()
    if not has_outage:
        is_over.set()

    async def reply(request):
        asked = request.messages[-1]["content"]
        if asked.endswith("wait"):
            await is_over.wait()
            await anyio.wait_all_tasks_blocked()
        if asked.endswith("fails") and not is_over.is_set():
            is_over.set()
            raise ModelError("down")
        return json.dumps(PLAN) if asked == "Plan." else "Done."

    role = Counting(name="R")
    first = Step(id="first", role=role, prompt="fails")
    if name == "nested":  # the role remembers `a` once this SOP has raised
        a, b = Step(id="a", role=role, prompt="a"), Step(id="b", role=role, prompt="fails", needs=["a"])
        first = Step(id="first", sop=SOP("inner", [a, b]))
    steps = [
        first,
        Step(id="wait", prompt="wait"),
        Step(id="then", prompt="then", needs=["wait"]),
        Step(id="beside", role=role, prompt="beside", needs=["then"]),
    ]
    if name == "plan":
        role.mode = PlanExecute(replan="never")
        steps = [Step(id="plan", role=role, prompt="Plan.")]
    if name == "unhandled":
        return SOP("flow", [*steps, Step(id="ok", approve="Send?", needs=["beside"])]), ScriptedLLM(reply)
    work = Step(id="work", sop=SOP("work", steps), retries=1)
    return SOP("flow", [work, Step(id="ok", approve="Send?", needs=["work"])]), ScriptedLLM(reply)
