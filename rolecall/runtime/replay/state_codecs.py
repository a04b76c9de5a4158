"""How fields and records are written, with the set-up and the messages that they refer to."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from pydantic import BaseModel

from rolecall.bases import Setup
from rolecall.errors import JournalError
from rolecall.journal.codec import Codec, Unstorable
from rolecall.messages import Message
from rolecall.runtime.state import Lost, Stateful


class FieldCodec(Codec):
    """Set-up inside a field (a list of roles, say) is stored as a reference into the built target.

    Once the codec is `sealed`, other set-up is new, and is stored as a way to find or make it again.
    `keep` gives the label of a role that was made in mid-run, and `find` the role for such a label.
    """

    def __init__(
        self, codec: Codec, keep: Callable[[object], str | None], find: Callable[[str], object | None]
    ) -> None:
        super().__init__(codec.secrets)
        self.by_label: dict[str, Any] = {}
        self.sealed = False
        self.modules: set[str] = set()  # those with the target's own code
        self._keep, self._find = keep, find
        self._labels: dict[int, str] = {}
        self._namesakes: Counter[str] = Counter()
        self._is_lenient = False

    def label_of(self, value: object) -> str | None:
        return self._labels.get(id(value))

    def encode_setup(self, value: Any) -> Any:
        if id(value) not in self._labels:
            if label := self._keep(value):
                return {"$": "setup", "v": label}
            if self.sealed:
                return self._encode_new(value)
            name = f"{type(value).__name__}:{getattr(value, 'name', None) or getattr(value, '__name__', '')}"
            label = name + "'" * self._namesakes[name]
            self._namesakes[name] += 1
            self._labels[id(value)], self.by_label[label] = label, value
        return {"$": "setup", "v": self._labels[id(value)]}

    def _encode_new(self, value: Any) -> Any:
        if isinstance(value, type):
            return {"$": "class", "v": self.label_class(value)}
        if isinstance(value, MethodType) and isinstance(value.__self__, Stateful):
            return {"$": "method", "v": [self.encode(value.__self__), value.__name__]}
        if isinstance(value, FunctionType) and self._function(value.__module__, value.__name__) is value:
            return {"$": "function", "v": [value.__module__, value.__name__]}
        if isinstance(value, BaseModel) and not isinstance(value, Stateful):  # an Action
            declared = type(value).model_fields
            fields = {name: v for name, v in vars(value).items() if name in declared}
            fields = {name: v for name, v in fields.items() if not _is_default(v, declared[name].default)}
            fields |= value.__pydantic_extra__ or {}
            return {"$": "record", "type": self.label_class(type(value)), "v": self.encode(fields)}
        raise Unstorable(f"a {type(value).__qualname__} made during the run")

    def _function(self, module: str, name: str) -> object | None:
        """A journal may name only a `@tool`, or a function beside the target's own code."""
        found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if isinstance(found, Setup):
            return getattr(found, "function", None)
        return found if isinstance(found, FunctionType) and module in self.modules else None

    def encode_leniently(self, value: Any) -> Any:
        """What cannot be stored reads back as `Lost`."""
        try:
            return self.encode(value)
        except (Unstorable, RecursionError):
            if type(value) in (list, tuple):
                return [self.encode_leniently(item) for item in value]
            if type(value) is dict and all(type(key) is str and key != "$" for key in value):
                return {key: self.encode_leniently(item) for key, item in value.items()}
            return {"$": "lost", "v": type(value).__name__}

    def decode_leniently(self, value: Any) -> Any:
        was_lenient, self._is_lenient = self._is_lenient, True
        try:
            return self.decode(value)
        finally:
            self._is_lenient = was_lenient

    def decode_tagged(self, tag: str, body: Any, whole: dict[str, Any]) -> Any:
        found: object
        match tag:
            case "setup":
                found = self.by_label[body] if body in self.by_label else self._find(body)
            case "class":
                found = self.find_class(body, object)
            case "method":
                found = getattr(body[0], body[1], None) if isinstance(body[0], Stateful) else None
                found = getattr(found, "function", found)  # of a `@tool` method
            case "function":
                found = self._function(*body)
            case "lost":
                return Lost()
            case _:
                return super().decode_tagged(tag, body, whole)
        if found is None and not self._is_lenient:
            raise JournalError(f"The stored state refers to {body}, which this target does not have.")
        return Lost() if found is None else found

    def missing_class(self, label: str, stand_in: Any) -> Any:
        raise JournalError(f"The stored state holds a {label}. Import or define that class before resuming.")


def _is_default(value: object, default: object) -> bool:
    """pydantic copies a default, so set-up such as a stand-in for a model is known by its type."""
    return value is default or (isinstance(value, Setup) and type(value) is type(default))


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
