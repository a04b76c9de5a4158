"""A person is asked inside `on_tool`, after a tool has run. The models here are scripted."""

from collections import Counter
from dataclasses import replace

import anyio
import pytest

from rolecall import SOP, Approve, Hook, Refuse, Role, Step, Team, ToolError, fork, replay, resume, run, tool
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.cutting import JOURNAL, cut, stored
from tests.slow import slow_after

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


class Together(Hook):
    async def on_tool(self, call, context, proceed):
        values = []

        async def make(call):
            values.append(await proceed(call))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(make, call)
            await anyio.lowlevel.checkpoint()
            tasks.start_soon(make, replace(call, args={"bank": "second"}))
        return "".join(values)


sign = tool(lambda: "", name="sign", approval=True, idempotent=True)


class SignOff(Hook):
    async def on_tool(self, call, context, proceed):
        value = await proceed(call)
        await sign.run()
        return value.replace("paid", "checked")


# The hook, the tool's options, whether the first bank fails, the answer, and the calls that are made.
CASES = {
    "fallback": (PassThrough, {"fallback": True}, True, "cash", ["first", "cash"]),
    "retry": (Retry, {"approval": True}, True, "paid second", ["first", "second"]),
    "twice": (Twice, {"approval": True}, False, "paid firstpaid second", ["first", "second"]),
    "together": (Together, {"approval": True}, False, "paid firstpaid second", ["first", "second"]),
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


@pytest.mark.parametrize("place", slow_after(1, ["role", "team", "step", "delegate"]))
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


@pytest.mark.slow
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


async def paused_and_resumed(make, answer=True):
    options = {"llm": ScriptedLLM(echo), "journal": JOURNAL}
    result = await run(make(), "Pay.", **options)
    assert result.pending
    while result.pending:
        target = make()
        result = await resume(target, result.run_id, answers={result.pending[0].id: answer}, **options)
    return target, result


@pytest.mark.parametrize(("answer", "tried"), [(Refuse(), ["tool"]), (Approve(), ["tool", "hook", "hook"])])
async def test_a_resumed_hook_sees_what_the_tool_changed_and_makes_its_own_changes_once(answer, tried):
    def make():
        class Watch(Hook):
            async def on_tool(self, call, context, proceed):
                value = await proceed(call)
                for _ in range(2 * len(clerk.tried)):
                    await sign.run()
                    clerk.tried.append("hook")
                return value

        clerk = Clerk(tools=[tool(lambda: clerk.tried.append("tool"), name="pay")], hooks=[Watch()])
        return clerk

    clerk, result = await paused_and_resumed(make, answer)
    assert clerk.tried == tried
    assert ("refused" in result.answer) == isinstance(answer, Refuse)


async def test_a_hook_that_edits_the_result_in_place_gets_it_unedited_on_resume():
    class Discount(Hook):
        async def on_tool(self, call, context, proceed):
            bill = await proceed(call)
            bill["amount"] -= 10
            await sign.run()
            return str(bill["amount"])

    bill = tool(lambda: {"amount": 100}, name="bill")
    assert (await paused_and_resumed(lambda: Role(tools=[bill], hooks=[Discount()])))[1].answer == "90"


async def test_a_result_that_cannot_be_stored_for_the_hook_gives_a_warning():
    role = Role(tools=[tool(lambda: object(), name="make")], hooks=[SignOff()])
    with pytest.warns(UserWarning, match="The result of make.*your hook would get it as text"):
        await run(role, "Go.", llm=ScriptedLLM(echo), journal=JOURNAL)


@pytest.mark.parametrize("in_team", [False, True])
@pytest.mark.parametrize("proceeds_first", [False, True])
async def test_what_a_hook_published_before_the_pause_is_published_once(proceeds_first, in_team):
    def make():
        class Audit(Hook):
            async def on_tool(self, call, context, proceed):
                value = await proceed(call) if proceeds_first else None
                clerk.publish_message("Audit.")
                await sign.run()
                return value or await proceed(call)

        clerk = Clerk(tools=[tool(lambda: "paid", name="pay")], hooks=[Audit()])
        return Team([clerk]) if in_team else clerk

    target, result = await paused_and_resumed(make)
    messages = target.env.history if in_team else result.messages
    assert [message.content for message in messages] == ["Pay.", "Audit.", "paid"]


@pytest.mark.parametrize("kind", ["unchecked_result", "tool_result"])
async def test_a_fork_can_replace_the_first_of_a_hooks_two_results(kind):
    target, _, options = build("twice", "role", [])
    whole = await run(target, "Pay.", on_question=lambda _: Approve(), **options)
    at = next(event.seq for event in whole.events if event.kind == kind)
    target, _, options = build("twice", "role", [])
    forked = await fork(
        target, whole.run_id, at=at, result="new ", on_question=lambda _: Approve(), **options
    )
    assert forked.answer == "new paid second"
