"""Finds the fields that have changed since it last looked."""

from __future__ import annotations

from itertools import compress
from operator import ne
from typing import Any

from rolecall.redaction import Secrets
from rolecall.runtime.copying import copy_data
from rolecall.runtime.keys import keys_in
from rolecall.runtime.replay.parts import Parts
from rolecall.runtime.replay.stored_fields import Field, State, StoredFields, differing

_FEW = 16  # parts, each of which is encoded at every look
_FIXED = (str, int, float, bool, type(None))


class FieldWatcher:
    """Among many parts, only those are encoded that were `touched`, or whose values differ from a copy."""

    def __init__(self, parts: Parts, fields: StoredFields, secrets: Secrets) -> None:
        self._parts, self._fields, self._secrets = parts, fields, secrets
        self.seen: State = {}
        self.touched: set[str] = set()
        self.rebound: set[Field] = set()  # changed fields that hold another object than before
        self._objects: State = {}
        self._values: dict[str, list[Any]] = {}  # those that can change in place; `_copies` has the same keys
        self._copies: dict[str, list[Any]] = {}
        self._has_copies = False  # only a run with more than a few parts keeps them

    def start_watching(self, label: str, *, as_new: bool = False) -> None:
        """With `as_new`, the next look finds that all of its fields have changed."""
        self.seen[label], self._objects[label] = {}, {}
        self.touched.add(label)
        if not as_new:
            self._look_at(label)

    def look(self, *, thorough: bool = False) -> set[Field]:
        parts = self._parts
        while parts.gone:
            if parts.remove(member := parts.gone.popleft()):
                self._fields.forget(member.label)
                for table in (self.seen, self._objects, self._values, self._copies):
                    table.pop(member.label, None)
        is_large = len(parts.members) > _FEW
        labels = self._suspects() if is_large and self._has_copies and not thorough else list(parts.members)
        self._has_copies, self.touched = is_large, set()
        changed, keys = set[Field](), len(self._secrets)
        for label in labels:
            changed.update(self._look_at(label))
        while self._fields.newly_kept:
            self.start_watching(label := self._fields.newly_kept.pop().label, as_new=True)
            changed.update(self._look_at(label))
        if len(self._secrets) > keys:  # what has been encoded may hold the new key
            changed |= self.look(thorough=True)
        return changed

    def overlook(self, label: str) -> None:
        """Take a part as it is now, so that what has changed in it is not reported."""
        self._look_at(label)

    def _suspects(self) -> set[str]:
        try:
            return self.touched.union(
                compress(self._values, map(ne, self._values.values(), self._copies.values()))
            )
        except Exception:  # a value that cannot be compared
            return self.touched.union(self._values)

    def _look_at(self, label: str) -> list[Field]:
        part = self._parts.get(label)
        if part is None:
            return []
        if not part.name:  # an environment does not report assignments
            self.touched.add(label)
        old, now, own = self.seen.get(label), self._fields.encode(label), part.own_fields()
        changed = [] if old is None or old == now == {} else differing(label, old, now)
        objects = self._objects.get(label, {})
        for _, name in changed:
            self._secrets.update(keys_in({name: own.get(name)}))
            if type(own.get(name)) not in _FIXED and objects.get(name, own[name]) is not own[name]:
                self.rebound.add((label, name))
        self.seen[label], self._objects[label] = now, own
        if self._has_copies:
            values = [value for name, value in own.items() if name in now and type(value) not in _FIXED]
            if values or label in self._values:
                self._values[label], self._copies[label] = values, copy_data(values, {})
        return changed
