"""The fingerprint of a request, by which a resume notices changed code."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel

from rolecall.runtime.scope import Scope
from rolecall.text import short_hash
from rolecall.values import raw_json_text


def digest_of(scope: Scope, value: Any) -> str:
    """Only a stored run needs one. Keys are blanked, as in the journal."""
    if not scope.run.checkpointer:
        return ""
    try:
        text = _canonical(value)
    except (TypeError, ValueError):
        text = raw_json_text(value)
    return short_hash(scope.run.checkpointer.codec.scrub(text))


def _comparable(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(raw_json_text, value))
    if isinstance(value, BaseModel):  # by field, since its JSON would list a set in any order
        return {
            name: getattr(value, name)
            for name, field in type(value).model_fields.items()
            if not field.exclude
        }
    text = raw_json_text(value)
    return type(value).__name__ if " at 0x" in text else text


_canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=_comparable).encode
