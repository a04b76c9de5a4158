"""Finds the keys that the state of a role or an environment holds."""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pydantic import BaseModel, SecretStr

from rolecall.journal.codec import is_setup
from rolecall.messages import Message
from rolecall.redaction import Secrets, is_key_name, secrets_of
from rolecall.runtime.state import Part

_PLAIN = (int, float, bool, type(None), Message)
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class Keyring:
    """A run's keys. They are looked for only when they are needed, which in many runs is never."""

    def __init__(self) -> None:
        self.known: Secrets | None = None
        self._holders: list[object] = []

    def add(self, holders: Iterable[object]) -> None:
        self._holders += holders

    def secrets(self) -> Secrets:
        self.known = Secrets() if self.known is None else self.known
        while self._holders:
            holder = self._holders.pop()
            self.known.update(secrets_of(holder))
            self.known.update(keys_in(holder.all_state(), most=1000) if isinstance(holder, Part) else ())
        return self.known


def keys_in(state: dict[str, Any], most: float = math.inf) -> Iterator[str]:
    """Each `SecretStr`, and each text under a name such as `api_key`, among the first `most` values."""
    queue: deque[tuple[object, Any]] = deque(state.items())
    seen: set[int] = set()
    while queue:
        name, value = queue.popleft()
        if isinstance(value, str):
            if is_key_name(name, plural=True):
                yield value
        elif isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif type(value) not in _PLAIN and most > 0 and id(value) not in seen and not is_setup(value):
            seen.add(id(value))
            found = list(islice(_items(name, value), None if most == math.inf else int(most)))
            most -= len(found)
            queue.extend(found)


def _items(name: object, value: Any) -> Iterator[tuple[object, Any]]:
    if isinstance(value, BaseModel):
        value = vars(value) | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):  # under `api_keys`, each entry is one
        is_keyring = is_key_name(name, plural=True)
        return (
            (name if is_keyring and type(item) is str else key, item) for key, item in list(value.items())
        )
    return ((name, item) for item in (list(value) if isinstance(value, _COLLECTIONS) else ()))
