"""A time limit whose outcome is recorded."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, TypeVar

import anyio
import anyio.lowlevel

from rolecall.journal.events import Data, Event, EventKind, is_result
from rolecall.runtime.lines import new_line, parked
from rolecall.runtime.replay.sorting import position_of
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.status import TimeLimit
from rolecall.runtime.tasks import Suspended

if TYPE_CHECKING:
    from rolecall.runtime.replay.log import ReplayLog

T = TypeVar("T")


class TimedOut(Exception):
    """`within` ran out of time."""


async def within(seconds: float | None, job: Callable[[], Awaitable[T]]) -> T:
    """Run a job with a time limit, raising `TimedOut`. On resume the recorded outcome holds, at once.

    A job that ends just as its time runs out has not timed out: only one that was really stopped has.
    """
    scope = current_scope()
    if seconds is None and not scope.run.checkpointer:
        return await job()
    key, replay = scope.next_key("timer"), scope.replay
    recorded = replay.peek("timed_out", key) if replay else None
    stop = (replay.note(f"{key}.up") if replay else None) or recorded
    limit: float | None = stop.seconds if stop else seconds
    if limit is None:
        return await job()
    timer = None
    with _time_limit(scope, key, limit) as time_limit:
        with time_limit.work as work:
            if replay and (stop or not replay.drained):
                timer = scope.run.resources.start_helper(partial(_time_again, scope, time_limit, stop))
            else:
                work.deadline = anyio.current_time() + limit
            try:
                result = await job()
            finally:
                if timer:
                    timer.cancel()
            if not (recorded and "stopped" in recorded.data):
                return result
        await scope.wait_for_order("timed_out", key)
        scope.run.log.write_held(scope.key)
        scope.mark("timed_out", key, seconds=limit, stopped=True)
        scope.run.give_up(scope.key)
    raise TimedOut(f"timed out after {limit:g} s")


@contextmanager
def _time_limit(scope: Scope, key: str, seconds: float) -> Iterator[TimeLimit]:
    limits = scope.run.activity.time_limits
    with ExitStack() as afterwards:
        limits[scope.key] = TimeLimit(key, seconds, anyio.CancelScope(), afterwards)
        try:
            yield limits[scope.key]
        finally:
            limits.pop(scope.key, None)


def _limits_that_ran_out(scope: Scope) -> list[TimeLimit]:
    """Those around a scope that are not on record yet."""
    expired = scope.run.activity.expired_time_limits(scope.key)
    return [limit for limit in expired if not limit.recorded_stop]


def timed_out_before(scope: Scope, kind: EventKind, key: str) -> bool:
    """On resume, whether a time limit stopped the recorded work before it got to this event."""
    replay = scope.replay
    if replay is None or replay.has(kind, key):
        return False
    return bool(_recorded_stops(scope, replay, key))


def timed_out_here(scope: Scope) -> bool:
    """On resume, whether the recorded work did nothing more in this scope before a time limit stopped it."""
    if scope.replay is None or not (timers := _recorded_stops(scope, scope.replay, scope.peek_key())):
        return False
    coming = next(scope.replay.still_to_come(scope.key), None)
    return coming is None or coming.key in timers


def _recorded_stops(scope: Scope, replay: ReplayLog, key: str) -> list[str]:
    """The keys of the time limits that are on record as having stopped the work at a key.

    A stop that the code caught does not apply to the work that its `except` block then started.
    """
    return [
        limit.key
        for limit in scope.run.activity.time_limits_around(key)
        if replay.has("timed_out", limit.key)
        or (replay.note(f"{limit.key}.up") and not scope.cleans_up_after)
    ]


async def wait_for_recorded_stop(scope: Scope) -> None:
    """On resume, the wait that a time limit stopped may end in time. The code must not get past it then."""
    assert scope.replay
    for limit in scope.run.activity.time_limits_around(scope.peek_key()):
        if limit.coming_stop and not limit.work.cancel_called:
            first, stopped = limit.coming_stop
            if next(scope.replay.still_to_come(scope.key), None) is first:
                with parked(), anyio.CancelScope(shield=True):  # trio ends a sleep by cancelling it
                    await stopped.wait()
                await anyio.lowlevel.checkpoint_if_cancelled()


def has_run_out_of_time(scope: Scope) -> bool:
    return bool(_limits_that_ran_out(scope))


def once_any_timeout_is_recorded(scope: Scope, job: Callable[[], None]) -> None:
    """Cancelled work takes a while to unwind. What it frees must not be used before the timeout is on record."""
    if limits := _limits_that_ran_out(scope):
        limits[0].afterwards.callback(job)
    else:
        job()


def record_timeouts_now(scope: Scope) -> None:
    """For a `finally` block that needs what the cancelled work has freed, and so cannot wait for its end."""
    for limit in _limits_that_ran_out(scope):
        key = f"{limit.key}.up"
        if not (scope.replay and scope.replay.note(key)):
            scope.run.log.emit("time_up", "", key, {"seconds": limit.seconds, "stopped": True})
        limit.recorded_stop = scope.cleans_up_after
        limit.afterwards.close()


def cancelled_by(scope: Scope, key: str) -> Data:
    """Event data for a cancelled call: the seconds of each time limit that stopped it, by the limit's key.

    The code may catch the cancellation, or raise something else. Then a `timed_out` event comes late, or never.
    """
    limits = scope.run.activity.expired_time_limits(key)
    return (
        {"timers": {limit.key: limit.seconds for limit in limits}} if limits and scope.run.is_stored else {}
    )


async def _time_again(scope: Scope, limit: TimeLimit, recorded: Event | None) -> None:
    replay, work = scope.replay, limit.work
    assert replay
    with new_line(), suppress(Suspended):
        if recorded is None:
            await replay.wait_until_drained()
            work.deadline = anyio.current_time() + limit.seconds
            return
        first, stopped = _first_after_the_stop(replay.still_to_come(scope.key), recorded), anyio.Event()
        if "cleanup" in first.data:
            limit.coming_stop = first, stopped
        try:
            await replay.wait_until_just_before(first)
        finally:
            stopped.set()
        if "stopped" not in recorded.data:
            # Version 0.1 wrote the event first. A result that was due at that moment still reached the job.
            replay.take("timed_out", recorded.key)
            for event in list(replay.still_to_come(scope.key)):
                if is_result(event) and (start := replay.last_start(event.key)) and start.seq < recorded.seq:
                    await replay.wait_until_played(event)
        work.cancel()


def _first_after_the_stop(events: Iterable[Event], timed_out: Event) -> Event:
    """A timeout is recorded only once the work's `finally` blocks have run, and they may have events too."""
    first = None
    for event in takewhile(lambda event: position_of(event) < timed_out.seq, events):
        if "cleanup" in event.data:
            first = first or event
        elif not is_result(event) and event.kind not in ("changed", "hook_result"):
            first = None  # that was for a timeout of the user's own, and the work went on
    return first or timed_out
