"""The targets that a Worker or a Runner serves, by name."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from rolecall.errors import ConfigError
from rolecall.runtime.target import is_runnable, target_of
from rolecall.text import brief


def check_name(what: str, name: Any, *, slash: bool = False) -> str:
    """Names become part of Temporal's ids, which are short and joined with a slash."""
    if (
        isinstance(name, str)
        and name.strip()
        and name.isprintable()
        and len(name.encode()) <= 200
        and (slash or "/" not in name)
    ):
        return name
    rule = "printable text of 1 to 200 bytes" + ("" if slash else ', without "/"')
    raise ConfigError(f"{what} is {rule}, not {brief(repr(name))}.")


class Targets:
    """Each is a Role, Team or SOP, which is cloned for every run, or a function that returns a new one."""

    def __init__(self, targets: Mapping[str, Any]) -> None:
        if not isinstance(targets, Mapping) or not targets:
            raise ConfigError('Give the targets by name, as in {"review": team}.')
        self._makers = {check_name("A target's name", name): _maker(name, t) for name, t in targets.items()}
        self.names = list(self._makers)

    async def build(self, name: str) -> Any:
        target = self._makers[name]()
        return await target if inspect.isawaitable(target) else target

    async def check(self) -> None:
        """So that a broken target stops the start, and fails no run."""
        for name in self.names:
            target_of(await self.build(name))


def _maker(name: str, target: Any) -> Callable[[], Any]:
    maker = target.clone if is_runnable(target) else target
    if not callable(maker):
        raise ConfigError(f'Target "{name}" is neither a Role, Team or SOP nor a function that returns one.')
    return maker  # type: ignore[no-any-return]


def check_capacity(concurrency: int, grace: float) -> None:
    if type(concurrency) is not int or concurrency < 1 or not 0 <= grace < math.inf:
        raise ConfigError("concurrency= is a whole number from 1, and grace= is 0 or more seconds.")
