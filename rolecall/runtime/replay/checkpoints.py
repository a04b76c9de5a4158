"""Stores what changed in the roles and the environment, and puts it back.

A checkpoint's `state` maps each part's label to patches by field. Records, the framework's own lists,
are named with a leading `@` and refer to messages by id. A field that was removed has the patch null.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic.fields import FieldInfo

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec, Unstorable, is_setup
from rolecall.journal.events import Event, in_force, places_around
from rolecall.journal.patches import diff, patched, same
from rolecall.redaction import is_key_name
from rolecall.runtime.actor import Actor
from rolecall.runtime.event_log import EventLog
from rolecall.runtime.replay.state_codecs import FieldCodec, RecordCodec, keys_in, refilled
from rolecall.runtime.state import Part, set_field
from rolecall.runtime.status import Activity
from rolecall.runtime.target import Target, is_runnable, target_of

State = dict[str, dict[str, Any]]
_SMALL_TEAM = 32
_QUEUES = ("inbox", "joining")  # records that replayed messages fill again


class Checkpointer:
    """The checkpoints of one run, and the record of what its tools change between them."""

    def __init__(self, target: Target, codec: Codec, log: EventLog, activity: Activity) -> None:
        self._target, self.codec, self._log, self._activity = target, codec, log, activity
        self._fields, self._record_codec = FieldCodec(codec), RecordCodec(codec)
        self._first_parts = target.parts()
        self.parts = dict(self._first_parts)
        self._known: State = {}  # the fields as the journal has them, or as the code builds them
        self._written: set[tuple[str, str]] = set()
        self._lists: dict[tuple[str, str], tuple[list[Any], int]] = {}
        self._due: set[tuple[str, str]] = set()  # fields that a tool may have changed, not yet recorded
        self._redo: dict[int, State] = {}
        self._last = -math.inf  # the seq of the last checkpoint
        self._calls_with_turns: set[str] = set()  # the keys of the tool calls that asked or ran a role
        self._has_warned = False
        self._survey()
        self._labels = {part: label for label, part in self.parts.items()}
        self._wiring = {label: part.wiring() for label, part in self.parts.items()}
        self._fields.sealed = True

    def _survey(self) -> None:
        """Check that all state can be stored, and take in the roles and teams that fields hold."""
        labels, seen = list(self.parts), set(self.parts.values())
        for part in self.parts.values():
            self._fields.encode_setup(part.owner)
            self.codec.secrets.update(keys_in(part.all_state()))
        looked_at = len(self._fields.by_label)
        for label in labels:
            own, declared = self.parts[label].own_fields(), type(self.parts[label].owner).model_fields
            # A default is not stored, so that a replay or a fork sees a new one.
            self._known[label] = {
                name: value
                for name, value in self._encode_fields(label).items()
                if name not in own or is_setup(own[name]) or _is_default(own[name], declared.get(name))
            }
            for name, found in islice(self._fields.by_label.copy().items(), looked_at, None):
                for inner_label, inner in target_of(found).parts().items() if is_runnable(found) else ():
                    if inner not in seen:
                        seen.add(inner)
                        self.parts[f"{name}/{inner_label}"] = inner
                        labels.append(f"{name}/{inner_label}")
                        self._fields.encode_setup(inner.owner)
                looked_at += 1

    def _encode_fields(self, label: str) -> dict[str, Any]:
        part, fields = self.parts[label], {}
        for name, value in (part.settings() | part.own_fields()).items():
            if isinstance(value, str) and (value in self.codec.secrets or is_key_name(name)):
                continue
            try:
                fields[name] = self._fields.encode(value)
            except (Unstorable, RecursionError) as error:
                raise Unstorable(
                    f'The journal cannot store the field "{name}" of {label}: it holds {_held(error)}. '
                    f"Make it private (_{name}), declare it with Field(exclude=True), or pass it in deps."
                ) from None
        return fields

    def require_storable(self, value: Any, what: str) -> None:
        try:
            self.codec.encode(value)
        except (Unstorable, RecursionError) as error:
            raise Unstorable(f"{what} cannot be stored in the journal: it holds {_held(error)}.") from None

    def checkpoint(self, *, final: bool = False) -> None:
        """Write what changed. If that cannot be done, the last checkpoint serves, and more code runs again.

        A `final` one gives a finished run's state, and is no place to go on from.
        """
        since = len(self._log.events) - 1 - self._last
        # It looks at every part, so a large team takes fewer, and its cost for each event stays flat.
        if since == 0 or (not final and len(self.parts) > _SMALL_TEAM and since < len(self.parts)):
            return
        if not final and self._is_rewired():
            return
        try:
            now = {label: self._encode_fields(label) for label in self.parts}
            records, lists = self._record_changes()
        except (Unstorable, RecursionError) as error:
            if not self._has_warned:
                self._has_warned = True
                if self._last < 0:
                    raise
                text = f"{error} Until then, a resume starts further back, and gives no final state."
                self._log.emit("note", "", "", {"text": text})
                warnings.warn(text, stacklevel=1)
            return
        state = self._write(now, _differing(self._known, now))
        for label, changes in records.items():
            state.setdefault(label, {}).update(changes)
        self._lists = lists
        self._due.clear()
        data = {"state": state, "final": True} if final else {"state": state}
        self._last = self._log.emit("checkpoint", "", "", data).seq

    def _is_rewired(self) -> bool:
        return self._target.parts() != self._first_parts or any(
            part.wiring() != self._wiring[label] for label, part in self.parts.items()
        )

    def _write(self, now: State, fields: Iterable[tuple[str, str]]) -> State:
        """Patches that bring these fields from what the journal has to what they are now."""
        state: State = {}
        for label, name in sorted(fields):
            known, patches = self._known[label], state.setdefault(label, {})
            if name in now.get(label, ()):
                old = known.get(name) if (label, name) in self._written else None
                patches[name], known[name] = diff(old, now[label][name]), now[label][name]
                self._written.add((label, name))
            else:
                patches[name] = None
                known.pop(name, None)
                self._written.discard((label, name))
        return state

    def _record_changes(self) -> tuple[State, dict[tuple[str, str], tuple[list[Any], int]]]:
        state: State = {}
        lists, encode = {}, self._record_codec.encode
        for label, part in self.parts.items():
            for name, record in part.records().items():
                last, length = self._lists.get((label, name), ([], 0))
                lists[label, name] = record, len(record)
                if record is last or not length:
                    if len(record) > length:
                        state.setdefault(label, {})[f"@{name}"] = ["+", encode(record[length:])]
                elif len(last) != length or record != last:
                    state.setdefault(label, {})[f"@{name}"] = ["=", encode(record)]
        return state, lists

    def snapshot(self, labels: Iterable[str] = ()) -> State | None:
        """The fields of the parts that a call might change: those with state, in a turn, or in `labels`."""
        busy = self._activity.open_turns
        wanted = [label for label, part in self.parts.items() if part.name in busy or part.own_fields()]
        try:
            return {label: self._encode_fields(label) for label in {*wanted, *labels}}
        except Unstorable:
            return None

    def notice_changes(self, before: State) -> None:
        """Note what changed during a tool or a hook. It must be recorded, since a resumed run skips them."""
        if (now := self.snapshot(before)) is not None:
            earlier = {label: before.get(label, self._known[label]) for label in now}
            self._due.update(_differing(earlier, now))

    def take_changes(self, key: str = "", actor: Actor | None = None) -> dict[str, State]:
        """Event data for the changes that were noticed and can be recorded now, as the call `key` ends.

        While another role's code is running, a change may be that code's, which a resumed run makes again.
        So only the fields of the call's own role are recorded then, and the rest at a later call.
        """
        if not self._due and key not in self._calls_with_turns:
            return {}
        own = actor.parts() if actor else ()
        own_label, all_waiting = own and self._labels.get(own[0]), self._activity.all_are_waiting
        fields = {field for field in self._due if all_waiting or field[0] == own_label}
        state: State = {}
        if fields and (now := self.snapshot(label for label, _ in fields)) is not None:
            self._due -= fields
            state = self._write(now, fields)
        for label, records in self._whole_records(*own).items() if key in self._calls_with_turns else ():
            state.setdefault(label, {}).update(records)
        return {"state": state} if state else {}

    def after_turn_in_call(self, key: str, role: Part[Any]) -> dict[str, State]:
        """Event data for what a role remembers after a tool has asked it, or run it."""
        if role not in self._labels:
            return {}
        self._calls_with_turns.update(places_around(key))
        return {"state": self._whole_records(role)}

    def _whole_records(self, *parts: Part[Any]) -> State:
        with suppress(Unstorable):
            return {
                self._labels[part]: {
                    f"@{name}": ["=", self._record_codec.encode(record)]
                    for name, record in part.records().items()
                    if name not in _QUEUES
                }
                for part in parts
                if part in self._labels
            }
        return {}

    def redo_changes(self, seq: int) -> None:
        for label, fields in self._redo.pop(seq).items():
            part = self.parts[label]
            records = {name[1:]: fields.pop(name) for name in list(fields) if name.startswith("@")}
            self._assign(label, fields)
            if records:
                part.restore_records(part.records() | self._record_codec.decode(records))

    def restore(self, events: list[Event], upto: Event) -> None:
        """Put the target in the state of the checkpoint `upto`.

        A field's patch builds on the one before it, so those of events that were set aside count too.
        Records take only the patches of the checkpoints in force.
        """
        folded: State = {}
        records: State = {}
        standing = {event.seq for event in in_force(events) if event.seq <= upto.seq}
        for event in events:
            for label, changes in event.data.get("state", {}).items():
                fields = folded.setdefault(label, {})
                for name, patch in changes.items():
                    if not name.startswith("@"):
                        fields[name] = ... if patch is None else patched(fields.get(name), patch)
                    elif event.kind == "checkpoint" and event.seq in standing:
                        record = records.setdefault(label, {}).setdefault(name[1:], [])
                        record[0 if patch[0] == "=" else len(record) :] = patch[1]
                if event.seq > upto.seq and event.kind != "checkpoint":
                    self._redo.setdefault(event.seq, {})[label] = {
                        name: fields[name] if name in fields else changes[name][1] for name in changes
                    }
            if event.kind == "turn_started" and event.seq in standing and "/" not in event.key:
                self._activity.turns_begun[event.role] = int(event.key.rpartition("#")[2])
            if event is upto:
                at_checkpoint = {label: dict(fields) for label, fields in folded.items()}
        if missing := folded.keys() - self.parts.keys():
            raise JournalError(
                f"The run has {', '.join(sorted(missing))}, and this target has {', '.join(self.parts)}. "
                "Build the target as it was built for that run."
            )
        used = any(record for part in self.parts.values() for record in part.records().values())
        for label, part in self.parts.items():
            if used:
                self._forget(label, at_checkpoint.get(label, {}))
            self._assign(label, at_checkpoint.get(label, {}))
            part.restore_records({n: self._record_codec.decode(b) for n, b in records.get(label, {}).items()})
            self._lists.update(
                {(label, name): (record, len(record)) for name, record in part.records().items()}
            )
            known = self._known[label] = self._encode_fields(label) | folded.get(label, {})
            self._written.update((label, name) for name in folded.get(label, ()))
            for name in [name for name, value in known.items() if value is ...]:
                del known[name]
                self._written.discard((label, name))
        self._last = upto.seq

    def _forget(self, label: str, stored: dict[str, Any]) -> None:
        """A target that has run before may have changed what the checkpoint leaves at its default."""
        part = self.parts[label]
        own, declared = part.own_fields().copy(), type(part.owner).model_fields
        for name in own.keys() & self._encode_fields(label).keys() - stored.keys():
            if name in declared and not declared[name].is_required():
                default = declared[name].get_default()
                if declared[name].default_factory is None and not is_setup(own[name]):
                    set_field(part.owner, name, refilled(own[name], default, self.codec.scrub))
            elif name not in declared and not is_setup(own[name]):
                delattr(part.owner, name)

    def _assign(self, label: str, fields: dict[str, Any]) -> None:
        part = self.parts[label]
        for name, encoded in fields.items():
            if encoded is ...:
                (part.owner.__pydantic_extra__ or {}).pop(name, None)
            else:
                new = self._fields.decode(encoded)
                old = getattr(part.owner, name, None)
                if name in part.framework_fields:  # not refilled, since other roles may share the old value
                    part.restore_setting(
                        name, refilled(old, new, self.codec.scrub) if type(old) is str else new
                    )
                else:
                    set_field(part.owner, name, refilled(old, new, self.codec.scrub))


def _differing(before: State, now: State) -> Iterator[tuple[str, str]]:
    for label in before.keys() | now.keys():
        old, new = before.get(label, {}), now.get(label, {})
        for name in old.keys() | new.keys():
            if not same(old.get(name, ...), new.get(name, ...)):
                yield label, name


def _held(error: Exception) -> object:
    return error if isinstance(error, Unstorable) else "a value that contains itself"


def _is_default(value: Any, field: FieldInfo | None) -> bool:
    return field is not None and same(value, field.default)
