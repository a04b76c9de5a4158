"""What a conversation carries from turn to turn, and how a freshly built target takes it on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from rolecall.errors import JournalError
from rolecall.journal.events import Data
from rolecall.runtime.replay.parts import Parts, is_newcomer
from rolecall.runtime.replay.stored_fields import RECIPE, StoredFields
from rolecall.runtime.sessions.field_types import fingerprints, misfits
from rolecall.runtime.state import Lost, Part, Records


@dataclass
class PartSnapshot:
    """One role or environment. `fields` is JSON, and includes the set-up that a run has changed."""

    fields: dict[str, Any] = field(default_factory=dict)
    records: Records = field(default_factory=dict)
    types: dict[str, str] | None = None  # a fingerprint for each declared field; None if that is unknown
    untouched: list[str] = field(default_factory=list)  # the fields that still have the value from the code


@dataclass
class Snapshot:
    kind: str
    parts: dict[str, PartSnapshot]  # by label


def declared_types(part: Part[Any]) -> dict[str, str]:
    cls: type = type(part.owner)
    return {name: mark for name, mark in fingerprints(cls).items() if name not in part.framework_fields}


def load(snapshot: Snapshot, kind: str, fields: StoredFields) -> Data:
    """Put a target of this kind in a snapshot's state, as far as today's code still has a place for it.

    Returns, by label, the `types` and the `untouched` fields for the next snapshot.
    """
    stored = _relabelled(snapshot, kind, fields.parts)
    for label, past in stored.items():
        if RECIPE in past.fields:  # it needs its name at once, to join its team
            fields.recipes[label] = past.fields[RECIPE] | {"name": past.fields.get("name")}
    removed = {label: past.records for label, past in stored.items() if label not in fields.parts.built}
    facts: Data = {}
    # A role that was hired in an earlier turn is made again when a field that holds it is read.
    while waiting := {label: part for label, part in fields.parts.held().items() if label not in facts}:
        pasts = {label: stored.get(label, PartSnapshot()) for label in waiting}
        values = {label: _values(part, pasts[label], fields) for label, part in waiting.items()}
        for label, part in waiting.items():
            past, loaded = pasts[label], values[label]
            part.remember_start()
            fields.assign(label, {name: v for name, v in past.fields.items() if _is_setting(part, name)})
            for name, value in loaded.items():
                fields.refill(part, name, value)
            if past.records:
                part.take_over(past.records, removed)
            untouched = [name for name in part.own_fields() if name not in loaded or name in past.untouched]
            facts[label] = {"types": declared_types(part), "untouched": untouched}
    return {label: known for label, known in facts.items() if any(known.values())}


@contextmanager
def new_messages_set_aside(fields: StoredFields) -> Iterator[None]:
    """What was sent to the fresh target comes after its past, and must not be read before hooks have passed it."""
    with ExitStack() as stack:
        for part in fields.parts.built.values():
            stack.callback(part.set_messages_aside())
        yield


def drop_summarised(parts: Iterable[Part[Any]]) -> None:
    for part in sorted(parts, key=lambda part: not part.name):  # an environment goes by what its roles keep
        part.drop_summarised()


def _is_setting(part: Part[Any], name: str) -> bool:
    return name in part.setting_names and name not in part.own_fields()


def _values(part: Part[Any], past: PartSnapshot, fields: StoredFields) -> dict[str, Any]:
    """The stored fields that the part is to get. Raises before any is assigned, if one no longer fits."""
    owner, types, values = part.owner, declared_types(part), {}
    for name, encoded in past.fields.items():
        was_removed = name in (past.types or ()) and name not in types and name not in part.own_fields()
        is_the_codes = name in past.untouched and name in owner.model_fields_set
        is_excluded = name in types and name not in part.own_fields()
        if name == RECIPE or _is_setting(part, name) or was_removed or is_the_codes or is_excluded:
            continue
        what = f"The stored state of {part.name or 'the environment'} does not fit its code"
        try:
            value = _without_lost(fields.decode(encoded))
        except JournalError as error:
            raise JournalError(f'{what}, in the field "{name}". {error}') from None
        if isinstance(value, Lost):
            continue
        # Roles do not validate assignments, so a value may have been off its type all along.
        if name in types and past.types is not None and past.types.get(name) != types[name]:
            for misfit in misfits(value, type(owner).model_fields[name].annotation, name):
                raise JournalError(
                    f"{what}: the field {misfit}. Allow the old type too, or rename the field."
                )
        values[name] = value
    return values


def _without_lost(value: Any) -> Any:
    """A list or dict without the roles and tools that the code no longer has."""
    if type(value) is list:
        return [_without_lost(item) for item in value if not isinstance(item, Lost)]
    if type(value) is dict:
        return {key: _without_lost(item) for key, item in value.items() if not isinstance(item, Lost)}
    return value


def _relabelled(snapshot: Snapshot, kind: str, parts: Parts) -> dict[str, PartSnapshot]:
    """A role that was made in mid-run has a label from its place there, which the next run may use again."""
    made = [label for label, part in snapshot.parts.items() if RECIPE in part.fields]
    labels = {label: f"(made earlier #{number})" for number, label in enumerate(made)}
    first, now = next(iter(snapshot.parts), ""), next(iter(parts.built))
    if snapshot.kind == kind == "role" and now not in snapshot.parts and first not in parts.built:
        labels[first] = now  # the role has been renamed
    for part in snapshot.parts.values() if made else ():
        part.fields = _with_labels(part.fields, labels)
    kept = (label for label in snapshot.parts if label in labels or not is_newcomer(label))
    return {labels.get(label, label): snapshot.parts[label] for label in kept}


def _with_labels(value: Any, labels: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_with_labels(item, labels) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("$") == "setup":
        return {**value, "v": labels.get(value["v"], value["v"])}
    return {key: _with_labels(item, labels) for key, item in value.items()}
