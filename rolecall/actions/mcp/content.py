"""An MCP tool's result as a model reads it: text, pictures and PDFs."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from mcp import types

from rolecall.attachments import MEDIA_TYPES, PDF, data_url, media_type_of
from rolecall.messages import Message
from rolecall.values import json_text

# A long run of letters in both cases and digits, or a data URL.
_ENCODED = re.compile(r"(?:(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.{1000})|data:[^,]*;base64,)([A-Za-z0-9+/]+=*)")


@dataclass
class Content:
    """`images` and `files` are data URLs."""

    text: str = ""
    images: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def as_result(self) -> str | Message:
        if not (self.images or self.files):
            return self.text
        return Message(self.text, images=self.images, files=self.files or None)


def content_of(result: types.CallToolResult) -> Content:
    content, lines, blobs = Content(), [], []
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                lines.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=text)):
                lines.append(f"[{uri}]\n{text}")
            case types.ResourceLink(uri=uri, name=name, description=description):
                lines.append(f"[{name}: {uri}] {description or ''}".strip())
            case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
                blobs.append(resource.blob)
                lines.append(
                    _attach(content, resource.blob, resource.mime_type, resource.uri, result.is_error)
                )
            case types.ImageContent() | types.AudioContent():
                blobs.append(block.data)
                lines.append(_attach(content, block.data, block.mime_type, "", result.is_error))
            case _:
                lines.append(f"[{block.type}, not shown]")
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text]
    if result.structured_content is not None and not _is_repeated(result.structured_content, texts):
        lines.append(json_text(_without_bytes(result.structured_content, blobs)))
    content.text = "\n".join(filter(None, lines))
    return content


def _attach(content: Content, encoded: str, media_type: str | None, uri: str, is_error: bool) -> str:
    """Add a picture or a PDF to the content. Returns the line that stands for these bytes in the text."""
    kind = (media_type or "").partition(";")[0].strip().lower().replace("image/jpg", "image/jpeg")
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        return f"[{uri or kind}, not shown: its base64 is damaged]"
    kind = media_type_of(data) or kind  # a model's server refuses a picture under the wrong type
    about = f"{uri or kind}, {len(data)} bytes"
    if is_error or not data or kind not in MEDIA_TYPES:  # An error is only text.
        return f"[{about}, not shown]"
    if kind == PDF:
        name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(uri).path).rpartition("/")[2])
        content.files.append(data_url(kind, data, name))
    else:
        content.images.append(data_url(kind, data))
    return f"[{about}]"


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Whether the text blocks hold the same data, which the protocol advises and does not require.

    Servers wrap a value that is not an object under one key, and may give each item of a list a block.
    """
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        values += structured.values()
    return bool(texts) and any(
        any(_says(text, value) for text in texts)
        or (isinstance(value, list) and len(value) == len(texts) and all(map(_says, texts, value)))
        for value in values
    )


def _says(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _without_bytes(value: Any, blobs: Collection[str]) -> Any:
    """Some servers repeat a picture's base64 in their structured content."""
    if isinstance(value, dict):
        return {key: _without_bytes(item, blobs) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_bytes(item, blobs) for item in value]
    if isinstance(value, str) and value and (value in blobs or _ENCODED.fullmatch(value)):
        return f"[{len(value.rpartition(',')[2].rstrip('=')) * 3 // 4} bytes]"
    return value
