"""Small things done to text everywhere."""

from __future__ import annotations

import re
from hashlib import blake2b

# Control characters other than newline and tab, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SLOT = re.compile(r"\{(\w+)\}")
BLANK = "[key withheld]"
_URL_PASSWORD = re.compile(r"""(://[^\s/:@]{0,200}:)(?!\d+/|\*+@)[^\s'"]{1,200}(?=@)""")
_NAMED_PASSWORD = re.compile(
    r"""((?:password|passwd|pwd|secret|token|api[_-]?key)(?:=|['"]: ?(?=['"])))('[^']*'|"[^"]*"|[^\s&;,)'"[]+)""",
    re.I,
)


def printable(text: str) -> str:
    """Escape the control characters in a text, so that a terminal shows them and does not obey them."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def without_passwords(text: str) -> str:
    """An error's text, without what it quotes as a password in a URL or a connection string."""
    text = _URL_PASSWORD.sub(lambda found: found[1] + BLANK, text)
    return _NAMED_PASSWORD.sub(lambda found: found[1] + BLANK, text)


def clip(text: str, length: int) -> str:
    """At most about `length` characters: the start and the end, with a mark where the middle was."""
    if len(text) <= length + 40:
        return text
    tail = length // 4
    return (
        f"{text[: length - tail]}\n[... {len(text) - length} characters cut ...]\n{text[len(text) - tail :]}"
    )


def brief(text: str, length: int = 80) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 1] + "…"


def fill(template: str, **values: str) -> str:
    """Fill `{name}` slots in one pass. Other braces, such as a JSON example's, stay as they are."""
    return _SLOT.sub(lambda slot: values.get(slot[1], slot[0]), template)


def short_hash(text: str, size: int = 8) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def estimate_tokens(text: str) -> int:
    """A token for every three bytes: about right for Chinese, and on the high side for English."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 3 + 1
