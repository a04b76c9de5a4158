"""`replay` and its kin: running a target's code on recorded results, with no call made and nothing stored."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from rolecall.errors import Diverged, RunError, describe
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event
from rolecall.limits import StopReason
from rolecall.model_types import Model
from rolecall.runtime.definitions import target_for
from rolecall.runtime.event_list import EventList
from rolecall.runtime.hooks import Hook
from rolecall.runtime.lifecycle import claimed, raise_if_failed, root_scope, run_to_end, running
from rolecall.runtime.options import Journal, RunOptions, check_run_id, checked_options, new_run
from rolecall.runtime.replay.restoring import limits_for, restore, start_replay
from rolecall.runtime.result import RunResult, has_ended, stored_result
from rolecall.runtime.run import Run
from rolecall.runtime.storage import opened, read_stored
from rolecall.runtime.target import Out, Runnable, Target, target_of


async def replay(
    target: Runnable[Out],
    run_id: str,
    *,
    journal: Journal,
    llm: Model | None = None,
    deps: Any = None,
    hooks: Sequence[Hook] | None = None,
) -> RunResult[Out]:
    """Check today's code against a stored run. It calls no model or tool, and writes nothing.

    Returns the recorded result. If the code now does something else, `stop` is `error`, and
    `divergence` says where it first does.
    """
    built, options = target_of(target), checked_options(RunOptions(llm=llm, deps=deps, hooks=hooks))
    check_run_id(run_id)
    async with opened(journal, create=False) as store:
        stored = await read_stored(store, run_id)
    result, _ = await replay_events(target_for(built, stored), run_id, stored, options)
    return result


async def replay_events(
    target: Target, run_id: str, stored: Sequence[Event], options: RunOptions, checkpoint: int = 0
) -> tuple[RunResult, Run]:
    """`replay`, from the checkpoint of this index."""
    codec = Codec()
    events = list(map(codec.decode_event, stored))
    recorded, run = stored_result(run_id, events), new_run(run_id, events[0].seed, options)
    if "unstarted" in events[0].data:
        return recorded, run
    run.log.events = EventList(events)
    with claimed(target, run):
        log = start_replay(run, restore(run, target, options.get("llm"), codec, checkpoint), read_only=True)
        log.complete = has_ended(recorded)
        result = await _go_through(run, target, options, begin=checkpoint == 0)
    try:
        raise_if_failed(run, result)
    except Diverged as divergence:
        recorded.divergence = divergence
    except RunError as error:
        assert error.__cause__
        seq, failure = log.next_event.seq, codec.scrub(describe(error.__cause__))
        # The same error is no divergence, even if it comes sooner. Nor is one that comes where the
        # journal breaks off, since the recorded run may have crashed on it.
        was_cut_off = log.drained and recorded.stop in (StopReason.cancelled, StopReason.error)
        if failure != events[-1].data.get("error") and not was_cut_off:
            recorded.divergence = Diverged(f"At event {seq} the code now fails: {error}", seq)
    if recorded.divergence:
        recorded.stop = StopReason.error
    return recorded, run


async def rerun_events(
    target: Target, run_id: str, stored: Sequence[Event], options: RunOptions
) -> RunResult:
    """Like a replay, but the result is the code's own, and so are the words of its prompts and messages.

    The code may go on past the record, and is paused at its first new call.
    """
    codec = Codec()
    events = list(map(codec.decode_event, stored))
    run = new_run(run_id, events[0].seed, options)
    run.log.events, run.status.handing_over = EventList(events), True
    with claimed(target, run):
        playback = start_replay(run, restore(run, target, options.get("llm"), codec, 0)).playback
        playback.comparer.reworded_before, playback.takes_new_messages = sys.maxsize, True
        result = await _go_through(run, target, options, begin=True)
    raise_if_failed(run, result)
    return result


async def _go_through(run: Run, target: Target, options: RunOptions, *, begin: bool) -> RunResult:
    limits = limits_for(target, list(run.log.events), None)
    scope = root_scope(run, options.get("llm"), *limits, options["hooks"] or (), target.hooks)
    async with running(run):
        return await run_to_end(scope, target, run.log.events[0].task, begin=begin)


def stored_state(run: Run) -> dict[str, dict[str, Any]]:
    """All that a checkpoint would hold now of a stored run's target, as JSON by label and field."""
    assert run.checkpointer
    return run.checkpointer.whole_state()
