"""Any Python value as a model reads it: a text, and the pictures and PDFs that were in it."""

from __future__ import annotations

import dataclasses
import io
import json
import math
import re
from collections import deque
from collections.abc import Callable, Hashable, ItemsView, KeysView, Mapping, ValuesView
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel

from rolecall.attachments import (
    data_url,
    is_pil_image,
    is_text,
    label_of,
    media_type_of,
    pil_bytes,
    with_text_files,
)
from rolecall.tables import table_data

_SCALARS = frozenset({str, int, float, bool, type(None)})
_COLLECTIONS = (list, tuple, set, frozenset, deque, KeysView, ValuesView, ItemsView)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_MOST_FOUND = 20  # pictures and PDFs among a value's bytes, as a table may have one in every row


class HasAttachments:
    """The base of Message."""

    def __text_and_attachments__(self) -> tuple[str, tuple[str, ...]]:
        raise NotImplementedError


class Shown(NamedTuple):
    """`attachments` are the URLs of pictures and PDFs."""

    text: str
    attachments: tuple[str, ...] = ()


def json_text(value: Any) -> str:
    """A value as a model or a person reads it: text as it is, anything else as JSON."""
    return value if isinstance(value, str) else shown(value).text


def raw_json_text(value: Any) -> str:
    """The same, with bytes and tables as pydantic writes them. Stored keys and digests are made from this."""
    if isinstance(value, str):
        return value
    from pydantic_core import to_json

    try:
        return to_json(value, fallback=str).decode()
    except ValueError:  # bytes that are not UTF-8, a value that contains itself
        return repr(value)


def json_line(value: Any) -> str:
    """Strict JSON in ASCII, for any value. Bytes are described, and what JSON lacks is given as its text."""
    return json.dumps(_for_json(described(value, []), frozenset()), separators=(",", ":"))


def _for_json(value: Any, around: frozenset[int]) -> Any:
    from pydantic_core import to_jsonable_python

    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or type(value) in _SCALARS:
        return value
    if id(value) in around:
        return "…"
    around |= {id(value)}
    if isinstance(value, Mapping):
        return {json_text(key): _for_json(item, around) for key, item in value.items()}
    if isinstance(value, _COLLECTIONS):
        return [_for_json(item, around) for item in value]
    try:
        return _for_json(to_jsonable_python(value, fallback=str), around)
    except ValueError:  # half of a surrogate pair, or a model that contains itself
        return _for_json(record_fields(value), around) if is_record(value) else str(value)


def shown(value: Any) -> Shown:
    if isinstance(value, HasAttachments):
        text, urls = value.__text_and_attachments__()
        media = tuple(url for url in urls if not is_text(url))
        return Shown(with_text_files(text, urls) or "\n".join(map(label_of, media)), media)
    found: list[str] = []
    data = described(value, found)
    if type(data) is str and not isinstance(value, str):  # like any other value, it is given as JSON
        return Shown(json.dumps(data, ensure_ascii=False))
    return Shown(str(data) if isinstance(data, _Label) else raw_json_text(data), tuple(found))


def value_data(value: Any) -> dict[str, Any]:
    """A tool's result as event data. What the model gets is beside the value, which may not be storable."""
    if isinstance(value, str):
        return {"value": value}
    text, attachments = shown(value)
    return {"value": value, "text": text} | ({"attachments": list(attachments)} if attachments else {})


class _Label(str):
    """Stands for bytes."""


def described(value: Any, found: list[str]) -> Any:
    """`plain_data`, with words in place of bytes. The pictures and PDFs among them are added to `found`."""

    def describe(item: bytes | HasAttachments) -> Any:
        if isinstance(item, bytes):
            return _describe_bytes(item, found)
        text, urls = item.__text_and_attachments__()
        found.extend(url for url in urls if not is_text(url))
        if not urls:
            return item
        labels = [label_of(url) for url in urls if not is_text(url)]
        return {"content": with_text_files(text, urls), "attachments": labels}

    return plain_data(value, describe)


def _describe_bytes(data: bytes, found: list[str]) -> str:
    kind = media_type_of(data)
    if kind and len(found) < _MOST_FOUND:
        found.append(data_url(kind, data))
        return _Label(label_of(found[-1]))
    with suppress(UnicodeDecodeError):
        if not kind and not _CONTROL.search(text := data.decode()):
            return text
    return _Label(f"[{kind or 'binary data'}, {len(data):,} bytes, not shown]")


def _unchanged(item: Any) -> Any:
    return item


def plain_data(value: Any, leaf: Callable[[Any], Any] = _unchanged) -> Any:
    """The value with its tables as lists and dicts, and its PIL images and buffers as bytes.

    `leaf` may replace each `bytes` and each Message. A value with none of these is returned as it is.
    """
    try:
        return _plain(value, leaf)
    except RecursionError:  # it contains itself
        return value


def _plain(value: Any, leaf: Callable[[Any], Any]) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, bytes | HasAttachments):
        return leaf(value)
    if is_record(value):
        return _plain_record(value, leaf)
    if isinstance(value, Mapping):
        pairs = [(_plain_key(key), _plain(item, leaf)) for key, item in value.items()]
        is_same = isinstance(value, dict) and all(
            new[0] is old[0] and new[1] is old[1] for new, old in zip(pairs, value.items(), strict=True)
        )
        return value if is_same else dict(pairs)
    if isinstance(value, _COLLECTIONS):
        items = [_plain(item, leaf) for item in value]
        is_json = isinstance(value, list | tuple | set | frozenset)
        return value if is_json and all(new is old for new, old in zip(items, value, strict=True)) else items
    data = _converted(value)
    return value if data is value else _plain(data, leaf)


def _plain_key(key: Any) -> Any:
    plain = key if isinstance(key, bytes) else _plain(key, _unchanged)
    return plain if isinstance(plain, Hashable) else key


def _converted(value: Any) -> Any:
    """The tool has had its effect by now, so a value that cannot be read is shown by its own text."""
    with suppress(Exception):
        if isinstance(value, bytearray | memoryview):
            return bytes(value)
        if isinstance(value, io.BytesIO | io.StringIO):
            return value.getvalue()
        return pil_bytes(value) if is_pil_image(value) else table_data(value)
    return value


def is_record(value: Any) -> bool:
    """Whether it is an instance of a pydantic model or a dataclass."""
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def record_fields(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return vars(record) | (record.model_extra or {})
    return {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}


def _plain_record(record: Any, leaf: Callable[[Any], Any]) -> Any:
    """A model is taken apart only if it must be, and then by its own rules, which may leave fields out."""
    from pydantic import TypeAdapter

    fields = record_fields(record)
    if _plain(fields, lambda _: None) is fields:  # it holds no bytes, Message or table
        return record
    try:
        dumped = TypeAdapter(Any).dump_python(record, by_alias=True, warnings=False)
    except ValueError:
        return record
    for name in fields.keys() & dumped.keys() if isinstance(dumped, dict) else ():
        items = fields[name] if isinstance(fields[name], list | tuple) else [fields[name]]
        if any(isinstance(item, HasAttachments) for item in items):  # its dump would spell them out
            dumped[name] = fields[name]
    plain = _plain(dumped, leaf)
    return record if plain is dumped else plain
