"""Code that a time limit stops may raise something else, or go on. A resume does the same. Models are scripted."""

import shutil
import time
from pathlib import Path

import anyio
import pytest

from rolecall import SOP, Action, Limits, Role, Step, Team, replay, resume, run, tool
from rolecall.runtime.replay.sorting import SortedEvents, abandoned_calls
from rolecall.testing import ScriptedLLM, assert_resumable
from tests.kit import doing
from tests.runtime.replay.cutting import JOURNAL
from tests.runtime.replay.pausing import approved, confirm
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
WAITS = ("a tool", "a sleep", "a model", "two tasks", "a child run")
CASES = [(waits_in, then) for waits_in in WAITS for then in ("raises", "answers")]


@tool(idempotent=True)
async def hang() -> str:
    """Never end."""
    await anyio.sleep_forever()


async def never_answer(request):
    await anyio.sleep_forever()


class Stubborn(Role):
    waits_in: str
    then: str

    async def wait(self):
        match self.waits_in:
            case "a tool":
                await hang.run()
            case "a sleep":
                await anyio.sleep_forever()
            case "a model":
                await ScriptedLLM(never_answer).aask("Take your time.")
            case "a child run":
                await run(Role(name="Child"), "Go.", llm=ScriptedLLM(never_answer), journal="child.db")
            case "two tasks":
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(hang.run)
                    tasks.start_soon(anyio.sleep_forever)

    async def _act(self):
        try:
            await self.wait()
        except anyio.get_cancelled_exc_class():
            if self.then == "raises":
                raise ValueError("The clean-up failed.") from None
        return "I gave up."


def flow(waits_in, then, *, is_nested=False):
    role = Stubborn(waits_in=waits_in, then=then, actions=[Action])
    work = {"role": role, "prompt": "Go."}
    if is_nested:
        work = {"sop": SOP("inner", [Step(id="inside", **work)])}
    slow = Step(id="slow", timeout=0.2, on_error="continue", **work)
    return SOP("flow", [slow, Step(id="ok", approve="Go on?", needs=["slow"])])


def outcome(result):
    return [(event.step, event.status) for event in result.events if event.kind == "step_finished"]


@pytest.mark.parametrize("is_nested", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", slow_after(1, CASES))
async def test_a_paused_run_goes_on_after_a_step_that_caught_its_timeout(case, is_nested):
    def build():
        return flow(*case, is_nested=is_nested)

    paused = await run(build(), "Go.", journal=JOURNAL)
    assert (await replay(build(), paused.run_id, journal=JOURNAL)).divergence is None
    done = await approved(build(), paused)
    assert done.ok and outcome(done) == [*outcome(paused), ("ok", "done")]


@pytest.mark.slow
@pytest.mark.parametrize(("waits_in", "then"), CASES)
async def test_such_a_run_can_be_cut_at_any_event(waits_in, then):
    assert (await assert_resumable(lambda: flow(waits_in, then), "Go.")).ok


async def test_a_role_that_catches_its_own_time_limit_is_stopped_there_again():
    def build():
        first = Stubborn(waits_in="a sleep", then="answers", limits=Limits(max_seconds=0.2))
        return Team([first, doing(lambda role: confirm.run(), watch=["Stubborn"])])

    paused = await run(build(), "Go.", journal=JOURNAL)
    assert paused.messages[-1].content == "I gave up."
    assert (await replay(build(), paused.run_id, journal=JOURNAL)).divergence is None
    assert (await approved(build(), paused)).ok


@pytest.mark.slow
@pytest.mark.parametrize(("waits_in", "then"), CASES)
async def test_so_is_a_colleague_that_is_asked_with_a_timeout(waits_in, then):
    async def consult(role):
        replies = await role.ask("Well?", "Stubborn", timeout=0.2)
        heard.append({name: reply.content for name, reply in replies.items()})
        return await confirm.run()

    def build():
        return Team([doing(consult), Stubborn(waits_in=waits_in, then=then, watch=[])], on_error="continue")

    heard = []
    paused = await run(build(), "Go.", journal=JOURNAL)
    assert (await approved(build(), paused)).answer == "Confirmed."
    assert heard == [{"Stubborn": "I gave up."} if then == "answers" else {}] * 2


@pytest.mark.parametrize("waits_in", ["tool", "sleep"])
async def test_such_a_run_resumes_from_the_stored_sample(waits_in):
    shutil.copy(Path(__file__).with_name("samples") / "caught_timeouts.db", JOURNAL)  # never written again
    done = await resume(
        flow(f"a {waits_in}", "answers"), waits_in, journal=JOURNAL, on_question=lambda _: True
    )
    assert done.ok and "I gave up." in [message.content for message in done.messages]


@pytest.mark.slow
async def test_two_limits_that_stop_a_call_together_are_not_taken_for_a_caught_one():
    async def job(role):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(hang.run)
            await anyio.wait_all_tasks_blocked()
            time.sleep(0.6)  # holds the loop until both limits have run out

    def build():
        role = doing(job, limits=Limits(max_seconds=0.5))
        slow = Step(id="slow", role=role, prompt="Go.", timeout=0.55, on_error="continue")
        return SOP("flow", [slow, Step(id="ok", approve="Go on?", needs=["slow"])])

    paused = await run(build(), "Go.", journal=JOURNAL)
    stopped = next(event for event in paused.events if event.kind == "tool_result")
    found = SortedEvents(paused.events, abandoned_calls(paused.events), follow_delegates=False)
    assert len(stopped.timers) == 2 and not any(f"{timer}.up" in found.notes for timer in stopped.timers)
    assert (await approved(build(), paused)).ok


async def test_a_wait_of_its_own_that_ends_in_time_on_resume_is_still_stopped():
    def build(seconds):
        async def fetch(role):
            try:
                await anyio.sleep(seconds)
            except anyio.get_cancelled_exc_class():
                with anyio.CancelScope(shield=True):
                    await role.llm.aask("Apologise.")
                raise
            return await role.llm.aask("Report.")

        async def dawdle(role):
            await anyio.sleep(0.02)  # so that on resume the stop comes after the other's wait has ended
            await role.llm.aask("Hello.")
            return await confirm.run()

        return Team([doing(fetch, limits=Limits(max_seconds=0.2)), doing(dawdle, "Other")])

    llm = ScriptedLLM(lambda request: "Fine.")
    paused = await run(build(60), "Go.", llm=llm, journal=JOURNAL)
    asked = len(llm.requests)
    assert not (await approved(build(0.001), paused, llm=llm)).pending
    assert "Report." not in repr(llm.requests[asked:])
