"""Pictures, PDFs and text files as URLs, the form in which messages, prompts and the journal hold them.

A file is read once, when its URL is made, so that the journal has its content and not a path.
"""

from __future__ import annotations

import base64
import io
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes

from rolecall.decoding import decode, is_binary, is_known

PDF = "application/pdf"
_TEXT = "text/plain"
_PICTURE_URLS = ("https://", "http://", "data:image/")
# How each format that model servers take begins.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"(?:\xef\xbb\xbf)?\s{0,16}%PDF-",
}
MEDIA_TYPES = frozenset(_SIGNATURES)


def media_type_of(data: bytes) -> str | None:
    """The type of a picture or a PDF, and None for any other bytes."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def data_url(kind: str, data: bytes, name: str = "") -> str:
    return f"data:{kind}{_named(name)};base64,{base64.b64encode(data).decode()}"


def text_url(text: str, name: str) -> str:
    """Percent-encoded, since in Base64 the journal could not find and blank a key."""
    return f"data:{_TEXT};charset=utf-8{_named(name)},{quote(text, errors='replace')}"


def _named(name: str) -> str:
    return name and f";name={quote(name, safe='', errors='replace')}"


def is_picture(url: str) -> bool:
    return url.startswith(_PICTURE_URLS)


def is_text(url: str) -> bool:
    return url.startswith(f"data:{_TEXT};charset=utf-8")


def _header(url: str) -> tuple[str, dict[str, str]]:
    """A data URL's media type, and its parameters."""
    kind, *parameters = url[len("data:") : url.find(",")].split(";")
    pairs = (parameter.partition("=") for parameter in parameters)
    return kind.strip().lower(), {key.strip().lower(): unquote(value) for key, _, value in pairs}


def file_name(url: str) -> str:
    return _header(url)[1].get("name", "")


def bytes_in(url: str) -> bytes:
    """The content of a data URL. Raises ValueError if that is damaged."""
    _, comma, body = url.partition(",")
    if not comma:
        raise ValueError(f"{url[:80]!r} is a data URL with no content")
    if "base64" not in _header(url)[1]:
        return unquote_to_bytes(body)
    try:
        return base64.b64decode("".join(body.split()), validate=True)
    except ValueError:
        raise ValueError(f"the Base64 of {url[:80]!r} is damaged") from None


def text_in(url: str) -> str:
    return unquote(url.partition(",")[2])


def with_text_files(text: str, urls: tuple[str, ...]) -> str:
    """A text, followed by the text files among these. That is how a model gets them, since every model reads text."""
    parts = [text] if text else []
    for url in filter(is_text, urls):
        name = re.sub(r'["<>\s]', " ", file_name(url))
        opening = f'<file name="{name}">' if name else "<file>"
        parts.append(f"{opening}\n{text_in(url)}\n</file>")
    return "\n\n".join(parts)


def label_of(url: str) -> str:
    """What stands for an attachment in a text."""
    if not url.startswith("data:"):
        return f"[image: {url}]"
    kind, parameters = _header(url)
    body = url.partition(",")[2]
    size = len(body.rstrip("=")) * 3 // 4 if "base64" in parameters else len(unquote_to_bytes(body))
    return f"[{parameters.get('name') or kind}, {size:,} bytes]"


def is_pil_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def pil_bytes(image: Any) -> bytes:
    """A photograph stays a JPEG, which is far smaller. Anything else becomes a PNG."""
    is_photo = image.format == "JPEG" and image.mode in ("RGB", "L")
    options = (
        {"format": "JPEG", "quality": 90, "exif": _orientation(image)} if is_photo else {"format": "PNG"}
    )
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        image = image.convert("RGB")
    image.save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def _orientation(image: Any) -> Any:
    """Which way up a photograph is, without the rest of its EXIF data, such as where it was taken."""
    exif, tag = sys.modules["PIL.Image"].Exif(), 0x0112
    exif[tag] = image.getexif().get(tag, 1)
    return exif


def image_url(image: Any) -> str:
    """What `Message(images=)` takes, as a URL. Raises ValueError."""
    if isinstance(image, str):
        if is_picture(image):
            return image
        raise ValueError(f"{image[:80]!r} is not an image URL. Give a file as Path(...)")
    if isinstance(image, os.PathLike):
        import mimetypes

        # The content comes first, since a model's server refuses a picture under the wrong type.
        content = _read(Path(image))
        kind = media_type_of(content) or mimetypes.guess_type(Path(image).name)[0] or ""
        if not kind.startswith("image/"):
            raise ValueError(f"{image} is not an image. A PDF or a text file goes in files=")
        return data_url(kind, content)
    data = pil_bytes(image) if is_pil_image(image) else image
    if not isinstance(data, bytes | bytearray):
        raise ValueError(f"images takes URLs, Paths, bytes and PIL images, not {type(image).__name__}")
    if (found := media_type_of(bytes(data))) is None or found == PDF:
        raise ValueError("these bytes are not a PNG, JPEG, GIF or WebP image. A PDF goes in files=")
    return data_url(found, bytes(data))


def file_url(file: Any) -> str:
    """What `Message(files=)` takes, as the data URL of a PDF or of a text in UTF-8. Raises ValueError."""
    if isinstance(file, os.PathLike):
        return _file_url(_read(Path(file)), Path(file).name)
    if isinstance(file, bytes | bytearray):
        return _file_url(bytes(file), "")
    if not isinstance(file, str):
        raise ValueError(f"files takes Paths, bytes and data URLs, not {type(file).__name__}")
    # A text is never taken for a path, or a message that came as JSON could read this machine's files.
    if not file.startswith("data:"):
        raise ValueError(
            f"{file[:80]!r} is not a data URL. Give a file as Path(...), or a download as its bytes"
        )
    (kind, parameters), data = _header(file), bytes_in(file)
    if is_text(file) and "base64" not in parameters:
        return file
    if kind == PDF and data:
        return data_url(PDF, data, parameters.get("name", ""))
    return _file_url(data, parameters.get("name", ""), parameters.get("charset", ""))


def _file_url(data: bytes, name: str, charset: str = "") -> str:
    kind, shown = media_type_of(data), name or "this file"
    if kind == PDF:
        return data_url(PDF, data, name)
    if kind:
        raise ValueError(f"{shown} is a picture, which goes in images=")
    if name.lower().endswith(".pdf"):
        raise ValueError(f"{shown} does not begin as a PDF does. It may be empty, damaged or a web page")
    text = decode(data, [charset] if charset and is_known(charset) else [], file=shown)
    if is_binary(text):
        raise ValueError(f"{shown} is neither a PDF nor text. Save it as one of those")
    return text_url(text.replace("\r\n", "\n"), name)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
