"""Each way in which a role or a step does not act, or does not finish, gets its own reason. Models are scripted."""

import json

import anyio
import pytest

from rolecall import (
    SOP,
    Blocked,
    Budget,
    Executor,
    GroupChat,
    Hook,
    Limits,
    Message,
    Planner,
    Refuse,
    Replanner,
    Role,
    RunError,
    Step,
    Team,
    resume,
    run,
    tool,
)
from rolecall.observe.diagnosis import diagnose
from rolecall.observe.why import explain
from rolecall.testing import ScriptedLLM, call
from tests.observe.stories import as_first_released, branches, plan_to_price, price, reviewed, step

pytestmark = pytest.mark.anyio
PAY = call("price", fruit="apple")


async def ended(target, replies=lambda request: "ok", **options):
    try:
        return await run(target, "go", llm=ScriptedLLM(replies), **options)
    except RunError as error:
        return error.result


async def hang(request):
    await anyio.sleep_forever()


class Refuses(Hook):
    async def on_model(self, request, context, proceed):
        raise Blocked("Not today.")


async def test_a_step_is_skipped_by_its_own_when_or_with_its_inputs():
    why = (await ended(branches())).why
    assert why("Judge").endswith("is skipped: its `when` did not hold (draft == 'slander').")
    assert why("Clerk").endswith("is skipped, as is all that it works on: legal.")


async def test_a_for_each_without_items_is_no_action_in_why_or_in_the_diagnosis():
    result = await ended(branches())
    assert (
        result.why("Mailer")
        == "Mailer did not act.\n- Its step mail had nothing to do: its `for_each` gave it no items."
    )
    assert "its `when` left out every item" in result.why("Caller")
    assert "Its step thank is done, for 1 item." in result.why("Host")
    idle = {finding.role for finding in diagnose(result.events) if finding.kind == "never_acted"}
    assert idle == {"Lawyer", "Judge", "Clerk", "Mailer", "Caller"}


async def test_a_run_of_the_first_release_gets_a_vaguer_reason():
    events = as_first_released((await ended(branches())).events)
    assert explain(events, "Lawyer").endswith("is skipped: its `when` did not hold.")
    for role in ("Judge", "Clerk"):
        assert "either its `when` did not hold, or all that it works on was skipped" in explain(events, role)
    assert "its `for_each` gave it no items" in explain(events, "Caller")


STOPS = {
    "approval": ({"permissions": {"price": "ask"}}, {}, "it waits for an answer to: May A call price"),
    "person": ({"is_human": True}, {}, "it waits for an answer to:"),
    "tokens": ({}, {"limits": Limits(max_tokens=1)}, "it had not finished when the run stopped (budget)"),
    "calls": ({}, {"limits": Limits(max_tool_calls=0)}, "when the run stopped (max_tool_calls)"),
    "hook": ({"hooks": [Refuses()]}, {}, "it was blocked (Not today)"),
    "own time": ({"limits": Limits(max_seconds=0.001), "llm": ScriptedLLM(hang)}, {}, "cut short by timeout"),
}


@pytest.mark.parametrize("case", STOPS)
async def test_a_role_that_was_stopped_did_not_stay_silent(case):
    setup, options, reason = STOPS[case]
    result = await ended(Team([Role("A", tools=[price], **setup), Role("B", watch="A")]), [PAY], **options)
    assert reason in result.why("B").partition("A published nothing: ")[2].splitlines()[0]
    assert reason in result.why("A").splitlines()[2]


@pytest.mark.parametrize(
    ("method", "given", "words"),
    [("wait_for", "paid", 'waits for the signal "paid"'), ("sleep", 3600, "sleeps until")],
)
async def test_a_role_that_waits_for_a_signal_or_a_time_waits_for_no_person(method, given, words):
    class Patient(Role):
        async def _act(self):
            await getattr(self.rc.run, method)(given)

    result = await ended(Team([Patient("A"), Role("B", watch="A")]), journal="runs.db")
    assert f"A published nothing: it {words}" in result.why("B")
    ending = next(finding for finding in diagnose(result.events) if finding.kind == "ending")
    assert ending.text.startswith(f"The run is paused: A {words}")


async def test_a_crashed_run_does_not_say_that_a_turn_is_over():
    events = (await ended(Team([Role("A"), Role("B", watch="A")]))).events
    until_the_call = events[: next(event.seq for event in events if event.kind == "model_result")]
    assert "A published nothing: it has not finished." in explain(until_the_call, "B")


@pytest.mark.parametrize(
    ("own", "options", "limit"),
    [
        (None, {"limits": Limits(max_tool_calls=0)}, "(max_tool_calls=0)"),
        (Limits(max_tool_calls=0), {"limits": Limits(max_tokens=9999)}, "own max_tool_calls)"),
        (Limits(max_tokens=1), {}, "(a role's or an inner run's own max_tokens or max_cost)"),
        (Limits(max_rounds=1), {}, "max_rounds=100, or a role's or an inner run's own)"),
        (None, {"budget": Budget(max_tokens=1, name="acme"), "limits": Limits(max_tokens=9999)}, '"acme")'),
    ],
)
async def test_the_runs_limit_is_not_blamed_for_another(own, options, limit):
    team = Team([Role("A"), Role("B", watch="A", tools=[price], limits=own)])
    result = await ended(team, {"A": ["Buy."], "B": [PAY]}, **options)
    assert result.why("B").endswith(f"{limit}.")
    assert limit.strip("()") in next(f.text for f in diagnose(result.events) if f.kind == "limit")


async def test_a_step_waits_for_a_person_and_not_for_a_skipped_step_or_a_refusal_that_it_tests():
    steps = [
        step("legal", "Lawyer", when="false"),
        Step(id="first", approve="First?"),
        Step(id="second", approve="Second?"),
        step("print", "Printer", needs=["legal", "second"], when="not first.approved"),
    ]
    answers = {"First?": Refuse("No.")}
    result = await ended(SOP("flow", steps), on_question=lambda question: answers.get(question.text))
    assert "Its step print never started: it needs second (waiting for a person)." in result.why("Printer")


async def test_a_step_that_timed_out_says_so_and_blocks_the_next():
    steps = [step("a", "A", timeout=0.001, llm=ScriptedLLM(hang)), step("b", "B", needs="a")]
    why = (await ended(SOP("flow", steps))).why
    assert "it had not finished when a time limit of 0.001 s ran out." in why("A")
    assert "Its step b is blocked: it needs a (failed)." in why("B")


async def test_loops_tell_of_passes_and_of_the_steps_that_wait_for_their_end():
    sop = reviewed(step("print", "Printer", "Print ${draft}"))
    why = (await ended(sop.clone())).why
    assert "Its step review (pass 2) is done; its loop ran out after 2 passes." in why("Editor")
    why = (await ended(sop, {"Writer": ["One.", ValueError("ink")], "Editor": ["bad"]})).why
    assert "is to be done again for the loop that ends at review: it needs draft (failed)." in why("Editor")
    why = (await ended(sop, {"Writer": ["One."], "Editor": [ValueError("ink")]})).why
    assert "never started: it waits for the loop that ends at review (failed)." in why("Printer")


async def test_each_run_of_a_nested_sop_is_told_apart_and_one_that_never_ran_is_known():
    inner = SOP("inner", [step("check", "Checker", when="input == 'a'")])
    unused = SOP("unused", [step("audit", "Auditor")])
    steps = [Step(id="all", sop=inner, for_each=["a", "b"]), Step(id="rare", sop=unused, when="false")]
    why = (await ended(SOP("outer", steps))).why
    assert "Its step check in all#1/0/0 is done." in why("Checker")
    assert "Its step check in all#1/1/0 is skipped" in why("Checker")
    assert "It has a step inside the step rare, which is skipped: its `when`" in why("Auditor")


async def test_a_step_belongs_to_its_role_whatever_the_sop_calls_that():
    sop = SOP("flow", [Step(id="a", role="w", prompt="Go.", when="false")], roles={"w": Role("Writer")})
    assert "Its step a is skipped" in (await ended(sop)).why("Writer")


async def test_the_name_in_an_sops_report_of_a_failure_has_not_acted():
    result = await ended(SOP("flow", [Step(id="ok", approve="Go?")]), on_question=lambda _: Refuse("No."))
    assert result.why("ok") == "ok did not act.\n- The step ok failed: A person refused. No."


async def test_what_cut_a_step_short_is_not_laid_on_the_turn_around_it():
    replies = ['["Look."]', PAY, "Partly.", "FINISH: Ten."]
    role = Role("A", mode="plan_and_act", tools=[price])
    outer, inner = (await ended(role, replies, limits=Limits(max_steps=1))).why("A").splitlines()[1:3]
    assert "cut short" not in outer and "cut short by max_steps" in inner


async def test_a_teams_plan_keeps_a_failed_step_and_tells_of_one_that_a_replan_dropped():
    look = json.loads(plan_to_price("durian", executor="Buyer"))
    first = json.dumps([*look, {"id": "sum", "task": "Add.", "needs": ["look"], "executor": "Adder"}])
    team = Team([Planner(), Executor("Buyer", tools=[price]), Executor("Adder"), Replanner()])
    why = (await ended(team, [first, plan_to_price("pear", executor="Buyer"), "FINISH: 8"])).why
    assert "Its step look in Planner#1 failed" in why("Buyer") and "look in Replanner#1 is done" in why(
        "Buyer"
    )
    assert "Its step sum in Planner#1 is blocked: it needs look (failed)." in why("Adder")


async def test_an_error_that_a_resume_got_past_is_not_the_outcome():
    class Flaky(Role):
        async def _act(self):
            if not mended:
                raise OSError("disk")
            return "Done."

    mended = False
    failed = await ended(Flaky("A"), journal="runs.db")
    assert "it failed (OSError: disk)" in failed.why("A")
    mended = True
    assert "failed" not in (await resume(Flaky("A"), failed.run_id, journal="runs.db")).why("A")


async def test_a_handoff_that_came_too_late_was_still_made():
    desk = Role("Triage", handoffs=[Role("Billing")])
    text = (await ended(desk, [call("transfer_to_Billing")], limits=Limits(max_rounds=1))).why("Billing")
    assert "did not." not in text and "but its turn never came" in text


async def test_a_group_chat_gives_nobody_a_handoff_that_it_only_heard():
    roles = [Role("Al", handoffs=["Bo"]), Role("Bo"), Role("Cy")]
    replies = {"Al": [call("transfer_to_Bo")], "Bo": ["Mine."], "Cy": ["Fine."]}
    why = (await ended(GroupChat(roles, "in_order"), replies, limits=Limits(max_rounds=3))).why
    assert "was handed the conversation by Al" in why("Bo")
    assert "it was chosen to speak after" in why("Cy")


async def test_a_delegate_waits_with_its_caller_and_one_that_was_never_called_is_named():
    aide = Role("Aide", tools=[tool(price, approval=True)])
    team = Team([Role("Boss", tools=[aide.as_tool(), Role("Spare").as_tool()])])
    why = (await ended(team, {"Boss": [call("Aide", task="Look.")], "Aide": [PAY]})).why
    assert "it waits for an answer to: May Aide call price" in why("Boss").splitlines()[2]
    assert "Boss had a tool of that name" in why("Spare")


async def test_a_delegates_message_is_not_the_teams():
    team = Team([Role("Boss", tools=[Role("Aide").as_tool()]), Role("Spy", watch="Aide")])
    why = (await ended(team, {"Boss": [call("Aide", task="Look."), "Done."], "Aide": ["Found."]})).why
    assert "Messages of Aide were published only outside its team." in why("Spy")


async def test_a_message_that_wakes_a_role_by_watch_is_no_part_of_its_join():
    class Says(Role):
        async def _act(self):
            return Message("Here.", cause_by="Draft")

    team = Team([Says("A"), Role("B", watch="A", watch_all=["Draft", "Test"])])
    assert "Its join is incomplete" not in (await ended(team)).why("B")
