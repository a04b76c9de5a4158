"""Keys, which a careless tool or error message might repeat, and which a journal must not hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from rolecall.settings import all_settings

BLANK = "[key withheld]"
_ATTACHED = "__rolecall_secrets__"
_ENDINGS = ("API_KEY", "APIKEY", "_TOKEN", "_SECRET", "SECRET_KEY", "ACCESS_KEY", "PASSWORD")
_KEY_NAME = re.compile(r"((api|secret|access|private)[_-]?key|(access|auth|api|bearer)[_-]?token)$", re.I)
_PLAIN = re.compile(r"[A-Z]?[a-z]{1,15}|/[a-z0-9_./-]+")  # a word, or a path
_PLACEHOLDER = re.compile(r"(sk-)?(your|no|not)[ _-](api[ _-])?(key|token|needed|required)[a-z _-]*", re.I)


def redact(text: str, secrets: Iterable[str], mark: str = "***") -> str:
    """The text with a mark in place of each secret. A short one, such as "x", counts only as a whole word."""
    found = [secret for secret in secrets if secret and secret in text]
    for secret in sorted(found, key=len, reverse=True):
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<![\w-]){re.escape(secret)}(?![\w-])"
        text = re.sub(pattern, mark, text)
    return text


def is_key_name(name: object) -> bool:
    return isinstance(name, str) and bool(_KEY_NAME.search(name))


class SecretHolder:
    """Something that may have been given a key."""

    def secret_values(self) -> Iterable[str]:
        """Text that must never be stored, such as an API key. It is blanked wherever it turns up."""
        return ()


def secrets_of(*holders: object) -> set[str]:
    """The keys of models, memories and roles, and those attached to tools' functions."""
    sources = (
        one.secret_values if isinstance(one, SecretHolder) else getattr(one, _ATTACHED, tuple)
        for one in holders
    )
    return {text for source in sources if callable(source) for text in source()}


def attach_secrets(function: object, source: Callable[[], Iterable[str]]) -> None:
    setattr(function, _ATTACHED, source)


class Secrets:
    """Text to blank. A value that ordinary text may hold, such as "ollama" or "not-needed", is no secret."""

    def __init__(self) -> None:
        self._known: list[str] = []
        self.update(value for name, value in all_settings() if name.upper().endswith(_ENDINGS))

    def update(self, values: Iterable[str]) -> None:
        found = {value.strip() for value in values if _is_distinctive(value.strip())}
        self._known = sorted(found.union(self._known), key=lambda secret: (-len(secret), secret))

    def __contains__(self, text: str) -> bool:
        return text in self._known

    def scrub(self, text: str) -> str:
        return redact(text, self._known, BLANK) if self._known else text


def _is_distinctive(value: str) -> bool:
    is_long = len(value) >= (8 if value.startswith("sk-") else 12)
    return is_long and not _PLAIN.fullmatch(value) and not _PLACEHOLDER.fullmatch(value)
