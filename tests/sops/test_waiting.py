"""Signals, timers and deadlines, in SOPs and in roles' own code. The models are scripted."""

from datetime import UTC, date, datetime, timedelta

import anyio
import pytest

from rolecall import (
    SOP,
    Refuse,
    Repeat,
    Role,
    RunContext,
    RunError,
    Step,
    Team,
    fork,
    resume,
    run,
    tool,
)
from rolecall.journal.connect import open_store
from rolecall.journal.mail import add_signal, new_signal
from rolecall.testing import ScriptedLLM, assert_resumable, call, time_travel
from tests.workers.shop import calling

pytestmark = pytest.mark.anyio
STORED = {"journal": "runs.db", "llm": ScriptedLLM([])}


def flow(*steps, **more):
    return SOP("flow", steps, **more)


def echo(value: object = None) -> object:
    return value


def signal(result, name, value=None):
    with open_store("runs.db") as store:
        add_signal(store, result.run_id, new_signal(name, value))


async def test_a_signal_before_its_step_is_kept():
    sop = flow(Step(id="ok", approve="Go?"), Step(id="paid", wait="paid", needs=["ok"]))
    first = await run(sop, **STORED)
    for _ in range(2):  # as after a crash
        assert (await resume(sop, first.run_id, signals={"paid": 5}, **STORED)).pending
    assert (await resume(sop, first.run_id, answers={first.pending[0].id: True}, **STORED)).output == 5


async def test_each_wait_takes_one_signal_in_their_order():
    again = Repeat(max=9, until="part >= 3")
    sop = flow(
        Step(id="part", wait="part", output=int, repeat=again),
        Step(id="each", wait="for-${item}", for_each=["a", "乙"]),
        result="${part} ${each}",
    )
    first = await run(sop, **STORED)
    assert {wait.signal for wait in first.waits} == {"part", "for-a", "for-乙"} and first.due is None
    for name, value in (
        ("part", 1),
        ("part", "x"),
        ("for-乙", "B"),
        ("part", "3"),
        ("part", 4),
        ("for-a", "A"),
    ):
        signal(first, name, value)
    assert (await resume(sop, first.run_id, **STORED)).answer == '3 ["A","B"]'


@pytest.mark.parametrize(("days", "answer"), [(1, "5"), (3, "late")])
async def test_a_signal_counts_if_it_came_before_the_deadline_whenever_the_run_wakes(clock, days, answer):
    late = Step(id="late", tool=echo, args={"value": "late"}, when="paid.timed_out")
    sop = flow(Step(id="paid", wait="paid", timeout="2d"), late)
    first = await run(sop, **STORED)
    clock.advance(days=days)
    signal(first, "paid", 5)
    clock.advance(days=9)
    done = await resume(sop, first.run_id, **STORED)
    assert (done.stop, done.answer) == ("finished", answer)


@pytest.mark.parametrize(
    "step",
    [{"wait": "x", "timeout": 3600}, {"approve": "Go?", "timeout": "1h"}, {"sleep": timedelta(hours=1)}],
)
async def test_a_deadline_is_counted_from_the_first_time_that_the_step_began(clock, step):
    sop = flow(Step(id="a", **step))
    first = await run(sop, **STORED)
    for _ in range(3):
        clock.advance(minutes=19)
        assert (await resume(sop, first.run_id, **STORED)).due == first.due
    clock.advance(minutes=3)
    assert (await resume(sop, first.run_id, **STORED)).stop == ("finished" if "sleep" in step else "timeout")


async def test_a_late_answer_from_on_question_is_not_asked_for(clock):
    sop = flow(Step(id="ok", approve="Go?", timeout=60))
    first = await run(sop, **STORED)
    clock.advance(61)
    assert (await resume(sop, first.run_id, on_question=pytest.fail, **STORED)).stop == "timeout"


@pytest.mark.parametrize(
    ("when", "answer", "stop"),
    [
        ("ok.timed_out", Refuse(), "cancelled"),
        ("ok.approved", None, "timeout"),
        ("ok.timed_out", None, "finished"),
    ],
)
async def test_testing_for_a_timeout_does_not_deal_with_a_refusal_nor_the_reverse(when, answer, stop):
    sop = flow(Step(id="ok", approve="Go?", timeout=60), Step(id="next", tool=echo, when=when))
    with time_travel(skip_waits=True):
        assert (await run(sop, on_question=lambda _: answer)).stop == stop


@pytest.mark.parametrize("until", ["2099-03-01", "2099-03-01T08:00:00+08:00", date(2099, 3, 1), "${input}"])
async def test_a_sleep_may_be_until_a_date(until):
    result = await run(flow(Step(id="a", sleep=until)), "2099-03-01", **STORED)
    assert result.due == datetime(2099, 3, 1, tzinfo=UTC)


async def test_a_short_sleep_does_not_pause_and_one_with_no_journal_never_does(clock):
    assert (await run(flow(Step(id="a", sleep=0.001)), **STORED)).ok

    async def on_event(event):
        if event.kind == "wait":
            clock.advance(days=30)

    with anyio.fail_after(30):
        assert (await run(flow(Step(id="a", sleep="30 days")), on_event=on_event)).ok


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"sleep": "soon"}, "such as 2027-01-31"),
        ({"sleep": float("nan")}, "under 100 years"),
        ({"wait": "x", "timeout": "2 fortnights"}, 'such as "2d"'),
        ({"wait": " "}, "wait takes a name"),
        ({"wait": "x", "sleep": 1}, "both wait and sleep"),
        ({"sleep": 1, "timeout": 5}, "timeout has no meaning"),
    ],
)
def test_a_wrong_wait_is_explained(step, complaint):
    with pytest.raises(ValueError, match=complaint):
        flow(Step(id="a", **step))


async def test_a_reference_that_is_no_time_fails_its_step():
    with pytest.raises(RunError, match=r"Step .a. failed.*not 'tomorrow'"):
        await run(flow(Step(id="a", sleep="${input}")), "tomorrow")


class Collector(Role):
    reminders: int = 0

    async def _act(self):
        context = self.rc.run
        while True:
            try:
                return (
                    f"Got {await context.wait_for('paid', timeout='7d', output=int)} after {self.reminders}."
                )
            except TimeoutError:
                self.reminders += 1
                if self.reminders == 3:
                    await context.sleep(timedelta(days=9))
                    return "Gave up."


async def test_a_role_s_own_code_waits_and_keeps_its_fields(clock):
    result = await run(Collector(), "Go", **STORED)
    for _ in range(2):
        clock.advance_to(result.due)
        result = await resume(Collector(), result.run_id, **STORED)
    assert 'the signal "paid"' in result.why("Collector")
    assert (
        await resume(Collector(), result.run_id, signals={"paid": "9"}, **STORED)
    ).answer == "Got 9 after 2."


async def test_thirty_days_are_skipped_in_a_test():
    with time_travel(skip_waits=True) as clock:
        start = clock.now()
        assert (await run(Collector(), "Go", llm=ScriptedLLM([]))).answer == "Gave up."
        assert (clock.now() - start).days == 30


@tool(idempotent=True)
async def await_parcel(context: RunContext) -> str:
    return await context.wait_for("parcel")


async def test_a_tool_of_a_delegate_in_a_step_waits():
    def sop():
        aide = Role("Aide", tools=[await_parcel], llm=calling(call("await_parcel")))
        boss = Role("Boss", tools=[aide.as_tool()], llm=calling(call("Aide", task="Get it.")))
        return flow(Step(id="a", role=boss, prompt="Go"))

    first = await run(sop(), journal="runs.db")
    done = await resume(sop(), first.run_id, journal="runs.db", signals={"parcel": "Here."})
    assert (first.waits[0].role, done.answer, done.usage.model_calls) == ("Aide", "Here.", 4)


async def test_roles_that_wait_side_by_side_resume_from_every_event():
    def team():
        return Team([Collector("A"), Collector("B")])

    result = await assert_resumable(team, "Go", signals={"paid": 1}, llm=ScriptedLLM([]))
    assert sorted(message.content for message in result.messages[1:]) == ["Gave up.", "Got 1 after 0."]


async def test_a_fork_has_the_signals_that_were_taken_and_waits_for_the_rest():
    sop = flow(Step(id="a", wait="x"), Step(id="b", wait="x", needs=["a"]), result="${a}${b}")
    first = await resume(sop, (await run(sop, **STORED)).run_id, signals={"x": 1}, **STORED)
    other = await fork(sop, first.run_id, at=first.events[-1].seq, **STORED)
    assert (await resume(sop, other.run_id, signals={"x": 2}, **STORED)).answer == "12"
