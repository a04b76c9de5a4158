"""A submitted run's state in the journal, which is all that a worker or a Runner needs to tell whether there is work.

Orders (start, resume, cancel) are stored among the run's answers, as `@0`, `@1` and so on. A run has no
events until it is first taken up. These functions block.
"""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rolecall.errors import ConfigError, JournalError, RunTaken
from rolecall.journal import mail
from rolecall.journal.events import finished_event
from rolecall.journal.reading import UNDER_WAY, is_due, read_events
from rolecall.journal.store import RunInfo, Store, Writer
from rolecall.limits import Limits, layered
from rolecall.runtime.result import stored_result
from rolecall.runtime.sessions.queue import first_under_way, refuse_if_closed, refuse_if_paused, turns_ahead

QUEUED = "queued"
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
    """Its version is the lowest that knows all its facts, so that an older worker refuses only what it must."""
    if not isinstance(limits, Limits | None):
        raise ConfigError(f"limits= takes Limits(...), not {limits!r}.")
    version = 3 if facts.keys() & {"history", "stored_definition"} else 2 if "session" in facts else 1
    return {
        "version": version,
        "do": do,
        "limits": limits.model_dump(exclude_unset=True) if limits else {},
        **facts,
    }


def resume_order(limits: Limits | None, reworded: bool, stored_definition: bool) -> Order:
    return new_order(
        "resume", limits, reworded=reworded, **({"stored_definition": True} if stored_definition else {})
    )


def add_order(store: Store, run_id: str, order: Order) -> None:
    mail.append(store, run_id, mail.ORDERS, order)


def read_state(store: Store, info: RunInfo) -> RunState:
    return RunState(info, mail.read(store, info.run_id, mail.ORDERS), is_due(store, info))


def store_submission(store: Store, run_id: str, meta: dict[str, Any], order: Order) -> RunInfo:
    """Store a submission, or complete one that was cut off."""
    try:
        writer = store.create(run_id, meta, [])
    except JournalError:
        if not (info := store.info(run_id)):
            raise
        if any(info.meta.get(key) != meta.get(key) for key in ("submitted", "session", "caller")):
            raise ConfigError(
                f'The journal has a run "{run_id}" with another target or task. Choose another id.'
            ) from None
        if not info.events:
            mail.put(store, run_id, mail.ORDERS, 0, order)
        return info
    try:
        mail.put(store, run_id, mail.ORDERS, 0, order)
    finally:
        writer.release(QUEUED)
    return RunInfo(run_id, QUEUED, now := time.time(), now, 0, meta, {})


def forget_unscreened(store: Store, info: RunInfo, order: Order, listing: dict[str, Any]) -> None:
    """The run's events now have the task as `on_input` hooks passed it, so nothing may keep it as it came."""
    store.set_meta(info.run_id, (store.info(info.run_id) or info).meta | {"task": listing["task"]})
    store.replace_answer(info.run_id, f"{mail.ORDERS}0", order | {"task": None, "history": None})


def refuse_if_session_is_paused(store: Store, session: str) -> None:
    """A turn that pauses only later makes the submitted run fail with the same words."""
    ahead = turns_ahead(store, session, None)
    if ahead and ahead[-1].status == "paused" and not first_under_way(store, ahead):
        refuse_if_paused(session, stored_result(ahead[-1].run_id, read_events(store, ahead[-1].run_id)))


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
