"""JSON as servers really send it: any field may be missing, or of another type."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

dump_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode_json(value: Any) -> bytes:
    return dump_json(value).encode("utf-8", "replace")


def read_arguments(text: str) -> dict[str, Any] | None:
    """A call's arguments, if the text is a JSON object, one encoded twice, or nothing at all."""
    value: Any = text
    for _ in range(2):
        if isinstance(value, str):
            try:
                value = from_json(value.strip() or "null", allow_inf_nan=False)
            except (ValueError, TypeError):
                return None
    return {} if value is None else value if isinstance(value, dict) else None


def arguments_text(value: Any) -> str:
    """Some servers send a call's arguments as an object, and not as its JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < math.inf else None


def as_count(value: Any) -> int:
    return int(number(value) or 0)


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(as_text, value))
    value = value.get("text") if isinstance(value, dict) else value
    return value if isinstance(value, str) else ""


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_dicts(value: Any) -> Iterator[dict[str, Any]]:
    return (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))


def whole_characters(text: str) -> str:
    """Joins the halves of a character that JSON escapes split, and replaces a half left alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
