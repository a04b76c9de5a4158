"""Finds the Role, Team or SOP that a spec names.

A spec is `file.py:name`, `module:name` or `flow.yaml`. The name is of a Role, Team or SOP, of a class, or
of a sync or async function that returns one. It may be left out where a file has only one candidate.
"""

from __future__ import annotations

import inspect
import os
import re
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rolecall.errors import ConfigError, suggest
from rolecall.importing import get_attribute, import_file, import_module, make_importable
from rolecall.runtime.target import is_runnable, is_runnable_class

TARGET_HELP = "file.py:name, module:name or flow.yaml"


def split_spec(spec: str) -> tuple[str, str]:
    """Its file or module, and its name, which may be empty."""
    named = re.fullmatch(r"(.+?)[:：]{1,2}([\w.]*)", spec)
    return (named[1], named[2]) if named and not os.path.isfile(spec) else (spec, "")


def find_spec(spec: str, definition: dict[str, str] | None = None) -> Any:
    """The target, or what makes it. A run's stored `definition` stands in for a YAML file."""
    where, name = split_spec(spec)
    path = Path(where).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        from rolecall.sops.sop import SOP

        if definition is not None:
            from rolecall.sops.loading import load

            make_importable(path.absolute().parent)
            return partial(load, SOP, path.absolute(), [], [], definition)
        make_importable(_existing(path).parent)
        return partial(SOP.load, path.absolute())
    if path.suffix == ".py" or not re.fullmatch(r"\w+(\.\w+)*", where):
        module = import_file(_existing(path))
    else:
        module = _import_module(where)
    return get_attribute(module, name or _only_candidate(module, where), where, _candidates(module))


def _existing(path: Path) -> Path:
    if not os.path.isfile(path):
        others = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        hint = suggest(path.name, set(others) - {path.name})
        raise ConfigError(f'There is no file "{path}".{hint} A target is {TARGET_HELP}.')
    if path.suffix.lower() not in (".py", ".yaml", ".yml"):
        raise ConfigError(f'"{path}" is neither Python nor YAML. A target is {TARGET_HELP}.')
    return path.absolute()


def _import_module(name: str) -> ModuleType:
    make_importable(Path.cwd())  # The user's code may import its neighbours later, while it runs.
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise ConfigError(f'There is no module "{name}". A target is {TARGET_HELP}.')


def _candidates(module: ModuleType) -> list[str]:
    def is_own_factory(thing: Any) -> bool:
        factory = inspect.isfunction(thing) or is_runnable_class(thing)
        return factory and thing.__module__ == module.__name__

    return [
        n
        for n, thing in vars(module).items()
        if n[0] != "_" and (is_runnable(thing) or is_own_factory(thing))
    ]


def _only_candidate(module: ModuleType, where: str) -> str:
    """The one Team or SOP, else the one Role. A function is never called on a guess."""
    known = _candidates(module)
    ready = [name for name in known if is_runnable(getattr(module, name))]
    teams = [name for name in ready if not hasattr(getattr(module, name), "rc")]
    if len(teams or ready) == 1:
        return (teams or ready)[0]
    if not known:
        raise ConfigError(f"{where} has no Role, Team or SOP, and no function that could return one.")
    raise ConfigError(
        f"Say what to take from {where}, as in {where}:{known[-1]}. It has: {', '.join(known)}."
    )
