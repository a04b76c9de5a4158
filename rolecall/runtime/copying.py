"""Copies a role's data, and leaves its clients, locks and set-up shared."""

from __future__ import annotations

import copy
import dataclasses
import datetime as dt
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import islice
from pathlib import PurePath
from random import Random
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from rolecall.journal.codec import is_setup
from rolecall.messages import Message

Clones = dict[int, Any]  # the copy of each object, by the id of the original

_IMMUTABLE = (
    *(str, bytes, int, float, complex, type(None), range, frozenset, Enum, Message, re.Pattern),
    *(dt.date, dt.time, dt.timedelta, dt.tzinfo, Decimal, Fraction, UUID, PurePath),
)
_FLAT = (set, bytearray, Random)
_MOST = 100  # collections and items to look through, so that assigning a long list stays cheap


def is_immutable(value: object) -> bool:
    return issubclass(type(value), _IMMUTABLE)


def copy_data(value: Any, clones: Clones, *, objects: bool = False) -> Any:
    """A copy of the data in a value, with its aliases and cycles.

    With `objects`, an instance of any class counts as data, if all that it holds does.
    """
    if id(value) in clones:
        return clones[id(value)]
    if isinstance(value, MethodType) and id(value.__self__) in clones:
        return MethodType(value.__func__, clones[id(value.__self__)])
    if is_setup(value) or isinstance(value, _IMMUTABLE):
        return value
    if isinstance(value, tuple):
        items = [copy_data(item, clones, objects=objects) for item in value]
        return tuple(items) if type(value) is tuple else getattr(value, "_make", lambda _: value)(items)
    if not (_is_data(value) or (objects and _holds_only_data(value, set(clones)))):
        return value
    clone = clones[id(value)] = copy.copy(value)
    if isinstance(clone, list | deque | dict):
        for key, item in list(clone.items() if isinstance(clone, dict) else enumerate(clone)):
            clone[key] = copy_data(item, clones, objects=objects)
    elif not isinstance(clone, _FLAT) and clone is not value:
        for name, item in _attributes(clone).items():
            object.__setattr__(clone, name, copy_data(item, clones, objects=objects))
    return clone


def foreign_objects(values: Iterable[object]) -> Iterator[object]:
    """The instances among some values, or in their collections, that only `objects=True` would copy."""
    queue, seen = deque(values), set[int]()
    while queue and len(seen) < _MOST:
        value = queue.popleft()
        if id(value) not in seen and not is_setup(value) and not isinstance(value, _IMMUTABLE):
            seen.add(id(value))
            if _is_data(value) or isinstance(value, tuple):
                queue.extend(islice(_contents(value), _MOST))
            else:
                yield value


def _is_data(value: object) -> bool:
    containers = (list, deque, dict, BaseModel, SimpleNamespace, *_FLAT)
    return isinstance(value, containers) or dataclasses.is_dataclass(value)


def _holds_only_data(value: object, seen: set[int]) -> bool:
    """Anything else of the standard library's, such as a lock, a file or a socket, makes it a client."""
    if id(value) in seen or is_setup(value) or isinstance(value, _IMMUTABLE):
        return True
    seen.add(id(value))
    if not (_is_data(value) or isinstance(value, tuple)):
        packages = (cls.__module__.partition(".")[0] for cls in type(value).__mro__[:-1])
        is_from_library = any(
            name in sys.stdlib_module_names - {"abc", "typing", "__main__"} for name in packages
        )
        if is_from_library or not _attributes(value):
            return False
    return all(_holds_only_data(item, seen) for item in _contents(value))


def _contents(value: object) -> Iterable[object]:
    if isinstance(value, list | deque | tuple | dict):
        return value.values() if isinstance(value, dict) else value
    return () if isinstance(value, _FLAT) else _attributes(value).values()


def _attributes(value: object) -> dict[str, Any]:
    """With those in slots, where pydantic keeps a model's private and extra attributes."""
    members = (item for cls in type(value).__mro__ for item in vars(cls).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    in_slots = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return in_slots | getattr(value, "__dict__", {})
