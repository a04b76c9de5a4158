"""Reading a stored run."""

from __future__ import annotations

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event
from rolecall.journal.store import RunInfo, Store

UNDER_WAY = ("queued", "running", "crashed")  # the statuses of a submitted run that has not stopped


def read_events(store: Store, run_id: str) -> list[Event]:
    """All of a run's events, decoded. A value of a class that is not loaded here keeps its fields."""
    return list(map(Codec().decode_event, store.read(run_id)))


def require_started(info: RunInfo) -> RunInfo:
    """Raises `JournalError` for a submitted run that no worker has started, and so has no events."""
    if not info.events:
        why = info.summary.get("error", "")
        raise JournalError(
            f"Run {info.run_id} has not started, and its status is {info.status}. {why}".strip()
        )
    return info


def is_due(store: Store, info: RunInfo) -> bool:
    """Whether a worker has a submitted run, or should take it."""
    if info.status != "paused":
        return info.status in UNDER_WAY
    end, answers = store.read(info.run_id, info.events - 1)[-1], store.answers(info.run_id)
    return end.kind != "run_finished" or any(question["id"] in answers for question in end.pending)
