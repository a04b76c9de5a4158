"""Reading a stored run."""

from __future__ import annotations

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event
from rolecall.journal.store import RunInfo, Store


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
