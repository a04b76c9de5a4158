"""Finds the set-up that a target's code can reach: the tools, models and roles that it may bring in later."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

from pydantic import BaseModel

from rolecall.bases import Setup

_DEEPEST = 6
_LARGEST = 200  # items. A larger collection is data.
_MOST = 5000  # objects to look at


def reachable_setup(roots: Iterable[object], modules: set[str]) -> Iterator[object]:
    """In an order that depends only on the code. Functions are followed only within these `modules`."""
    queue, seen = deque((root, 0) for root in roots), dict[int, object]()
    while queue and len(seen) < _MOST:
        value, depth = queue.popleft()
        if id(value) in seen or type(value) in (str, int, float, bool, type(None)):
            continue
        seen[id(value)] = value
        if issubclass(type(value), Setup | FunctionType):
            yield value
        if depth < _DEEPEST:
            queue.extend((inner, depth + 1) for inner in _held_by(value, modules))


def _held_by(value: object, modules: set[str]) -> Iterable[object]:
    # By type and not with isinstance, which would wake a lazy proxy.
    kind = type(value)
    if issubclass(kind, list | tuple | dict):
        assert isinstance(value, list | tuple | dict)
        return () if len(value) > _LARGEST else list(value.values() if isinstance(value, dict) else value)
    if kind is MethodType or kind is partial:
        return [getattr(value, name, None) for name in ("__func__", "__self__", "func", "args", "keywords")]
    if kind is FunctionType:
        assert isinstance(value, FunctionType)
        return list(_used_by(value)) if value.__module__ in modules else ()
    if issubclass(kind, type):
        assert isinstance(value, type)
        own = (cls for cls in value.__mro__ if cls.__module__ in modules)
        return [item for cls in own for name, item in vars(cls).items() if name[:10] != "__pydantic"]
    if kind.__module__ in modules or (issubclass(kind, Setup) and issubclass(kind, BaseModel)):
        return [kind, *getattr(value, "__dict__", {}).values()]
    return ()


def _used_by(function: FunctionType) -> Iterator[object]:
    names = list(dict.fromkeys(names_in(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            used.append(cell.cell_contents)
    for value in (*used, *(function.__defaults__ or ())):
        if type(value) is ModuleType:
            yield from (vars(value)[name] for name in names if name in vars(value))
        else:
            yield value


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
