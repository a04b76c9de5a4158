"""Phrases that all kinds of reason use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from rolecall.journal.events import Event
from rolecall.messages import USER_REQUIREMENT, Message
from rolecall.text import brief

T = TypeVar("T")
_MAX_LINES = 6  # lines of one kind


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def clause(text: str | None) -> str:
    """The start of a text, to stand inside a sentence."""
    return brief(text or "", 200).rstrip(".")


def sentence(text: str) -> str:
    return text if text.endswith(("?", "？", "…")) else f"{text}."


def kind_of(message: Message) -> str:
    sender = message.sent_from or ("the user" if message.cause_by == USER_REQUIREMENT else "outside any role")
    return f"{message.cause_by} from {sender}"


def quoted(message: Message) -> str:
    return f'"{brief(message.content, 50)}" ({kind_of(message)})'


def trouble(event: Event) -> str:
    """An `error` or a `cut_short`."""
    reason, text = event.data.get("reason", "error"), clause(event.data.get("text"))
    words = {"error": "it failed", "blocked": "it was blocked"}.get(reason, f"it was cut short by {reason}")
    return f"{words} ({text})" if text else words


def abridged(items: Sequence[T], what: str, line: Callable[[T], str] = str) -> list[str]:
    """A line for each item, with the middle ones left out if there are many."""
    if len(items) <= _MAX_LINES + 1:
        return list(map(line, items))
    half = _MAX_LINES // 2
    return [*map(line, items[:half]), f"({len(items) - _MAX_LINES} more {what})", *map(line, items[-half:])]
