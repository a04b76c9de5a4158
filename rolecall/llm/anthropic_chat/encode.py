"""Writes one turn of a history as a message of the Messages API, and an output type as its format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rolecall.llm.client.history import Call, Content, Entry, parts_of
from rolecall.llm.client.layout import blocks_of

Block = dict[str, Any]


def messages_of(turn: Sequence[Entry]) -> list[dict[str, Any]]:
    if turn[0].role == "system":  # it is a parameter here
        return []
    blocks = [block for entry in turn for block in _blocks(entry)]
    role = "assistant" if turn[0].role == "assistant" else "user"
    return [{"role": role, "content": blocks or [{"type": "text", "text": "(empty)"}]}]


def _blocks(entry: Entry) -> Iterator[Block]:
    if entry.role == "user":
        yield from _content(entry.content)
    elif entry.role == "tool":
        content = _content(entry.content)
        yield {"type": "tool_result", "tool_use_id": entry.call_id} | (
            {"content": content} if content else {}
        )
    else:
        for value, fields in filter(None, blocks_of(entry)):
            if isinstance(value, Call):
                yield {"type": "tool_use", "id": value.id, "name": value.name, "input": value.arguments}
            else:
                yield fields if value is None else {"type": "text", "text": value}


def _content(content: Content) -> list[Block]:
    """The API refuses a text block that is blank."""
    return [_part(part) for part in parts_of(content) if part.get("type") != "text" or part["text"].strip()]


def _part(part: dict[str, Any]) -> Block:
    if part.get("type") == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"])}
    if part.get("type") == "file" and "file_data" in (file := part["file"]):
        title = {"title": file["filename"]} if file.get("filename") else {}
        return {"type": "document", "source": _source(file["file_data"]), **title}
    return part


def _source(url: str) -> dict[str, str]:
    if head := re.match(r"data:([^;,]*)[^,]*;base64,", url):
        return {"type": "base64", "media_type": head[1].lower(), "data": url[head.end() :]}
    return {"type": "url", "url": url}


def output_format(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The format that makes the server enforce a schema. None leaves the schema to the prompt."""
    from anthropic import transform_schema

    try:
        return None if _is_open(schema) else {"type": "json_schema", "schema": transform_schema(schema)}
    except ValueError:  # a field of any type
        return None


def _is_open(schema: Any) -> bool:
    """Whether it has a dict with free keys, or a tuple. Enforced, the dict could only be empty."""
    if isinstance(schema, list):
        return any(map(_is_open, schema))
    if not isinstance(schema, dict):
        return False
    is_dict = schema.get("type") == "object" and schema.get(
        "additionalProperties", "properties" not in schema
    )
    return bool(is_dict) or "prefixItems" in schema or any(map(_is_open, schema.values()))
