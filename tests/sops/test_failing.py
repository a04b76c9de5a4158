"""`undo`, `on_error`, `on_max` and `fail`. The models are scripted."""

from pathlib import Path

import pytest

from rolecall import (
    SOP,
    Action,
    Approve,
    ConfigError,
    Hook,
    Limits,
    ModelError,
    Refuse,
    Repeat,
    Role,
    RunError,
    Step,
    resume,
    run,
    tool,
)
from rolecall.cli import main
from rolecall.testing import ScriptedLLM, assert_resumable

pytestmark = pytest.mark.anyio
STORED = {"journal": "runs.db"}


class Agency:
    """`broken` names the calls that raise."""

    def __init__(self):
        self.done, self.broken = [], set()

    def _do(self, what):
        self.done.append(what)
        if what in self.broken:
            raise OSError(f"no {what}")

    def book(self, what: str) -> str:
        self._do(what)
        return what

    def cancel(self, booking: str) -> None:
        self._do(f"cancel {booking}")

    def step(self, name, *needs, **more):
        return Step(
            **{"id": name, "tool": self.book, "args": {"what": name}, "undo": self.cancel, "needs": needs}
            | more
        )

    def trip(self, *more):
        return SOP(
            "trip", [self.step("flight"), self.step("hotel", "flight"), self.step("car", "hotel"), *more]
        )


@pytest.fixture
def agency():
    return Agency()


async def failure_of(work):
    with pytest.raises(RunError) as caught:
        await work
    return caught.value


async def test_an_error_undoes_the_finished_steps_in_reverse_and_no_resume_goes_on_from_them(agency):
    agency.broken = {"car"}
    error = await failure_of(run(agency.trip(), **STORED))
    assert str(error) == 'Step "car" failed: OSError: no car'
    assert (error.result.undone, error.result.not_undone) == (["hotel", "flight"], [])
    agency.broken = set()
    assert "no car" in str(
        await failure_of(resume(agency.trip(), error.result.run_id, on_question=pytest.fail, **STORED))
    )
    assert agency.done == ["flight", "hotel", "car", "cancel hotel", "cancel flight"]


async def test_with_nothing_to_undo_a_resume_tries_the_step_again(agency):
    agency.broken = {"flight"}
    error = await failure_of(run(agency.trip(), **STORED))
    agency.broken = set()
    assert (
        await resume(agency.trip(), error.result.run_id, on_question=lambda _: True, **STORED)
    ).answer == "car"


async def test_an_undo_that_fails_stops_the_rest_and_runs_again_only_when_a_person_says_so(agency):
    agency.broken = {"cancel hotel"}
    sop = agency.trip(Step(id="ok", approve="Go?", needs=["car"]))
    error = await failure_of(run(sop, on_question=lambda _: Refuse("Too dear."), **STORED))
    assert "Too dear. Then the undo of" in str(error) and "Undone: car. Not undone: hotel, flight." in str(
        error
    )
    assert (error.result.undone, error.result.not_undone) == (["car"], ["hotel", "flight"])
    agency.broken = set()
    asking = await resume(sop, error.result.run_id, **STORED)
    assert asking.pending[0].kind == "interrupted" and agency.done[3:] == ["cancel car", "cancel hotel"]
    done = await resume(sop, asking.run_id, answers={asking.pending[0].id: Approve()}, **STORED)
    assert (done.stop, done.undone) == ("cancelled", ["car", "hotel", "flight"])


async def test_an_undo_passes_permissions_and_hooks(agency):
    seen = []

    class Audit(Hook):
        async def on_tool(self, call, context, proceed):
            seen.append(call.name)
            return await proceed(call)

    clerk = Role("Clerk", permissions={"cancel": "ask"})
    inner = SOP("inner", [agency.step("room", role=clerk)], hooks=[Audit()])
    sop = SOP("outer", [Step(id="stay", sop=inner), Step(id="no", fail="Off: ${stay}")])
    paused = await run(sop, "Go", **STORED)
    assert (paused.pending[0].args, paused.not_undone) == ({"booking": "room"}, ["stay/room"])
    error = await failure_of(
        resume(sop.clone(), paused.run_id, answers={paused.pending[0].id: Refuse()}, **STORED)
    )
    assert "Off: room" in str(error) and agency.done == ["room"] and set(seen) == {"book", "cancel"}


@pytest.mark.slow
async def test_items_passes_and_nested_steps_are_each_undone(agency):
    def sop():
        seats = agency.step("seats", args={"what": "${item}"}, for_each=["1a", "1b"])
        meal = agency.step("meal", "seats", repeat=Repeat(max=2))
        stay = Step(id="stay", sop=SOP("inner", [agency.step("room")]), needs=["meal"])
        whole = Step(id="tour", sop=SOP("inner", [agency.step("bus")]), undo=agency.cancel, needs=["stay"])
        return SOP(
            "trip", [seats, meal, stay, whole, Step(id="no", fail="Off.", needs=["tour"])], max_concurrency=1
        )

    result = await assert_resumable(sop, "Go")
    assert result.undone[:4] == ["tour", "stay/room", "meal#2", "meal"]
    assert sorted(result.undone[4:]) == ["seats[0]", "seats[1]"]  # trio may take either first
    assert agency.done[6:] == [f"cancel {what}" for what in reversed(agency.done[:6])]


async def test_a_nested_sop_s_failed_undo_stops_the_outer_one_s_too(agency):
    agency.broken = {"car", "cancel flight"}
    sop = SOP(
        "outer",
        [
            agency.step("visa"),
            Step(id="trip", sop=agency.trip(), needs=["visa"], on_error="continue", retries=1),
        ],
    )
    error = await failure_of(run(sop, "Go", **STORED))
    assert (error.result.undone, error.result.not_undone) == (["trip/hotel"], ["trip/flight", "visa"])
    sop = SOP("outer", [agency.step("visa"), Step(id="trip", sop=agency.trip(), needs=["visa"])])
    error = await failure_of(run(sop, "Go", **STORED))
    agency.broken, agency.done = {"car"}, []
    error = await failure_of(resume(sop, error.result.run_id, on_question=lambda _: True, **STORED))
    assert agency.done == ["cancel flight", "cancel visa"] and error.result.not_undone == []


async def test_a_limit_undoes_nothing_since_the_run_can_go_on(agency):
    stopped = await run(agency.trip(), limits=Limits(max_tool_calls=2), **STORED)
    assert (stopped.stop, stopped.undone, agency.done) == ("max_tool_calls", [], ["flight", "hotel"])


@pytest.mark.parametrize(("broken", "answer"), [({"car"}, "True OSError: no car taxi"), (set(), "False  ")])
async def test_a_step_that_may_fail_gives_failed_and_error(agency, broken, answer):
    agency.broken = broken

    def sop():
        steps = [
            agency.step("hotel"),
            agency.step("car", "hotel", on_error="continue"),
            agency.step("taxi", when="car.failed"),
        ]
        return SOP("trip", steps, result="${car.failed} ${car.error} ${taxi}")

    result = await assert_resumable(sop, "Go")
    assert (result.stop, result.answer.casefold(), result.undone) == ("finished", answer.casefold(), [])


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"prompt": "Hi"}, "down"),
        ({"approve": "Go?"}, "A person refused"),
        ({"fail": "Off."}, "Off."),
        (
            {"tool": tool(lambda: 1, name="one"), "repeat": Repeat(max=2, until="a == 2", on_max="fail")},
            "ran out",
        ),
    ],
)
async def test_each_kind_of_failure_can_be_a_result(step, error):
    sop = SOP("flow", [Step(id="a", on_error="continue", **step)])
    result = await run(sop, llm=ScriptedLLM([ModelError("down")]), on_question=lambda _: False)
    assert result.ok and result.output.failed and error in result.output.error


async def test_a_loop_can_repeat_a_step_until_it_does_not_fail():
    tries = []

    def flaky() -> str:
        tries.append(1)
        return {3: "ok"}[len(tries)]

    step = Step(id="a", tool=flaky, on_error="continue", repeat=Repeat(max=5, until="not a.failed"))
    assert (await run(SOP("flow", [step]))).answer == "ok" and len(tries) == 3


def audited(agency, *after, **loop):
    audit = Step(
        id="audit",
        prompt="Check ${draft}",
        output={"ok": "bool"},
        repeat=Repeat(max=3, until="audit.ok", **loop),
    )
    return SOP("invoice", [agency.step("draft"), audit, *after])


REJECTING = ScriptedLLM(lambda _: {"ok": False})


async def test_a_loop_that_runs_out_can_fail_so_that_nothing_is_paid(agency):
    result = await run(audited(agency, agency.step("pay", "audit"), on_max="fail"), llm=REJECTING)
    assert (result.stop, result.answer, agency.done) == ("max_rounds", None, ["draft", "cancel draft"])


@pytest.mark.parametrize(("answer", "stop"), [(True, "max_rounds"), (False, "cancelled")])
async def test_a_paused_result_says_that_a_loop_ran_out(agency, answer, stop):
    sop = audited(agency, Step(id="ok", approve="Pay?", needs=["audit"]))
    paused = await resume(sop, (await run(sop, llm=REJECTING, **STORED)).run_id, llm=REJECTING, **STORED)
    assert (paused.stop, paused.stops) == ("paused", {"audit": "max_rounds"})
    assert repr(paused.trace).count("ran out") == 1
    assert (
        await resume(sop, paused.run_id, answers={paused.pending[0].id: answer}, llm=REJECTING, **STORED)
    ).stop == stop


PAY = "id: pay, tool: calculate, args: {expression: '1'}"


@pytest.mark.parametrize(
    ("loop", "after", "exposed"),
    [
        ("", f"{{{PAY}, needs: audit}}, {{id: ok, approve: Go, needs: pay}}", '"pay", "ok"'),
        ("", f"{{id: sum, prompt: '${{audit}}'}}, {{{PAY}, needs: sum}}", '"pay"'),
        ("", f"{{{PAY}, needs: audit, when: input == 'x'}}", '"pay"'),
        ("", f"{{id: a, prompt: Hi, when: audit.ok}}, {{{PAY}, needs: a}}", '"pay"'),
        (", on_max: fail", f"{{{PAY}, needs: audit}}", ""),
        ("", f"{{{PAY}, when: audit.ok}}, {{id: ok, approve: '${{pay}}'}}", ""),
        ("", f"{{id: stop, fail: No., when: not audit.ok}}, {{{PAY}, needs: stop}}", ""),
        ("", "{id: sum, prompt: '${audit}'}", ""),
    ],
)
def test_check_warns_of_what_would_go_ahead_after_a_loop_ran_out(capsys, loop, after, exposed):
    audit = f"{{id: audit, prompt: Check, output: {{ok: bool}}, repeat: {{max: 3, until: audit.ok{loop}}}}}"
    Path("flow.yaml").write_text(f"steps: [{audit}, {after}]")
    assert main(["check", "flow.yaml"]) == 0
    assert (f"then {exposed} would go ahead" if exposed else "no faults") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"undo": "cancle"}, 'Unknown tool "cancle"'),
        (
            {"undo": tool(lambda a, b: None, name="two")},
            "An undo gets only its step's result, and two needs a, b",
        ),
        ({"repeat": Repeat(max=2, on_max="fail")}, "never runs out"),
    ],
)
def test_a_wrong_step_is_explained(step, complaint):
    with pytest.raises(ConfigError, match=complaint):
        SOP("flow", [Step(id="a", prompt="Hi", **step)], roles=[Role()])


def flaky_action(asks):
    """Its own code, which a resume runs again, fails only the first time."""
    tries = []

    class Fetch(Action):
        async def run(self, *history):
            tries.append("try")
            if len(tries) == 1:
                raise ConnectionError("The database is down.")
            return await self.llm.aask("Sum it up.") if asks else "rows"

    return Fetch()


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("way_on", [{"on_error": "continue"}, {"retries": 1}])
async def test_a_passing_error_in_own_code_stands_once_the_run_has_gone_on(way_on, asks):
    steps = [Step(id="rows", action=flaky_action(asks), **way_on), Step(id="ok", approve="Use ${rows}?")]
    sop, options = SOP("flow", steps), {"llm": ScriptedLLM(["Two rows."]), **STORED}
    paused = await run(sop, "Go", **options)
    assert ("database is down" in paused.pending[0].text) == ("on_error" in way_on)
    assert (await resume(sop, paused.run_id, answers={paused.pending[0].id: Approve()}, **options)).ok


async def test_a_passing_error_in_own_code_does_not_strand_an_undo():
    agency = Agency()
    flight = agency.step("flight", undo=tool(agency.cancel, approval=True))
    sop = SOP("trip", [flight, Step(id="rows", action=flaky_action(False), needs=["flight"])])
    options = {"llm": ScriptedLLM([]), **STORED}
    paused = await run(sop, "Go", **options)
    with pytest.raises(RunError, match="database is down"):
        await resume(sop, paused.run_id, answers={paused.pending[0].id: Approve()}, **options)
    assert agency.done == ["flight", "cancel flight"]


async def test_work_whose_result_is_of_no_use_is_undone_too():
    agency = Agency()
    with pytest.raises(RunError, match="does not fit its output"):
        await run(SOP("trip", [agency.step("flight", output=int)]))
    with pytest.raises(RunError, match='has no "price"'):
        await run(SOP("trip", [agency.step("hotel")], result="${hotel.price}"))
    assert agency.done == ["flight", "cancel flight", "hotel", "cancel hotel"]


async def test_a_paused_result_tells_of_the_steps_that_have_failed():
    agency = Agency()
    agency.broken.add("car")
    steps = [agency.step("car"), Step(id="legal", approve="Legal?"), Step(id="pay", approve="Pay?")]
    result = await run(
        SOP("trip", steps), on_question=lambda asked: None if asked.text == "Pay?" else False, **STORED
    )
    assert (result.stop, result.stops) == ("paused", {"car": "error", "legal": "cancelled"})


@pytest.mark.parametrize(
    ("audit", "advice"),
    [
        (
            "{id: audit, prompt: Hi, on_error: continue, repeat: {max: 3, until: audit, on_max: fail}}",
            "Drop its",
        ),
        (
            "{id: audit, sop: {steps: [{id: a, prompt: Hi, repeat: {max: 3, until: a}}]}}",
            '"audit/a" may run out',
        ),
    ],
)
def test_check_warns_of_a_nested_loop_and_of_one_that_may_fail(capsys, audit, advice):
    Path("flow.yaml").write_text(f"steps: [{audit}, {{id: pay, approve: Pay, needs: [audit]}}]")
    assert main(["check", "flow.yaml"]) == 0 and advice in capsys.readouterr().out


PAY = "id: pay, tool: calculate, args: {expression: '1'}"


@pytest.mark.parametrize(
    ("ask", "pay", "advice"),
    [
        ("approve: Pay", "", 'no step waits for the approval at "ask", so "pay" would go ahead'),
        ("sop: {steps: [{id: a, approve: Pay}]}", "", 'no step waits for the approval at "ask"'),
        ("approve: Pay, on_error: continue", "needs: ask", '"pay" would go ahead even if the person refuses'),
        ("approve: Pay", "needs: ask", "no faults"),
        ("approve: Pay, on_error: continue", "when: not ask.failed", "no faults"),
        ("sop: {steps: [{id: a, approve: Pay}]}", "needs: ask", "no faults"),
        ("approve: Was it right, needs: pay", "", "no faults"),
    ],
)
def test_check_warns_of_an_approval_that_holds_nothing_back(capsys, ask, pay, advice):
    Path("flow.yaml").write_text(f"steps: [{{id: ask, {ask}}}, {{{PAY}, {pay}}}]")
    assert main(["check", "flow.yaml"]) == 0 and advice in capsys.readouterr().out


async def test_a_run_that_is_being_undone_gets_no_added_step():
    agency = Agency()
    agency.broken.add("hotel")
    steps = [agency.step("flight", undo=tool(agency.cancel, approval=True)), agency.step("hotel", "flight")]
    paused = await run(SOP("trip", steps), **STORED)
    newer = SOP("trip", [*steps, agency.step("visa", added="visas")])
    await failure_of(resume(newer, paused.run_id, answers={paused.pending[0].id: Approve()}, **STORED))
    assert agency.done == ["flight", "hotel", "cancel flight"]
