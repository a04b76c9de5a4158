"""Reading a stored run."""

from __future__ import annotations

from rolecall.clock import clock
from rolecall.errors import JournalError
from rolecall.journal import mail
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


def is_submitted(info: RunInfo) -> bool:
    """Whether workers or a Runner look after a run, and so take it up by themselves."""
    return "submitted" in info.meta or "temporal" in info.meta


def is_due(store: Store, info: RunInfo) -> bool:
    """Whether a run has work to do: it is under way, or what it has paused for has come."""
    if info.status != "paused":
        return info.status in UNDER_WAY
    end = store.read(info.run_id, info.events - 1)[-1]
    return end.kind != "run_finished" or pause_is_over(store, info.run_id, end)


def pause_is_over(store: Store, run_id: str, end: Event) -> bool:
    """Whether an answer, a signal or a time has come that the run was waiting for at this `run_finished`."""
    if (due := due_of(end)) is not None and due <= clock.now():
        return True
    names = {wait["signal"] for wait in end.data.get("waits", ()) if wait["signal"]}
    signals = mail.read(store, run_id, mail.SIGNALS, end.signals_seen) if names else []
    return any(signal["name"] in names for signal in signals) or any(
        store.answer(run_id, question["id"]) for question in end.pending
    )


def set_wake_up(store: Store, run_id: str, end: Event) -> None:
    """For the owner of a run that pauses. Whoever leaves it an answer or a signal from now on sets the time anew."""
    store.set_due(run_id, due_of(end))
    if pause_is_over(store, run_id, end):
        store.set_due(run_id, 0)


def refresh_wake_up(store: Store, run_id: str) -> None:
    """After a look at a run that may have been woken for nothing, such as a signal that it does not wait for yet."""
    info = store.info(run_id)
    if (
        info
        and info.status == "paused"
        and (end := store.read(run_id, info.events - 1)[-1]).kind == "run_finished"
    ):
        set_wake_up(store, run_id, end)


def due_of(end: Event) -> float | None:
    """The first deadline or timer among all that a `run_finished` is waiting for."""
    times = (each.get("due") for each in (*end.pending, *end.data.get("waits", ())))
    return min((due for due in times if due is not None), default=None)
