"""Turns the bytes of users' files and of web pages into text. chardet finds the encoding."""

from __future__ import annotations

import re
from collections.abc import Sequence

UNICODE = ("ascii", "utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")))
# The fewer the candidates, the more often a short text is read correctly.
COMMON = (*UNICODE, "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "cp1252", "cp1251")

_MIN_CONFIDENCE = 0.01
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


def detect_encoding(data: bytes, candidates: Sequence[str] | None = COMMON) -> str:
    """The likeliest of `candidates` (None allows any), or UTF-8 if chardet has no answer."""
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data) or 1,
        include_encodings=candidates,
        exclude_encodings=("utf-7", "hz"),  # Plain ASCII can look like these.
        no_match_encoding="utf-8",
        prefer_superset=False,
        compat_names=False,
    )
    return found["encoding"] if found["encoding"] and found["confidence"] >= _MIN_CONFIDENCE else "utf-8"


def decode(data: bytes, encoding: str | None = None, errors: str = "replace") -> str:
    """The text without a byte order mark, read in `encoding` if one is given."""
    return data.decode(encoding or detect_encoding(data), errors).removeprefix("\ufeff")


def is_binary(text: str) -> bool:
    """Whether decoded data was never text. One stray NUL is not enough: logs and exports have them."""
    head = text[:4096]
    return "\0" in head and len(_CONTROL.findall(head)) > 1 + len(head) // 100
