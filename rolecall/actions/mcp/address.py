"""How a server is reached, and which parts of that are keys."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import unquote, urlsplit

from rolecall.errors import ConfigError
from rolecall.redaction import redact
from rolecall.settings import host_of

_KEY_LIKE = re.compile(r"(?i)key|token|secret|passw|pwd|auth(?!or(?!iz))|cookie|credential|(\b|_)pat\b")
_SHORT, _LONG = 4, 8  # characters


@dataclass(repr=False)
class Command:
    words: list[str]
    env: dict[str, str]
    cwd: str | None
    possible_secrets: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        flags = [(flag, value) for flag, value in pairwise(self.words) if re.fullmatch(r"-[\w-]+", flag)]
        flags += [pair for word in self.words for pair in re.findall(r"^([\w-]+)[=:]\s*(.+)", word)]
        self.possible_secrets += [*self.env.items(), *(pair for pair in flags if _KEY_LIKE.search(pair[0]))]
        self.possible_secrets += _in_urls([*self.words, *self.env.values()])

    @property
    def label(self) -> str:
        """The program, and the script that it runs. Other arguments may be keys."""
        scripts = [word for word in self.words[1:2] if word.endswith((".py", ".js", ".mjs", ".ts"))]
        return " ".join(map(os.path.basename, [self.words[0].partition("=")[0], *scripts]))


@dataclass(repr=False)
class Endpoint:
    url: str
    headers: dict[str, str]
    sse: bool
    possible_secrets: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.host = host_of(self.url)
        if not self.host or (parts := urlsplit(self.url)).scheme not in ("http", "https"):
            raise ConfigError("An MCP server's URL has the form https://host/path, or http://host:port/path.")
        self.label = parts.netloc.rpartition("@")[2]  # Some hosts put the key in the path.
        self.headers = {name: value.strip() for name, value in self.headers.items()}
        for name, value in self.headers.items():
            if not re.fullmatch(r"[ -~]*", value):
                raise ConfigError(f"The header {name} has a character that cannot be sent. Copy it again.")
        self.possible_secrets += [*self.headers.items(), *_in_urls([self.url])]
        self.possible_secrets += [("path", step) for step in parts.path.split("/") if len(step) >= 16]


Address = Command | Endpoint


def redact_secrets(text: str, address: Address, *, is_error: bool = True) -> str:
    """Hide the address's values that are both long and named like keys. In an error, either is enough."""
    secrets = set()
    for name, value in address.possible_secrets:
        is_key, is_long = bool(_KEY_LIKE.search(name)), len(value) >= _LONG
        if (is_key or is_long) if is_error else (is_key and is_long):
            bare = re.sub(r"(?i)^(bearer|basic|token)\s+", "", value)
            secrets |= {value, bare, unquote(bare), repr(bare)[1:-1]}
    return redact(text, [secret for secret in secrets if len(secret) >= _SHORT])


def _in_urls(texts: Iterable[str]) -> list[tuple[str, str]]:
    urls = " ".join(text for text in texts if "://" in text)
    passwords = [("password", found) for found in re.findall(r"://[^/\s:]*:([^/\s]+)@", urls)]
    return passwords + re.findall(r"[?&]([\w-]+)=([^&#\s]+)", urls)
