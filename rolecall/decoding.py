"""Turns the bytes of users' files and of web pages into text, by one call to chardet."""

from __future__ import annotations

import codecs
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from rolecall.errors import ConfigError

UNICODE = ("ascii", "utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")))
UNICODE_ONLY = ("utf-8",)  # as `expected`, for formats that allow nothing else
# The fewer the candidates, the more often a short text is read correctly.
_COMMON = ("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "cp1252", "cp1251")

_SURE = 0.2  # chardet's confidence. On short texts its wrong answers score less.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


class Detected(NamedTuple):
    """An encoding, and whether the evidence is strong enough to write in it."""

    encoding: str
    sure: bool


def detect(data: bytes, expected: Sequence[str] = ()) -> Detected:
    """The likeliest among Unicode and the `expected` encodings, or else among the common ones."""
    import chardet

    default = expected[0] if expected else "utf-8"
    found = chardet.detect(
        data,
        max_bytes=len(data) or 1,
        include_encodings=(*UNICODE, *(expected or _COMMON)),
        no_match_encoding=default,
        prefer_superset=False,
        compat_names=False,
    )
    name = found["encoding"]
    if name is None or (len(expected) == 1 and name not in UNICODE):  # chardet renames gbk as its superset
        return Detected(default, bool(expected))
    return Detected(name, bool(expected) or found["confidence"] >= _SURE)


def decode(data: bytes, expected: Sequence[str] = (), errors: str = "replace", *, file: str = "") -> str:
    """The text, without a byte order mark. If it is a named `file`, an unsure guess gives a warning."""
    encoding, sure = detect(data, expected)
    text = data.decode(encoding, errors).removeprefix("\ufeff")
    if file and not sure and not is_binary(text):
        advice = "Save it as UTF-8, or give the tool encoding=."
        warnings.warn(f"{file!r} is read as {encoding}, which is a guess. {advice}", stacklevel=2)
    return text


def decode_text(data: bytes, encoding: str | None = None, *, file: str = "") -> str:
    """Decode a file's bytes as the built-in tools do.

    `encoding` is for a file that is not Unicode. Without it, it is guessed. If you give the `file`'s name, an
    unsure guess gives a warning.
    """
    return decode(data, expected_encodings(encoding), file=file)


def is_known(encoding: str) -> bool:
    try:
        codecs.lookup(encoding)
        detect(b"", [encoding])
    except (LookupError, ValueError):
        return False
    return True


def expected_encodings(encoding: str | None) -> list[str]:
    """A tool's `encoding=` keyword, as `expected`."""
    if encoding is not None and not (isinstance(encoding, str) and is_known(encoding)):
        raise ConfigError(
            f"encoding= takes a name such as utf-8, gbk, big5, euc-jp or cp1252, not {encoding!r}."
        )
    return [encoding] if encoding else []


def is_binary(text: str) -> bool:
    """Whether decoded data was never text. One stray NUL is not enough: logs and exports have them."""
    head = text[:4096]
    return "\0" in head and len(_CONTROL.findall(head)) > 1 + len(head) // 100
