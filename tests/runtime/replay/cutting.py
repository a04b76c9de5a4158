"""Makes crashed runs out of whole ones: a journal is a crash's if it stops after any event."""

from collections import Counter
from itertools import count

from rolecall import Approve, replay, resume, run
from rolecall.journal.codec import Codec
from rolecall.journal.connect import open_store
from rolecall.journal.events import is_result
from tests.runtime.replay.worlds import World

JOURNAL = "runs.db"
_numbers = count()


def stored(run_id, journal=JOURNAL):
    with open_store(journal, create=False) as store:
        return store.read(run_id)


def status(run_id, journal=JOURNAL):
    with open_store(journal, create=False) as store:
        info = store.info(run_id)
        return info and info.status


def cut(run_id, after):
    """A copy of a run that ends with the event of seq `after`, or else with the first of that kind."""
    events, name = stored(run_id), f"cut{next(_numbers)}"
    if isinstance(after, str):
        after = next(event.seq for event in events if event.kind == after)
    with open_store(JOURNAL) as store:
        store.create(name, {}, events[: after + 1]).release("crashed")
    return name


def tally(events):
    """The model calls that a journal has finished, and the parcels whose shipping it has begun and ended."""
    events = list(map(Codec().decode_event, events))
    ended = {event.key for event in events if is_result(event)}
    begun = {e.key: e.args["parcel"] for e in events if e.kind == "tool_call" and e.name == "ship"}
    paid = sum(event.kind == "model_result" and is_result(event) for event in events)
    return paid, set(begun.values()), {parcel for key, parcel in begun.items() if key in ended}


async def uninterrupted(name, seed, **setup):
    world = World(name, seed, **setup)
    result = await run(world.target, "Go.", llm=world.llm, journal=JOURNAL, on_question=lambda _: Approve())
    assert result.ok
    assert max(Counter(world.calls).values()) == 1, "each call needs a label of its own"
    return result.run_id, world.outcome(result), world.calls


async def check_resume(name, run_id, expected, all_calls, seed, journal=JOURNAL, **setup):
    """The run ends as expected, pays only for what it lacks, and asks before it ships a parcel again."""
    paid, begun, ended = tally(stored(run_id, journal))
    approved = {
        event.data["question"]["args"]["parcel"]
        for event in stored(run_id, journal)
        if event.kind == "question" and event.data["question"]["kind"] == "interrupted"
    }

    def approve(question):
        if question.kind == "interrupted":
            approved.add(question.args["parcel"])
        return Approve()

    world = World(name, seed, **setup)
    result = await resume(world.target, run_id, journal=journal, llm=world.llm, on_question=approve)
    assert world.outcome(result) == expected
    models = [line for line in all_calls if line.startswith("model")]
    assert (
        paid + sum(line.startswith("model") for line in world.calls)
        == len(models)
        == result.usage.model_calls
    )
    shipped = [line.split()[-1] for line in world.calls if line.startswith("tool")]
    assert sorted(shipped) == sorted(
        {line.split()[-1] for line in all_calls if line.startswith("tool")} - ended
    )
    assert begun - ended <= approved
    return result


async def check_replay(name, run_id, journal=JOURNAL, **setup):
    world, before = World(name, **setup), stored(run_id, journal)
    result = await replay(world.target, run_id, journal=journal, llm=world.llm)
    assert result.divergence is None
    assert world.calls == []
    assert stored(run_id, journal) == before
    return result
