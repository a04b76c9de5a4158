"""Records what tools and hooks change in roles and environments, since a resumed run skips their code.

While such code runs, a window is open. What changes then is written, as its whole new value, with the next
event that code waits for. A resumed run reaches that event with all earlier code done, so the value holds
whoever changed it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from rolecall.journal.codec import Unstorable
from rolecall.journal.events import Data, is_under
from rolecall.runtime.replay.parts import Member, Parts
from rolecall.runtime.replay.state_codecs import RecordCodec
from rolecall.runtime.replay.stored_fields import RECIPE, Field, State, StoredFields, differing
from rolecall.runtime.replay.watching import FieldWatcher

_QUEUES = ("inbox", "joining", "echoes")  # records that the deliveries fill again
Marks = dict[str, tuple[list[Any], int]]  # each record, and its length


class Changes:
    """`windows` always means the keys of the open windows around some code, outermost first."""

    def __init__(
        self, parts: Parts, fields: StoredFields, watcher: FieldWatcher, records: RecordCodec
    ) -> None:
        self._parts, self._fields, self._watcher, self._records = parts, fields, watcher, records
        self._open: dict[str, set[str]] = {}  # by key, the labels of the parts whose records it has used
        self._due: set[Field] = set()
        # What a call's own code changed waits for its end, since the call may yet be made again.
        self._private: dict[str, set[Field]] = {}
        # By label: the records as a resumed run has them without the calls.
        self._marks: dict[str, Marks] = {}
        self._due_records: set[str] = set()
        self._last_closed = "", set[Field]()  # a window's key, and the changes that were its alone
        self.collected: set[Field] | None = None  # if set, it gets all changes that are noticed

    def has_open_besides(self, windows: Sequence[str]) -> bool:
        return len(self._open) > sum(key in self._open for key in windows)

    def has_open_elsewhere(self, place: str) -> bool:
        """Whether a window is open that is neither around a place nor inside it."""
        return any(not (is_under(key, place) or is_under(place, key)) for key in self._open)

    @property
    def has_due(self) -> bool:
        return bool(self._due or self._due_records)

    def open(self, key: str, windows: Sequence[str]) -> None:
        self.notice(windows)
        self._open[key] = set()

    def close(self, key: str, windows: Sequence[str], *, runs_again: bool = False) -> None:
        """`windows` includes this one. A window that is closed already is left alone."""
        if key not in self._open:
            return
        self.notice(windows)
        used, private = self._open.pop(key), self._private.pop(key, set())
        if not runs_again:
            self._last_closed = key, private - self._due
            self._due |= private
            self._due_records |= used
        self._parts.end_call(key)

    def withhold(self, key: str, windows: Sequence[str]) -> None:
        """A call has ended, but may be made again until the hooks around it have passed its result."""
        closed, changes = self._last_closed
        if closed == key and windows:
            self._due -= changes
            self._private.setdefault(windows[-1], set()).update(changes)

    def notice(self, windows: Sequence[str]) -> None:
        """Look for changes, and put them down to the code that may have made them."""
        changed = self._watcher.look()
        if self.collected is not None:
            self.collected |= changed
        elif not self._open:
            self._watcher.rebound &= self._due
        if not (changed and self._open):
            return
        for label, name in changed:
            if name == RECIPE:
                self.store_whole(label)
        # A role that is hired starts work at once, so that change cannot wait for the end of the call.
        is_hiring = any(name in (RECIPE, "(roles)") for _, name in changed)
        if windows and self._open.keys() == set(windows) and not is_hiring:
            self._private.setdefault(windows[-1], set()).update(changed)
        else:
            self._due |= changed

    def make_due(self, fields: Iterable[Field]) -> None:
        self._due.update(fields)

    def expose(self, label: str, windows: Sequence[str]) -> None:
        """Other code is about to read a part, so the calls' changes to it can wait no longer."""
        self.notice(windows)
        self._due.update(field for fields in self._private.values() for field in fields if field[0] == label)

    def snapshot(self, windows: Sequence[str]) -> State:
        self.notice(windows)
        return dict(self._watcher.seen)

    def make_due_since(self, snapshot: State, windows: Sequence[str]) -> None:
        for label, now in self.snapshot(windows).items():
            self._due.update(differing(label, snapshot.get(label, now), now))

    def store_whole(self, label: str) -> None:
        """A resumed run may find this part in any state."""
        if part := self._parts.get(label):
            self._due.update((label, name) for name in self._watcher.seen.get(label, ()))
            self._marks[label] = {name: ([None], 1) for name in part.records() if name not in _QUEUES}
            self._due_records.add(label)

    def use_records(self, member: Member, key: str, *, with_queues: bool = False) -> None:
        """The code in a window is about to use a part's memory or history, and may change it."""
        used, part = self._open.get(key), member.part
        if used is None or member.label in used or part is None:
            return
        used.add(member.label)
        marks = self._marks.setdefault(member.label, {})
        for name, record in part.records().items():
            if with_queues or name not in _QUEUES:
                marks.setdefault(name, (record, len(record)))

    def take(self, windows: Sequence[str], *, tentative: bool = False) -> Data:
        """Event data for the changes so far. A `tentative` event may be set aside, so they are written again."""
        if not (self._open or self._due or self._due_records):
            return {}
        self.notice(windows)
        for key in self._private.keys() - windows:  # code outside a call sees what that call has changed
            self._due |= self._private.pop(key)
        due, state = self._due, self._fields.write(self._watcher.seen, self._due)
        rebound = sorted(map(list, self._watcher.rebound & due))
        for label in list(self._due_records):
            if patches := self._record_patches(label, tentative=tentative):
                state.setdefault(label, {}).update(patches)
        if not tentative:
            self._watcher.rebound -= due
            self._due, self._due_records = set(), set()
        state = dict(sorted(state.items(), key=lambda item: RECIPE not in item[1]))  # others refer to those
        return ({"state": state} if state else {}) | ({"rebound": rebound} if rebound else {})

    def _record_patches(self, label: str, *, tentative: bool) -> Data:
        part, marks, patches = self._parts.get(label), self._marks.get(label, {}), {}
        records = part.records() if part else {}
        for name in marks.keys() & records.keys():
            record, (last, length) = records[name], marks[name]
            start = length if record is last and len(record) >= length else 0
            if (len(record) != length) if record is last else (record != last[:length]):
                with suppress(Unstorable):
                    patches[f"@{name}"] = [">", start, self._records.encode(record[start:])]
            if not tentative:
                marks[name] = record, len(record)
        if not (tentative or any(label in used for used in self._open.values())):
            self._marks.pop(label, None)
        return dict(sorted(patches.items()))

    def all_written(self) -> None:
        """A checkpoint has stored everything."""
        self._due, self._due_records, self._marks = set(), set(), {}
