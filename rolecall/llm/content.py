"""What a chat message holds: a text, or a list of parts with pictures and PDFs among them."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from rolecall.attachments import bytes_in, file_name, is_picture, is_text
from rolecall.model_types import ChatMessage
from rolecall.text import estimate_tokens

Part = dict[str, Any]
Content = str | list[Part]

_OBSERVATION_LABELS = ("Observation", "观察")
_REFUSED = "[{}: not shown, because your server refused it]"
_IMAGE_TOKENS = 1000
_PAGE_TOKENS = 2000  # servers give a model both the text of a page and a picture of it
_PAGE = re.compile(rb"/Type\s*/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)
_LONGEST_STREAM = 1_000_000  # bytes


def content_of(text: str, urls: Iterable[str]) -> Content:
    """A text with the pictures and PDFs among these attachments."""
    parts = [_part(url) for url in urls if not is_text(url)]
    return [{"type": "text", "text": text}, *parts] if parts else text


def _part(url: str) -> Part:
    if is_picture(url):
        return {"type": "image_url", "image_url": {"url": url}}
    # The name has a field of its own, and a server may not expect it in the URL.
    data = "data:application/pdf;base64," + url.partition(",")[2]
    return {"type": "file", "file": {"filename": file_name(url) or "document.pdf", "file_data": data}}


def joined(contents: Iterable[Content], gap: str = "") -> Content:
    """One after the other. Texts that meet become one."""
    parts: list[Part] = []
    for content in contents:
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if parts and "text" in parts[-1] and "text" in part:
                parts[-1] = {**parts[-1], "text": parts[-1]["text"] + gap + part["text"]}
            else:
                parts.append(part)
    return parts[0]["text"] if len(parts) == 1 and "text" in parts[0] else parts


def attachments_in(message: ChatMessage) -> list[Part]:
    content = message.get("content")
    return [part for part in content if "text" not in part] if isinstance(content, list) else []


def is_observation(message: ChatMessage) -> bool:
    """Whether it gives a tool's result. In the text protocol, that is a user message with a label."""
    role = message["role"]
    return bool(role == "tool" or (role == "user" and text_of(message).startswith(_OBSERVATION_LABELS)))


def without_parts(message: ChatMessage, parts: list[Part], mark: str) -> ChatMessage:
    """With the `mark` in place of each of these pictures and PDFs. Its `{}` takes the part's name."""
    if not parts:
        return message
    pieces = (mark.format(name_of_part(part)) if part in parts else [part] for part in message["content"])
    return {**message, "content": joined(pieces, "\n")}


def without_tool_media(messages: list[ChatMessage], task_at: int, urls: Iterable[str]) -> list[ChatMessage]:
    """With words in place of the attachments of tools' results, and of those with these URLs in any message."""
    from_tools, kept = [_part(url) for url in urls], []
    for index, message in enumerate(messages):
        is_result = index != task_at and is_observation(message)
        refused = [part for part in attachments_in(message) if is_result or part in from_tools]
        kept.append(without_parts(message, refused, _REFUSED))
    return kept


def name_of_part(part: Part) -> str:
    return str(part["file"].get("filename", "file")) if "file" in part else "image"


def text_of(message: ChatMessage) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] if "text" in part else f"[{name_of_part(part)}]" for part in content)


def tokens_of(message: ChatMessage) -> int:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    calls = "".join(function["name"] + function["arguments"] for function in functions)
    return 4 + estimate_tokens(text_of(message) + calls) + sum(map(tokens_of_part, attachments_in(message)))


def tokens_of_part(part: Part) -> int:
    """An estimate for a picture or a PDF. The length of its Base64 says next to nothing."""
    if "file" not in part:
        return _IMAGE_TOKENS
    try:
        pdf = bytes_in(part["file"].get("file_data", ""))
    except ValueError:  # a hook's own part, which may name a file on the server
        pdf = b""
    return _PAGE_TOKENS * max(sum(len(_PAGE.findall(objects)) for objects in _objects(pdf)), 1)


def _objects(pdf: bytes) -> Iterator[bytes]:
    """The file, and then each of its compressed lists of objects, where most PDFs keep their pages."""
    yield pdf
    for found in _OBJECT_STREAM.finditer(pdf):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(
                pdf[found.end() : found.end() + _LONGEST_STREAM], _LONGEST_STREAM
            )
