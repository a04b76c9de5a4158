"""Every seq of a run is a crash point and a fork point. The default suite takes a seeded sample of them."""

import random

import pytest

from rolecall import Approve, fork, resume, run
from tests.runtime.replay.cutting import (
    JOURNAL,
    check_replay,
    check_resume,
    cut,
    stored,
    tally,
    uninterrupted,
)
from tests.runtime.replay.worlds import BUILDERS, World

pytestmark = pytest.mark.anyio
DEPTHS = [
    pytest.param(0, 1, id="sample"),
    *(pytest.param(s, None, id=f"all{s}", marks=pytest.mark.slow) for s in (1, 2)),
]


def points(run_id, seed, how_many):
    seqs = range(1, len(stored(run_id)))
    return random.Random(seed).sample(seqs, how_many) if how_many else seqs


@pytest.mark.parametrize(("seed", "how_many"), DEPTHS)
@pytest.mark.parametrize("name", BUILDERS)
async def test_a_run_cut_anywhere_and_cut_again_while_resuming_ends_as_it_would_have(name, seed, how_many):
    setup = {"approval": seed == 2}
    whole, expected, calls = await uninterrupted(name, seed, **setup)
    for seq in points(whole, seed, how_many):
        first = cut(whole, seq)
        await check_replay(name, first, **setup)
        await check_resume(name, first, expected, calls, seq, **setup)
        second = cut(first, random.Random(seq).randrange(seq, len(stored(first))))
        await check_resume(name, second, expected, calls, -seq, **setup)
        assert (await check_replay(name, second, **setup)).answer == expected["answer"]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "how_many"), DEPTHS)
@pytest.mark.parametrize("name", BUILDERS)
async def test_a_fork_at_any_event_makes_only_the_calls_after_it_and_asks_nothing(name, seed, how_many):
    whole, expected, calls = await uninterrupted(name, seed)
    parent = stored(whole)
    for seq in points(whole, seed + 10, how_many):
        world = World(name, seq)
        result = await fork(world.target, whole, journal=JOURNAL, at=seq, llm=world.llm)
        assert world.outcome(result) == expected
        paid, _, shipped = tally(parent[: seq + 1])
        assert len(world.calls) == len(calls) - paid - len(shipped)
        await check_replay(name, result.run_id)
    assert stored(whole) == parent


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILDERS)
async def test_a_run_that_pauses_at_every_question_ends_as_one_that_is_answered_at_once(name):
    _, expected, all_calls = await uninterrupted(name, 0, approval=True)
    world, calls, pauses = World(name, approval=True), [], 0
    result = await run(world.target, "Go.", llm=world.llm, journal=JOURNAL)
    while result.stop == "paused":
        assert {question.kind for question in result.pending} <= {"tool", "step", "plan"}
        calls, pauses = calls + world.calls, pauses + 1
        world, answers = World(name, pauses, approval=True), {result.pending[-1].id: Approve()}
        result = await resume(world.target, result.run_id, journal=JOURNAL, llm=world.llm, answers=answers)
    assert pauses
    assert world.outcome(result) == expected
    assert sorted(calls + world.calls) == sorted(all_calls)
    await check_replay(name, result.run_id, approval=True)
