"""Carries a conversation from the run of one turn to the target of the next."""

from __future__ import annotations

from rolecall.journal.codec import Codec
from rolecall.journal.events import Data, Event
from rolecall.journal.patches import same
from rolecall.limits import StopReason
from rolecall.runtime.replay.folding import fold
from rolecall.runtime.replay.state_codecs import RecordCodec
from rolecall.runtime.replay.stored_fields import StoredFields
from rolecall.runtime.result import RunResult, all_events, has_ended
from rolecall.runtime.sessions.snapshot import PartSnapshot, Snapshot, drop_summarised, load
from rolecall.runtime.state import Unfinished


def carry_over(previous: RunResult | None, codec: Codec, kind: str, fields: StoredFields) -> Data:
    """Give a new run's target what the previous turn left. Returns what `load` does.

    None of the previous turn's code is run, so this also closes a turn that today's code could not resume.
    """
    if previous is None:
        return load(Snapshot(kind, {}), kind, fields)
    checkpoints = [e for e in previous.events if e.kind == "checkpoint" and "fields_only" not in e.data]
    checkpoint, events = checkpoints[-1], all_events(previous)
    if is_left_out := _is_left_out(previous):
        checkpoint = checkpoints[0]
        if not _has_called_tools(previous):  # what tools did to the fields stands
            events = events[: checkpoint.seq + 1]
    facts = load(_snapshot(events, checkpoint, codec), kind, fields)

    parts = fields.parts.held().values()
    if not (has_ended(previous) and "final" in checkpoint.data):
        later = [event for event in previous.events if event.seq > checkpoint.seq]
        later += [] if previous.messages else _unpublished_task(previous.events[0])
        unfinished = Unfinished(later, {part.name for part in parts} - {""}, keeps_messages=not is_left_out)
        for part in parts:
            part.close_turn(unfinished)
    drop_summarised(parts)
    return facts


def _is_left_out(turn: RunResult) -> bool:
    """Whether its message would make every later turn fail in the same way, or its sender is about to repeat it."""
    has_spoken = any(message.sent_from for message in turn.messages)
    has_got_anywhere = has_ended(turn) or _has_called_tools(turn) or has_spoken
    return turn.stop is StopReason.blocked or (turn.stop is StopReason.error and not has_got_anywhere)


def _has_called_tools(turn: RunResult) -> bool:
    return any(event.kind == "tool_call" for event in turn.events)


def _unpublished_task(start: Event) -> list[Event]:
    """The event that the task would have had, in a run that crashed before it was published."""
    if (task := start.task) is None:
        return []
    watchers = [role["name"] for role in start.target["roles"] if task.cause_by in role["watch"]]
    return [start._replace(kind="message", data={"message": task, "heard": list(task.send_to) or watchers})]


def _snapshot(events: list[Event], checkpoint: Event, codec: Codec) -> Snapshot:
    """The records are those of the checkpoint, and each field has the last value that was stored."""
    folded, facts, decode = fold(events, checkpoint), events[0].data.get("fields"), RecordCodec(codec).decode
    first = fold(events, next(event for event in events if event.kind == "checkpoint")).at_checkpoint
    parts = {}
    for label in dict.fromkeys([*(role["name"] for role in events[0].target["roles"]), *folded.fields]):
        fields = {name: value for name, value in folded.fields.get(label, {}).items() if value is not ...}
        known, at_start = (facts or {}).get(label, {}), first.get(label, {})
        parts[label] = PartSnapshot(
            fields,
            {name: decode(record) for name, record in folded.records.get(label, {}).items()},
            None if facts is None else known.get("types", {}),
            [name for name in known.get("untouched", ()) if same(at_start.get(name, ...), fields.get(name))],
        )
    return Snapshot(events[0].target["kind"], parts)
