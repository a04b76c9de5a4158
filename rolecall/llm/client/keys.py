"""A key that comes from a function, such as a token that expires."""

from __future__ import annotations

import inspect
import re
from collections import deque
from collections.abc import Awaitable, Callable

from rolecall.errors import ConfigError, describe
from rolecall.llm.client.failures import Failure
from rolecall.redaction import SecretHolder
from rolecall.runtime.scope import scope_if_any
from rolecall.runtime.threads import in_thread

KeyFunction = Callable[[], str | Awaitable[str]]


class FreshKeys(SecretHolder):
    """Asks the function before each request, and remembers its latest keys so that they can be blanked."""

    def __init__(self, function: KeyFunction) -> None:
        self._function = function
        self._latest: deque[str] = deque(maxlen=100)

    def secret_values(self) -> set[str]:
        return set(self._latest)

    async def next(self) -> str:
        try:
            # A plain function may block while it fetches a token.
            key = (
                self._function()
                if inspect.iscoroutinefunction(self._function)
                else await in_thread(self._function)
            )
            key = await key if inspect.isawaitable(key) else key
        except Exception as error:
            raise Failure(f"the api_key= function raised {describe(error)}") from None
        if not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key := key.strip()):
            raise ConfigError("The api_key= function must return the key, as one word of ASCII text.")
        if key not in self._latest:
            self._latest.append(key)
        if scope := scope_if_any():
            scope.run.add_secrets_of(self)
        return key
