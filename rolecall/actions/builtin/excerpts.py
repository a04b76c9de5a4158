"""Cutting text down to what a prompt can hold, and saying so."""

from __future__ import annotations

from rolecall.errors import ConfigError, ToolError


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit} more characters]"


def page(text: str, offset: int, limit: int) -> str:
    """Return `limit` characters of a text from `offset`, with a note that tells a model how to get the rest.

    It is for a tool that has an `offset` parameter. Raises `ToolError` if the offset is outside the text.
    """
    if limit < 1:
        raise ConfigError(f"A page's limit is 1 or more characters, not {limit}.")
    if offset < 0 or (offset and offset >= len(text)):
        raise ToolError(f"offset {offset} is outside the text, which has {len(text)} characters.")
    end = offset + limit
    rest = f"\n[{len(text) - end} more characters. To go on, call again with offset={end}.]"
    return text[offset:end] + (rest if end < len(text) else "")
