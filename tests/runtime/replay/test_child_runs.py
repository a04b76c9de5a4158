"""A run with a journal of its own is done once, although the code that starts it runs again."""

from contextlib import suppress

import anyio
import pytest

from rolecall import (
    SOP,
    JournalError,
    Limits,
    ModelError,
    Role,
    RunError,
    Step,
    Team,
    fork,
    replay,
    resume,
    run,
    run_sync,
    stream,
    tool,
)
from rolecall.guardrails import BlockByModel
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.kit import doing, prompt
from tests.runtime.replay.cutting import JOURNAL, cut, stored
from tests.runtime.replay.pausing import approved, confirm

pytestmark = pytest.mark.anyio


class Bank:
    """The world outside. Its model is scripted, and can be out of order."""

    def __init__(self, approval=False):
        self.paid, self.is_down, self.approval = [], False, approval
        self.llm = ScriptedLLM(self.reply)

    def reply(self, request):
        if request.messages[-1]["role"] != "tool":
            return call("pay", to=request.messages[-1]["content"])
        if self.is_down:
            raise ModelError("The server is down.")
        return "Paid."

    def teller(self):
        @tool(approval=self.approval)
        async def pay(to: str) -> None:
            self.paid.append(to)

        return Role(name="Teller", tools=[pay], llm=self.llm)


async def by_await(teller, **options):
    return await run(teller, "Li", **options)


async def by_stream(teller, **options):
    async with stream(teller, "Li", **options) as events:
        async for _ in events:
            pass
    return events.result


async def by_run_sync(teller, **options):
    return await anyio.to_thread.run_sync(lambda: run_sync(teller, "Li", **options))


@pytest.mark.parametrize("options", [{"journal": JOURNAL}, {"journal": "child.db", "run_id": "own"}])
@pytest.mark.parametrize("way", [by_await, by_stream, by_run_sync])
async def test_a_finished_child_gives_its_result_again_on_resume_and_replay(way, options):
    async def job(role):
        result = await way(teller := bank.teller(), **options)
        seen.append((result.run_id, result.stop, result.answer, len(teller.get_memories())))
        return await confirm.run()

    bank, seen = Bank(), []
    paused = await run(doing(job), "Go.", journal=JOURNAL)
    assert (await approved(doing(job), paused)).ok
    assert (await replay(doing(job), paused.run_id, journal=JOURNAL)).divergence is None
    assert bank.paid == ["Li"] and len(bank.llm.requests) == 2
    assert seen == [seen[0]] * 3 and seen[0][2] == "Paid."


@pytest.mark.slow
async def test_children_side_by_side_are_each_done_once_wherever_the_parent_is_cut():
    async def job(role):
        async def pay(name):
            assert (await run(bank.teller(), name, journal="child.db")).answer == "Paid."

        async with anyio.create_task_group() as tasks:
            for name in ("Li", "Bo"):
                tasks.start_soon(pay, name)
        return await role.llm.aask("Report.")

    bank, llm = Bank(), ScriptedLLM(lambda _: "Both paid.")
    whole = await assert_resumable(lambda: doing(job), "Go.", llm=llm, ignore=["bank"])
    assert sorted(bank.paid) == ["Bo", "Li"]

    whole = await run(doing(job), "Go.", llm=llm, journal=JOURNAL)
    named = [event.seq for event in whole.events if event.kind == "child_run" and "run_id" in event.data]
    for seq in range(named[-1], len(whole.events)):
        assert (await resume(doing(job), cut(whole.run_id, seq), llm=llm, journal=JOURNAL)).ok
    assert len(bank.paid) == 4
    assert (await fork(doing(job), whole.run_id, at=named[0] - 1, llm=llm, journal=JOURNAL)).ok
    assert len(bank.paid) == 6


async def test_a_child_whose_failure_ended_the_parent_goes_on_from_there():
    async def job(role):
        return (await by_await(bank.teller(), journal="child.db")).answer

    bank = Bank()
    bank.is_down = True
    with pytest.raises(RunError):
        await run(doing(job), "Go.", journal=JOURNAL, run_id="parent")
    bank.is_down = False
    assert (await resume(doing(job), "parent", journal=JOURNAL)).answer == "Paid."
    assert (await replay(doing(job), "parent", journal=JOURNAL)).divergence is None
    assert bank.paid == ["Li"]


async def test_a_child_whose_failure_was_caught_fails_again():
    async def job(role):
        try:
            return (await by_await(bank.teller(), journal="child.db")).answer
        except RunError as error:
            return f"{error.result.stop.value}. {await confirm.run()}"

    bank = Bank()
    bank.is_down = True
    paused = await run(doing(job), "Go.", journal=JOURNAL)
    bank.is_down = False
    assert (await approved(doing(job), paused)).answer == "error. Confirmed."


async def test_a_child_that_had_paused_is_seen_paused_again_though_it_has_finished_since():
    async def job(role):
        child = await by_await(bank.teller(), journal=JOURNAL)
        await confirm.run()
        child = await approved(bank.teller(), child)
        await confirm.run()
        return child.answer

    bank = Bank(approval=True)
    result = await run(doing(job), "Go.", journal=JOURNAL)
    while result.pending:
        result = await approved(doing(job), result)
    assert result.answer == "Paid." and bank.paid == ["Li"]


async def test_another_run_with_the_child_s_id_is_never_taken_for_it():
    async def job(role):
        return (await by_await(bank.teller(), journal=JOURNAL, run_id="taken")).answer

    bank = Bank()
    await by_await(bank.teller(), journal=JOURNAL, run_id="taken")
    with pytest.raises((RunError, JournalError), match="already has"):
        await run(doing(job), "Go.", journal=JOURNAL, run_id="parent")
    with pytest.raises((RunError, JournalError), match="already has"):
        await resume(doing(job), "parent", journal=JOURNAL)
    assert stored("taken")[-1].stop == "finished" and bank.paid == ["Li"]


async def test_a_child_that_is_stored_nowhere_is_warned_of():
    async def job(role):
        await by_await(Bank().teller(), run_id="own")

    with pytest.warns(UserWarning, match="stored nowhere") as caught:
        await run(doing(job), "Go.", journal=JOURNAL)
    assert caught[0].filename == __file__


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["the role's", "its own"])
async def test_a_child_that_a_timeout_gave_up_does_not_go_on(limit):
    async def job(role):
        with anyio.move_on_after(0.2 if limit == "its own" else None):
            return (await by_await(bank.teller(), journal="child.db")).answer
        return "Gave up."

    async def wait_for_a_person(role):
        await anyio.sleep(0.3)
        return await confirm.run()

    def build():
        limits = Limits(max_seconds=0.2) if limit == "the role's" else None
        return Team([doing(job, "Al", limits=limits), doing(wait_for_a_person, "Bo")])

    bank = Bank()
    bank.llm = ScriptedLLM(bank.reply, latency=60)
    paused = await run(build(), "Go.", journal=JOURNAL)
    bank.llm = ScriptedLLM(bank.reply)
    assert not (await approved(build(), paused)).pending
    assert not bank.llm.requests


@pytest.mark.slow
@pytest.mark.parametrize("cut_after", ["effect_result", "turn_finished"])
async def test_what_the_parent_saw_of_a_child_at_work_does_not_change_the_child(cut_after):
    class Counter(Role):
        count: int = 0

        async def _act(self):
            self.count += 1
            await self.llm.aask("Take your time.")
            self.count += 1
            return "Counted."

    async def job(role):
        counter = Counter(llm=llm)
        await run(counter, "Count.", journal=JOURNAL, run_id="child")
        await role.llm.aask("Anything else?")
        counts.append(counter.count)

    async def work_beside_it(role):  # while an effect runs, the parent records what changes in any role
        await role.rc.run.effect(anyio.sleep, 0.1)

    def build():
        return Team([doing(work_beside_it, "Al"), doing(job, "Bo")])

    counts, llm = [], ScriptedLLM(lambda _: "No.", latency=0.2)
    whole = await run(build(), "Go.", llm=llm, journal=JOURNAL)
    last = max(event.seq for event in whole.events if event.kind == cut_after)
    if cut_after == "effect_result":  # the child was then waiting for its model
        cut_in_place("child", "model_call")
    await resume(build(), cut(whole.run_id, last), llm=llm, journal=JOURNAL)
    assert counts == [2, 2]


def cut_in_place(run_id, kind):
    events = stored(cut(run_id, kind))
    with open_store(JOURNAL) as store:
        store.delete(run_id)
        store.create(run_id, {}, events).release("crashed")


async def test_a_child_whose_failure_a_step_s_retry_got_past_is_not_tried_again():
    async def job(role):
        try:
            return (await by_await(bank.teller(), journal="child.db")).answer
        finally:
            bank.is_down = False

    def build():
        return SOP(
            steps=[Step(id="pay", role=doing(job), prompt="Pay.", retries=1), Step(id="ok", approve="${pay}")]
        )

    bank = Bank()
    bank.is_down = True
    paused = await run(build(), "Go.", journal=JOURNAL)
    calls = len(bank.llm.requests)
    assert (await approved(build(), paused)).ok and len(bank.llm.requests) == calls


async def test_a_child_that_ran_after_a_model_s_failure_was_caught_is_not_run_again():
    async def job(role):
        with suppress(ModelError):
            await role.llm.aask("Any advice?")
        await by_await(bank.teller(), journal="child.db")
        if has_bug:
            raise ValueError("A bug.")

    bank, has_bug = Bank(), True
    with pytest.raises(RunError):
        await run(doing(job), "Go.", llm=ScriptedLLM([ModelError("Down.")]), journal=JOURNAL, run_id="parent")
    has_bug = False
    await resume(doing(job), "parent", llm=ScriptedLLM(["None."]), journal=JOURNAL)
    assert bank.paid == ["Li"]


@pytest.mark.parametrize("options", [{}, {"session": "li"}, {"journal": "child.db", "run_id": "own"}])
async def test_a_child_that_failed_in_on_input_is_started_again(options):
    async def job(role):
        check = BlockByModel("No fraud.", llm=judge)
        return (await by_await(bank.teller(), hooks=[check], **{"journal": JOURNAL} | options)).answer

    bank, judge = Bank(), ScriptedLLM([ModelError("The server is down."), "ALLOW"])
    with pytest.raises(RunError, match="is down"):
        await run(doing(job), "Go.", journal=JOURNAL, run_id="r")
    result = await resume(doing(job), "r", journal=JOURNAL)
    assert (result.answer, bank.paid) == ("Paid.", ["Li"])
    assert (await replay(doing(job), "r", journal=JOURNAL)).divergence is None


@pytest.mark.parametrize("options", [{}, {"journal": "child.db"}], ids=["joined", "own journal"])
@pytest.mark.parametrize("judge_is_down", [False, True])
@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_run_that_failed_inside_a_checked_tool_goes_on_after_the_outage(
    options, judge_is_down, idempotent
):
    @tool(idempotent=idempotent)
    async def settle() -> str:
        """Have the teller pay."""
        return (await by_await(bank.teller(), **options)).answer

    def verdict(request):
        if judge_is_down and bank.is_down and "server is down" in prompt(request):
            raise ModelError("The judge is down.")
        return "ALLOW"

    def build():
        check = BlockByModel("No fraud.", on=["tool_result"], llm=ScriptedLLM(verdict))
        return doing(lambda role: settle.run(), hooks=[check])

    bank = Bank()
    bank.is_down = True
    with pytest.raises(RunError):
        await run(build(), "Go.", journal=JOURNAL, run_id="parent")
    bank.is_down = False
    result = await resume(build(), "parent", journal=JOURNAL, on_question=lambda question: True)
    assert result.answer == "Paid." and bank.paid == ["Li"]
    assert (await replay(build(), "parent", journal=JOURNAL)).divergence is None


async def test_a_child_s_failure_that_a_tool_met_again_after_a_crash_does_not_become_final():
    @tool(idempotent=True)
    async def settle() -> str:
        """Have the teller pay."""
        return (await by_await(bank.teller(), journal="child.db")).answer

    def build():
        return doing(lambda role: settle.run())

    bank = Bank()
    bank.is_down = True
    with pytest.raises(RunError):
        await run(build(), "Go.", journal=JOURNAL, run_id="parent")
    failure = next(e for e in stored("parent") if e.kind == "child_run" and "error" in e.data)
    crashed = cut("parent", failure.seq)
    with pytest.raises(RunError):
        await resume(build(), crashed, journal=JOURNAL)
    bank.is_down = False
    assert (await resume(build(), crashed, journal=JOURNAL)).answer == "Paid." and bank.paid == ["Li"]


async def test_a_child_can_be_given_the_model_that_its_role_has_from_the_run():
    async def job(role):
        return (await run(Role(name="Child"), "Hello.", llm=role.llm, journal="child.db")).answer

    assert (await run(doing(job), "Go.", llm=ScriptedLLM(["Hi."]), journal=JOURNAL)).answer == "Hi."


@pytest.mark.parametrize("has_own", [False, True])
async def test_so_can_a_run_that_joins_and_it_gets_the_model_that_the_role_would_use(has_own):
    async def job(role):
        return (await run(Role(name="Child"), "Hello.", llm=role.actions[0].llm)).answer

    role = doing(job, **({"llm": ScriptedLLM(["The role's."])} if has_own else {}))
    result = await run(role, "Go.", llm=ScriptedLLM(["The run's."]))
    assert result.answer == ("The role's." if has_own else "The run's.")
