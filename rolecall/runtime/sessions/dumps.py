"""`dump_state` and `load_state`: a conversation as JSON, for those with a database of their own."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel, ValidationError

from rolecall.errors import ConfigError, describe
from rolecall.journal.codec import Codec
from rolecall.journal.database import too_new
from rolecall.redaction import secrets_of
from rolecall.runtime.replay.parts import Parts
from rolecall.runtime.replay.stored_fields import StoredFields
from rolecall.runtime.sessions.reuse import forget_leftovers, note_leftovers
from rolecall.runtime.sessions.snapshot import PartSnapshot, Snapshot, declared_types, drop_summarised, load
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target

_VERSION = 1


class _DumpedPart(BaseModel):
    fields: dict[str, Any]
    records: dict[str, list[Any]]
    types: dict[str, str]
    untouched: list[str]


class _Dump(BaseModel):
    version: int
    kind: str
    parts: dict[str, _DumpedPart]


def dump_state(target: Target) -> dict[str, Any]:
    fields, dumped = _surveyed(target, keeps_setup=True), dict[str, Any]()
    # Encoding a field may find a further role that has to be stored.
    while waiting := {label: part for label, part in fields.parts.held().items() if label not in dumped}:
        dumped |= {label: _dump_part(label, part, fields) for label, part in waiting.items()}
    return {"version": _VERSION, "kind": target.describe()["kind"], "parts": dumped}


def _dump_part(label: str, part: Part[Any], fields: StoredFields) -> dict[str, Any]:
    encoded, first = fields.encode(label), part.anchor.initial_state or {}
    untouched = {name for name in encoded.keys() & first.keys() if fields.holds(first[name], encoded[name])}
    defaults = untouched & fields.known.get(label, {}).keys()  # left out, so that a new default applies
    return {
        "fields": {name: value for name, value in encoded.items() if name not in defaults},
        "records": {name: fields.codec.encode(record) for name, record in part.records().items() if record},
        "types": declared_types(part),
        "untouched": sorted(untouched),
    }


def load_state(target: Target, data: object) -> None:
    if any(part.anchor.active_run for part in target.parts().values()):
        raise ConfigError("load_state cannot be used while the target is in a run.")
    snapshot = _read(data, Codec())
    note_leftovers(_surveyed(target, keeps_setup=True).parts.built.values())
    forget_leftovers(target.parts().values())
    fields = _surveyed(target)
    load(snapshot, target.describe()["kind"], fields)
    drop_summarised(fields.parts.held().values())


def _surveyed(target: Target, *, keeps_setup: bool = False) -> StoredFields:
    """A role that was hired in a run counts as made there, since the code does not build it."""
    codec, parts, own = Codec(), Parts(keeps_setup=keeps_setup), target.parts()
    codec.secrets.update(secrets_of(*own.values()))
    hired = [role for part in own.values() for role in part.hired()]
    for number, role in enumerate(hired):
        parts.add(f"(made #{number})", role, recipe={"class": type(role.owner)})
    fields = StoredFields(parts, codec)
    fields.survey({label: part for label, part in own.items() if part not in hired}, None)
    return fields


def _read(data: object, codec: Codec) -> Snapshot:
    try:
        given = json.loads(data) if isinstance(data, str | bytes) else data
        if isinstance(given, dict) and isinstance(given.get("version"), int) and given["version"] > _VERSION:
            raise too_new("The state", given["version"], _VERSION)
        dump = _Dump.model_validate(given)
        parts = {
            label: PartSnapshot(part.fields, codec.decode(part.records), part.types, part.untouched)
            for label, part in dump.parts.items()
        }
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigError(f"load_state takes what dump_state gave. {_problem(error)}") from None
    return Snapshot(dump.kind, parts)


def _problem(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return describe(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'It is not a dict'}: {first['msg']}."
