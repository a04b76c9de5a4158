"""The order of a reply's blocks, for the APIs that want their reasoning back in its place.

A layout is stored in the reply's echo. It holds reasoning whole, but of text only the length and of a call
only the id. Those are taken from the history, so that what a hook took out of a reply does not come back.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from rolecall.llm.client.history import Call, Entry, text_in
from rolecall.llm.client.values import whole_characters

Slot = dict[str, Any]


def kept_slot(block: dict[str, Any]) -> Slot:
    return {"fields": block}


def text_slot(text: str, fields: dict[str, Any]) -> Slot:
    return {"length": len(whole_characters(text)), "fields": fields}


def call_slot(call_id: str, fields: dict[str, Any]) -> Slot:
    return {"call": call_id, "fields": fields}


class Block(NamedTuple):
    """`value` is a text or a call, with its `fields`. Without a value, `fields` is the whole block."""

    value: str | Call | None
    fields: dict[str, Any]


def blocks_of(reply: Entry) -> Iterator[Block | None]:
    """A reply's blocks, in order. None stands for a text or a call that the history no longer has."""
    slots: list[Slot] = list(reply.echo.get("layout", ()))
    text, calls = text_in(reply.content), list(reply.calls)
    if text and not any("length" in slot for slot in slots):
        first_call = next((at for at, slot in enumerate(slots) if "call" in slot), len(slots))
        slots.insert(first_call, text_slot(text, {}))
    pieces = iter(_split(text, [slot["length"] for slot in slots if "length" in slot]))
    for slot in slots:
        if "length" in slot:
            piece = next(pieces)
            yield Block(piece, slot["fields"]) if piece.strip() else None
        elif "call" not in slot:
            yield Block(None, slot["fields"])
        elif call := next((call for call in calls if call.given_id == slot["call"]), None):
            calls.remove(call)
            yield Block(call, slot["fields"])
        else:
            yield None
    yield from (Block(call, {}) for call in calls)


def _split(text: str, lengths: list[int]) -> list[str]:
    """The text in its original pieces. One that has been edited goes whole in the last place."""
    if sum(lengths) != len(text):
        return [""] * (len(lengths) - 1) + [text]
    pieces = []
    for length in lengths:
        pieces.append(text[:length])
        text = text[length:]
    return pieces
