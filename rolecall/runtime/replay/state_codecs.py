"""How a checkpoint writes fields and records, and how a stored value goes back into a built target."""

from __future__ import annotations

import dataclasses
from collections import Counter, deque
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from pydantic import BaseModel, SecretStr

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec, Unstorable, is_setup
from rolecall.journal.patches import same
from rolecall.messages import Message
from rolecall.redaction import is_key_name


class FieldCodec(Codec):
    """Set-up inside a field (a list of roles, say) is stored as a reference into the built target."""

    def __init__(self, codec: Codec) -> None:
        super().__init__(codec.secrets)
        self.by_label: dict[str, Any] = {}
        self.sealed = False
        self._labels: dict[int, str] = {}
        self._namesakes: Counter[str] = Counter()

    def encode_setup(self, value: Any) -> Any:
        if id(value) not in self._labels:
            if self.sealed:
                raise Unstorable(f"a {type(value).__qualname__} made during the run")
            name = f"{type(value).__name__}:{getattr(value, 'name', None) or getattr(value, '__name__', '')}"
            label = name + "'" * self._namesakes[name]
            self._namesakes[name] += 1
            self._labels[id(value)], self.by_label[label] = label, value
        return {"$": "setup", "v": self._labels[id(value)]}

    def decode_tagged(self, tag: str, body: Any, whole: dict[str, Any]) -> Any:
        if tag != "setup":
            return super().decode_tagged(tag, body, whole)
        if body not in self.by_label:
            raise JournalError(f"The stored state refers to {body}, which this target does not have.")
        return self.by_label[body]

    def missing_class(self, label: str, stand_in: Any) -> Any:
        raise JournalError(f"The stored state holds a {label}. Import or define that class before resuming.")


class RecordCodec(Codec):
    """A message that has an event of its own is stored as its id."""

    def __init__(self, codec: Codec) -> None:
        super().__init__(codec.secrets)
        self.messages = codec.messages

    def encode_message(self, message: Message) -> Any:
        known = self.messages.get(message.id)
        if known is message or known == message:  # a copy with changes keeps the id
            return {"$": "id", "v": message.id}
        return super().encode_message(message)

    def decode_tagged(self, tag: str, body: Any, whole: dict[str, Any]) -> Any:
        return self.messages[body] if tag == "id" else super().decode_tagged(tag, body, whole)


def keys_in(value: Any, depth: int = 4) -> Iterator[str]:
    """The keys that settings hold: a `SecretStr`, or text under a name such as `api_key`."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif depth and not is_setup(value):
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            value = getattr(value, "__dict__", {})
        for name, item in value.items() if isinstance(value, dict) else ():
            yield from [item] if isinstance(item, str) and is_key_name(name) else keys_in(item, depth - 1)


def refilled(old: Any, new: Any, scrub: Callable[[str], str]) -> Any:
    """Refill the object that the target was built with, since others may hold it too.

    Text that was stored with a key blanked stays as it was built.
    """
    if type(old) is not type(new) or is_setup(old) or isinstance(old, Message):
        return new
    if isinstance(old, str):
        return old if scrub(old) == new else new
    if isinstance(old, list):
        # An item may have moved, so only one that has not changed is kept.
        kept = [
            a if same(scrub(a) if type(a) is str else a, b) else b for a, b in zip(old, new, strict=False)
        ]
        old[:] = kept + new[len(old) :]
    elif isinstance(old, dict):
        merged = _merged(old, new, scrub)
        old.clear()
        for key, item in merged.items():
            old[key] = item
    elif isinstance(old, set):
        old.clear()
        old.update(new)
    elif isinstance(old, deque) and old.maxlen == new.maxlen:
        old.clear()
        old.extend(new)
    elif isinstance(old, Random):
        old.setstate(new.getstate())
    elif isinstance(old, BaseModel) and not old.model_config.get("frozen"):
        stored = {name: item for name, item in vars(new).items() if not type(old).model_fields[name].exclude}
        vars(old).update(_merged(vars(old), stored, scrub))
        old.__pydantic_extra__, old.__pydantic_fields_set__ = new.__pydantic_extra__, new.model_fields_set
    elif dataclasses.is_dataclass(old) and hasattr(old, "__dict__") and not old.__dataclass_params__.frozen:  # type: ignore[union-attr]
        vars(old).update(_merged(vars(old), vars(new), scrub))
    else:
        return new
    return old


def _merged(old: dict[Any, Any], new: dict[Any, Any], scrub: Callable[[str], str]) -> dict[Any, Any]:
    """An object under two keys is refilled for only one of them, as they may since have parted."""
    unused = {id(item) for item in old.values()}
    merged = {}
    for key, item in new.items():
        built = old.get(key)
        merged[key] = refilled(built, item, scrub) if id(built) in unused or isinstance(built, str) else item
        unused.discard(id(built))
    return merged
