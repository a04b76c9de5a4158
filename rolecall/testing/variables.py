"""A snapshot of what a target's code can reach and no journal stores: globals, closures, private attributes."""

from __future__ import annotations

import asyncio
import dataclasses
import io
import reprlib
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from queue import Queue, SimpleQueue
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import NonCallableMock

from rolecall.actions.calls import DELEGATE
from rolecall.actions.tool import Tool
from rolecall.runtime.copying import is_immutable
from rolecall.runtime.reachable import names_in
from rolecall.runtime.state import Stateful
from rolecall.runtime.target import Runnable, is_runnable, target_of
from rolecall.sops.definition import SOPDefinition
from rolecall.testing.users_code import is_users_module

_MOST = 20_000  # values to look at


class Variable(NamedTuple):
    """A name or a collection. What is mutable inside its value has an entry of its own."""

    holder: object  # the object that changes when it does
    contents: object  # to compare
    text: str  # to show


Found = Iterator[tuple[str, object, object]]  # a path, its holder and its value


def packages_of(target: Runnable) -> frozenset[str]:
    """Those that define its role classes, actions and tools."""
    code = [item for part in target_of(target).parts().values() for item in part.code()]
    code += _code_of_sop(target)
    modules = {item.__module__ for item in code if isinstance(item, type | FunctionType)}
    return frozenset(name.partition(".")[0] for name in modules if name)


def _code_of_sop(sop: object) -> Iterator[object]:
    """What an SOP runs besides the roles that it was given as objects."""
    if not isinstance(sop, SOPDefinition):
        return
    yield from (*sop.hooks, *sop.__checked__.makers.values())
    for item in sop.__checked__.steps.values():
        tool = item.tool.function if isinstance(item.tool, Tool) else None
        yield from (tool, item.action, type(item.action), *_code_of_sop(item.step.sop))


def snapshot(target: Runnable, given: dict[str, object]) -> dict[str, Variable]:
    """By path. `given` holds further roots, such as `deps`."""
    packages, variables, seen = packages_of(target), dict[str, Variable](), dict[int, object]()
    roots = {part.name or label: part.owner for label, part in target_of(target).parts().items()}
    roots |= {"target": target} | given
    queue = deque[tuple[str, object, object]]((path, value, value) for path, value in roots.items())
    while queue and len(seen) < _MOST:
        path, holder, value = queue.popleft()
        if is_immutable(value):
            variables[_unused(path, variables)] = Variable(holder, repr(value), reprlib.repr(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            if (contents := _contents(value)) is not None:
                variables[_unused(path, variables)] = Variable(value, contents, _text(value, contents))
            queue.extend(_inside(path, value, packages))
    return variables


def _unused(path: str, variables: dict[str, Variable]) -> str:
    """Two modules or functions may each have a variable of one name."""
    while path in variables:
        path += " "
    return path


def _contents(value: object) -> object:
    """None for what is no collection."""
    if isinstance(value, NonCallableMock):
        return f"{len(value.mock_calls)} calls"
    if isinstance(value, sqlite3.Connection):
        with suppress(sqlite3.Error):  # it is closed, or another thread's
            return f"{value.total_changes} changed rows"
    if isinstance(value, io.StringIO | io.BytesIO) and not value.closed:
        return value.getvalue()
    if isinstance(value, io.IOBase):
        with suppress(OSError, ValueError):  # it is closed, or a pipe
            return f"position {value.tell()}"
    if isinstance(value, Queue | SimpleQueue | asyncio.Queue):
        return f"{value.qsize()} items"
    if isinstance(value, dict):
        return [(_outline(key), _outline(item)) for key, item in list(value.items())]
    if isinstance(value, set):
        return sorted(map(_outline, list(value)))
    return list(map(_outline, list(value))) if isinstance(value, list | tuple | deque) else None


def _outline(value: object) -> str:
    return repr(value) if is_immutable(value) else type(value).__name__


def _text(value: object, contents: object) -> str:
    if isinstance(contents, str):
        return contents
    text = reprlib.repr(value)
    return f"{text} ({len(contents)} items)" if "..." in text and isinstance(contents, list) else text


def _inside(path: str, value: Any, packages: frozenset[str]) -> Found:
    kind = type(value)
    if issubclass(kind, dict | list | tuple | deque):
        items: Iterable[Any] = value.items() if isinstance(value, dict) else enumerate(value)
        yield from ((f"{path}[{k!r}]", value, item) for k, item in list(items) if not is_immutable(item))
    elif issubclass(kind, Stateful):
        part = value.__rolecall_part__()
        yield from ((f"{path}.{name}", value, item) for name, item in part.hidden_state().items())
        code = (*part.code(), *filter(is_runnable, part.own_fields().values()))
        yield from ((path, None, item) for item in code if not is_immutable(item))
    elif is_runnable(value):
        yield from ((f"{path}.{label}", None, part.owner) for label, part in target_of(value).parts().items())
        yield from ((path, None, item) for item in _code_of_sop(value) if item is not None)
    elif issubclass(kind, Tool):
        yield path, None, value.function
    elif kind is MethodType:
        yield from ((path, None, value.__self__), (path, None, value.__func__))
    elif kind is partial:
        yield from ((path, None, item) for item in (value.func, value.args, value.keywords))
    elif kind is FunctionType:
        if is_users_module(value.__module__ or "", packages):
            yield from _used_by(value, packages)
        elif hasattr(value, DELEGATE):
            cells = (cell.cell_contents for cell in value.__closure__ or ())
            yield from ((role.name, None, role) for role in cells if is_runnable(role))
    elif issubclass(kind, type):
        for cls in (cls for cls in value.__mro__ if is_users_module(cls.__module__, packages)):
            own = ((name, item) for name, item in vars(cls).items() if not name.startswith(("__py", "_abc")))
            yield from ((f"{cls.__name__}.{name}", cls, item) for name, item in own)
    elif issubclass(kind, staticmethod | classmethod | property):
        yield path, None, value.fget if isinstance(value, property) else value.__func__
    elif (
        is_users_module(kind.__module__, packages)
        or kind is SimpleNamespace
        or dataclasses.is_dataclass(kind)
    ):
        yield path, None, kind
        yield from ((f"{path}.{name}", value, item) for name, item in getattr(value, "__dict__", {}).items())


def _used_by(function: FunctionType, packages: frozenset[str]) -> Found:
    names = list(dict.fromkeys(names_in(function.__code__)))
    for name in (name for name in names if name in function.__globals__):
        value = function.__globals__[name]
        if type(value) is not ModuleType:
            yield name, function.__globals__, value
        elif is_users_module(value.__name__, packages):
            yield from ((f"{name}.{n}", value, vars(value)[n]) for n in names if n in vars(value))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            yield name, cell, cell.cell_contents
    yield f"a default of {function.__name__}", function, function.__defaults__ or ()
