"""A digest of how something is set up, which is the same in every process and differs after any edit."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from collections import deque
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args, get_origin

from rolecall.actions.cache import Cache
from rolecall.actions.tool import Tool
from rolecall.environment import Environment
from rolecall.llm.client.base import Client
from rolecall.llm.client.inspection import setup_of
from rolecall.memory import LongTermMemory
from rolecall.memory.long_term import memory_settings
from rolecall.messages import Message
from rolecall.redaction import is_key_name
from rolecall.roles import Role
from rolecall.testing.scripted import ScriptedLLM, script_of

_ATOMS = (str, bytes, Number, type(None), PurePath, date, timedelta)
_MAX_DEPTH = 60


def digest(*values: Any) -> str:
    """A hash of the values' settings, and of the code and source files of the user's functions and classes."""
    return hashlib.sha256(json.dumps(_Outliner().outline(values, 0)).encode()).hexdigest()[:16]


def _is_user_module(module: str | None) -> bool:
    top = (module or "builtins").partition(".")[0]
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    installed = top in sys.stdlib_module_names or re.search(r"[\\/](site|dist)-packages[\\/]", file)
    return top == "__main__" or not (top == "rolecall" or installed)


def _attributes(value: Any, *left_out: str) -> dict[str, Any]:
    slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    extra = [getattr(value, name, None) or {} for name in ("__pydantic_extra__", "__pydantic_private__")]
    found = {**slots, **getattr(value, "__dict__", {}), **extra[0], **extra[1]}
    return {name: v for name, v in found.items() if name not in left_out and not name.startswith("__")}


def _settings(value: Any) -> Any:
    """An object's configuration, without its run-time state. None for another library's objects."""
    match value:
        case Client():
            return setup_of(value)
        case ScriptedLLM():
            return script_of(value)
        case Role():
            return _attributes(value, "rc"), value.rc.max_react_loop
        case Environment():
            return _attributes(value, "router"), value.roles
        case Tool():
            return _attributes(value, "signature"), value.parameters
        case Message():
            return _attributes(value, "id")
        case LongTermMemory():
            return memory_settings(value)
        case Cache():
            return None
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
    module = type(value).__module__
    if _is_user_module(module) or module.startswith("rolecall."):
        return _attributes(value)
    return getattr(value, "__wrapped__", None)


class _Outliner:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being used again

    def outline(self, value: Any, depth: int) -> Any:
        if isinstance(value, (*_ATOMS, Enum)):
            return repr(value)
        if depth > _MAX_DEPTH:
            return None
        inner = partial(self.outline, depth=depth + 1)
        if isinstance(value, tuple):
            return [inner(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(_Outliner().outline(item, depth + 1)) for item in value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        match value:
            case list() | deque():
                return [inner(item) for item in value]
            case dict():
                return [inner((key, None if is_key_name(key) else item)) for key, item in value.items()]
            case CodeType():
                return inner((value.co_code, value.co_consts, value.co_names))
            case FunctionType():
                return inner(_function(value))
            case ModuleType():
                return inner(_module(value))
            case _ if get_origin(value):
                return inner((get_origin(value), get_args(value)))
            case type():
                return inner(_class(value))
        return inner((type(value), _settings(value)))


def _function(function: FunctionType) -> tuple[Any, ...]:
    held = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            held.append(cell.cell_contents)
    if not _is_user_module(function.__module__):
        return function.__qualname__, *held
    # In a notebook there is no source file to show that a constant or a helper has changed.
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    fixed = [thing for thing in used if isinstance(thing, (*_ATOMS, FunctionType))]
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__code__, defaults, sys.modules.get(function.__module__), *fixed, *held


def _class(cls: type) -> tuple[Any, ...]:
    if not _is_user_module(cls.__module__):
        return (cls.__qualname__,)
    methods = [thing for thing in vars(cls).values() if isinstance(thing, FunctionType | Tool)]
    fields = [(name, field.annotation) for name, field in getattr(cls, "model_fields", {}).items()]
    return cls.__qualname__, sys.modules.get(cls.__module__), *cls.__bases__, *methods, *fields


def _module(module: ModuleType) -> tuple[Any, ...]:
    """A source file of the user's, and those of theirs that it imports from."""
    file = getattr(module, "__file__", None)
    if not (file and _is_user_module(module.__name__) and os.path.isfile(file)):
        return ()
    things = list(vars(module).values())
    names = {thing.__name__ for thing in things if isinstance(thing, ModuleType)}
    names |= {thing.__module__ for thing in things if isinstance(thing, FunctionType | type)}
    source = Path(file).read_bytes()
    names |= set(re.findall(r"^from ([\w.]+) import", source.decode(errors="replace"), re.M))
    imported = [sys.modules.get(name) for name in sorted(names) if _is_user_module(name)]
    return hashlib.sha256(source).hexdigest(), *imported
