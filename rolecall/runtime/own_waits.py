"""Gives a place in the recorded order to what a role's code changes or sends after a wait of its own, such as a sleep.

On resume that wait may end sooner or later than it did, and a tool's recorded change to the same field would
then undo the role's, or count it twice.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator
from functools import partial
from types import coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from rolecall.journal.events import RESULT_KINDS, EventKind
from rolecall.runtime.cleanup import note_cancellation
from rolecall.runtime.scope import Scope
from rolecall.runtime.tasks import Suspended, leaf_error
from rolecall.runtime.timeouts import cancelled_by, wait_for_recorded_stop

if TYPE_CHECKING:
    from rolecall.runtime.replay.stored_fields import Field

T = TypeVar("T")
_WITHOUT_A_WAIT: tuple[EventKind, ...] = ("message", "put", "changed")  # the events of plain, sync code


def with_own_waits_recorded(scope: Scope, work: Awaitable[T]) -> Awaitable[T]:
    return _step_through(scope, work) if scope.run.is_stored else work


@coroutine
def _step_through(scope: Scope, work: Awaitable[T]) -> Generator[Any, Any, T]:
    """`await work`, one stretch between two waits at a time."""
    steps, waits, task = work.__await__(), scope.run.activity.waits, scope.run.loop.current_task()
    depth, waited_by_itself = waits[task], False
    go_on: Callable[[], Any] = partial(steps.send, None)
    has_seen_cancellation = False
    while True:
        try:
            waited_for = _stretch(scope, go_on, may_race=waited_by_itself and _may_race(scope))
        except StopIteration as stop:
            result: T = stop.value
            return result
        except BaseException as error:
            if not has_seen_cancellation:  # trio's task groups raise one that no wait has passed in
                _note_if_cancelled(scope, leaf_error(error))
            raise
        waited_by_itself = waits[task] == depth
        try:
            outcome = yield waited_for
            go_on = partial(steps.send, outcome)
            # trio sends an exception in a wrapper, where asyncio throws it.
            if raised := getattr(outcome, "error", None):
                _note_if_cancelled(scope, raised)
            if waited_by_itself and scope.replay and not scope.replay.drained:
                yield from wait_for_recorded_stop(scope).__await__()
                keys = [(kind, scope.peek_key(kind)) for kind in _WITHOUT_A_WAIT]
                keys += [(kind, scope.peek_key()) for kind in RESULT_KINDS]  # a call is made of what it reads
                yield from scope.replay.hold_for(scope.key, keys).__await__()
        except BaseException as error:
            go_on = partial(steps.throw, error)
            has_seen_cancellation = _note_if_cancelled(scope, error)


def _note_if_cancelled(scope: Scope, error: BaseException) -> bool:
    """Note an error if it is a cancellation, and return whether it is one.

    The code may catch it and go on, so a wait that a time limit has stopped is recorded, as a dropped call.
    """
    if not isinstance(error, anyio.get_cancelled_exc_class()):
        return False
    note_cancellation(scope.run, scope.peek_key())
    if scope.run.is_live and (timers := cancelled_by(scope, scope.peek_key())):
        key = scope.key_of(f"own_wait{len(scope.run.log.events)}")  # a count would start again after a resume
        scope.run.log.write_held(scope.key)  # without giving listeners an answer that hooks have not passed
        scope.emit("call_dropped", key, {"unfinished": True, "waited": 0.0, **timers})
    return True


def _may_race(scope: Scope) -> bool:
    run, replay = scope.run, scope.replay
    assert run.checkpointer
    if replay and not replay.drained:
        return replay.has("changed", scope.peek_key("changed"))
    if scope.held and scope.held.is_holding:  # nothing may be written before the reply that it holds
        return False
    is_alone = run.activity.open_turns.total() == len(scope.within_turns)
    return (
        "changed" in scope.counters
        or not is_alone
        or run.checkpointer.changes.has_open_besides(scope.windows)
    )


def _stretch(scope: Scope, go_on: Callable[[], Any], *, may_race: bool) -> Any:
    """Run the code up to its next wait, and see what it changes if that matters."""
    assert scope.run.checkpointer
    changes = scope.run.checkpointer.changes
    if not (may_race or changes.has_open_elsewhere(scope.key)):
        return go_on()
    changes.notice(())
    outer, changes.collected = changes.collected, set() if may_race else changes.collected
    try:
        return go_on()
    except StopIteration:
        raise
    except BaseException as error:
        # A resume runs the `finally` blocks again that this has passed through, unless their call ends.
        may_race = may_race and isinstance(error, Exception)
        if isinstance(leaf_error(error), Suspended) or not (may_race or scope.windows):
            _overlook_own_changes(scope)
        raise
    finally:
        if may_race:
            changes.notice(scope.windows)
            _record(scope, changes.collected or set())
        changes.collected = outer


def _overlook_own_changes(scope: Scope) -> None:
    checkpointer = scope.run.checkpointer
    if checkpointer and scope.actor and (member := checkpointer.parts.find(scope.actor.part.owner)):
        checkpointer.watcher.overlook(member.label)


def _record(scope: Scope, changed: set[Field]) -> None:
    assert scope.run.checkpointer
    replay = scope.replay
    if changed and replay and replay.has("changed", scope.peek_key("changed")):
        replay.take("changed", scope.next_key("changed"))
    elif changed and scope.run.is_live and not (scope.held and scope.held.is_holding):
        if not scope.windows:
            scope.run.checkpointer.changes.make_due(changed)
        scope.run.log.emit("changed", scope.role, scope.next_key("changed"), scope.changes())
