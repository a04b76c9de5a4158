"""A permission function sees the run's deps. The models here are scripted."""

import pytest

from rolecall import Approve, Role, resume, run
from rolecall.actions.permissions import PermissionRequest
from rolecall.testing import ScriptedLLM, call
from tests.kit import add, observations
from tests.runtime.replay.cutting import JOURNAL, stored

pytestmark = pytest.mark.anyio

DENIED = "Error: Permission denied: Clerk may not make this call to add."
each_verdict = pytest.mark.parametrize(("verdict", "seen"), [("allow", "3"), ("deny", DENIED)])


def clerk():
    return Role(name="Clerk", tools=[add], permissions={"add": lambda request: request.deps["verdict"]})


def script():
    return ScriptedLLM({"Clerk": [call("add", a=1, b=2), "Done."]})


@each_verdict
async def test_a_function_decides_by_the_deps(verdict, seen):
    result = await run(clerk(), "Add.", llm=script(), deps={"verdict": verdict})
    assert observations(result) == [seen]


@each_verdict
async def test_a_delegates_function_sees_the_deps_of_the_run_around_it(verdict, seen):
    llm = script().script({"Boss": [call("Clerk", task="Add."), "Done."]})
    await run(Role(name="Boss", tools=[clerk().as_tool()]), "Add.", llm=llm, deps={"verdict": verdict})
    assert llm.requests[2].messages[-1]["content"] == seen


@each_verdict
async def test_after_a_pause_it_sees_the_deps_given_to_resume_and_none_are_stored(verdict, seen):
    llm = script()
    paused = await run(clerk(), "Add.", llm=llm, journal=JOURNAL, deps={"verdict": "ask", "user": "Li Lei"})
    assert paused.stop == "paused"
    options = {"llm": llm, "deps": {"verdict": verdict}, "on_question": lambda question: Approve()}
    result = await resume(clerk(), paused.run_id, journal=JOURNAL, **options)
    assert observations(result) == [seen]
    assert "Li Lei" not in str(stored(paused.run_id))


def test_deps_are_optional_and_are_neither_shown_nor_compared():
    plain, with_deps = PermissionRequest("R", "add", {}), PermissionRequest("R", "add", {}, {"key": "secret"})
    assert plain.deps is None and plain == with_deps and repr(plain) == repr(with_deps)
