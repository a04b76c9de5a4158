"""Stores what changed in the roles and the environment, and puts it back.

A checkpoint's `state` maps each part's label to patches by field. Records, the framework's own lists,
are named with a leading `@` and refer to messages by id. A field that was removed has the patch null.
"""

from __future__ import annotations

import math
import warnings
from typing import Any

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec, Unstorable, is_setup
from rolecall.journal.events import Event, in_force
from rolecall.runtime.event_log import EventLog
from rolecall.runtime.replay.changes import Changes
from rolecall.runtime.replay.folding import Folded, fold
from rolecall.runtime.replay.parts import Member, Parts, is_newcomer
from rolecall.runtime.replay.refill import refilled
from rolecall.runtime.replay.state_codecs import RecordCodec
from rolecall.runtime.replay.stored_fields import RECIPE, State, StoredFields, differing, unstorable_part
from rolecall.runtime.replay.watching import FieldWatcher
from rolecall.runtime.state import Part, Recipe, set_field
from rolecall.runtime.status import Activity
from rolecall.runtime.target import Target

_SMALL_TEAM = 32


class Checkpointer:
    """The checkpoints of one run, and the record of what its tools change between them."""

    def __init__(self, target: Target, codec: Codec, log: EventLog, activity: Activity, deps: object) -> None:
        self._target, self.codec, self._log, self._activity = target, codec, log, activity
        self._first_parts, self.parts = target.parts(), Parts()
        self.fields, self._records = StoredFields(self.parts, codec), RecordCodec(codec)
        self.watcher = FieldWatcher(self.parts, self.fields, codec.secrets)
        self.changes = Changes(self.parts, self.fields, self.watcher, self._records)
        self._lists: dict[tuple[str, str], tuple[list[Any], int]] = {}
        self._redo: dict[tuple[int, str], dict[str, Any]] = {}  # by seq and label
        self._last = -math.inf  # the seq of the last checkpoint
        self._has_warned = False
        self.fields.survey(self._first_parts, deps)
        self._wiring = {label: part.wiring() for label, part in self.parts.built.items()}
        for part in list(self.parts.built.values()):
            if (env := part.environment()) and not self.parts.find(env.owner):
                self.parts.add("(outside environment)", env)
        self.watcher.look()

    def add_made(self, label: str, part: Part[Any], call: str, recipe: Recipe | None) -> Member:
        if call and (old := self.parts.members.get(f"(made {label})")) and old.held:
            # The call is being made again, and the state still holds the role that it made the first time.
            self.add_made(f"{label} before {len(self._log.events)}", old.held, old.call, old.recipe)
        member = self.parts.add(f"(made {label})", part, call, recipe)
        self.watcher.start_watching(member.label)
        return member

    def adopt(self, part: Part[Any], place: str) -> Member:
        """The member for a part that is about to work at a place."""
        if member := self.parts.find(part.owner):
            if member.has_firm_label or member.held:
                return member
            return self.add_made(place, part, member.call, member.recipe)
        member = self.parts.add(self.fields.label_from_outside(part) or f"(outside {place})", part)
        self.watcher.start_watching(member.label)
        self.changes.store_whole(member.label)
        return member

    def part(self, label: str) -> Part[Any] | None:
        return self.fields.part(label)

    def require_storable(self, value: Any, what: str) -> None:
        try:
            self.codec.encode(value)
        except (Unstorable, RecursionError) as error:
            raise Unstorable(
                f"{what} cannot be stored in the journal: it holds {unstorable_part(error)}."
            ) from None

    def checkpoint(self, *, final: bool = False, fields_only: bool = False) -> None:
        """Write what changed. If that cannot be done, the last checkpoint serves, and more code runs again.

        A `final` one gives a finished run's state, and is no place to go on from. In a run that has stopped
        in mid-turn the memories are half written, so there it can be of `fields_only`.
        """
        since, size = len(self._log.events) - 1 - self._last, len(self.parts.built)
        # It looks at every part, so a large team takes fewer, and its cost for each event stays flat.
        if since == 0 or (not final and size > _SMALL_TEAM and since < size):
            return
        if not final and self._last >= 0 and self._is_rewired():
            return
        self.watcher.look(thorough=True)
        parts = self.parts.held()
        if not final and self._last >= 0 and len(self.parts.members) > size:
            return  # only the code that brought the newcomers in can do so again exactly
        try:
            for (label, name), error in self.fields.unstorable.items():
                if label in parts and name in parts[label].own_fields():
                    raise error
            records, lists = self._record_changes({} if fields_only else parts)
        except (Unstorable, RecursionError) as error:
            if self._last < 0:
                raise
            return self._warn(f"{error} Until then, a resume starts further back, and gives no final state.")
        now, known = self.watcher.seen, self.fields.known
        changed = [field for label in parts for field in differing(label, known.get(label, {}), now[label])]
        state = self.fields.write(now, changed)
        for label, changes in records.items():
            state.setdefault(label, {}).update(changes)
        self._lists = lists
        self.changes.all_written()
        flags = {"final": final, "fields_only": fields_only}
        data = {"state": state} | {name: True for name, is_set in flags.items() if is_set}
        self._last = self._log.emit("checkpoint", "", "", data).seq

    def whole_state(self) -> State:
        self.watcher.look(thorough=True)
        state = {}
        for label, part in self.parts.built.items():
            records = {f"@{name}": self.codec.encode(record) for name, record in part.records().items()}
            state[label] = self.watcher.seen[label] | records
        return state

    def _warn(self, text: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._log.emit("note", "", "", {"text": text})
            warnings.warn(text, stacklevel=1)

    def _is_rewired(self) -> bool:
        return self._target.parts() != self._first_parts or any(
            part.wiring() != self._wiring[label] for label, part in self.parts.built.items()
        )

    def _record_changes(
        self, parts: dict[str, Part[Any]]
    ) -> tuple[State, dict[tuple[str, str], tuple[list[Any], int]]]:
        state: State = {}
        lists, encode = {}, self._records.encode
        for label, part in parts.items():
            for name, record in part.records().items():
                last, length = self._lists.get((label, name), ([], 0))
                lists[label, name] = record, len(record)
                if record is last or not length:
                    if len(record) > length:
                        state.setdefault(label, {})[f"@{name}"] = ["+", encode(record[length:])]
                elif len(last) != length or record != last:
                    state.setdefault(label, {})[f"@{name}"] = ["=", encode(record)]
        return state, lists

    def redo_changes(self, seq: int, label: str) -> None:
        changes = self._redo.pop((seq, label), {})
        rebound = [name for other, name in self._log.events[seq].data.get("rebound", ()) if other == label]
        self.fields.assign(label, {n: v for n, v in changes.items() if not n.startswith("@")}, rebound)
        self.watcher.touched.add(label)
        for name, patch in changes.items():
            if name.startswith("@") and (part := self.part(label)):
                part.patch_record(
                    name[1:], patch[1] if patch[0] == ">" else 0, self._records.decode(patch[-1])
                )

    def redo_last_changes(self, start: Event) -> None:
        """Apply what an unfinished call is known to have changed, unless a later event has the newer value."""
        later = self._log.events[start.seq :]
        latest = {label: event.seq for event in later for label in event.data.get("state", ())}
        for label, seq in latest.items():
            if self._log.events[seq].key in (start.key, f"{start.key}/changes"):
                self.redo_changes(seq, label)

    def restore(self, events: list[Event], upto: Event, *, may_be_used: bool) -> None:
        """Put the target in the state of the checkpoint `upto`. With `may_be_used`, it is not taken to be fresh."""
        stored = fold(events, upto)
        folded, at_checkpoint, records = stored.fields, stored.at_checkpoint, stored.records
        self._redo = stored.later
        for event in in_force(events):
            if event.kind == "turn_started" and event.seq < upto.seq and "/" not in event.key:
                self._activity.turns_begun[event.role] = int(event.key.rpartition("#")[2])
        built, fields = self.parts.built, self.fields
        self._require_parts(stored, upto)
        fields.recipes = {label: own[RECIPE] for label, own in folded.items() if RECIPE in own}
        fields.is_quiet = "final" in upto.data
        used = may_be_used or any(record for part in built.values() for record in part.records().values())
        for label in [*(label for label in at_checkpoint if RECIPE in at_checkpoint[label]), *built]:
            if used and label in built:
                self._forget(label, at_checkpoint.get(label, {}))
            fields.assign(label, at_checkpoint.get(label, {}))
            if part := self.parts.get(label):
                part.restore_records({n: self._records.decode(b) for n, b in records.get(label, {}).items()})
                self._lists.update({(label, name): (r, len(r)) for name, r in part.records().items()})
        self.watcher.look(thorough=True)
        for label in folded.keys() | built.keys():
            known = (self.watcher.seen[label] if label in built else {}) | folded.get(label, {})
            fields.known[label] = {name: value for name, value in known.items() if value is not ...}
            fields.written.update((label, name) for name in folded.get(label, ()) if known[name] is not ...)
        self._last = upto.seq

    def _require_parts(self, stored: Folded, upto: Event) -> None:
        """A role that the target makes afresh can stand in for the run's, if that has no state to be put back."""
        absent = {
            label for label in stored.fields if label not in self.parts.built and not is_newcomer(label)
        }
        if missing := absent - self._target.made_afresh():
            raise JournalError(
                f"The run has {', '.join(sorted(missing))}, which this target lacks. "
                "Build the target as it was built for that run."
            )
        with_state = {label for _, label in stored.later}
        if "final" not in upto.data:  # after a final checkpoint no code runs that could read the state
            with_state.update(stored.at_checkpoint)
        if lost := absent & with_state:
            raise JournalError(
                f"The run stored the state of {', '.join(sorted(lost))}, which this SOP makes afresh for each "
                "run. Give it the Role objects as that run had them, as in SOP.load(path, roles=[...])."
            )

    def _forget(self, label: str, stored: dict[str, Any]) -> None:
        """A target that has run before may have changed what the checkpoint leaves at its default."""
        part = self.parts.built[label]
        own, declared = part.own_fields().copy(), type(part.owner).model_fields
        for name in own.keys() & self.fields.encode(label).keys() - stored.keys():
            if name in declared and not declared[name].is_required():
                default = declared[name].get_default()
                if declared[name].default_factory is None and not is_setup(own[name]):
                    set_field(part.owner, name, refilled(own[name], default, self.codec.scrub))
            elif name not in declared and not is_setup(own[name]):
                delattr(part.owner, name)
