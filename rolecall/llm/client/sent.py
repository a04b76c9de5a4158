"""What a provider really sent, recorded in few bytes: all that the prompt in the journal does not tell."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from zlib import crc32

from rolecall.errors import ModelError
from rolecall.journal.events import Data
from rolecall.redaction import BLANK, is_key_name

# A failed call's result is made from its error alone, so the record travels as an attribute of that.
_ON_ERROR = "__rolecall_sent__"
_SECRET_NAME = re.compile(r"(authorization|token|secret|password|^key)$", re.IGNORECASE)
_sent: ContextVar[Data | None] = ContextVar("rolecall_sent", default=None)


@contextmanager
def recording_sent() -> Iterator[Data]:
    """Gives a dict that comes to describe the last request which a provider sends in this block."""
    sent: Data = {}
    token = _sent.set(sent)
    try:
        yield sent
    except ModelError as error:
        if sent:
            vars(error)[_ON_ERROR] = json.dumps(sent, ensure_ascii=False, separators=(",", ":"))
        raise
    finally:
        _sent.reset(token)


def note_sent(api: str, address: str, settings: Data, flags: frozenset[str], body: bytes) -> None:
    """`settings` is the body without the prompt and the tools. `flags` name the changes made to the history."""
    sent = _sent.get()
    if sent is not None:
        sent.clear()
        sent.update(api=api, address=address, settings=_without_keys(settings), crc32=crc32(body))
        if flags:
            sent["flags"] = sorted(flags)


def take_sent(result: Data) -> tuple[Data | None, Data]:
    """The record in the data of a `model_result`, whether the call failed or not, and the rest of that data."""
    rest, attributes = dict(result), dict(result.get("attributes", {}))
    if _ON_ERROR in attributes:
        return json.loads(attributes.pop(_ON_ERROR)), rest | {"attributes": attributes}
    return rest.pop("wire", None), rest


def _without_keys(value: Any, name: object = "") -> Any:
    """`extra_body` may hold a key for a gateway or for a server's own tool."""
    if isinstance(value, dict):
        return {key: _without_keys(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_keys(item, name) for item in value]
    is_secret = isinstance(value, str) and (is_key_name(name) or _SECRET_NAME.search(str(name)))
    return BLANK if is_secret else value
