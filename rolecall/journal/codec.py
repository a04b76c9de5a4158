"""Python values to JSON and back, with their types.

A value that JSON lacks becomes `{"$": tag, ...}`. Reading never imports or calls what a journal names:
a class is looked up among those already loaded, and only a model, dataclass, enum or named tuple is built.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime as dt
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePath
from random import Random
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from pydantic import BaseModel, ConfigDict, SecretBytes, SecretStr

from rolecall.bases import Setup
from rolecall.errors import JournalError, describe
from rolecall.journal.class_names import loaded_class, stored_name
from rolecall.journal.events import Event
from rolecall.messages import Message
from rolecall.redaction import Secrets
from rolecall.text import without_passwords
from rolecall.values import json_text, plain_data

_AS_TEXT: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (lambda v: base64.b64encode(v).decode(), base64.b64decode),
    bytearray: (lambda v: base64.b64encode(v).decode(), lambda v: bytearray(base64.b64decode(v))),
    dt.datetime: (dt.datetime.isoformat, dt.datetime.fromisoformat),
    dt.date: (dt.date.isoformat, dt.date.fromisoformat),
    dt.time: (dt.time.isoformat, dt.time.fromisoformat),
    dt.timedelta: (lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    range: (lambda v: [v.start, v.stop, v.step], lambda v: range(*v)),
    Decimal: (str, Decimal),
    Fraction: (str, Fraction),
    complex: (str, complex),
    UUID: (str, UUID),
}
_NESTED = (list, dict)
_ONLY_TEXT = frozenset({str})
_COLLECTIONS = (tuple, set, frozenset)
_MAPPINGS = (dict, Counter, OrderedDict)
_RESIZABLE = frozenset({*_MAPPINGS, defaultdict, set, deque})
_READERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: read for kind, (_, read) in _AS_TEXT.items()},
    **{kind.__name__: kind for kind in (*_COLLECTIONS, dict, OrderedDict)},
    "Counter": lambda pairs: Counter(dict(pairs)),
    "namespace": lambda fields: SimpleNamespace(**fields),
    "Path": Path,
    "message": lambda fields: Message(**fields),
}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str, bool, Counter, deque)}
_SETUP = (Setup, type, FunctionType, MethodType, BuiltinFunctionType, SecretStr, SecretBytes)
_MESSAGE_DEFAULTS = {name: field.default for name, field in Message.model_fields.items()}


class Unstorable(JournalError):
    """A value has no JSON form."""


class Stored(BaseModel):
    """The fields of a stored model or dataclass whose class is not loaded in this process."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    _label: str = ""


def is_setup(value: Any) -> bool:
    """Whether a value is part of how a target is built (a role, model, function, key), and not its state."""
    return isinstance(value, _SETUP)


class Codec:
    """Encodes one run's values. Text in `secrets` is blanked wherever it appears."""

    def __init__(self, secrets: Secrets | None = None) -> None:
        self.secrets = Secrets() if secrets is None else secrets
        self.scrub = self.secrets.scrub
        self.messages: dict[str, Message] = {}
        self._classes: dict[str, type | None] = {}

    def encode_event(self, event: Event) -> Event:
        """`state` is JSON already."""
        data = {}
        for name, value in event.data.items():
            try:
                data[name] = value if name == "state" else self.encode(value)
            except (Unstorable, RecursionError):
                if isinstance(value, Message):
                    data[name] = self.encode(value.model_copy(update={"instruct_content": None}))
                elif name == "args":
                    data[name] = self.encode_event(event._replace(kind="note", data=value)).data
                else:
                    data[name] = self._encode_stand_in(value)
        if event.kind == "message":
            self.messages[event.message.id] = event.message
        return event._replace(data=data)

    def _encode_stand_in(self, value: Any) -> Any:
        """For a value with no JSON form: a table's values, a picture's bytes, or else its text."""
        with suppress(Unstorable, RecursionError):
            if not isinstance(data := plain_data(value), str):
                return self.encode(data)
        return self.encode(json_text(value))

    def decode_event(self, event: Event) -> Event:
        data = event.data.copy()
        for name, value in data.items():
            if type(value) in _NESTED and name != "state":
                data[name] = self.decode(value)
        if event.kind == "message":
            self.messages[data["message"].id] = data["message"]
        return Event(event.seq, event.kind, event.time, event.role, event.key, data)

    def encode(self, value: Any) -> Any:
        kind, encode = type(value), self.encode
        if kind is str:
            return self.scrub(value)
        if value is None or kind is int or kind is float or kind is bool:
            return value
        if kind is list:
            return [encode(item) for item in value]
        if kind in _RESIZABLE:
            value = value.copy()  # in one step, since a blocking tool may be changing it in its thread
        if kind is dict and "$" not in value and set(map(type, value)) <= _ONLY_TEXT:
            return {self.scrub(key): encode(item) for key, item in value.items()}
        if kind is Message:
            return self.encode_message(value)
        if kind is dt.datetime and isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
            return {"$": "datetime", "v": value.isoformat(), "zone": value.tzinfo.key}
        if kind in _AS_TEXT:
            return {"$": kind.__name__, "v": _AS_TEXT[kind][0](value)}
        if kind in _COLLECTIONS:
            items = [encode(item) for item in value]
            return {"$": kind.__name__, "v": items if kind is tuple else sorted(items, key=repr)}
        if kind in _MAPPINGS or kind is defaultdict:
            pairs = {"$": kind.__name__, "v": [[encode(key), encode(item)] for key, item in value.items()]}
            if kind is not defaultdict:
                return pairs
            make = value.default_factory
            return {**pairs, "factory": make.__name__ if make in _FACTORIES.values() else encode(make)}
        if kind is deque:
            return {"$": "deque", "v": [encode(item) for item in value], "maxlen": value.maxlen}
        if kind is Random:
            return {"$": "Random", "v": encode(value.getstate())}
        if kind is SimpleNamespace:
            return {"$": "namespace", "v": encode(vars(value))}
        if isinstance(value, PurePath):
            return {"$": "Path", "v": self.scrub(str(value))}
        if is_setup(value):
            return self.encode_setup(value)
        if isinstance(value, Enum):
            return {"$": "enum", "type": self.label_class(kind), "v": encode(value.value)}
        if kind.__module__ == "pydantic.networks" and isinstance(value, pydantic.AnyUrl):
            return {"$": "url", "type": self.label_class(kind), "v": encode(str(value))}
        return self._encode_record(value)

    def _encode_record(self, value: Any) -> Any:
        kind, unset = type(value), []
        if isinstance(value, BaseModel):
            names = [name for name, field in kind.model_fields.items() if not field.exclude]
            fields = {name: vars(value)[name] for name in names if name in vars(value)}
            unset = [name for name in fields if name not in value.model_fields_set]
            fields.update(value.__pydantic_extra__ or {})
        elif dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
            fields.update({name: v for name, v in getattr(value, "__dict__", {}).items() if name[0] != "_"})
        elif isinstance(value, tuple) and hasattr(kind, "_fields"):
            fields = dict(zip(kind._fields, value, strict=True))
        else:
            raise Unstorable(f"a {kind.__qualname__}")
        label = value._label if isinstance(value, Stored) else self.label_class(kind)
        record: dict[str, Any] = {"$": "record", "type": label, "v": self.encode(fields)}
        if (
            isinstance(value, BaseModel)
            and kind.__pydantic_post_init__
            and not _has_unstored_state(value, fields)
        ):
            record["complete"] = True
        return {**record, "unset": unset} if unset else record

    def label_class(self, cls: type) -> str:
        """A class that the running code uses is the one to read back, of several with its name."""
        label = stored_name(cls)
        self._classes[label] = cls
        return label

    @staticmethod
    def encode_error(error: BaseException, secrets: Secrets | None = None) -> dict[str, Any]:
        """With `secrets`, it is an error of the user's code, whose texts may quote a password."""

        def shown(value: Any) -> Any:
            if secrets is None or not isinstance(value, str):
                return value
            return secrets.scrub_error(without_passwords(value))

        kind = type(error)
        plain = {name: shown(v) for name, v in vars(error).items() if isinstance(v, str | int | float)}
        label = getattr(kind, "_stands_for", None) or stored_name(kind)
        return {
            "raised": label,
            "text": shown(str(error)),
            "attributes": plain,
            "error": shown(describe(error)),
        }

    def decode_error(self, data: dict[str, Any]) -> BaseException:
        """A recorded exception, which `except` clauses and `str` take for the original."""
        label, text = data["raised"], data["text"]
        name = label.rpartition(":")[2].rpartition(".")[2]
        body = {"__str__": lambda self: text, "__module__": __name__, "_stands_for": label}
        for base in (self.find_class(label, Exception) or Exception).__mro__:
            with suppress(TypeError):  # final, or built only by its own library
                cls: Any = type(name, (base,), body)
                error: BaseException = cls.__new__(cls)
                break
        error.args = (text,)
        vars(error).update(data["attributes"])
        return error

    def encode_message(self, message: Message) -> Any:
        changed = {name: v for name, v in message.__dict__.items() if v != _MESSAGE_DEFAULTS[name]}
        for name in changed.keys() & {"send_to", "cause_types", "images", "files"}:
            changed[name] = sorted(changed[name]) if name == "send_to" else list(changed[name])
        return {"$": "message", "v": self.encode(changed)}

    def encode_setup(self, value: Any) -> Any:
        raise Unstorable(f"a {type(value).__qualname__}")

    def decode(self, value: Any) -> Any:
        decode = self.decode
        if type(value) is list:
            return [decode(item) for item in value]
        if type(value) is not dict:
            return value
        if "$" not in value:
            return {key: decode(item) if type(item) in _NESTED else item for key, item in value.items()}
        return self.decode_tagged(value["$"], decode(value["v"]), value)

    def decode_tagged(self, tag: str, body: Any, whole: dict[str, Any]) -> Any:
        match tag:
            case "record":
                return self._decode_record(whole["type"], body, whole)
            case "enum":
                members: Any = self.find_class(whole["type"], Enum)
                with suppress(TypeError, ValueError):  # the class, or this member, is gone
                    return members(body)
                return self.missing_class(whole["type"], body)
            case "defaultdict":
                make = whole["factory"]
                return defaultdict(_FACTORIES[make] if isinstance(make, str) else self.decode(make), body)
            case "datetime" if "zone" in whole:
                moment = dt.datetime.fromisoformat(body)
                with suppress(KeyError):  # this machine lacks the zone, and the offset has to do
                    moment = moment.astimezone(ZoneInfo(whole["zone"]))
                return moment
            case "url":
                cls: Any = self.find_class(whole["type"], pydantic.AnyUrl)
                return (cls or str)(body)
            case "deque":
                return deque(body, whole["maxlen"])
            case "Random":
                random = Random()
                random.setstate(body)
                return random
        if tag in _READERS:
            return _READERS[tag](body)
        raise JournalError(f'The journal holds a value of an unknown kind, "{tag}". Upgrade rolecall.')

    def _decode_record(self, label: str, body: dict[str, Any], whole: dict[str, Any]) -> Any:
        cls: Any = self.find_class(label, object) or object
        if issubclass(cls, BaseModel):
            return self._decode_model(cls, body, whole)
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            with suppress(KeyError):
                return _named_tuple(cls, body)
            return self.missing_class(f"{label} with the fields {', '.join(body)}", _stand_in(label, body))
        if dataclasses.is_dataclass(cls):
            return _dataclass(cls, body)
        return self.missing_class(label, _stand_in(label, body))

    def _decode_model(self, cls: type[BaseModel], body: dict[str, Any], whole: dict[str, Any]) -> BaseModel:
        """`model_post_init` has had its effect on the fields. It runs only to make what was not stored."""
        given = body.keys() - whole.get("unset", ())
        if not cls.__pydantic_post_init__:
            return cls.model_construct(_fields_set=given, **body)
        if "complete" in whole:
            return _bare_model(cls, body, given)
        try:
            model = cls.model_construct(_fields_set=set(given), **body)
        except Exception:  # it does not take its own output
            return _bare_model(cls, self.decode(whole["v"]), given)
        with suppress(Unstorable, RecursionError):
            if self._encode_record(model)["v"] == whole["v"]:
                return model
        bare = _bare_model(cls, self.decode(whole["v"]), given)
        vars(model).update({name: value for name, value in vars(bare).items() if name in body})
        model.__pydantic_extra__, model.__pydantic_fields_set__ = bare.__pydantic_extra__, given
        return model

    def missing_class(self, label: str, stand_in: Any) -> Any:
        return stand_in

    def find_class(self, label: str, base: type) -> type | None:
        if label not in self._classes:
            self._classes[label] = loaded_class(label, base)
        return self._classes[label]


def _stand_in(label: str, body: dict[str, Any]) -> Stored:
    stand_in = Stored.model_construct(**body)
    stand_in._label = label
    return stand_in


def _named_tuple(cls: Any, body: dict[str, Any]) -> Any:
    """Its class may have changed since it was stored. Raises KeyError for a new field that has no default."""
    renamed = {new: body[old] for old, new in zip(body, cls._fields, strict=False) if old not in cls._fields}
    values = getattr(cls, "_field_defaults", {}) | renamed | body
    return tuple.__new__(cls, [values[name] for name in cls._fields])


def _dataclass(cls: Any, body: dict[str, Any]) -> Any:
    """Its `__init__` is not run. A field that the class has gained since it was stored gets its default."""
    values = body.copy()
    for field in dataclasses.fields(cls):
        if field.name not in body and field.default_factory is not dataclasses.MISSING:
            values[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            values.setdefault(field.name, field.default)
    instance = object.__new__(cls)
    for name, value in values.items():
        with suppress(AttributeError):  # the class has no place for a field that it has lost
            object.__setattr__(instance, name, value)
    return instance


def _has_unstored_state(model: BaseModel, stored: dict[str, Any]) -> bool:
    return bool(model.__pydantic_private__) or not vars(model).keys() <= stored.keys()


def _bare_model(cls: type[BaseModel], body: dict[str, Any], given: set[str]) -> BaseModel:
    """As `model_construct` would make it, but without `model_post_init`."""
    declared = cls.model_fields
    fields = {
        name: body[name]
        if name in body
        else field.get_default(call_default_factory=True, validated_data=body)
        for name, field in declared.items()
        if name in body or not field.is_required()
    }
    extra = {name: body[name] for name in body if name not in declared}
    state = {
        "__dict__": fields,
        "__pydantic_fields_set__": given,
        "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": {} if cls.__private_attributes__ else None,
    }
    model = cls.__new__(cls)
    model.__setstate__(state)
    return model
