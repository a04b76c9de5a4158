"""What must hold for a seed's program, however often it is interrupted."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import Any
from unittest.mock import patch

import anyio
import trio.testing

from rolecall import Event, RunResult
from rolecall.journal.events import in_force, is_result
from rolecall.observe.usage import usage_of
from rolecall.runtime import event_list
from rolecall.testing import time_travel
from rolecall.testing.virtual_time import VirtualLoop
from tests.random_programs.depot import DEPOT, check_one_connection
from tests.random_programs.processes import Mishap, Process, new_id
from tests.random_programs.programs import CONNECTIONS, Program
from tests.random_programs.providers import KEY, load_sdks
from tests.random_programs.skill import check_skill_results
from tests.random_programs.workflows import check_deadlines, check_signals, check_undone
from tests.random_programs.world import CARD, OUTAGE

MISHAPS: list[Mishap] = ["crash", "crash", "crash", "cancel", "pause", "limit", "outage"]


def check_seed(seed: int, journal: str, *, repeatable: bool = False) -> None:
    """Time is virtual where it can be. Trio shuffles its tasks, so a `repeatable` check keeps to asyncio."""

    async def on_a_virtual_loop() -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, VirtualLoop)
        await loop.begin()
        await check(seed, journal)

    features, on_trio = Program(seed).features, seed % 4 == 3 and not repeatable
    if "reasoning" in features:
        load_sdks()
    # No virtual clock waits for an MCP server, or for a skill's or a program's thread. Trio's waits for no SDK's.
    needs_real_time = features & {*CONNECTIONS, "skills", "hosted"} or (on_trio and "reasoning" in features)
    if journal.startswith("postgres"):
        anyio.run(check, seed, journal)
    elif needs_real_time:
        anyio.run(check, seed, journal, backend="trio" if on_trio else "asyncio")
    elif on_trio:
        clock = trio.testing.MockClock(autojump_threshold=0)
        anyio.run(check, seed, journal, backend="trio", backend_options={"clock": clock})
    else:
        anyio.run(on_a_virtual_loop, backend_options={"loop_factory": VirtualLoop})


async def check(seed: int, journal: str) -> None:
    async with DEPOT if "kept connection" in Program(seed).features else nullcontext():
        with time_travel(), short_memory() if Program(seed).spills_events else nullcontext():
            await check_runs(seed, journal)


def short_memory() -> AbstractContextManager[Any]:
    """Has a short run move its events out of memory, as a long one does."""
    return patch.multiple(event_list, RECENT=10, BLOCK=7)


async def check_runs(seed: int, journal: str) -> None:
    chance, program = Random(f"mishaps {seed}"), Program(seed)
    earlier = (
        Process(seed, journal, new_id(), 50, chance.choice(["none", "pause"])) if program.is_turn else None
    )
    if earlier:
        await earlier.start()
    whole = Process(seed, journal, new_id(), earlier=earlier, is_deployed=False)
    await whole.start()
    await check_guards(whole)
    await check_end([whole])

    processes = await interrupted(whole, chance)
    await check_end(processes)
    check_outcome(whole, processes[-1], "the interrupted run")

    parent = chance.choice([whole, processes[-1]])
    forked = Process(seed, journal, new_id(), timing=99, earlier=earlier)
    forked.state_at_start = whole.state_at_start
    await forked.fork(parent.run_id, chance.randint(0, result_of(parent).events[-1].seq))
    if result_of(forked).stop != "error":  # it may share its parent's outage
        await check_end([forked])
        check_outcome(whole, forked, "the fork")

    if program.limits.max_steps == 2:
        longer = Process(seed, journal, processes[-1].run_id, timing=77, max_steps=6, earlier=earlier)
        await longer.resume()
        await check_end([*processes, longer])


async def interrupted(whole: Process, chance: Random) -> list[Process]:
    """The processes that it takes to finish the same run, when the first few each meet a mishap."""
    processes: list[Process] = []
    # An `ask` in a `finally` block need not resume if the whole run was cancelled: see docs/reference/journal.md.
    spared = {"cancel", "outage"} if "clean-up ask" in whole.program.features else set()
    mishaps = [mishap for mishap in MISHAPS if mishap not in spared]
    for number in range(1, 30):
        mishap = chance.choice(mishaps) if number <= 4 else "pause" if number <= 6 else "none"
        at, last = chance.randint(3, max(4, whole.world.ticks // number)), (processes or [None])[-1]
        run_id = last.run_id if last else new_id()
        process = Process(whole.seed, whole.journal, run_id, number, mishap, at, is_deployed=number > 1)
        process.earlier = whole.earlier
        await (process.resume(last.result) if last else process.start())
        if "unstarted" in process.stored_runs()[process.run_id][0].data:
            continue  # it stopped in `on_input`, before it had a task, so a new run takes its place
        if whole.earlier:
            await check_next_turn(process, whole.state_at_start)
        processes.append(process)
        if process.result and has_ended(process.result):
            return processes
    raise AssertionError("The run never ends.")


def has_ended(result: RunResult) -> bool:
    if result.stop == "error" and (result.undone or result.not_undone):
        # A step's outage stands, and so does a refusal of an undo. An undo's outage does not.
        cause = result.events[-1].error.partition("Then the undo")[2]
        return not result.not_undone or bool(cause and OUTAGE not in cause)
    return not result.events[-1].early or (
        result.stop == "max_rounds" and not (result.pending or result.waits)
    )


async def check_end(processes: list[Process]) -> None:
    try:
        check_nothing_twice(processes)
        last = processes[-1]
        sent = [text for process in processes for text in process.sent]
        check_nothing_lost(
            last.program, result_of(last).events, last.program.state(), processes[0].state_at_start
        )
        if office := last.program.office:
            history = Counter(message.content for message in office.history)
            assert all(history[text] == 1 for text in sent) and office.heard == history.total(), history
        check_stored(last)
        check_follow_ups([text for process in processes for text in process.follow_ups], result_of(last))
        if last.program.kind == "sop":
            check_undone(last.program.target.steps, result_of(last))
        await check_again(processes[-1])
    except Exception as error:
        error.add_note(f"In run {processes[-1].run_id}, after: {[p.mishap for p in processes]}")
        raise


def check_stored(last: Process) -> None:
    events = last.stored_runs()[last.run_id]
    assert KEY not in repr(events), "The provider's key was stored."
    check_deadlines(events)
    check_signals(events)
    check_skill_results(in_force(events))
    if "kept connection" in last.program.features:
        earlier = last.earlier
        check_one_connection(events, earlier.stored_runs()[earlier.run_id] if earlier else [])


def check_follow_ups(accepted: list[str], result: RunResult) -> None:
    """Each is published once and in order, unless a limit stopped the run before it got to them."""
    published = [e.message.content for e in result.events if "sent" in e.data]
    published = [text for text in published if text in accepted]  # a fork has its parent's
    expected = accepted[: len(published)] if result.events[-1].early else accepted
    assert published == expected, f"{accepted} were sent, and {published} arrived."


async def check_guards(whole: Process) -> None:
    events = [event for own in whole.stored_runs().values() for event in own]
    assert not whole.world.has_seen_card and CARD not in repr(events), "A card number got through."
    if whole.budget:
        spent = (await whole.budget.balance()).tokens
        assert spent == usage_of(events).tokens, "The shared budget does not count what was used."


async def check_next_turn(last: Process, inherited: dict[str, Any]) -> None:
    """However a turn has stopped, the next starts with all that its tools did."""
    later = Process(last.seed, last.journal, new_id(), 60, "cancel", 12, earlier=last, is_undisturbed=True)
    await later.start()
    events, ended = (
        in_force(last.stored_runs()[last.run_id]),
        last.result and not last.result.events[-1].early,
    )
    if ended:
        assert_same(last.program.state(), later.state_at_start, "the next turn")
    check_nothing_lost(last.program, events, later.state_at_start, inherited, is_closed=not ended)


async def check_again(last: Process) -> None:
    for way in (Process.replay, Process.resume):
        again = Process(last.seed, last.journal, last.run_id, max_steps=last.max_steps, is_undisturbed=True)
        await way(again)
        assert not result_of(again).divergence, result_of(again).divergence
        assert not again.world.effects and not again.world.model_calls, f"The {way.__name__} made calls."
        assert not (again.budget and (await again.budget.balance()).tokens), (
            f"The {way.__name__} was charged."
        )
        assert result_of(again).answer == result_of(last).answer
        assert_same(last.program.state(), again.program.state(), f"the {way.__name__} of the finished run")


def check_nothing_twice(processes: list[Process]) -> None:
    """A side effect comes once for its call, and once more for each time that a person approved a repeat."""
    runs = processes[-1].stored_runs()
    events = [(run_id, event) for run_id in runs for event in in_force(runs[run_id])]
    # A resume sets aside what a `finally` block did when the run was cancelled, but it was done.
    events += [
        (run_id, e)
        for run_id in runs
        for e in runs[run_id]
        if "cleanup" in e.data and (run_id, e) not in events
    ]
    calls = {
        (run_id, e.key, "cleanup" in e.data): e.args
        for run_id, e in events
        if e.kind in ("tool_call", "effect_call")
    }
    questions = [event.question for _, event in events if event.kind == "question"]
    allowed = [*calls.values(), *(q["args"] for q in questions if q["kind"] == "interrupted")]
    done = [effect for process in processes for effect in process.world.effects]
    assert not (carts := [cart for name, cart in done if name == "broken cart"]), carts
    extra = Counter(token for _, token in done) - Counter(list(args.values())[-1] for args in allowed if args)
    assert not extra, f"These ran again unasked: {[effect for effect in done if effect[1] in extra]}"
    paid = Counter((run_id, e.key) for run_id, e in events if e.kind == "model_result" and is_result(e))
    assert max(paid.values(), default=1) == 1, "A model call was paid for twice."
    children = Counter(e.key for _, e in events if e.kind == "child_run" and "run_id" in e.data)
    assert max(children.values(), default=1) == 1, "A child run was started twice."


def check_nothing_lost(
    program: Program,
    events: list[Event],
    state: dict[str, Any],
    inherited: dict[str, Any],
    *,
    is_closed: bool = False,
) -> None:
    """What each finished tool did is in the state, once, beside what the run `inherited` from earlier turns."""
    succeeded = {e.key for e in events if e.kind == "tool_result" and "error" not in e.data}
    starts = [event for event in events if event.kind == "tool_call"]
    traces: dict[str, Callable[[dict[str, Any]], list[str]]] = {
        "note": lambda state: [note for key in state if key.endswith(".notes") for note in state[key]],
        "book": lambda state: state.get("office.ledger", []),
        "announce": lambda state: [
            text.split()[1] for text in state.get("office.history", ()) if text.startswith("announce")
        ],
        "hire": lambda state: [
            key[5:-6] for key in state if key.startswith("Hired") and key.endswith(".notes")
        ],
    }
    for tool, trace in traces.items():
        own, kept = [e for e in starts if e.name == tool], Counter(trace(state)) - Counter(trace(inherited))
        least = Counter({event.key: event.args["token"] for event in own if event.key in succeeded}.values())
        # A tool has run whole, and yet has no result, if the run was stopped in the hook around it.
        most = Counter(event.args["token"] for event in own) if program.has_hooks or is_closed else least
        assert least <= kept <= most, f"{tool} succeeded with {least}, and the state has {kept}."


def check_outcome(whole: Process, other: Process, what: str) -> None:
    ran_a_tool_again = any("again" in event.data for event in result_of(other).events)
    # A delegate, a retry or the code's own `except` may have got past an outage, on another course.
    if (
        whole.program.is_exact
        and not outage_stands(other)
        and not (whole.program.has_hooks and ran_a_tool_again)
    ):
        assert_same(outcome(whole), outcome(other), what)


def outage_stands(process: Process) -> bool:
    events = (event for own in process.stored_runs().values() for event in in_force(own))
    return any(is_result(event) and OUTAGE in event.data.get("error", "") for event in events)


def outcome(process: Process) -> dict[str, Any]:
    """Without the order of things that happen side by side."""
    result = result_of(process)
    calls = {event.key: repr(event.args) for event in result.events if event.kind == "tool_call"}
    found = process.program.state() | {"stop": result.stop, "calls": list(calls.values())}
    found["messages"] = [message.content for message in result.messages]
    return {key: sorted(value) if isinstance(value, list) else value for key, value in found.items()}


def assert_same(expected: dict[str, Any], found: dict[str, Any], what: str) -> None:
    differences = {
        k: (expected.get(k), found.get(k)) for k in expected | found if expected.get(k) != found.get(k)
    }
    assert not differences, f"In {what}: {differences}"


def result_of(process: Process) -> RunResult:
    assert process.result is not None
    return process.result
