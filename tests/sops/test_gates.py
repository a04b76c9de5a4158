"""A refusal or a failure never opens a `when` that tests its step as a whole. Models are scripted."""

import shutil
from pathlib import Path

import pytest

from rolecall import SOP, ModelError, RunError, Step, replay, resume, run, tool
from rolecall.sops.advice import warnings_for
from rolecall.testing import ScriptedLLM

pytestmark = pytest.mark.anyio


@tool
def note(text: str) -> str:
    """Give the text back."""
    return text


def gated(when, id="gated", **fields):
    return Step(id=id, tool=note, args={"text": id}, when=when, **fields)


def notes(result):
    return sorted(event.args["text"] for event in result.events if event.kind == "tool_call")


@pytest.mark.parametrize("on_error", [{}, {"on_error": "continue"}])
@pytest.mark.parametrize(("answer", "expected"), [(True, ["pay", "pay_too"]), (False, ["decline"])])
async def test_an_approval_is_true_only_if_it_was_given(answer, expected, on_error):
    steps = [gated("ok", "pay"), gated("ok and 1 < len(input)", "pay_too"), gated("not ok", "decline")]
    sop = SOP(steps=[Step(id="ok", approve="Pay?", **on_error), *steps])
    assert notes(await run(sop, "Go.", on_question=lambda question: answer)) == expected


@pytest.mark.parametrize("when", ["ok != false", "ok != 'no'", "ok == true", "ok in [true]"])
@pytest.mark.parametrize("answer", [True, False])
async def test_an_approval_compares_as_true_or_false(when, answer):
    sop = SOP(steps=[Step(id="ok", approve="Pay?"), gated(when)])
    assert bool(notes(await run(sop, "", on_question=lambda question: answer))) is answer


async def after_a_failed_check(when):
    check = Step(id="check", prompt="Is it fine?", output=bool, on_error="continue")
    llm = ScriptedLLM([ModelError("The server is down.")])
    return await run(SOP(steps=[check, gated(when)]), "", llm=llm)


@pytest.mark.parametrize(
    "when", ["check", "check or false", "check == true", "check == null", "not check.failed and not check"]
)
async def test_a_failure_is_not_true(when):
    assert notes(await after_a_failed_check(when)) == []


@pytest.mark.parametrize(
    "when", ["not check", "not (check or false)", "check != true", "'fraud' not in check"]
)
async def test_nor_is_it_taken_for_a_no(when):
    with pytest.raises(RunError, match=r"a step that failed .*server is down") as caught:
        await after_a_failed_check(when)
    assert notes(caught.value.result) == []


async def test_a_failure_does_not_end_a_loop_that_waits_for_a_yes():
    check = Step(
        id="check", prompt="?", output=bool, on_error="continue", repeat={"until": "check", "max": 3}
    )
    llm = ScriptedLLM([ModelError("The server is down."), "true"])
    assert (await run(SOP(steps=[check]), "", llm=llm)).output is True


async def test_a_run_from_the_first_release_keeps_what_it_did_after_a_refusal_and_does_no_more():
    journal = shutil.copy(Path(__file__).with_name("samples") / "refusal-v1.db", "runs.db")
    steps = [Step(id="ok", approve="Pay?"), gated("ok", "pay"), gated("not ok", "decline")]
    steps += [Step(id="later", approve="Go on?", needs=["pay"]), gated("ok", "pay_again", needs=["later"])]
    done = await resume(SOP("flow", steps), "refused", journal=journal, on_question=lambda question: True)
    assert done.ok and notes(done) == ["pay"]
    assert (await replay(SOP("flow", steps), "refused", journal=journal)).divergence is None


MANAGER = Step(id="manager", approve="Pay?")
CFO = Step(id="cfo", approve="Pay?", when="manager.approved")
TELL = Step(id="tell", prompt="Say no.", when="not manager.approved")
INNER = Step(id="inner", sop=SOP("inner", [MANAGER, TELL]))


@pytest.mark.parametrize(
    "steps",
    [
        [MANAGER, CFO, gated(None, "pay", needs=["cfo"])],
        [MANAGER, TELL, gated("not manager.timed_out", "pay")],
        [INNER, gated(None, "pay", needs=["inner"])],
    ],
)
async def test_check_warns_of_a_tool_that_runs_after_a_refusal(steps):
    sop, llm = SOP(steps=steps), ScriptedLLM(lambda request: "Sorry.")
    assert notes(await run(sop, "", llm=llm, on_question=lambda question: False)) == ["pay"]
    (warning,) = warnings_for(sop)
    assert '"pay" would go ahead even if the person refuses' in warning


@pytest.mark.parametrize(
    "steps",
    [
        [MANAGER, CFO, gated("cfo.approved", "pay")],
        [MANAGER, CFO, gated(None, "pay", needs=["manager", "cfo"])],
        [MANAGER, TELL, gated("manager", "pay")],
        [MANAGER, gated("not manager.timed_out", "pay")],
    ],
)
async def test_and_not_of_one_that_does_not(steps):
    sop, llm = SOP(steps=steps), ScriptedLLM(lambda request: "Sorry.")
    assert notes(await run(sop, "", llm=llm, on_question=lambda question: False)) == []
    assert list(warnings_for(sop)) == []


@pytest.mark.parametrize(
    ("fields", "is_warned"),
    [
        ({"prompt": "Fine?"}, True),
        ({"prompt": "Fine?", "output": {"approved": bool}}, True),
        ({"prompt": "Fine?", "output": bool, "for_each": [1, 2]}, True),
        ({"wait": "verdict"}, True),
        ({"prompt": "Fine?", "output": bool}, False),
        ({"wait": "verdict", "output": bool}, False),
    ],
)
def test_check_warns_of_a_gate_on_a_result_that_is_not_a_yes_or_a_no(fields, is_warned):
    warned = list(warnings_for(SOP(steps=[Step(id="ok", **fields), gated("input and ok")])))
    assert ["even one that says no" in text for text in warned] == [True] * is_warned
