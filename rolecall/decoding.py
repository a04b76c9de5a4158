"""Turns the bytes of users' files and of web pages into text. chardet finds the encoding."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import NamedTuple

UNICODE = ("ascii", "utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")))
# The fewer the candidates, the more often a short text is read correctly.
COMMON = (*UNICODE, "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "cp1252", "cp1251")

_SURE = 0.2  # chardet's confidence. On short texts its wrong answers score less.
_SAMPLE_BYTES = 2**16
_ASCII = bytes(range(128))
_LETTERS = string.ascii_letters.encode()
# The second byte of a double-byte character can be ASCII, from "0" up.
_NON_ASCII_WORD = re.compile(rb"[\x80-\xff][\x30-\xff]*")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


class Detected(NamedTuple):
    """An encoding, and whether the evidence is strong enough to write in it."""

    encoding: str
    sure: bool


def detect(data: bytes, candidates: Sequence[str] = COMMON) -> Detected:
    """The likeliest of `candidates`."""
    import chardet

    is_utf8 = _is_mostly_utf8(data)
    unicode_only = is_utf8 or candidates == UNICODE
    default = "utf-8" if unicode_only else "cp1252"
    sample = data if unicode_only else _sample(data)
    found = chardet.detect(
        sample,
        max_bytes=len(sample) or 1,
        include_encodings=UNICODE if unicode_only else candidates,
        # Cyrillic words are runs of such bytes. Without one, "café" would be read as "cafй".
        exclude_encodings=None if re.search(rb"[\x80-\xff]{3}", sample) else ["cp1251"],
        no_match_encoding=default,
        prefer_superset=False,
        compat_names=False,
    )
    return Detected(
        found["encoding"] or default, is_utf8 or bool(found["encoding"] and found["confidence"] >= _SURE)
    )


def detect_encoding(data: bytes, candidates: Sequence[str] = COMMON) -> str:
    """The name of the likeliest of `candidates`."""
    return detect(data, candidates).encoding


def _is_mostly_utf8(data: bytes) -> bool:
    """chardet rules UTF-8 out for one damaged byte, which logs often have."""
    valid = data.decode("utf-8", "ignore").encode()
    return 4 * (len(data) - len(valid)) <= len(valid.translate(None, _ASCII))


def _sample(data: bytes) -> bytes:
    """The words outside ASCII, one a line. Among English or code, a little Chinese scores as Western."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or data.count(0, 0, 4096) > 1:  # UTF-16 or UTF-32
        return data
    sample = bytearray()
    for word in _NON_ASCII_WORD.finditer(data):
        before = data[max(word.start() - 20, 0) : word.start()]
        sample += before[len(before.rstrip(_LETTERS)) :] + word[0] + b"\n"
        if len(sample) > _SAMPLE_BYTES:
            break
    return bytes(sample if data[-1:].isascii() else sample[:-1])  # A last character may be cut off.


def decode(data: bytes, encoding: str | None = None, errors: str = "replace") -> str:
    """The text without a byte order mark, read in `encoding` if one is given."""
    return data.decode(encoding or detect_encoding(data), errors).removeprefix("\ufeff")


def is_binary(text: str) -> bool:
    """Whether decoded data was never text. One stray NUL is not enough: logs and exports have them."""
    head = text[:4096]
    return "\0" in head and len(_CONTROL.findall(head)) > 1 + len(head) // 100
