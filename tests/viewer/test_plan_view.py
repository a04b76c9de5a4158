"""The Plan view, and the reasons in the Roles view, in a real browser. Every model here is scripted."""

import json

import pytest

from rolecall import (
    SOP,
    Executor,
    Limits,
    Planner,
    Refuse,
    Repeat,
    Replanner,
    Role,
    RunError,
    Step,
    Team,
    tool,
)
from rolecall.journal.connect import open_store
from rolecall.testing import call
from tests.observe.stories import as_first_released, branches, plan_to_price, price, reviewed, step
from tests.viewer.pages import browser, button, check_step, expect, node, page  # noqa: F401
from tests.viewer.stories import HOSTILE, store

pytestmark = pytest.mark.slow


@pytest.fixture
def show(page, serve):  # noqa: F811
    """Opens a tab of a stored run, and gives the page."""
    address = serve()

    def open_run(run_id="one", tab="plan", more=""):
        page.goto(f"{address}#run={run_id}&tab={tab}{more}")
        return page

    return open_run


def always(text):
    return lambda request: text


def store_as_first_released():
    with open_store("runs.db") as journal:
        info = journal.info("one")
        journal.create("old", info.meta, as_first_released(journal.read("one"))).release(info.status)


def replan(first, second):
    store(Role("Buyer", mode="plan_and_act", tools=[price]), "Shop.", [first, second, "FINISH: Done."])


@pytest.mark.parametrize(("old", "new"), [("durian", "pear"), (1234567890123456789, 1234567890123456788)])
def test_a_replan_that_changed_only_the_arguments_shows_them(show, old, new):
    replan(plan_to_price(old), plan_to_price(new))
    was, now = (json.dumps({"fruit": fruit}, separators=(",", ":")) for fruit in (old, new))
    view = show()
    expect(view.locator(".change")).to_have_text([f"changedlookarguments {was} → {now}"])
    expect(node(view, "look")).to_contain_text(f"price({now})")


def test_a_replan_that_changed_nothing_says_so(show):
    replan(plan_to_price("durian"), plan_to_price("durian"))
    expect(show().locator(".change")).to_have_text(["keptlookIt failed, and is unchanged."])


def test_an_older_replan_is_not_said_to_be_the_same(show):
    replan(plan_to_price("durian"), plan_to_price("pear"))
    store_as_first_released()
    expect(show("old").locator(".change")).to_contain_text("Its arguments may have changed")


def test_a_teams_plan_has_the_states_of_the_executors_steps(show):
    team = Team([Planner(), Executor(tools=[price]), Replanner()])
    store(team, "Shop.", [plan_to_price("durian"), plan_to_price("pear"), "FINISH: 8"])
    view = show()
    check_step(view, "look", "done")
    button(view, "First plan").click()
    check_step(view, "look", "failed", "KeyError: 'durian'")


def test_a_delegates_plan_is_kept_apart_from_the_plan_around_it(show):
    aide = Role("Aide", mode="plan_and_act", tools=[price])
    ask = {"id": "look", "task": "Ask", "tool": "Aide", "args": {"task": "Durians?"}}
    replies = {
        "Boss": [json.dumps([ask]), "FINISH: None."],
        "Aide": [plan_to_price("durian"), "FINISH: None."],
    }
    store(Role("Boss", mode="plan_and_act", tools=[aide.as_tool()]), "Shop.", replies)
    expect(show().locator(".node .badge")).to_have_text(["done", "failed"])


LOOP = ("back to draft, at most 2 passes", "until review == 'good'")


def test_a_loop_that_ran_out_differs_from_one_that_passed_on_its_last_pass(show):
    store(reviewed(), "Tea.", {"Writer": ["One.", "Two."], "Editor": ["bad", "good"]}, run_id="passed")
    store(reviewed(), "Tea.", always("bad"))
    view = show("passed")
    check_step(view, "review", "done", *LOOP, "passed on pass 2")
    expect(view.locator("path.loop.good")).to_have_count(1)
    expect(node(view, "draft")).to_contain_text("ran 2×")
    check_step(show(), "review", "ran out", *LOOP, "ran out after 2 passes")
    expect(view.locator("path.loop.warn")).to_have_count(1)


def test_an_older_loop_that_ran_out_is_marked_too(show):
    store(reviewed(), "Tea.", always("bad"))
    store_as_first_released()
    view = show("old")
    check_step(view, "review", "ran out")
    expect(view.locator(".plan")).to_contain_text("did not record its steps' conditions and loops")


def test_steps_that_a_loop_sent_back_are_not_done_and_a_later_step_stands_below_the_loop(show):
    with pytest.raises(RunError):
        replies = {"Writer": ["One.", ValueError("ink")], "Editor": ["bad"]}
        store(reviewed(step("print", "Printer", "Print ${draft}")), "Tea.", replies)
    view = show()
    expect(view.locator(".node .badge")).to_have_text(["failed", "sent back", "not run"])
    assert node(view, "print").bounding_box()["y"] > node(view, "review").bounding_box()["y"]


def test_an_approval_shows_that_it_waits_or_was_refused_on_every_pass(show):
    def flow():
        return SOP("flow", [Step(id="ok", approve="Publish?", repeat=Repeat(max=2))])

    store(flow(), "Tea.", run_id="paused")
    store(flow(), "Tea.", on_question=always(Refuse("No.")))
    rules = ("back to ok, at most 2 passes", "until approved")
    check_step(show("paused"), "ok", "needs answer", *rules)
    check_step(show(), "ok", "failed", *rules, "ran out after 2 passes", "A person refused. No.")


def test_a_step_that_waits_for_a_signal_says_so(show):
    class Patient(Role):
        async def _act(self):
            return await self.rc.run.wait_for("paid")

    store(SOP("flow", [Step(id="bill", role=Patient(), prompt="Wait.")]), "Tea.")
    check_step(show(), "bill", "needs signal", 'waits for "paid"')


def test_conditions_and_item_counts_are_drawn(show):
    store(branches(), "Tea.", always("Fine."))
    view = show()
    check_step(view, "appeal", "skipped", "when draft == 'slander'", "that did not hold")
    check_step(view, "file", "skipped", "skipped with legal")
    check_step(view, "mail", "no items", "for each of a list", "0 items")
    check_step(view, "thank", "done", "for each of a list", "when item == 'Bo'", "1 item, 2 left out")
    store_as_first_released()
    check_step(show("old"), "mail", "no items", "0 items")
    check_step(view, "thank", "done", "1 item")


def test_items_are_counted_when_one_fails_and_while_they_run(show):
    prices = Step(id="all", tool=price, args={"fruit": "${item}"}, for_each=["apple", "durian", "pear"])
    with pytest.raises(RunError) as failure:
        store(SOP("shop", [prices], max_concurrency=1), "Shop.")
    check_step(
        show(), "all", "failed", "for each of a list", "2 of 3 items done, 1 failed", "KeyError: 'durian'"
    )
    first = next(event for event in failure.value.result.events if event.kind == "step_finished")
    check_step(show(more=f"&at={first.seq}"), "all", "running", "for each of a list", "1 of 3 items done")


def test_each_run_of_a_nested_sop_has_its_own_states(show):
    inner = SOP("inner", [step("check", "Checker", when="input == 'a'")])
    store(SOP("outer", [Step(id="all", sop=inner, for_each=["a", "b"])]), "Tea.", always("Fine."))
    expect(show().locator(".node .badge")).to_have_text(["done", "done", "skipped"])


def test_arguments_and_conditions_stay_text(show):
    replan(plan_to_price("durian"), plan_to_price(HOSTILE))
    store(SOP("flow", [step("a", "A", when="input == '<img src=x>'")]), "Tea.", run_id="sop")
    for run_id, text in (("one", "<img src=x onerror="), ("sop", "when input == '<img src=x>'")):
        view = show(run_id)
        expect(view.locator(".plan")).to_contain_text(text)
        assert view.locator(".plan img, .plan script, .plan b").count() == 0


def test_the_roles_view_gives_the_true_reason(show):
    def team():
        return Team([Role("Clerk", tools=[tool(price, approval=True)]), Role("Auditor", watch="Clerk")])

    store(branches(), "Tea.", always("Fine."))
    store(team(), "Shop.", [call("price", fruit="apple")], run_id="paused")
    store(team(), "Shop.", run_id="spent", limits=Limits(max_tokens=1))
    reasons = [
        ("one", "Judge", "its `when` did not hold (draft == 'slander')"),
        ("one", "Mailer", "Mailer did not act. - Its step mail had nothing to do"),
        ("paused", "Auditor", "Clerk published nothing: it waits for an answer to: May Clerk call price"),
        ("spent", "Auditor", "Clerk published nothing: it had not finished when the run stopped (budget)"),
    ]
    for run_id, role, reason in reasons:
        view = show(run_id, "roles")
        view.get_by_role("row", name=role).get_by_role("button").click()
        expect(view.locator(".why")).to_contain_text(reason)
