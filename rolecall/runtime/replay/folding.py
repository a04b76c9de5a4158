"""Adds up the patches in a run's events."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rolecall.journal.events import Event, in_force
from rolecall.journal.patches import patched
from rolecall.runtime.replay.stored_fields import State


@dataclass
class Folded:
    """`...` stands for a field that was removed."""

    fields: State = field(default_factory=dict)  # after all events
    at_checkpoint: State = field(default_factory=dict)  # the fields there
    records: State = field(default_factory=dict)  # at the checkpoint
    later: dict[tuple[int, str], dict[str, Any]] = field(default_factory=dict)  # changes, by seq and label


def fold(events: list[Event], checkpoint: Event) -> Folded:
    """A field's patch builds on the one before it, so those of events that were set aside count too.

    Records take only the patches of the checkpoints in force.
    """
    folded = Folded()
    standing = {event.seq for event in in_force(events) if event.seq <= checkpoint.seq}
    for event in events:
        for label, changes in event.data.get("state", {}).items():
            fields = folded.fields.setdefault(label, {})
            for name, patch in changes.items():
                if not name.startswith("@"):
                    fields[name] = ... if patch is None else patched(fields.get(name), patch)
                elif event.kind == "checkpoint" and event.seq in standing:
                    record = folded.records.setdefault(label, {}).setdefault(name[1:], [])
                    record[0 if patch[0] == "=" else len(record) :] = patch[1]
            if event.seq > checkpoint.seq and event.kind != "checkpoint":
                folded.later[event.seq, label] = {name: fields.get(name, changes[name]) for name in changes}
        if event is checkpoint:
            folded.at_checkpoint = {label: dict(fields) for label, fields in folded.fields.items()}
    return folded
