"""Runs that were stored with each kind of event and value must go on in every later release.

The models are scripted.
"""

import json
import re
import shutil
from pathlib import Path
from random import Random
from typing import get_args

import pytest

from rolecall import replay, resume
from rolecall.journal.connect import open_store
from rolecall.journal.events import LIVE_KINDS, EventKind
from rolecall.testing import ScriptedLLM, rerun
from tests.kit import last, prompt
from tests.runtime.replay.cutting import stored
from tests.runtime.replay.samples import features
from tests.runtime.replay.samples.features import JOURNAL
from tests.runtime.replay.samples.write_features import shouting

pytestmark = pytest.mark.anyio
SAMPLES = Path(__file__).with_name("samples")
TESTS = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def sample():
    shutil.copy(SAMPLES / "features.db", JOURNAL)


async def go_on(target, run_id, llm):
    return await resume(target, run_id, journal=JOURNAL, llm=llm, on_question=lambda _: True)


@pytest.mark.filterwarnings("ignore:Run impatient was started with a shared budget")
@pytest.mark.parametrize(
    ("run_id", "build", "answer", "new_calls"),
    [
        ("hosted", features.hosted, "A B C Confirmed.", 0),
        ("hooked", features.hooked, "Done.", 1),
        ("nested", features.nested, "['ERRAND', 64, 'BRIEFING'] Confirmed. 2", 0),
        ("racing", features.racing, "Confirmed. 1", 0),
        ("timed", features.timed, "true Confirmed.", 0),
        ("impatient", features.impatient, "Confirmed.", 0),
        ("reviewed", features.reviewed, "A draft. Confirmed.", 0),
        ("keeper", features.keeper, "Confirmed.", 0),
        ("retried", features.plain, "Done.", 1),
        ("followed-up", features.plain, "Done.", 1),
    ],
)
async def test_a_paused_run_replays_and_resumes_and_repeats_nothing(run_id, build, answer, new_calls):
    done, llm = [], ScriptedLLM(lambda _: "Done.")
    assert (await replay(build(done), run_id, journal=JOURNAL)).divergence is None
    assert (await go_on(build(done), run_id, llm)).answer == answer
    assert (await replay(build(done), run_id, journal=JOURNAL)).divergence is None
    assert (done, len(llm.requests)) == ([], new_calls)


async def test_a_hosted_program_that_failed_pays_only_for_the_failed_call():
    assert any("retry" in event.data for event in stored("hosted-failed"))
    assert any("reuses" in event.data for event in stored("hosted"))
    result = await go_on(features.hosted([]), "hosted-failed", llm := shouting())
    assert (result.answer, len(llm.requests), last(llm)) == ("A B C Confirmed.", 1, "b")


async def test_what_hooks_and_tools_changed_is_kept():
    await go_on(role := features.hooked([]), "hooked", llm := ScriptedLLM(["Done."]))
    assert role.total == 3
    assert "A ***." in prompt(llm.requests[0]) and "The total is 3." in prompt(llm.requests[0])


async def test_a_follow_up_stays_in_the_conversation():
    await go_on(features.plain([]), "followed-up", llm := ScriptedLLM(["Done."]))
    assert [m["content"] for m in llm.requests[0].messages if m["role"] == "user"] == ["Go.", "请快点"]


async def test_each_value_comes_back_with_its_type():
    await go_on(role := features.keeper([]), "keeper", ScriptedLLM())
    values, random, function = role.kept
    assert values == features.VALUES and repr(values) == repr(features.VALUES)
    assert (random.random(), function) == (Random(7).random(), features.double)


async def test_a_whole_export_is_rerun():
    result = await rerun(features.plain([]), (SAMPLES / "features.jsonl").read_text(encoding="utf-8"))
    assert (result.answer, result.usage.tool_calls) == ("四。", 2)


def test_the_samples_hold_every_kind_of_event_and_every_documented_tag():
    """If this fails, add a sample for what is new. Leave the others as they are."""
    events = []
    for number, file in enumerate([*TESTS.glob("**/samples/*.db"), *TESTS.glob("**/0.1.0/runs.db")]):
        with open_store(shutil.copy(file, f"{number}.db")) as store:
            events += [event for run in store.runs() for event in store.read(run.run_id)]
    assert set(get_args(EventKind)) - {event.kind for event in events} == set(LIVE_KINDS)

    page = (TESTS.parent / "docs/reference/journal-format.md").read_text(encoding="utf-8")
    rows = page.partition("| Tag | `v` |")[2].partition("\n\n")[0].splitlines()[2:]
    cells = [re.sub(r"\(.*?\)", "", row.split("|")[1]) for row in rows]
    assert set(re.findall(r"`(\w+)`", "".join(cells))) == set(
        re.findall(r'"\$": "(\w+)"', json.dumps(events))
    )
