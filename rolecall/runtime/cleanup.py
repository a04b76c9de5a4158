"""`finally` blocks, which also run while their work is paused or cancelled, and again after a resume."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar

import anyio
import anyio.lowlevel

from rolecall.journal.events import OUTSIDE
from rolecall.runtime.run import Run
from rolecall.runtime.tasks import Suspended

_was_cancelled = ContextVar("rolecall_was_cancelled", default=False)


def refuse_during_pause(run: Run, key: str) -> None:
    """Paused work has not ended, so its clean-up may send nothing until it does."""
    if isinstance(run.status.handled_exception(), Suspended) and OUTSIDE not in key:
        raise Suspended


def stop_being_handled(run: Run) -> BaseException | None:
    """The pause or cancellation that the calling code is in a `finally` block for."""
    error = run.status.handled_exception()
    return error if error and isinstance(error, Suspended | anyio.get_cancelled_exc_class()) else None


def note_cancellation(run: Run, key: str) -> None:
    """A cancellation is on its way from a wait at this key to the user's code.

    A time limit's does not count, because a resume stops the code in the same place again.
    """
    _was_cancelled.set(not run.activity.expired_time_limits(key))


def has_caught_cancellation() -> bool:
    """Whether the calling code goes on although it is still cancelled, as it does after a bare `except:`."""
    if _was_cancelled.get() and anyio.current_effective_deadline() > -math.inf:
        _was_cancelled.set(False)  # it came from a timeout inside the work, which is over
    return _was_cancelled.get()


async def repeat_caught_cancellation() -> None:
    """Stop code that has caught its cancellation once more, unless it is shielded now."""
    if _was_cancelled.get():
        await anyio.lowlevel.checkpoint_if_cancelled()


def unless_paused(run: Run, place: str, job: Callable[[], None]) -> None:
    """Hand on what the work at a place has done. If it is only paused, that waits until the run has stopped.

    Work beside it must not see this sooner, because on resume it is still waiting at that point.
    """
    if isinstance(run.status.handled_exception(), Suspended) and run.status.is_open:
        run.activity.put_off.append((place, job))
    else:
        job()
