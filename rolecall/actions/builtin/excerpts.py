"""Cutting text down to what a prompt can hold, and saying so."""

from __future__ import annotations

from rolecall.errors import ToolError


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit} more characters]"


def page(text: str, offset: int, limit: int) -> str:
    """For a tool with an `offset` parameter: `limit` characters from there, and how to get the next ones.

    Raises `ToolError` if the offset is outside the text.
    """
    if offset < 0 or (offset and offset >= len(text)):
        raise ToolError(f"offset {offset} is outside the text, which has {len(text)} characters.")
    end = offset + limit
    rest = f"\n[{len(text) - end} more characters. To go on, call again with offset={end}.]"
    return text[offset:end] + (rest if end < len(text) else "")
