"""Builds the Role, Team or SOP that a user names on the command line."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from rolecall.cli.terminal import stdout_to_stderr
from rolecall.errors import ConfigError, describe
from rolecall.messages import Cause
from rolecall.runtime.target import is_runnable
from rolecall.specs import find_spec


class Factory:
    """Imports a spec now, and builds its target: `factory()`, or `await factory.build()`.

    `kwargs` go to its class or function. With `fresh`, a ready-made target is cloned. Raises `ConfigError`,
    whose cause is the user's own exception if there is one. What the user's code prints goes to stderr.
    """

    def __init__(
        self,
        spec: str,
        kwargs: Mapping[str, Any] | None = None,
        *,
        fresh: bool = False,
        definition: dict[str, str] | None = None,
    ) -> None:
        self.spec, self._kwargs, self._fresh = spec, dict(kwargs or {}), fresh
        with self._users_code():
            self.found = find_spec(spec, definition)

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
