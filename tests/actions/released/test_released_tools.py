"""Tools are described and checked otherwise than in release 0.1.0, and what that stored still works."""

import shutil
from pathlib import Path

import pytest

from rolecall import LLM, OpenAIChat, Role, RunError, replay, resume, run, tool
from rolecall.journal.events import is_result
from rolecall.testing import ScriptedLLM, call, recorder
from tests.actions.released.programs import PROGRAMS, TOOLS, approve, build, height, two_turns
from tests.kit import observations
from tests.runtime.replay.cutting import JOURNAL, cut, stored

pytestmark = pytest.mark.anyio
SAMPLES = Path(__file__).with_name("0.1.0")


@pytest.fixture
def journal():
    shutil.copy(SAMPLES / "runs.db", JOURNAL)


async def resumed(name, run_id):
    """The scripted model has only the replies that the run has not paid for, and all must be used."""
    paid = sum(event.kind == "model_result" and is_result(event) for event in stored(run_id))
    llm = ScriptedLLM(PROGRAMS[name][1][paid:])
    result = await resume(build(name), run_id, journal=JOURNAL, llm=llm, on_question=approve)
    assert (result.answer, result.usage.model_calls) == ("Done.", len(PROGRAMS[name][1]))
    return result


@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_stored_run_replays_and_a_paused_one_resumes(journal, name):
    await resumed(name, f"{name}-paused")
    for run_id in (name, f"{name}-paused"):
        assert (await replay(build(name), run_id, journal=JOURNAL)).divergence is None


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_crashed_run_resumes_from_any_event(journal, name):
    for event in stored(name)[1:]:
        await resumed(name, run_id := cut(name, event.seq))
        assert (await replay(build(name), run_id, journal=JOURNAL)).divergence is None


async def test_a_waiting_call_that_replaces_a_bound_keyword_does_not_run(journal):
    (seen,) = observations(await resumed("replaced", "replaced-paused"))
    assert "customer is already set" in seen


async def test_after_a_resume_new_calls_are_checked_by_todays_rules(journal):
    llm = ScriptedLLM([call("reserve", stay={"arrive": "2031-05-07"}), "Done."])
    result = await resume(
        build("rechecked"), "rechecked-paused", journal=JOURNAL, llm=llm, on_question=approve
    )
    first, second, *_, last = observations(result)
    assert (first.startswith("Error: Invalid arguments"), second, last) == (
        True,
        "Those of c-2.",
        "Reserved.",
    )


def answer_from(name, monkeypatch):
    monkeypatch.setattr(recorder, "path_for", lambda *_: SAMPLES / f"{name}.yaml")
    return OpenAIChat("recorded", api_key="none")


@pytest.fixture
def only_replaying(request):
    if request.config.getoption("rolecall_record"):
        pytest.fail("A release's samples are never recorded again.")


@pytest.mark.recorded
@pytest.mark.parametrize("name", ["native", "text", "plan", "team_plan"])
async def test_a_tests_recording_still_answers(only_replaying, monkeypatch, name):
    result = await run(build(name), "Go.", llm=answer_from(name, monkeypatch), on_question=approve)
    assert (result.answer, result.usage.model_calls) == ("Done.", len(PROGRAMS[name][1]))


@pytest.mark.recorded
async def test_a_recording_without_the_notice_of_a_new_connection_still_answers(only_replaying, monkeypatch):
    pytest.importorskip("mcp")
    assert await two_turns(answer_from("two_turns", monkeypatch)) == ["Added.", "It was empty."]


async def test_a_tool_that_the_user_has_changed_is_still_noticed():
    class Recorded(LLM):
        async def complete(self, request, on_text=None):
            return await recorder.Replayer(SAMPLES / "native.yaml").complete(None, client, request, on_text)

    client, changed = OpenAIChat("recorded", api_key="none"), tool(height, description="How high it is.")
    with pytest.raises(RunError, match=r"(?s)is not in .*\+ +description: How high it is"):
        await run(Role(name="Clerk", tools=[changed, *TOOLS[1:]]), "Go.", llm=Recorded())
