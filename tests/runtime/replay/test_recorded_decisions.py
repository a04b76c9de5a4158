"""Unchanged code resumes, because whatever decided its course is on record."""

import asyncio
import time
from contextlib import suppress

import anyio
import pytest

from rolecall import (
    LLM,
    SOP,
    Limits,
    Message,
    ModelError,
    ModelResponse,
    Role,
    RunError,
    Step,
    Team,
    replay,
    resume,
    run,
)
from rolecall.runtime.replay import order
from rolecall.testing import ScriptedLLM, call
from tests.kit import contents, doing, prompt
from tests.runtime.replay.cutting import JOURNAL, cut
from tests.runtime.replay.pausing import approved, confirm

pytestmark = pytest.mark.anyio
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])


async def test_a_permission_function_is_not_asked_again_about_a_finished_call():
    spent = []

    def pay(amount: int) -> None:
        spent.append(amount)

    def build():
        return Role(
            tools=[pay], permissions=lambda c: "allow" if sum(spent) + c.args["amount"] <= 100 else "ask"
        )

    llm = ScriptedLLM([call(pay, amount=60), call(pay, amount=70), "Done."])
    paused = await run(build(), "Pay both.", llm=llm, journal=JOURNAL)
    assert (await approved(build(), paused, llm=llm)).ok and spent == [60, 70]


@pytest.mark.slow
@on_asyncio
async def test_a_reply_that_comes_due_together_with_its_timeout_has_one_outcome(anyio_backend):
    class Tied(LLM):
        async def complete(self, request, on_text=None):
            asyncio.get_running_loop().call_later(0.005, time.sleep, 0.15)  # other code holds the loop
            await asyncio.sleep(0.02 if "Write" in prompt(request) else 0.11)
            return ModelResponse("A text.")

    def build():
        steps = [Step(id="draft", prompt="Write.", timeout=0.1), Step(id="title", prompt="Name it.")]
        return SOP(steps=[*steps, Step(id="ok", approve="Publish ${title}?")])

    paused = await run(build(), "Go.", llm=Tied(), journal=JOURNAL)
    ended = [e.status for e in paused.events if e.kind == "step_finished" and e.step == "draft"]
    assert ended == ["failed" if any(e.kind == "timed_out" for e in paused.events) else "done"]
    assert not (await approved(build(), paused, llm=ScriptedLLM())).pending


async def test_a_call_that_the_role_s_own_timeout_gave_up_is_not_made_again():
    async def job(role):
        text = "Hello."
        with anyio.move_on_after(0.05):
            text = await role.llm.aask("A greeting.")
        return f"{text} {await confirm.run()}"

    paused = await run(doing(job), "Go.", journal=JOURNAL, llm=ScriptedLLM(["Late."], latency=60))
    llm = ScriptedLLM(["Quick."])
    assert (await approved(doing(job), paused, llm=llm)).answer == "Hello. Confirmed."
    assert not llm.requests


async def while_the_model_thinks(target, replies, send, **options):
    """Run a target, and `send()` from another task during its first model call."""
    asked, sent = anyio.Event(), anyio.Event()

    async def first(request):
        asked.set()
        await sent.wait()
        return replies[0]

    async def sender():
        await asked.wait()
        send()
        sent.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sender)
        return await run(target, "Go.", llm=ScriptedLLM([first, *replies[1:]]), journal=JOURNAL, **options)


async def test_a_message_published_from_outside_is_delivered_again():
    def build():
        return Team([Role(name="Clerk", tools=[confirm], listen=["Chat"])])

    team, chat = build(), Message("By the way, thanks.", cause_by="Chat")
    paused = await while_the_model_thinks(team, [call(confirm)], lambda: team.env.publish_message(chat))
    team = build()
    assert (await approved(team, paused, llm=ScriptedLLM(["Done."]))).ok
    assert contents(team.env.history) == ["Go.", "By the way, thanks.", "Done."]


async def test_a_message_put_from_outside_is_delivered_again():
    role, llm = Role(tools=[confirm]), ScriptedLLM(lambda request: "Done.")
    paused = await while_the_model_thinks(
        role, [call(confirm)], lambda: role.put_message("Use my other card")
    )
    await approved(role := Role(tools=[confirm]), paused, llm=llm)
    await run(role, "Hello again", llm=llm)
    assert prompt(llm.requests[-1]).count("Use my other card") == 1


async def test_a_run_whose_model_failed_while_a_colleague_waited_to_ask_resumes():
    async def chair(role):
        return (await role.ask("Tea?", to="Bo"))["Bo"].content

    def build():
        return Team([Role(name="Bo"), doing(chair)])

    with pytest.raises(RunError):
        down = ScriptedLLM([ModelError("HTTP 503")] * 2, latency=0.02)
        await run(build(), "Go.", llm=down, journal=JOURNAL, run_id="r")
    assert (await resume(build(), "r", journal=JOURNAL, llm=ScriptedLLM(lambda _: "Yes."))).ok


@pytest.mark.slow
async def test_code_that_is_slower_on_resume_is_waited_for(monkeypatch, caplog):
    async def search(role):
        await anyio.sleep(role.rc.run.deps)
        return await role.llm.aask("Search.") + await confirm.run()

    def build():
        return Team([doing(search), Role(name="Other")])

    llm = ScriptedLLM(lambda request: "Found.", latency=0.02)
    paused = await run(build(), "Go.", llm=llm, journal=JOURNAL, deps=0)
    monkeypatch.setattr(order, "PATIENCE", 0.02)
    assert (await approved(build(), paused, llm=llm, deps=0.4)).ok
    assert "waiting for the code of Doer" in caplog.text


def look() -> str:
    return "Nothing."


async def test_an_answer_that_later_steps_used_stands_when_max_steps_is_raised():
    def build():
        editor = Role(
            name="Editor", watch=["Finder"], mode=SOP(steps=[Step(id="edit", prompt="Edit ${input}")])
        )
        return Team([Role(name="Finder", tools=[look]), editor])

    llm = ScriptedLLM([call(look), "A guess.", "Edited."])
    first = await run(build(), "Go.", llm=llm, journal=JOURNAL, limits=Limits(max_steps=1))
    again = await resume(build(), first.run_id, journal=JOURNAL, llm=llm, limits=Limits(max_steps=5))
    assert contents(again.messages) == contents(first.messages) and first.answer == "Edited."


async def test_raising_max_steps_keeps_a_message_that_came_from_outside_during_the_wrap_up():
    def build():
        return Team([Role(name="Finder", tools=[look])])

    def on_event(event):
        if event.kind == "cut_short":
            team.env.publish_message(Message("Thanks.", cause_by="Chat"))

    team, llm = build(), ScriptedLLM([call(look), "A guess.", "The answer."])
    first = await run(team, "Go.", llm=llm, journal=JOURNAL, limits=Limits(max_steps=1), on_event=on_event)
    await resume(team := build(), first.run_id, journal=JOURNAL, llm=llm, limits=Limits(max_steps=5))
    assert contents(team.env.history) == ["Go.", "Thanks.", "The answer."]


async def test_an_approval_in_new_words_is_answered_with_reworded_and_else_asked_again():
    def build(today):
        return SOP(steps=[Step(id="ok", approve=today + ": publish ${input}?")])

    paused = await run(build("Monday"), "it", journal=JOURNAL)
    assert (await approved(build("Tuesday"), paused, reworded=True)).ok
    paused = await run(build("Monday"), "it", journal=JOURNAL)
    again = await resume(build("Tuesday"), paused.run_id, journal=JOURNAL)
    assert [question.text for question in again.pending] == ["Tuesday: publish it?"]
    assert (await approved(build("Tuesday"), again)).ok


@pytest.mark.slow
async def test_a_retried_step_sees_its_role_as_it_did_though_its_backoff_is_not_slept_again():
    class Counter(Role):
        turns: int = 0

        async def _act(self):
            self.turns += 1
            return await self.llm.aask(f"{self.rc.news[-1].content} in turn {self.turns}")

    async def reply(request):
        await anyio.sleep(60 if "Slow in turn 1" in prompt(request) else 0.06)
        return prompt(request)

    def build():
        role = Counter()
        steps = [
            Step(id="slow", role=role, prompt="Slow", timeout=0.3, retries=1),
            Step(id="a", role=role, prompt="A"),
        ]
        chain = [Step(id=b, role=role, prompt=b, needs=[a]) for a, b in zip("abcdef", "bcdefg", strict=True)]
        return SOP(steps=[*steps, *chain])

    result = await run(build(), "Go.", llm=ScriptedLLM(reply), journal=JOURNAL)
    assert (await replay(build(), result.run_id, journal=JOURNAL)).divergence is None


@pytest.mark.slow
async def test_a_colleague_that_a_timeout_frees_starts_its_next_turn_only_once_that_is_on_record():
    async def clean_up_slowly():
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)

    async def chair(role):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(clean_up_slowly)
            await role.ask("Tea?", to="Bo")

    async def bo(role):
        if role.rc.news[-1].content == "Tea?":
            role.put_message("Later.")
            await role.llm.aask("Think.")
        return "Done."

    def build():
        return Team([doing(chair, limits=Limits(max_seconds=0.2)), doing(bo, "Bo", watch=[])])

    result = await run(build(), "Go.", llm=ScriptedLLM(["Never."], latency=60), journal=JOURNAL)
    assert result.answer == "Done."
    assert (await replay(build(), result.run_id, journal=JOURNAL)).divergence is None


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["cancelled", "failed"])
async def test_a_turn_that_the_run_s_end_cut_short_is_not_lost_when_another_still_finishes(stop):
    async def slow_to_stop(role):
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.05)
        return "In time."

    async def cut_short(role):
        await anyio.sleep(0.01)
        if role.rc.run.deps == "failed":
            raise OSError("The disk is full.")
        if role.rc.run.deps == "cancelled":
            scope.cancel()
            await anyio.sleep_forever()
        return "Done after all."

    def build():
        return Team([doing(slow_to_stop, "Al"), doing(cut_short, "Bo")])

    with anyio.CancelScope() as scope, suppress(RunError):
        await run(build(), "Go.", journal=JOURNAL, run_id="r", deps=stop)
    result = await resume(build(), "r", journal=JOURNAL)
    assert {message.content for message in result.messages} == {"Go.", "In time.", "Done after all."}


@pytest.mark.slow
@on_asyncio  # where Al is always the first to reserve the budget
@pytest.mark.parametrize("limit", ["the role's", "its own"])
async def test_a_call_that_was_given_up_while_it_waited_for_the_budget_is_not_made_on_resume(limit):
    async def spend(role):
        return await role.llm.aask("Take your time.")

    async def hurry(role):
        with anyio.move_on_after(0.05 if limit == "its own" else None):
            return await role.llm.aask("Quick.")
        return "Gave up."

    def build():
        limits = Limits(max_seconds=0.06) if limit == "the role's" else None
        return Team([doing(spend, "Al"), doing(hurry, "Bo", limits=limits)])

    llm = ScriptedLLM(lambda request: "Done.", latency=0.3)
    result = await run(build(), "Go.", llm=llm, journal=JOURNAL, limits=Limits(max_tokens=300))
    assert len(llm.requests) == 1
    assert (await replay(build(), result.run_id, journal=JOURNAL)).divergence is None
    assert (
        await resume(build(), cut(result.run_id, "turn_finished"), llm=llm, journal=JOURNAL)
    ).answer == "Done."
    assert all(request.role == "Al" for request in llm.requests)


async def test_a_failed_try_of_a_step_stands_if_the_next_try_has_paid_for_something():
    paid = []

    def pay() -> None:
        paid.append(1)

    def build():
        return SOP(steps=[Step(id="pay", role=Role(tools=[pay]), prompt="Pay.", retries=1)])

    llm = ScriptedLLM([ModelError("Down."), call(pay), ModelError("Down.")])
    with pytest.raises(RunError):
        await run(build(), "Go.", llm=llm, journal=JOURNAL, run_id="r")
    assert (await resume(build(), "r", llm=ScriptedLLM(["Paid."]), journal=JOURNAL)).answer == "Paid."
    assert paid == [1]


async def test_a_target_s_failure_stands_if_the_code_went_on_to_another_target():
    async def job(role):
        try:
            return (await run(Role(name="First"), "Answer.")).answer
        except (ModelError, RunError):
            return (await run(Role(name="Second"), "Answer.")).answer

    with pytest.raises(RunError):
        await run(
            doing(job),
            "Go.",
            llm=ScriptedLLM([ModelError("Down."), ModelError("Down too.")]),
            journal=JOURNAL,
            run_id="r",
        )
    llm = ScriptedLLM(lambda request: f"{request.role} answers.")
    assert (await resume(doing(job), "r", llm=llm, journal=JOURNAL)).answer == "Second answers."
