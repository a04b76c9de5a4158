"""`${id.field}`: references to results. `$${` is a literal `${`, and any other `$` is text."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from rolecall.errors import RolecallError, suggest
from rolecall.llm.replies import read_json
from rolecall.text import brief
from rolecall.values import json_text

Path = tuple[str, ...]
STEP_ID = re.compile(r"[\w-]+")
REFERENCE = re.compile(r"\$\$\{|\$\{(?:\s*([\w-]+(?:\.[\w-]+|\[-?\d+\])*)\s*\})?")


class StepError(RolecallError):
    """A step cannot use the results that it was given."""


def path_of(reference: str) -> Path:
    return tuple(reference.replace("[", ".").replace("]", "").split("."))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, str):
        return change(value)
    if type(value) is dict:
        return {key: map_texts(item, change) for key, item in value.items()}
    return type(value)(map_texts(item, change) for item in value) if type(value) in (list, tuple) else value


def references(template: Any) -> list[Path]:
    """The references in a text, or anywhere in nested lists and dicts."""
    return [path_of(found[1]) for text in _texts(template) for found in REFERENCE.finditer(text) if found[1]]


def malformed(template: Any) -> list[str]:
    """Each `${` that starts no reference, with the text after it."""
    starts = ((text, found) for text in _texts(template) for found in REFERENCE.finditer(text))
    return [brief(text[found.start() : found.start() + 40], 30) for text, found in starts if found[0] == "${"]


def literal(text: str) -> str:
    """A template that gives exactly this text."""
    return text.replace("${", "$${")


def render(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill references once. A text that is only a reference keeps the value's type."""

    def one(text: str) -> Any:
        whole = REFERENCE.fullmatch(text)
        return look_up(path_of(whole[1]), values) if whole and whole[1] else render_text(text, values)

    return map_texts(template, one)


def fitted(schema: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """Rendered arguments, with a result of another type turned to text where the tool takes text."""
    parameters = schema.get("properties", {})
    return {
        name: _as_text(value)
        if value is not None and parameters.get(name, {}).get("type") == "string"
        else value
        for name, value in args.items()
    }


def _as_text(value: Any) -> Any:
    """A date, path or enum is a string in the schema too, and stays as it is."""
    return json_text(value) if isinstance(value, int | float | list | dict | BaseModel) else value


def render_text(template: str, values: Mapping[str, Any]) -> str:
    def fill(found: re.Match[str]) -> str:
        value = look_up(path_of(found[1]), values) if found[1] else "${"
        return "" if value is None else json_text(value)

    return REFERENCE.sub(fill, template)


def look_up(path: Path, values: Mapping[str, Any]) -> Any:
    """A step that was skipped, or has not run yet, gives None, and so does each of its fields.

    A key such as "book.failed" in `values` stands in for a field that the step's result lacks.
    """
    value, whole = values.get(path[0]), ".".join(path)
    for depth, name in enumerate(path[1:], 1):
        if value is None:
            return values.get(whole)
        value = as_data(value)
        if isinstance(value, Mapping) and name in value:
            value = value[name]
        elif isinstance(value, list | tuple) and _is_index(name, value):
            value = value[int(name)]
        elif whole in values:
            return values[whole]
        else:
            fields = [str(key) for key in value] if isinstance(value, Mapping) else []
            has = f"It has {', '.join(fields)}." if fields else f"It is {brief(json_text(value), 60)!r}."
            raise StepError(f'{".".join(path[:depth])} has no "{name}".{suggest(name, fields)} {has}')
    return value


def _is_index(name: str, items: Sequence[Any]) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,9}", name)) and -len(items) <= int(name) < len(items)


def as_data(value: Any) -> Any:
    """A value's fields or items. Only data is reachable, never an object's attributes."""
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, str):
        with suppress(ValueError):
            return read_json(value)
    return value
