"""Stored values in a form that reaches the page unchanged, although JavaScript has one kind of number."""

from __future__ import annotations

import base64
import json
import math
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from rolecall.values import described

_EXACT_IN_JS = 2**53
Path = list[str | int]


def for_js(value: Any) -> Any:
    """Plain JSON with a text in place of each number that JavaScript cannot read."""
    if isinstance(value, dict):
        return {key: for_js(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(for_js, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return str(value) if isinstance(value, int) and abs(value) > _EXACT_IN_JS else value


def plain(value: Any, scalar: Callable[[Any], Any] = for_js) -> Any:
    """A stored value without its type tags, so that nothing needs the classes that made it."""
    if isinstance(value, list):
        return [plain(item, scalar) for item in value]
    if isinstance(value, dict):
        if "$" not in value:
            return {key: plain(item, scalar) for key, item in value.items()}
        body = plain(value.get("v"), scalar)
        if value["$"] in ("bytes", "bytearray"):
            return described(base64.b64decode(body), [])
        if value["$"] in ("dict", "Counter", "OrderedDict", "defaultdict"):
            return {str(key): item for key, item in body}
        return body
    return scalar(value)


def exact(value: Any) -> Any:
    """`plain`, with every number as it is."""
    return plain(value, lambda scalar: scalar)


def numbers_js_changes(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    """The place and the digits of each number that JavaScript would write otherwise, such as 1.0 or 2**60."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_js_changes(item, [*path, step])
    elif (type(value) is float and value.is_integer()) or (type(value) is int and abs(value) > _EXACT_IN_JS):
        yield path, repr(value)


def editor_text(args: dict[str, Any]) -> str:
    """A call's arguments as the JSON text to edit, with the characters that could hide or reorder text spelt out."""
    text = json.dumps(args, indent=2, ensure_ascii=False)
    if text.isascii():
        return text
    return "".join(json.dumps(letter)[1:-1] if _is_invisible(letter) else letter for letter in text)


def _is_invisible(letter: str) -> bool:
    """Format marks, line separators, and halves of a character."""
    return unicodedata.category(letter) in ("Cf", "Cs", "Zl", "Zp")
