"""Branching and looping on `timed_out`, for each kind of step that can time out."""

import anyio
import pytest

from rolecall import SOP, ConfigError, Repeat, Runner, Step, resume, run

pytestmark = pytest.mark.anyio


async def forever() -> None:
    await anyio.sleep_forever()


def say(text: str) -> str:
    return text


async def run_out_of_time(sop, clock):
    result = await run(sop, journal="runs.db")
    while result.stop == "paused":
        clock.advance_to(result.due)
        result = await resume(sop, result.run_id, journal="runs.db")
    return result


def escalating(**step):
    escalate = Step(id="b", tool=say, args={"text": "late"}, when="a.timed_out")
    return SOP("flow", [Step(id="a", **step), escalate])


@pytest.mark.parametrize(
    "step",
    [
        {"tool": forever, "timeout": 0.01},
        {"wait": "paid-${item}", "for_each": [1, 2], "timeout": "1d"},
        {"approve": "Pay ${item}?", "for_each": [1, 2], "timeout": "1d"},
        {"sop": SOP("inner", [Step(id="w", wait="paid", timeout="1d")])},
    ],
)
async def test_a_later_step_can_deal_with_a_timeout(clock, step):
    result = await run_out_of_time(escalating(**step), clock)
    assert (result.stop, result.answer) == ("finished", "late")


async def test_a_step_that_is_in_time_has_not_timed_out():
    assert (await run(escalating(tool=say, args={"text": "prompt"}, timeout=60))).answer == "prompt"


async def test_a_loop_sends_reminders_until_it_runs_out(clock):
    again = Repeat(back_to="remind", until="not paid.timed_out", max=3, on_max="fail")
    steps = [
        Step(id="remind", tool=say, args={"text": "Please pay."}),
        Step(id="paid", wait="paid", timeout="7d", needs=["remind"], repeat=again),
        Step(id="ship", tool=say, args={"text": "Shipped."}, needs=["paid"]),
    ]
    result = await run_out_of_time(SOP("flow", steps), clock)
    assert (result.stop, [m.content for m in result.messages[1:]]) == ("max_rounds", ["Please pay."] * 3)


async def test_a_signal_is_refused_once_its_run_has_timed_out(clock):
    sop = SOP("flow", [Step(id="paid", wait="paid", timeout="1d")])
    async with Runner({"flow": sop}, journal="runs.db") as runner:
        run_id = (await runner.result(await runner.submit("flow", "Go"), paused=True)).run_id
        clock.advance(days=2)
        assert (await runner.result(run_id)).stop == "timeout"
        with pytest.raises(ConfigError, match="comes too late"):
            await runner.signal(run_id, "paid", 1)
