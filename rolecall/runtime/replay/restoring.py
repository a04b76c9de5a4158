"""Prepares a run and its target to go through a stored run's events."""

from __future__ import annotations

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.events import USERS_CALLS, Event, in_force, outermost_of
from rolecall.limits import Limits, layered
from rolecall.model_types import Model
from rolecall.runtime.lines import Lines
from rolecall.runtime.options import release
from rolecall.runtime.replay.comparing import Comparer
from rolecall.runtime.replay.failures import standing_errors
from rolecall.runtime.replay.log import ReplayLog
from rolecall.runtime.replay.record import Playback
from rolecall.runtime.replay.sorting import abandoned_calls, changes_in, premature_cleanup
from rolecall.runtime.replay.spare_replies import SpareReplies
from rolecall.runtime.run import Run
from rolecall.runtime.scope import enclosing_scope
from rolecall.runtime.storage import add_checkpointer
from rolecall.runtime.target import Target


def limits_for(target: Target, events: list[Event], new: Limits | None) -> tuple[Limits, Limits]:
    """The limits to go on under, and those among them that a caller has set."""
    last = next(e for e in reversed(events) if e.kind in ("run_started", "run_resumed"))
    given = layered(Limits(**{name: last.limits[name] for name in last.given}), new)
    return layered(target.limits, Limits(**last.limits), given), given


def restore(run: Run, target: Target, llm: Model | None, codec: Codec, which: int) -> Event:
    """Put the target at the checkpoint of this index, and return that."""
    recorded, now = run.log.events[0].target, target.describe()
    if recorded["kind"] != now["kind"]:
        raise JournalError(
            f"Run {run.id} is of a {recorded['kind']} ({recorded['name']}), not a {now['kind']}."
        )
    names = [role["name"] for role in now["roles"]]
    if missing := {role["name"] for role in recorded["roles"]}.difference(names):
        raise JournalError(
            f"Run {run.id} has {', '.join(sorted(missing))}, and this target has {', '.join(names) or 'no role'}. "
            "Build the target as it was built for that run."
        )
    past = list(run.log.events)
    checkpoint = [event for event in in_force(past) if event.kind == "checkpoint"][which]
    # The run around this one may have put back what it saw of the target while that was at work.
    is_nested = enclosing_scope() is not None
    add_checkpointer(run, target, llm, codec).restore(past, checkpoint, may_be_used=is_nested)
    return checkpoint


def start_replay(run: Run, checkpoint: Event, *, read_only: bool = False) -> ReplayLog:
    """Give the run a log of the events after a checkpoint."""
    assert run.checkpointer
    past = list(run.log.events)
    events, comparer = in_force(past), Comparer(past, run.checkpointer.codec)
    run.lines = Lines(run.loop.current_task)
    playback = Playback(
        run.checkpointer, run.status, run.resources, run.lines, comparer, events[-1], read_only
    )
    _note_starts(playback, events, len(past))
    standing = {event.seq for event in events}
    set_aside = (e for e in run.log.events if e.seq > playback.forked_at and e.seq not in standing)
    playback.cleanup_calls = {
        (outermost_of(e.key), e.digest) for e in set_aside if e.kind in USERS_CALLS and "cleanup" in e.data
    }
    later = [
        event
        for event in events
        if event.seq > checkpoint.seq and (event.key or event.kind.startswith("run_"))
    ]
    if read_only:  # a resume has set these aside
        premature = {event.seq for event in premature_cleanup(later)}
        later = [event for event in later if event.seq not in premature]
    playback.abandoned = abandoned_calls(later)
    playback.spare_replies = SpareReplies(past)
    playback.standing_errors = standing_errors(later)
    run.replay = ReplayLog(later, changes_in(later, playback.abandoned), playback)
    return run.replay


def _note_starts(playback: Playback, events: list[Event], count: int) -> None:
    """Each start or resume says which release wrote the events up to the next, and whether it forked or reworded."""
    comparer = playback.comparer
    starts = [event for event in events if event.kind in ("run_started", "run_resumed")]
    for event, end in zip(starts, [*(event.seq for event in starts[1:]), count], strict=True):
        if "forked_from" in event.data:
            playback.forked_at = event.seq
        if event.release != release():
            comparer.older_before = end
            if event.release.startswith("0.1."):
                comparer.first_release_before = end
        if "reworded" in event.data:
            comparer.reworded_before = event.seq
