"""Checks what a request to the viewer holds. Each function raises a `ConfigError` that names the fault."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from rolecall.errors import ConfigError
from rolecall.limits import Limits
from rolecall.viewer.carriers import Fork
from rolecall.viewer.search import Filters


def json_object(body: bytes) -> dict[str, Any]:
    try:
        sent = json.loads(body)
    except (ValueError, RecursionError):
        sent = None
    if not isinstance(sent, dict):
        raise ConfigError("The request's body must be a JSON object.")
    return sent


def whole_number(query: Mapping[str, str], name: str, default: int) -> int:
    text = query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise ConfigError(f"{name} must be a whole number, from 0 to 999999999.")
    return int(text)


def filters_in(query: Mapping[str, str]) -> Filters:
    within = whole_number(query, "within", 0)
    return Filters(query.get("status", ""), query.get("target", ""), within, query.get("leave_out", ""))


def limits_in(sent: dict[str, Any]) -> Limits | None:
    """The limits that a resume is to raise."""
    try:
        limits = Limits.model_validate(sent.get("limits", {}))
    except ValidationError as error:
        faults = (f"{' '.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise ConfigError(f"These limits cannot be used. {'. '.join(faults)}.") from None
    for name, value in limits.model_dump(exclude_unset=True).items():
        if value is None:
            raise ConfigError(f"{name} needs a number.")
    return limits if limits.model_fields_set else None


def fork_in(sent: dict[str, Any]) -> Fork:
    at, message, result = sent.get("at"), sent.get("message"), sent.get("result")
    if type(at) is not int or at < 0:
        raise ConfigError('A fork needs "at", the number of the last event to share.')
    edits = [edit for edit in (message, result) if edit is not None]
    if len(edits) > 1 or not all(isinstance(edit, str) for edit in edits):
        raise ConfigError('A fork takes a text as "message" or as "result", and not both.')
    return Fork(at, message, result)
