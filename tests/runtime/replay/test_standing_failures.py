"""What the error says when a resume cannot get past a model's outage. The models are scripted."""

import re

import pytest

from rolecall import SOP, ModelError, Role, RunContext, RunError, Step, fork, resume, run
from rolecall.hosting import Program, current_host
from rolecall.testing import ScriptedLLM
from tests.kit import doing
from tests.runtime.replay.cutting import JOURNAL, cut

pytestmark = pytest.mark.anyio


def is_down(request):
    raise ModelError("down")


def log_end():
    return "ended"


def role_with_effect():
    async def act(role):
        try:
            return await role.llm.aask("Hello.")
        finally:
            await role.rc.run.effect(log_end)

    return doing(act)


def program_with_effect():
    async def main(task):
        try:
            return (await current_host().call(lambda: run(Role(), task))).answer
        finally:
            await current_host().call(lambda: RunContext().effect(log_end))

    return Program(main)


def sop_with_undo():
    steps = [Step(id="a", tool=log_end, undo=log_end), Step(id="b", prompt="Hello.", needs=["a"])]
    return SOP(steps=steps)


async def failed_run(build):
    with pytest.raises(RunError, match=r"down$"):
        await run(build(), "Go.", llm=ScriptedLLM(is_down), journal=JOURNAL, run_id="r")


@pytest.mark.parametrize("build", [role_with_effect, program_with_effect])
async def test_it_names_a_fork_that_gets_past_the_outage(build):
    await failed_run(build)
    llm = ScriptedLLM(["Hi."])
    with pytest.raises(RunError, match=r"down\. A resume does not make the call") as raised:
        await resume(build(), "r", journal=JOURNAL, llm=llm)
    assert isinstance(raised.value.__cause__, ModelError) and raised.value.result.stop == "error"
    at = int(re.search(r"fork run r at (\d+)", str(raised.value))[1])
    assert (await fork(build(), "r", journal=JOURNAL, at=at, llm=llm)).answer == "Hi."


@pytest.mark.parametrize("crashed", [False, True])
async def test_it_names_none_while_another_resume_would_try_again(crashed):
    await failed_run(Role)
    run_id = cut("r", "model_result") if crashed else "r"
    with pytest.raises(RunError, match=r"down$"):
        await resume(Role(), run_id, journal=JOURNAL, llm=ScriptedLLM(is_down))
    assert (await resume(Role(), run_id, journal=JOURNAL, llm=ScriptedLLM(["Hi."]))).ok


async def test_it_names_none_that_would_go_on_from_steps_that_are_undone():
    await failed_run(sop_with_undo)
    with pytest.raises(RunError, match=r"down$"):
        await resume(sop_with_undo(), "r", journal=JOURNAL, llm=ScriptedLLM(["Hi."]))
