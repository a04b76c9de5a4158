"""Tells whether a stored field still fits its type, after the code has changed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import lru_cache
from types import GenericAlias
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from rolecall.journal.codec import is_setup
from rolecall.messages import Message
from rolecall.runtime.state import Stateful
from rolecall.text import short_hash

_ANY_CLASS = ConfigDict(arbitrary_types_allowed=True)


@lru_cache(maxsize=256)
def fingerprints(cls: type[BaseModel]) -> dict[str, str]:
    """A hash of each declared field's type, which covers the fields of the classes in it."""
    return {
        name: short_hash(repr(list(_parts_of(field.annotation, set()))), 4)
        for name, field in cls.model_fields.items()
    }


def _parts_of(annotation: Any, seen: set[type]) -> Iterator[object]:
    yield annotation
    for inner in get_args(annotation):
        yield from _parts_of(inner, seen)
    if isinstance(annotation, type) and annotation not in seen:
        seen.add(annotation)
        for name, inner in _fields_of(annotation).items():
            yield name
            yield from _parts_of(inner, seen)


def _fields_of(cls: type) -> dict[str, Any]:
    """The types of the stored fields of a user's model or dataclass."""
    if issubclass(cls, BaseModel) and not issubclass(cls, Message | Stateful):
        return {name: field.annotation for name, field in cls.model_fields.items() if not field.exclude}
    if not dataclasses.is_dataclass(cls):
        return {}
    try:
        hints = get_type_hints(cls)
    except NameError:  # it names a class that is local to a function
        hints = {}
    return {field.name: hints.get(field.name, Any) for field in dataclasses.fields(cls)}


def misfits(value: Any, annotation: Any, path: str) -> Iterator[str]:
    """A sentence for each place in a value that does not have its declared type."""
    if not _fits(value, annotation):
        wanted = annotation.__name__ if type(annotation) is type else annotation
        yield f'"{path}" was stored as {type(value).__name__}, which does not fit its new type, {wanted}'
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from misfits(item, Any, path)
    elif not is_setup(value):
        for name, inner in _fields_of(type(value)).items():
            if hasattr(value, name):
                yield from misfits(getattr(value, name), inner, f"{path}.{name}")
            else:
                yield f'"{path}.{name}" was not stored, and has no default'


def _fits(value: Any, annotation: Any) -> bool:
    if annotation is Any:
        return True
    in_a_list: Any = GenericAlias(list, annotation)  # pydantic takes no config for a model by itself
    try:
        TypeAdapter(in_a_list, config=_ANY_CLASS).validate_python([value], strict=True)
    except ValidationError:
        return False
    except PydanticUserError:  # a type that it cannot check
        pass
    return True
