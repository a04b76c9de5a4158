"""Stores what changed in the roles and the environment, and puts it back.

A checkpoint's `state` maps each part's label to patches by field. Books, the framework's own records,
are named with a leading `@` and refer to messages by id. A field that was removed has the patch null.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic.fields import FieldInfo

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec, Unstorable, is_setup
from rolecall.journal.events import Event, in_force, places_around
from rolecall.journal.patches import diff, patched, same
from rolecall.redaction import is_key_name
from rolecall.runtime.replay.state_codecs import BookCodec, FieldCodec, keys_in, refilled
from rolecall.runtime.state import Stateful, put

if TYPE_CHECKING:
    from rolecall.runtime.run import Run

State = dict[str, dict[str, Any]]
_SMALL_TEAM = 32
_QUEUES = ("inbox", "joining")  # books that messages fill again by themselves


class Checkpointer:
    """The checkpoints of one run, and the record of what its tools change between them."""

    def __init__(self, run: Run, codec: Codec, parts: Callable[[], dict[str, Stateful]]) -> None:
        self.run, self.codec, self._live_parts = run, codec, parts
        self._fields, self._book_codec = FieldCodec(codec), BookCodec(codec)
        self._first_parts = parts()
        self.parts = dict(self._first_parts)
        self._known: State = {}  # the fields as the journal has them, or as the code builds them
        self._written: set[tuple[str, str]] = set()
        self._lists: dict[tuple[str, str], tuple[list[Any], int]] = {}
        self._due: set[tuple[str, str]] = set()  # fields that a tool may have changed, not yet recorded
        self._redo: dict[int, State] = {}
        self._last = -math.inf  # the seq of the last checkpoint
        self._held_turns: set[str] = set()  # the places inside which a tool gave a part a turn
        self._survey()
        self._labels = {part: label for label, part in self.parts.items()}
        self._wiring = {label: part._wiring() for label, part in self.parts.items()}
        self._fields.sealed = True

    def _survey(self) -> None:
        """Check that all state can be stored, and take in the roles and teams that fields hold."""
        labels, seen = list(self.parts), set(self.parts.values())
        for part in self.parts.values():
            self._fields.encode_setup(part)
            self.codec.secrets.update(keys_in(part._all_state()))
        looked_at = len(self._fields.by_label)
        for label in labels:
            own, declared = self.parts[label]._own_fields(), type(self.parts[label]).model_fields
            # A default is not stored, so that a replay or a fork sees a new one.
            self._known[label] = {
                name: value
                for name, value in self._encode_fields(label).items()
                if name not in own or is_setup(own[name]) or _is_default(own[name], declared.get(name))
            }
            for name, found in islice(self._fields.by_label.copy().items(), looked_at, None):
                for inner_label, inner in found._parts().items() if _has_parts(found) else ():
                    if inner not in seen:
                        seen.add(inner)
                        self.parts[f"{name}/{inner_label}"] = inner
                        labels.append(f"{name}/{inner_label}")
                        self._fields.encode_setup(inner)
                looked_at += 1

    def _encode_fields(self, label: str) -> dict[str, Any]:
        part, fields = self.parts[label], {}
        for name, value in (part._texts() | part._own_fields()).items():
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
        since = len(self.run.events) - 1 - self._last
        # It looks at every part, so a large team takes fewer, and its cost for each event stays flat.
        if since == 0 or (not final and len(self.parts) > _SMALL_TEAM and since < len(self.parts)):
            return
        if not final and self._is_rewired():
            return
        try:
            now = {label: self._encode_fields(label) for label in self.parts}
            books, lists = self._book_changes()
        except (Unstorable, RecursionError) as error:
            if self.run.shared.setdefault(Unstorable, error) is error:
                if self._last < 0:
                    raise
                text = f"{error} Until then, a resume starts further back, and gives no final state."
                self.run.emit("note", "", "", {"text": text})
                warnings.warn(text, stacklevel=1)
            return
        state = self._write(now, _differing(self._known, now))
        for label, changes in books.items():
            state.setdefault(label, {}).update(changes)
        self._lists = lists
        self._due.clear()
        data = {"state": state, "final": True} if final else {"state": state}
        self._last = self.run.emit("checkpoint", "", "", data).seq

    def _is_rewired(self) -> bool:
        return self._live_parts() != self._first_parts or any(
            part._wiring() != self._wiring[label] for label, part in self.parts.items()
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

    def _book_changes(self) -> tuple[State, dict[tuple[str, str], tuple[list[Any], int]]]:
        state: State = {}
        lists, encode = {}, self._book_codec.encode
        for label, part in self.parts.items():
            for name, book in part._books().items():
                last, length = self._lists.get((label, name), ([], 0))
                lists[label, name] = book, len(book)
                if book is last or not length:
                    if len(book) > length:
                        state.setdefault(label, {})[f"@{name}"] = ["+", encode(book[length:])]
                elif len(last) != length or book != last:
                    state.setdefault(label, {})[f"@{name}"] = ["=", encode(book)]
        return state, lists

    def fields_now(self) -> State | None:
        try:
            return {
                label: self._encode_fields(label) for label, part in self.parts.items() if part._own_fields()
            }
        except Unstorable:
            return None

    def changes_since(self, before: State, key: str, actor: Any) -> dict[str, State]:
        """Event data for what changed while a role's tool ran, since the tool will not run again."""
        state: State = {}
        if (now := self.fields_now()) is not None:
            self._due.update(_differing(before, now))
            state = self.changes_due(now, self._labels.get(actor, "")).get("state", {})
        if key in self._held_turns and actor:
            for label, books in self._whole_books(actor, actor.rc.env).items():
                state.setdefault(label, {}).update(books)
        return {"state": state} if state else {}

    def after_turn_in_call(self, key: str, role: Stateful) -> dict[str, State]:
        """Event data for what a role remembers after a tool has asked it, or run it."""
        if role not in self._labels:
            return {}
        self._held_turns.update(places_around(key))
        return {"state": self._whole_books(role)}

    def _whole_books(self, *parts: Any) -> State:
        with suppress(Unstorable):
            return {
                self._labels[part]: {
                    f"@{name}": ["=", self._book_codec.encode(book)]
                    for name, book in part._books().items()
                    if name not in _QUEUES
                }
                for part in parts
                if part in self._labels
            }
        return {}

    def changes_due(self, now: State | None = None, own: str = "") -> dict[str, State]:
        """While some role's own code is running, a change may be that code's, which does run again. So
        only a tool's own role is recorded then, and the rest with the next call at a quiet moment.
        """
        if not self._due:
            return {}
        run = self.run
        quiet = all(run.waiting[other] for other in run.open_turns)
        fields = {field for field in self._due if quiet or field[0] == own}
        if not fields or (now := now or self.fields_now()) is None:
            return {}
        self._due -= fields
        return {"state": self._write(now, fields)}

    def redo_changes(self, seq: int) -> None:
        for label, fields in self._redo.pop(seq).items():
            part = self.parts[label]
            books = {name[1:]: fields.pop(name) for name in list(fields) if name.startswith("@")}
            self._assign(label, fields)
            if books:
                part._restore_books(part._books() | self._book_codec.decode(books))

    def restore(self, events: list[Event], upto: Event) -> None:
        """Put the target in the state of the checkpoint `upto`.

        Fields are patched by every event, also one that was set aside, and books by those in force.
        """
        folded: State = {}
        books: State = {}
        standing = {event.seq for event in in_force(events) if event.seq <= upto.seq}
        for event in events:
            for label, changes in event.data.get("state", {}).items():
                fields = folded.setdefault(label, {})
                for name, patch in changes.items():
                    if not name.startswith("@"):
                        fields[name] = ... if patch is None else patched(fields.get(name), patch)
                    elif event.kind == "checkpoint" and event.seq in standing:
                        book = books.setdefault(label, {}).setdefault(name[1:], [])
                        book[0 if patch[0] == "=" else len(book) :] = patch[1]
                if event.seq > upto.seq and event.kind != "checkpoint":
                    self._redo.setdefault(event.seq, {})[label] = {
                        name: fields[name] if name in fields else changes[name][1] for name in changes
                    }
            if event.kind == "turn_started" and event.seq in standing and "/" not in event.key:
                self.run.turns[event.role] = int(event.key.rpartition("#")[2])
            if event is upto:
                at_checkpoint = {label: dict(fields) for label, fields in folded.items()}
        if missing := folded.keys() - self.parts.keys():
            raise JournalError(
                f"The run has {', '.join(sorted(missing))}, and this target has {', '.join(self.parts)}. "
                "Build the target as it was built for that run."
            )
        used = any(book for part in self.parts.values() for book in part._books().values())
        for label, part in self.parts.items():
            if used:
                self._forget(label, at_checkpoint.get(label, {}))
            self._assign(label, at_checkpoint.get(label, {}))
            part._restore_books({n: self._book_codec.decode(b) for n, b in books.get(label, {}).items()})
            self._lists.update({(label, name): (book, len(book)) for name, book in part._books().items()})
            known = self._known[label] = self._encode_fields(label) | folded.get(label, {})
            self._written.update((label, name) for name in folded.get(label, ()))
            for name in [name for name, value in known.items() if value is ...]:
                del known[name]
                self._written.discard((label, name))
        self._last = upto.seq

    def _forget(self, label: str, stored: dict[str, Any]) -> None:
        """A target that has run before may have changed what the checkpoint leaves at its default."""
        part = self.parts[label]
        own, declared = part._own_fields().copy(), type(part).model_fields
        for name in own.keys() & self._encode_fields(label).keys() - stored.keys():
            if name in declared and not declared[name].is_required():
                default = declared[name].get_default()
                if declared[name].default_factory is None and not is_setup(own[name]):
                    put(part, name, refilled(own[name], default, self.codec.scrub))
            elif name not in declared and not is_setup(own[name]):
                delattr(part, name)

    def _assign(self, label: str, fields: dict[str, Any]) -> None:
        part = self.parts[label]
        for name, encoded in fields.items():
            if encoded is ...:
                (part.__pydantic_extra__ or {}).pop(name, None)
            else:
                new = self._fields.decode(encoded)
                put(part, name, refilled(getattr(part, name, None), new, self.codec.scrub))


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


def _has_parts(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(type(value), "_parts")
