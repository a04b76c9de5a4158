"""The events that a resume or a fork sets aside, so that their work is done again."""

from __future__ import annotations

import math

from rolecall.journal.events import (
    OUTSIDE,
    RESULT_KINDS,
    Event,
    is_result,
    is_under,
    parent_of,
    places_around,
)
from rolecall.limits import Limits, StopReason
from rolecall.runtime.replay.failures import failures_to_take_back
from rolecall.runtime.replay.sorting import premature_cleanup
from rolecall.runtime.result import RunResult, has_ended


def seqs_to_set_aside(before: RunResult, limits: Limits | None) -> list[int]:
    """`before` is the run as it is stored, and `limits` are those that it is to go on under."""
    events = before.events
    void = [event for event in events if event.kind == "checkpoint" and "final" in event.data]
    wrap_ups = _wrap_ups(events, limits)
    if wrap_ups or not has_ended(before):
        undone = {event.seq for event in wrap_ups}  # among them may be the timeout that a clean-up was for
        void += premature_cleanup([event for event in events if event.seq not in undone])
    if not has_ended(before):
        void += [event for event in events if "provisional" in event.data]
        if before.stop is StopReason.error:
            void += failures_to_take_back(events, void)
    # An embedding is found by its request, so it is of use wherever the code makes it now.
    return sorted({event.seq for event in (*void, *wrap_ups) if not event.kind.startswith("embedding_")})


def _wrap_ups(events: list[Event], limits: Limits | None) -> list[Event]:
    """What turns did after they ran out of steps, if `limits` now give them more."""
    if not (limits and "max_steps" in limits.model_fields_set):
        return []
    cuts = (event for event in events if event.kind == "cut_short" and event.reason == "max_steps")
    lifted = (cut for cut in cuts if cut.data.get("limit", math.inf) < (limits.max_steps or math.inf))
    return [event for cut in lifted for event in _wrap_up(events, cut)]


def _wrap_up(events: list[Event], cut: Event) -> list[Event]:
    """The events from the moment that a turn ran out of steps. None, if a later call has built on them."""
    turn, around = parent_of(cut.key), set(places_around(cut.key))
    # These steps did not start because of this one: a failed step starts no other, except through a loop.
    steps = [e for e in events if e.kind == "step_started"]
    under_way = {parent_of(e.key) for e in steps if e.seq < cut.seq}  # a later graph may use its answer
    beside = {
        e.key
        for e in steps
        if e.key not in around and (e.seq < cut.seq or (e.attempt == 1 and parent_of(e.key) in under_way))
    }
    after = [
        e
        for e in events
        if e.seq >= cut.seq
        and not e.kind.startswith("run_")
        and e.kind != "version"  # a step beside it may have started because of that
        and OUTSIDE not in e.key  # nobody would send that again
        and beside.isdisjoint((e.key, *places_around(e.key)))
    ]
    # What `on_message` made of its answer is in the environment's state, which the steps beside it went on from.
    handled = next((e.seq for e in after if "handled" in e.data), math.inf)
    undone = {e.seq for e in after}
    if any(e.seq > handled and e.seq not in undone and e.data.keys() & {"handled", "state"} for e in events):
        return []
    calls = (e for e in after if e.kind in RESULT_KINDS or is_result(e))
    return after if all(e.kind.startswith("model_") and is_under(e.key, turn) for e in calls) else []
