"""Users' `finally` blocks, which also run while their work is paused or cancelled, and again after a resume."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import anyio

from rolecall.journal.events import OUTSIDE, Data
from rolecall.runtime.tasks import Suspended, leaf_error

if TYPE_CHECKING:
    from rolecall.runtime.run import Run


def _being_handled(run: Run) -> BaseException | None:
    """The exception that the calling code is in a `finally` or `except` block for."""
    error = sys.exception()
    return None if error is None or error is run.callers_exception else leaf_error(error)


def refuse_during_pause(run: Run, key: str = "") -> None:
    """Paused work has not ended, so its clean-up may make no call and send nothing until it does."""
    if isinstance(_being_handled(run), Suspended) and OUTSIDE not in key:
        raise Suspended


def cleanup_facts(run: Run, key: str) -> Data:
    """Event data that marks what code does while it is being stopped."""
    error = _being_handled(run)
    if error is None or OUTSIDE in key or not run.is_stored:
        return {}
    return {"cleanup": True} if isinstance(error, Suspended | anyio.get_cancelled_exc_class()) else {}
