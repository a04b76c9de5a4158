"""A person is asked inside `on_tool`, after a tool has run. The models here are scripted."""

from collections import Counter
from dataclasses import replace

import pytest

from rolecall import SOP, Approve, Hook, Role, Step, Team, ToolError, replay, resume, run, tool
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.cutting import JOURNAL, cut, stored

pytestmark = pytest.mark.anyio


class PassThrough(Hook):
    async def on_tool(self, call, context, proceed):
        return await proceed(call)


class Retry(Hook):
    async def on_tool(self, call, context, proceed):
        try:
            return await proceed(call)
        except ToolError:
            return await proceed(replace(call, args={"bank": "second"}))


class Twice(Hook):
    async def on_tool(self, call, context, proceed):
        return await proceed(call) + await proceed(replace(call, args={"bank": "second"}))


class SignOff(Hook):
    async def on_tool(self, call, context, proceed):
        value = await proceed(call)
        await tool(lambda: "", name="sign", approval=True, idempotent=True).run()
        return value.replace("paid", "checked")


# The hook, the tool's options, whether the first bank fails, the answer, and the calls that are made.
CASES = {
    "fallback": (PassThrough, {"fallback": True}, True, "cash", ["first", "cash"]),
    "retry": (Retry, {"approval": True}, True, "paid second", ["first", "second"]),
    "twice": (Twice, {"approval": True}, False, "paid firstpaid second", ["first", "second"]),
    "sign off": (SignOff, {}, False, "checked first", ["first"]),
    "sign off a fallback": (SignOff, {"fallback": True}, True, "cash", ["first", "cash"]),
}


class Clerk(Role):
    tried: list[str] = []


def echo(request):
    last = request.messages[-1]
    return last["content"] if last["role"] == "tool" else call(request.tools[0]["function"]["name"])


def build(case, place, made):
    hook, options, first_fails, _, _ = CASES[case]
    clerk = Clerk()

    def note(bank):
        made.append(bank)
        clerk.tried.append(bank)

    @tool(approval=True)
    def cash() -> str:
        note("cash")
        return "cash"

    def pay(bank: str = "first") -> str:
        note(bank)
        if first_fails and bank == "first":
            raise ToolError("The bank is busy.")
        return f"paid {bank}"

    clerk.tools = [tool(pay, **options | {"fallback": cash if "fallback" in options else None})]
    target = {
        "role": lambda: clerk,
        "team": lambda: Team([clerk]),
        "step": lambda: SOP(steps=[Step(id="a", role=clerk, prompt="Pay.")]),
        "delegate": lambda: Role(
            name="Boss",
            tools=[clerk.as_tool()],
            llm=ScriptedLLM(lambda r: echo(r) if len(r.messages) > 2 else call("Clerk", task="Pay.")),
        ),
    }[place]()
    clerk.hooks = [hook()]
    return target, clerk, {"llm": ScriptedLLM(echo), "journal": JOURNAL}


@pytest.mark.parametrize("place", ["role", "team", "step", "delegate"])
@pytest.mark.parametrize("case", CASES)
async def test_a_pause_for_it_runs_no_tool_twice(case, place):
    made, heard = [], []
    target, clerk, options = build(case, place, made)
    result = await run(target, "Pay.", on_event=heard.append, **options)
    while result.pending:
        [question] = result.pending
        assert question.kind == "tool"
        target, clerk, options = build(case, place, made)
        answers = {question.id: Approve()}
        result = await resume(target, result.run_id, answers=answers, on_event=heard.append, **options)
    assert (result.answer, made) == CASES[case][3:]
    assert clerk.tried == made or place == "delegate"
    assert "unchecked_result" not in {event.kind for event in heard}
    target, _, options = build(case, place, made)
    assert (await replay(target, result.run_id, **options)).divergence is None


@pytest.mark.parametrize("case", CASES)
async def test_a_crash_at_any_event_repeats_a_tool_only_with_a_persons_leave(case):
    target, _, options = build(case, "role", [])
    whole = await run(target, "Pay.", on_question=lambda _: Approve(), **options)
    events = stored(whole.run_id)
    for end in range(1, len(events)):
        made, allowed = [], Counter()

        def approve(question, allowed=allowed):
            allowed[question.tool] += question.kind == "interrupted"
            return Approve()

        target, _, options = build(case, "role", made)
        result = await resume(target, cut(whole.run_id, end), on_question=approve, **options)
        assert result.answer == whole.answer, end
        calls = [e for e in events[: end + 1] if e.kind == "tool_call" and e.name != "sign"]
        results = [e for e in events[: end + 1] if e.kind in ("tool_result", "unchecked_result")]
        kept = {e.key for e in results if "superseded" not in e.data}
        assert allowed.total() == sum(e.key not in kept for e in calls), end
        assert len(made) == len(CASES[case][4]) - len(calls) + allowed.total(), end
