"""From what a user types to a Role, Team or SOP.

A spec is `file.py:name`, `module:name` or `flow.yaml`. The name is of a Role, Team or SOP, of a class, or
of a sync or async function that returns one. It may be left out where a file has only one candidate.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rolecall.cli.terminal import stdout_to_stderr
from rolecall.errors import ConfigError, describe, suggest
from rolecall.importing import get_attribute, import_file, import_module, make_importable
from rolecall.messages import Cause
from rolecall.runtime.target import is_runnable, is_runnable_class

TARGET_HELP = "file.py:name, module:name or flow.yaml"


@dataclass(frozen=True)
class Recipe:
    """How to build a target again in another process. A run's meta holds it as `"recipe"`.

    `factory` is a spec, `kwargs` is JSON without secrets, and relative paths start from `cwd`.
    """

    factory: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    cwd: str = field(default_factory=os.getcwd)


class Factory:
    """Imports a spec now, and builds its target: `factory()`, or `await factory.build()`.

    `kwargs` go to its class or function. With `fresh`, a ready-made target is cloned. Raises `ConfigError`,
    whose cause is the user's own exception if there is one. What the user's code prints goes to stderr.
    """

    def __init__(self, spec: str, kwargs: Mapping[str, Any] | None = None, *, fresh: bool = False) -> None:
        self.spec, self._kwargs, self._fresh = spec, dict(kwargs or {}), fresh
        with self._users_code():
            self.found = _find(spec)

    def __call__(self) -> Any:
        """This runs an event loop of its own, so use `build` inside one."""
        import anyio

        made = self._make()
        with stdout_to_stderr():
            return anyio.run(self._finish, made)

    async def build(self) -> Any:
        return await self._finish(self._make())

    def _make(self) -> Any:
        found = self.found
        if is_runnable(found):
            return found.clone() if self._fresh else found
        if not callable(found) or isinstance(found, Cause):
            raise ConfigError(f"{self.spec} is not a Role, Team or SOP. Its type is {type(found).__name__}.")
        try:
            inspect.signature(found).bind(**self._kwargs)
        except TypeError as error:
            raise ConfigError(f"Cannot call {self.spec}: {error}.") from None
        except ValueError:  # a built-in without a signature
            pass
        with self._users_code():
            return found(**self._kwargs)

    async def _finish(self, made: Any) -> Any:
        if inspect.isawaitable(made):
            with self._users_code(quiet=False):  # Redirecting stdout would affect other tasks too.
                made = await made
        if not is_runnable(made):
            what = "None" if made is None else f"a value of type {type(made).__name__}"
            raise ConfigError(f"{self.spec} returned {what}, not a Role, Team or SOP.")
        return made

    @contextmanager
    def _users_code(self, quiet: bool = True) -> Iterator[None]:
        try:
            with stdout_to_stderr() if quiet else nullcontext():
                yield
        except ConfigError:
            raise
        except SystemExit as error:
            advice = 'Put a script\'s own work under `if __name__ == "__main__":`.'
            raise ConfigError(f"{self.spec} exited while it was being loaded. {advice}") from error
        except Exception as error:
            raise ConfigError(f"Cannot load {self.spec}: {describe(error)}") from error


def _find(spec: str) -> Any:
    named = re.fullmatch(r"(.+?)[:：]{1,2}([\w.]*)", spec)
    where, name = (named[1], named[2]) if named and not os.path.isfile(spec) else (spec, "")
    path = Path(where).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        from rolecall.sops.sop import SOP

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
