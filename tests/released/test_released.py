"""What the first release sent and stored. A later one sends the same, and takes up all that was stored."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import rolecall
from rolecall import replay, resume, run
from rolecall.journal.class_names import current_name, stored_name
from rolecall.journal.events import is_result
from rolecall.runtime import versions
from tests.released.programs import PROGRAMS, build, golden, person
from tests.runtime.replay.cutting import JOURNAL, cut, stored
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
SAMPLES = Path(__file__).with_name("0.1.0")
GOLDEN = json.loads((SAMPLES / "golden.json").read_text(encoding="utf-8"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def sample(monkeypatch):
    """Under the sample's own version, since another release's prompts are not compared."""
    monkeypatch.setattr(rolecall, "__version__", "0.1.0")
    shutil.copy(SAMPLES / "runs.db", JOURNAL)


def replies_in(run_id):
    return sum(event.kind == "model_result" and is_result(event) for event in stored(run_id))


async def check_resume(name, run_id):
    target, llm = build(name)
    paid = replies_in(run_id)
    result = await resume(target, run_id, journal=JOURNAL, llm=llm, on_question=person)
    assert (result.answer, result.stop) == (GOLDEN[name]["answer"], GOLDEN[name]["stop"])
    assert paid + len(llm.requests) == len(GOLDEN[name]["prompts"])


@pytest.mark.parametrize("name", PROGRAMS)
async def test_prompts_and_keys_are_those_of_the_release(name):
    # The planner has new prompts, and keeps these for what 0.1 stored.
    with versions.first_release_when(lambda: name.startswith("plan")):
        target, llm = build(name)
        result = await run(target, "Figs.", llm=llm, journal=JOURNAL, on_question=person)
    found, released = golden(result, llm), GOLDEN[name]
    # The end of a nested run or graph now has an event too, and so has the planner's choice of prompts.
    added = ("rejoined", "version") if name.startswith("plan") else ("rejoined",)
    found["keys"] = [
        key for key in found["keys"] if key.split(" ")[1] not in added or key in released["keys"]
    ]
    assert found == released


@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_run_that_the_release_stored_replays_and_resumes(sample, name):
    assert (await replay(build(name)[0], name, journal=JOURNAL)).divergence is None
    await check_resume(name, f"{name}-paused")


@pytest.mark.parametrize("name", slow_after(1, sorted(PROGRAMS, key=lambda name: name != "delegate")))
async def test_a_run_of_the_release_that_pauses_again_repeats_no_call(sample, name):
    target, llm = build(name)
    assert (await resume(target, f"{name}-paused", journal=JOURNAL, llm=llm)).pending
    await check_resume(name, f"{name}-paused")


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_run_that_crashed_under_the_release_resumes_from_any_event(sample, name):
    for event in stored(name)[1:]:
        await check_resume(name, cut(name, event.seq))


@pytest.mark.parametrize("label", (SAMPLES / "classes.txt").read_text().split())
def test_a_class_keeps_the_name_that_the_release_stored_it_under(label):
    module, _, name = current_name(label).partition(":")
    assert stored_name(getattr(import_module(module), name)) == label
