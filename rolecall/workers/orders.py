"""A submitted run's state in the journal, which is all that a worker needs to tell whether there is work.

Orders (start, resume, cancel) are stored among the run's answers, as `@0`, `@1` and so on. A run has no
events until a worker starts it. These functions block.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rolecall.errors import JournalError, RunTaken
from rolecall.journal.events import finished_event
from rolecall.journal.reading import UNDER_WAY, is_due
from rolecall.journal.store import RunInfo, Store, Writer
from rolecall.limits import Limits, layered
from rolecall.runtime.sessions.queue import first_under_way, refuse_if_closed, turns_ahead

QUEUED = "queued"
_VERSION = 2  # only an order with a session has it, so that an older worker refuses that one alone
Order = dict[str, Any]


@dataclass(frozen=True)
class RunState:
    """A run is `due` if a worker has it, or should take it."""

    info: RunInfo
    orders: list[Order]
    due: bool

    @property
    def limits(self) -> Limits:
        return layered(*(Limits(**order["limits"]) for order in self.orders))


def new_order(do: str, limits: Limits | None = None, **facts: Any) -> Order:
    given = limits.model_dump(exclude_unset=True) if limits else {}
    return {"version": 2 if "session" in facts else 1, "do": do, "limits": given, **facts}


def _orders(answers: dict[str, Order]) -> list[Order]:
    orders: list[Order] = []
    while order := answers.get(f"@{len(orders)}"):
        if order["version"] > _VERSION:
            raise JournalError("The run was submitted by a newer rolecall. Upgrade this one.")
        orders.append(order)
    return orders


def add_order(store: Store, run_id: str, order: Order, *, first: bool = False) -> None:
    """Add an order after the others. With `first`, do nothing if the run has an order already."""
    count = 0 if first else len(_orders(store.answers(run_id)))
    while True:
        try:
            return store.put_answer(run_id, f"@{count}", order)
        except JournalError:
            taken = len(_orders(store.answers(run_id)))
            if taken == count:
                raise
            if first:
                return None
            count = taken


def read_state(store: Store, info: RunInfo) -> RunState:
    return RunState(info, _orders(store.answers(info.run_id)), is_due(store, info))


def must_wait(store: Store, info: RunInfo) -> bool:
    """Whether a run that has not started is behind another turn of its session."""
    if info.events or "session" not in info.meta:
        return False
    return first_under_way(store, turns_ahead(store, info.meta["session"], info.run_id)) is not None


def update_summary(store: Store, writer: Writer, run_id: str, **facts: Any) -> None:
    """Change some of the summary of a run that `writer` owns. None removes an entry."""
    info = store.info(run_id)
    summary = info.summary if info else {}
    kept = {name: value for name, value in summary.items() if name not in facts}
    writer.append((), kept | {name: value for name, value in facts.items() if value is not None})


def requeue(store: Store, run_id: str, order: Order, force: bool) -> None:
    refuse_if_closed(run_id, store.answers(run_id))
    add_order(store, run_id, order)
    try:
        writer = store.claim(run_id, force=force)
    except RunTaken:  # it is at work already
        return
    try:
        with suppress(RunTaken):
            update_summary(store, writer, run_id, error=None, crashes=None)
    finally:
        writer.release(QUEUED)


def cancel(store: Store, info: RunInfo) -> bool:
    """Claiming the run blocks its worker's writes. A worker that claims it back finds the cancel order."""
    if info.status not in (*UNDER_WAY, "paused"):
        return False
    add_order(store, info.run_id, new_order("cancel"))
    writer, status = store.claim(info.run_id, force=True), None
    try:
        with suppress(RunTaken):
            status = end_as_cancelled(store, writer, info.run_id)
    finally:
        writer.release(status)
    return status in (None, "cancelled")


def end_as_cancelled(store: Store, writer: Writer, run_id: str) -> str:
    """Returns the status to release the run with: "cancelled", unless it has just finished by itself."""
    info = store.info(run_id)
    if info and info.events:
        last = store.read(run_id, info.events - 1)[-1]
        if last.kind == "run_finished" and not last.early:
            return str(last.stop)
        writer.append([finished_event(last, "cancelled")], info.summary | {"pending": 0})
    return "cancelled"
