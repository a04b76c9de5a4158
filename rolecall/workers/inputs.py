"""Stores the answers, messages and signals for a run that somebody else carries. These functions block."""

from __future__ import annotations

import json
from collections.abc import Mapping

from rolecall.errors import ConfigError
from rolecall.journal import mail
from rolecall.journal.codec import Codec
from rolecall.journal.events import UNDO, is_under
from rolecall.journal.reading import UNDER_WAY, read_events
from rolecall.journal.store import RunInfo, Store
from rolecall.messages import Message
from rolecall.questions import Answer, answer_to_json
from rolecall.runtime.mailbox import as_follow_up
from rolecall.runtime.result import has_ended, is_undo_graph, stored_result
from rolecall.runtime.resume import checked_answers
from rolecall.runtime.sessions.queue import refuse_if_closed


def put_answers(store: Store, run_id: str, answers: Mapping[str, Answer | bool | str]) -> None:
    if not answers:
        return
    scrub, before = Codec().scrub, stored_result(run_id, read_events(store, run_id))
    stored = store.answers(run_id)
    checked = checked_answers(before, answers, stored)
    if checked.keys() - stored.keys():  # one that is sent again changes nothing, so it is never too late
        refuse_if_closed(run_id, stored)
    for key, answer in checked.items():
        try:
            text = json.dumps(answer_to_json(answer), ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"An answer's arguments must be JSON values: {error}.") from None
        store.put_answer(run_id, key, json.loads(scrub(text)))
    store.set_due(run_id, 0)


def put_message(store: Store, info: RunInfo, message: Message) -> None:
    run_id = info.run_id

    def has_closed(entries: list[mail.Entry]) -> bool:
        """A run marks the end of its messages just before it ends. If it is resumed, it takes more."""
        if not entries or "closed_at" not in entries[-1]:
            return False
        return all(
            e.kind != "run_resumed" for e in store.read(run_id, entries[-1]["closed_at"], with_past=False)
        )

    if info.events and store.read(run_id, with_past=False)[0].target["kind"] == "sop":
        raise ConfigError(
            f"Run {run_id} is of an SOP, which has no role to read a message. Send it a signal."
        )
    entry = {"version": 1, "message": Codec().encode(as_follow_up(message))}
    is_open = info.status in (*UNDER_WAY, "paused")
    if not (is_open and mail.append(store, run_id, mail.MESSAGES, entry, unless=has_closed)):
        raise ConfigError(f"Run {run_id} has stopped, so it takes no message. Submit that as a new run.")


def put_signal(store: Store, info: RunInfo, signal: mail.Entry) -> bool:
    """False if it is a repeat. A run that can still be resumed keeps it for then."""
    if mail.is_repeat(signal, mail.read(store, info.run_id, mail.SIGNALS)) and info.status != "paused":
        return False
    refuse_if_closed(info.run_id, store.answers(info.run_id))
    if _is_past_waiting(store, info):
        raise ConfigError(f'Run {info.run_id} has ended, so the signal "{signal["name"]}" comes too late.')
    return mail.add_signal(store, info.run_id, signal)


def _is_past_waiting(store: Store, info: RunInfo) -> bool:
    if info.status in (*UNDER_WAY, "paused") or not info.events:
        return False
    result = stored_result(info.run_id, read_events(store, info.run_id))
    # Only the outermost SOP counts, since a run may go on after a nested one has been undone.
    is_undone = any(is_undo_graph(event) and is_under(event.key, UNDO) for event in result.events)
    return info.status == "blocked" or has_ended(result) or is_undone
