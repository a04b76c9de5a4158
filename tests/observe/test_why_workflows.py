"""`why` on deadlines, failures, undos and changed steps. Every model here is scripted."""

import pytest

from rolecall import SOP, Approve, RunError, Step, resume, run
from rolecall.clock import time_text
from rolecall.testing import ScriptedLLM, time_travel
from tests.observe.stories import escalating, nested_trip, never_good, offer, price, step, trip

pytestmark = pytest.mark.anyio


def options():
    return {"llm": ScriptedLLM(lambda request: "Fine."), "journal": "runs.db"}


async def ended(target):
    try:
        return await run(target, "Ann", **options())
    except RunError as error:
        return error.result


async def test_a_question_has_its_deadline_and_a_timeout_names_the_steps_that_deal_with_it():
    with time_travel() as clock:
        result = await ended(escalating())
        until = f"until {time_text(result.pending[0].due)}"
        assert f"it waits for an answer {until} to: Send it?" in result.why("Manager")
        assert f"it needs manager (waiting for a person {until})." in result.why("Director")
        assert result.why("Sender").endswith(f"paused; waiting for an answer {until} to: Send it?")
        clock.advance_to(result.due)
        result = await resume(escalating(), result.run_id, **options())
    assert "timed out after 2 d; the `when` of director, send deals with that." in result.why("Manager")
    assert "never started: it needs director (waiting for a person)." in result.why("Sender")


async def test_a_step_that_is_held_up_names_the_signal_or_the_time_and_can_be_asked_about_by_its_id():
    steps = [
        Step(id="pay", wait="paid"),
        Step(id="cool", sleep="3d"),
        step("ship", "A", needs=["pay", "cool"]),
    ]
    result = await ended(SOP("flow", steps))
    until = f"until {time_text(result.due.timestamp())}"
    assert f'it needs pay (waiting for the signal "paid"), cool (sleeping {until}).' in result.why("A")
    assert result.why("cool").splitlines()[:2] == [
        "cool is a step with no role of its own.",
        f"- The step cool is unfinished: it sleeps {until}.",
    ]


async def test_a_step_that_may_fail_holds_up_nothing():
    look = Step(id="look", tool=price, args={"fruit": "durian"}, on_error="continue")
    steps = [look, Step(id="pay", wait="paid"), step("ship", "A", needs=["look", "pay"])]
    why = (await ended(SOP("flow", steps))).why
    assert "failed: KeyError: 'durian'; it has `on_error: continue`, so that held up no other" in why("look")
    assert "never started: it needs pay (" in why("A")


async def test_a_fail_step_gives_its_reason_and_the_steps_before_it_were_undone():
    why = (await ended(trip("a", "b"))).why
    assert why("Host") == "Host acted.\n- Its step room is done; it was then undone with cancel."
    assert "is done, for 2 items; it was then undone with cancel." in why("Agent")
    assert why("Judge") == "Judge did not act.\n- Its step check failed: No visa for Ann."
    assert "is blocked: it needs check (failed)." in why("Packer")


@pytest.mark.parametrize("anyio_backend", ["asyncio"])  # trio may book either seat first
async def test_an_undo_that_failed_or_waits_has_not_undone_its_step():
    why = (await ended(trip("stuck", "b"))).why
    assert "only 1 of its 2 results could be undone, as the undo of seats[0] failed: ValueError" in why(
        "Agent"
    )
    assert "not been undone, as the undo of room never started: it needs seats[0] (failed)." in why("Host")
    why = (await ended(trip("a", asks=True))).why
    assert "not been undone, as the undo of seats[0] is unfinished: it waits for an answer" in why("Agent")


async def test_the_steps_of_a_nested_sop_are_undone_by_it_or_by_the_one_around_it():
    why = (await ended(nested_trip())).why
    assert why("Host").count("is done; it was then undone with cancel.") == 2
    assert "is done; it was then undone with cancel." in why("Driver")


async def test_a_loop_that_fails_when_it_runs_out_says_so_once():
    why = (await ended(never_good())).why
    assert why("Editor").count("ran out") == 1 and "(pass 2) failed: The loop at step" in why("Editor")
    assert "(pass 2) is done; it was then undone with cancel." in why("Writer")
    assert "is blocked: it waits for the loop that ends at review (failed)." in why("Printer")


async def test_a_run_that_takes_on_a_change_tells_of_the_added_and_the_removed_step():
    result = await ended(offer(changed=False))
    result = await resume(
        offer(changed=True), result.run_id, answers={result.pending[0].id: Approve()}, **options()
    )
    assert "Its step legal is done." in result.why("Lawyer")
    assert "never started: it was removed from the SOP while the run was stopped." in result.why("Speller")


async def test_a_run_that_lacks_a_labelled_step_names_the_change():
    new = await ended(offer(changed=True))
    assert 'The run follows the change "legal", so it lacks any step that this removed.' in new.why("Speller")
    old = await ended(offer(changed=False))
    for changed in (False, True):
        old = await resume(
            offer(changed=changed), old.run_id, answers={old.pending[0].id: Approve()}, **options()
        )
    assert 'already past the change "legal", so it lacks any step that this added.' in old.why("Lawyer")
