"""Hooks that edit everything, in runs that are cut off at every event. The models here are scripted."""

from dataclasses import replace
from itertools import count

import anyio
import pytest

from rolecall import (
    SOP,
    Approve,
    Hook,
    Limits,
    Message,
    ModelError,
    Role,
    RunError,
    Step,
    Team,
    fork,
    replay,
    resume,
    run,
    tool,
)
from rolecall.journal.events import is_result
from rolecall.testing import ScriptedLLM, call
from tests.kit import add, last
from tests.released.programs import PROGRAMS, build, person
from tests.runtime.replay.cutting import JOURNAL, cut, stored

pytestmark = pytest.mark.anyio
QUICK = ("react_typed",)
_clock = count()


class Meddler(Hook):
    def __init__(self):
        self.calls = 0
        self.judge = ScriptedLLM(lambda request: "Fine.")

    async def on_input(self, message, context):
        self.calls += 1
        return f"{message.content} {await self.judge.aask('Safe?')}"

    async def on_model(self, request, context, proceed):
        self.calls += 1
        await self.judge.aask("Safe?")
        now = {"role": "system", "content": f"It is {next(_clock)} o'clock."}
        return await proceed(replace(request, messages=[now, *request.messages]))

    async def on_tool(self, call, context, proceed):
        self.calls += 1
        value = await proceed(call)
        await self.judge.aask("Safe?")
        return f"{value}!" if isinstance(value, str) else value

    async def on_output(self, message, context):
        self.calls += 1
        await self.judge.aask("Safe?")
        return message if message.instruct_content else f"{message.content} (checked)"


def outcome(result):
    return result.stop, result.answer, sorted(message.content for message in result.messages)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in PROGRAMS]
)
async def test_a_hooked_run_resumes_from_any_event_and_finished_hooks_do_not_run_again(name):
    (target, llm), first = build(name), Meddler()
    whole = await run(target, "Figs.", llm=llm, journal=JOURNAL, on_question=person, hooks=[first])
    events = stored(whole.run_id)
    for end in range(next(event.seq for event in events if event.kind == "checkpoint"), len(events)):
        (target, llm), again, run_id = build(name), Meddler(), cut(whole.run_id, end)
        assert (await replay(build(name)[0], run_id, journal=JOURNAL, hooks=[Meddler()])).divergence is None
        result = await resume(target, run_id, journal=JOURNAL, llm=llm, on_question=person, hooks=[again])
        assert outcome(result) == outcome(whole), end
        assert again.calls <= first.calls - sum("hook" in event.data for event in events[: end + 1]), end
        paid = sum(event.kind == "model_result" and is_result(event) for event in events[: end + 1])
        assert paid + len(llm.requests) + len(again.judge.requests) == whole.usage.model_calls, end
        idle = Meddler()
        assert (await replay(build(name)[0], run_id, journal=JOURNAL, hooks=[idle])).divergence is None
        assert idle.calls == 0


async def test_what_hooks_and_hooked_tools_changed_or_published_survives_a_pause():
    class Clerk(Role):
        hooked: int = 0
        greeted: int = 0

        @tool
        async def announce(self) -> str:
            self.publish_message(Message("News.", cause_by="News"))
            return "Announced."

        async def _act(self):
            message = await super()._act()
            self.greeted += self.rc.todo.name == "FinalAnswer"
            return message

    def team():
        class Count(Hook):
            async def on_tool(self, call, context, proceed):
                clerk.hooked += 1
                return await proceed(call)

            async def on_output(self, message, context):
                return "Edited."

        clerk = Clerk(hooks=[Count()])
        clerk.tools = [clerk.announce]
        return Team([clerk, Role(name="Owner", is_human=True, watch="News")])

    llm = ScriptedLLM([call("announce"), "Done."])
    paused = await run(team(), "Go.", llm=llm, journal=JOURNAL)
    again, answers = team(), {paused.pending[0].id: "Seen."}
    await resume(again, paused.run_id, journal=JOURNAL, answers=answers)
    assert sorted(m.content for m in again.env.history) == ["Edited.", "Go.", "News.", "Seen."]
    assert (again.roles["Clerk"].hooked, again.roles["Clerk"].greeted) == (1, 1)


@pytest.mark.parametrize("failing", ["model", "judge"])
async def test_a_hooked_run_goes_on_after_an_outage(failing):
    hook, llm = (
        Meddler(),
        ScriptedLLM([call("add", a=1, b=2), *[ModelError("Down.")] * (failing == "model"), "3"]),
    )
    hook.judge = ScriptedLLM(["Fine."] * 3 + [ModelError("Down.")] * (failing == "judge") + ["Fine."] * 2)
    with pytest.raises(RunError, match="Down"):
        await run(Role(tools=[add]), "Go.", llm=llm, journal=JOURNAL, run_id="r", hooks=[hook])
    result = await resume(Role(tools=[add]), "r", journal=JOURNAL, llm=llm, hooks=[hook])
    assert (result.answer, result.usage.tool_calls, hook.judge.unused) == ("3 (checked)", 1, {})


async def test_a_hooked_turn_that_ran_out_of_steps_goes_on_with_more():
    llm, options = (
        ScriptedLLM([call("add", a=1, b=2), "So far.", "3"]),
        {"journal": JOURNAL, "hooks": [Meddler()]},
    )
    short = await run(Role(tools=[add]), "Go.", llm=llm, limits=Limits(max_steps=1), **options)
    longer = await resume(Role(tools=[add]), short.run_id, llm=llm, limits=Limits(max_steps=5), **options)
    assert (short.answer, longer.answer, longer.ok) == ("So far. (checked)", "3 (checked)", True)


async def test_a_hooked_run_forks_at_a_tools_result():
    llm, options = ScriptedLLM([call("add", a=1, b=2), "3", "7"]), {"journal": JOURNAL, "hooks": [Meddler()]}
    first = await run(Role(tools=[add]), "Go.", llm=llm, **options)
    at = next(event.seq for event in first.events if event.kind == "tool_result")
    assert (await fork(Role(tools=[add]), first.run_id, at=at, result=7, llm=llm, **options)).ok
    assert last(llm) == "7"


async def test_a_hook_may_wait_for_a_person_without_the_answer_being_paid_for_twice():
    review = tool(lambda text: "ok", name="review", approval=True)

    class Review(Hook):
        async def on_output(self, message, context):
            await review.run(message.content)
            return message

    llm = ScriptedLLM(["The answer."])
    paused = await run(Role(hooks=[Review()]), "Go.", llm=llm, journal=JOURNAL)
    answers = {paused.pending[0].id: Approve()}
    result = await resume(Role(hooks=[Review()]), paused.run_id, journal=JOURNAL, answers=answers)
    assert (paused.answer, result.answer) == (None, "The answer.")


async def test_a_step_that_timed_out_in_its_output_hook_replays():
    class Slow(Hook):
        async def on_output(self, message, context):
            await anyio.sleep_forever()

    def flow():
        return SOP(steps=[Step(id="a", prompt="Go.", timeout=0.05)], hooks=[Slow()])

    events = []
    first = await run(flow(), "", llm=ScriptedLLM(["Unchecked."]), journal=JOURNAL, on_event=events.append)
    assert first.stop == "timeout" and "Unchecked." not in str(events)
    assert (await replay(flow(), first.run_id, journal=JOURNAL)).divergence is None


async def test_a_plan_that_was_held_for_on_output_is_stored_before_its_steps_hooks_run():
    in_journal = []

    class Guard(Hook):
        async def on_tool(self, call, context, proceed):
            in_journal.extend(event.kind for event in stored(context.run_id))
            return await proceed(call)

        async def on_output(self, message, context):
            return message

    llm = ScriptedLLM(['[{"id": "a", "task": "Add", "tool": "add", "args": {"a": 1, "b": 2}}]', "FINISH: 3"])
    await run(Role(mode="plan_and_act", tools=[add]), "Go.", llm=llm, journal=JOURNAL, hooks=[Guard()])
    assert "model_result" in in_journal


async def test_a_retried_tools_error_is_stored_only_as_hooks_pass_it():
    @tool(retries=1)
    async def look_up() -> str:
        raise ValueError("No row for card 4111.")

    class Hide(Hook):
        async def on_tool(self, call, context, proceed):
            try:
                return await proceed(call)
            except ValueError:
                return "It failed."

    llm = ScriptedLLM([call(look_up), "Sorry."])
    result = await run(Role(tools=[look_up]), "Go.", llm=llm, journal=JOURNAL, hooks=[Hide()])
    events = str(stored(result.run_id))
    assert "look_up failed, and is tried again." in events and "card 4111" not in events
