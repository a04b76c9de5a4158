"""What a paused run waits for, deadlines, failures and undos, in a real browser. Every model here is scripted."""

# ruff: noqa: F811
from pathlib import Path

import pytest

from rolecall import SOP, Approve, Role, RunError, Step, resume
from rolecall.journal.connect import open_store
from rolecall.journal.events import finished_event
from rolecall.testing import ScriptedLLM, time_travel
from rolecall.viewer.export import html_page
from tests.observe.stories import escalating, nested_trip, never_good, offer, price, step, trip
from tests.viewer.pages import browser, button, check_step, expect, node, page  # noqa: F401
from tests.viewer.stories import HOSTILE, store, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def clock():
    with time_travel() as moved:
        yield moved


def fine(request):
    return "Fine."


def go_on(target, **options):
    return wait_for(resume, target, "one", journal="runs.db", llm=ScriptedLLM(fine), **options)


def local(page, due):
    """A time as this browser writes it."""
    style = "{dateStyle: 'medium', timeStyle: 'short'}"
    return page.evaluate(f"due => new Date(due * 1000).toLocaleString(undefined, {style})", due)


def billing():
    return SOP(
        "billing", [Step(id="pay", wait="paid", timeout="30d"), Step(id="cool", sleep="3d", needs="pay")]
    )


def test_the_list_says_what_each_paused_run_waits_for_and_until_when(page, serve, clock):
    signal = store(billing(), "Go.", run_id="signal").waits[0]
    question = store(escalating(), "Go.", run_id="question").pending[0]
    steps = [Step(id="a", sleep="9d"), Step(id="b", wait="<img src=x>"), Step(id="c", approve="Go?")]
    timer = next(wait for wait in store(SOP("all", steps), "Go.", run_id="all").waits if wait.due)
    store(Role(name="Poet"), "Go.", fine, run_id="done")
    page.goto(serve())

    def line(run_id):
        return page.locator(f'[data-pick="{run_id}"] .paused-for')

    expect(line("signal")).to_have_text(f'Paused for the signal "paid" until {local(page, signal.due)}')
    expect(line("question")).to_have_text(f"Paused for an answer until {local(page, question.due)}")
    for words in (
        "Paused for an answer; ",
        f"a timer until {local(page, timer.due)}",
        'signal "<img src=x>"',
    ):
        expect(line("all")).to_contain_text(words)
    expect(line("done")).to_have_count(0)
    clock.advance(days=3)
    expect(line("question")).to_contain_text(", which has passed")
    expect(line("signal")).not_to_contain_text("passed")


def test_a_run_with_no_question_says_what_it_waits_for_and_goes_on_when_its_time_has_come(page, serve, clock):
    async def wake(info):
        return bool(await resume(billing(), "one", journal="runs.db"))

    until = f"until {local(page, store(billing(), 'Go.').waits[0].due)}"
    page.goto(serve(wake=wake) + "#run=one&tab=plan")
    waits = page.locator(".waits")
    expect(waits).to_have_text(f'Paused for the signal "paid" {until}')
    check_step(page, "pay", "needs signal", "timeout 30 d", 'waits for "paid"', until)
    until = f"until {local(page, go_on(billing(), signals={'paid': 5}).waits[0].due)}"
    expect(waits).to_have_text(f"Paused for a timer {until}")
    check_step(page, "pay", "done", "timeout 30 d")
    check_step(page, "cool", "sleeping", until)
    expect(button(page, "Resume")).to_have_count(0)
    clock.advance(days=4)
    expect(waits).to_have_text(f"Paused for a timer {until}, which has passed")
    check_step(page, "cool", "sleeping", until, "that time has passed")
    button(page, "Resume").click()
    check_step(page, "cool", "done")
    expect(waits).to_be_hidden()


def test_runs_that_waited_alike_do_not_part_for_their_dates_or_for_an_idle_resume(page, serve):
    def flow(timeout="30d"):
        return SOP("flow", [Step(id="pay", wait="paid", timeout=timeout)])

    store(flow(), "Go.")
    store(flow("9d"), "Go.", run_id="shorter")
    with open_store("runs.db") as journal:
        *start, wait, end = (event._replace(time=event.time + 3600) for event in journal.read("one"))
        wait = wait._replace(data=wait.data | {"due": wait.due + 3600})
        resumed = end._replace(kind="run_resumed", data={"void": []})
        events = [e._replace(seq=seq) for seq, e in enumerate([*start, wait, end, resumed, wait, end])]
        journal.create("later", journal.info("one").meta, events).release("paused")
    address = serve()
    page.goto(address + "#run=one&versus=later")
    expect(page.locator(".compare")).to_contain_text("The two runs said and did the same.")
    page.goto(address + "#run=one&versus=shorter")
    expect(page.locator(".compared.differs .label")).to_have_text(["Waits", "Waits"])


def test_an_exported_page_says_what_its_run_waits_for(page):
    due = store(billing(), "Go.").waits[0].due
    Path("run.html").write_text(html_page("runs.db", "one"), encoding="utf-8")
    page.goto(Path("run.html").resolve().as_uri())
    expect(page.locator(".waits")).to_have_text(f'Paused for the signal "paid" until {local(page, due)}')


def test_a_chat_says_what_its_turn_waits_for(page, serve_targets):
    page.goto(serve_targets({"billing": billing()}) + "#chat=billing")
    page.get_by_label("Your message").fill("Go.")
    button(page, "Send").click()
    expect(page.locator(".waits")).to_contain_text('Paused for the signal "paid" until')


@pytest.mark.parametrize("clicks", [False, True])
def test_a_card_shows_its_deadline_takes_no_late_answer_and_the_run_goes_on(page, serve, clock, clicks):
    async def wake(info):
        return bool(await resume(escalating(), "one", journal="runs.db"))

    def arrive_late(route):
        clock.advance(days=3)
        route.continue_()

    deadline = local(page, store(escalating(), "Go.").pending[0].due)
    page.goto(serve(wake=wake) + "#run=one&tab=plan")
    card = page.locator(".asking").first
    expect(card.locator(".deadline")).to_have_text(f"Answer by {deadline}")
    check_step(page, "manager", "needs answer", "timeout 2 d", f"until {deadline}")
    if clicks:
        page.route("**/api/answer?*", arrive_late)
        button(page, "Approve").click()
    else:
        clock.advance(days=3)
    words = f"The time to answer ran out at {deadline}. The run goes on without an answer."
    expect(card.locator(".outcome")).to_have_text("Your answer was not taken. " * clicks + words)
    expect(button(page, "Approve")).to_be_disabled()
    expect(page.locator(".waiting")).to_have_text("No question waits")
    with open_store("runs.db") as journal:
        assert not journal.answers("one")
    button(page, "Resume").click()
    expect(page.locator(".asking .badge")).to_have_text(["timed out", "needs you"])
    rules = ("timeout 2 d", "It timed out after 2 d.", "handled by director, send")
    check_step(page, "manager", "timed out", *rules)
    expect(card.locator(".outcome")).to_contain_text(words)
    button(page, "Conversation").click()
    expect(page.locator(".lanes")).to_contain_text("No answer")
    expect(page.locator(".lanes")).not_to_contain_text("refuse")


def test_an_answer_that_came_in_time_is_not_called_late(page, serve, clock):
    store(escalating(), "Go.")
    page.goto(serve() + "#run=one&tab=plan")
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_have_text("Approved.")
    clock.advance(days=3)
    expect(node(page, "manager")).to_contain_text("that time has passed")
    expect(page.locator(".asking .badge")).to_have_text("approved")


def test_a_step_waits_for_the_signals_that_have_not_come_and_for_none_once_the_run_is_cancelled(page, serve):
    def flow():
        return SOP(
            "flow", [Step(id="all", wait="paid-${item}", for_each=["a", "b"]), Step(id="ok", approve="Go?")]
        )

    store(flow(), "Go.")
    go_on(flow(), signals={"paid-b": 1})
    address = serve()
    page.goto(address + "#run=one&tab=plan")
    rules = ("for each of a list", "1 of 2 items done")
    check_step(page, "all", "needs signal", *rules, 'waits for "paid-a"')
    with open_store("runs.db") as journal:
        events = journal.read("one")
        events.append(finished_event(events[-1], "cancelled"))
        journal.create("cancelled", journal.info("one").meta, events).release("cancelled")
    page.goto(address + "#run=cancelled&tab=plan")
    check_step(page, "all", "unfinished", *rules)
    check_step(page, "ok", "unfinished")
    expect(page.locator(".waits")).to_be_hidden()


def test_a_failure_shows_its_reason_as_text_and_whether_the_sop_went_on(page, serve, clock):
    def flow():
        steps = [
            Step(id="look", tool=price, args={"fruit": "durian"}, on_error="continue"),
            Step(id="pay", wait="paid", timeout="36h", on_error="continue"),
            Step(id="stop", fail="${input}", needs=["look", "pay"]),
            step("after", "Writer", needs=["stop"]),
        ]
        return SOP("flow", steps)

    clock.advance_to(store(flow(), HOSTILE).due)
    go_on(flow())
    page.goto(serve() + "#run=one&tab=plan")
    check_step(page, "look", "failed", "on error: continue", "KeyError: 'durian'", "the SOP went on")
    late = 'The signal "paid" did not come in time.'
    check_step(page, "pay", "timed out", "timeout 36 h", "on error: continue", late, "the SOP went on")
    check_step(page, "stop", "failed", HOSTILE)
    check_step(page, "after", "blocked")
    assert page.locator(".plan img, .plan script, .plan b").count() == 0


UNDO = "undo with cancel"
SEATS = ("for each of a list", "2 items", UNDO)


def test_undone_steps_are_not_drawn_as_done_and_the_undos_have_their_own_graph(page, serve):
    result = store(trip("a", "b"), "Ann")
    address = serve() + "#run=one&tab=plan"
    page.goto(address)
    expect(page.locator(".plan h2")).to_have_text(["SOP trip", "Undoing SOP trip"])
    steps, undos = page.locator(".plan").all()
    check_step(steps, "room", "undone", UNDO)
    check_step(steps, "seats", "undone", *SEATS)
    check_step(steps, "check", "failed", "No visa for Ann")
    expect(undos.locator(".node .byline:first-child code")).to_have_text(result.undone)
    failure = next(event for event in result.events if event.data.get("status") == "failed")
    page.goto(f"{address}&at={failure.seq}")
    check_step(page, "room", "done", UNDO)


def test_an_undo_that_failed_leaves_the_rest_not_undone(page, serve):
    with pytest.raises(RunError):
        store(trip("stuck", "b"), "Ann")
    page.goto(serve() + "#run=one&tab=plan")
    steps, undos = page.locator(".plan").first, page.locator(".plan").last
    check_step(steps, "room", "done", UNDO, "not undone")
    check_step(steps, "seats", "done", *SEATS, "only 1 of 2 undone")
    check_step(undos, "seats[0]", "failed", "ValueError: The desk is closed")
    check_step(undos, "room", "not run")
    expect(page.locator(".resume")).to_contain_text("no step of an SOP whose undoing has begun")


def test_the_undos_of_nested_sops_and_of_a_loops_passes_reach_their_steps(page, serve):
    store(nested_trip(), "Go.")
    store(never_good(), "Go.", fine, run_id="loop")
    address = serve()
    page.goto(address + "#run=one&tab=plan")
    expect(node(page, "room").locator(".badge")).to_have_text(["undone", "undone"])
    expect(node(page, "car").locator(".badge")).to_have_text(["undone", "done"])  # the step, and its undo
    page.goto(address + "#run=loop&tab=plan")
    check_step(page.locator(".plan").first, "draft", "undone", UNDO)
    expect(node(page, "review").locator(".badge")).to_have_text("failed")
    expect(node(page, "review")).to_contain_text("ran out after 2 passes")


def test_steps_that_were_added_and_removed_while_the_run_was_paused_are_drawn_so(page, serve):
    question = store(offer(changed=False), "Go.").pending[0]
    go_on(offer(changed=True), answers={question.id: Approve()})
    page.goto(serve() + "#run=one&tab=plan")
    check_step(page, "legal", "done", "added after the run began")
    check_step(page, "spelling", "removed")
    expect(page.locator(".plan")).to_contain_text('The run took on the change "legal" after it began.')
