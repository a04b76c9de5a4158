"""Finds the keys that the state of a role or an environment holds."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, SecretStr

from rolecall.journal.codec import is_setup
from rolecall.messages import Message
from rolecall.redaction import Secrets, is_key_name, secrets_of
from rolecall.runtime.state import Part
from rolecall.values import is_record, record_fields

Holder = TypeVar("Holder")

_PLAIN = (int, float, bool, type(None), Message)
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class Keyring:
    """A run's keys. They are looked for only when they are needed, which in many runs is never."""

    def __init__(self) -> None:
        self.known: Secrets | None = None
        self._holders: list[object] = []
        self._searches: dict[int, Callable[[], Iterable[str]]] = {}  # by the id of what they search

    def add(self, holders: Iterable[object]) -> None:
        self._holders += holders

    def search(self, holder: Holder, find_keys: Callable[[Holder], Iterable[str]]) -> None:
        """Learn a holder's keys: at once if text is being blanked already, and else when that begins."""
        if self.known is None:
            self._searches[id(holder)] = partial(find_keys, holder)
        else:
            self.known.update(find_keys(holder))

    def secrets(self) -> Secrets:
        self.known = Secrets() if self.known is None else self.known
        while self._searches:
            _, find_keys = self._searches.popitem()
            self.known.update(find_keys())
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
    if is_record(value):
        private = value.__pydantic_private__ if isinstance(value, BaseModel) else None
        value = record_fields(value) | (private or {})
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):  # under `api_keys`, each entry is one
        is_keyring = is_key_name(name, plural=True)
        return (
            (name if is_keyring and type(item) is str else key, item) for key, item in list(value.items())
        )
    return ((name, item) for item in (list(value) if isinstance(value, _COLLECTIONS) else ()))
