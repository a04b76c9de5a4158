"""Takes thinking blocks out of a reply that is still being written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from rolecall.llm.replies.patterns import rx, starts_line
from rolecall.llm.replies.thinking import ALL_TAGS, CLOSE, OPEN, WRAPPER, closing_of, split_thinking

# With "restart", all the pieces so far are void.
Piece = tuple[Literal["text", "reasoning", "restart"], str]

_TAG = f"(?P<open>{OPEN})|(?P<close>{CLOSE})|{WRAPPER}"
_TAG_STARTS = frozenset(tag[:length].lower() for tag in ALL_TAGS for length in range(1, len(tag)))
_LONGEST_TAG = max(map(len, ALL_TAGS))
_LOOK_AHEAD = 3  # characters after a tag that tell whether a sentence only mentions it


class ThinkingFilter:
    """Sorts text as `split_thinking` will. From a tag that only the whole reply can explain, it gives nothing more."""

    def __init__(self) -> None:
        self._unsorted = ""
        self._said: list[str] = []
        self._closing = ""  # the pattern that ends the block which is open
        self._has_thought = self._has_stopped = False

    def feed(self, text: str) -> Iterator[Piece]:
        self._unsorted += "" if self._has_stopped else text
        while not self._has_stopped:
            text = self._unsorted
            tag = rx(self._closing or _TAG).search(text)
            end = tag.start() if tag else _start_of_cut_tag(text)
            if tag and not self._closing and tag["close"]:
                if len(text) < tag.end() + _LOOK_AHEAD:
                    return
                yield from self._closed_without_opening(tag.start(), tag.end())
                continue
            self._unsorted = text[tag.end() if tag else end :]
            if not self._closing:
                self._said.append(text[:end])
            yield "reasoning" if self._closing else "text", text[:end]
            if not tag:
                return
            if self._closing:
                self._closing = ""
            elif tag["open"]:
                self._open(tag["open"])

    def _open(self, tag: str) -> None:
        said = "".join(self._said)
        self._said, self._closing, self._has_thought = [said], closing_of(tag), True
        self._has_stopped = not starts_line(said, len(said)) or said.count("```") % 2 == 1

    def _closed_without_opening(self, start: int, end: int) -> Iterator[Piece]:
        """Some chat templates open the block in the prompt, so what looked like the answer was reasoning."""
        said, text = "".join(self._said), self._unsorted
        following = text[end : end + _LOOK_AHEAD]
        if self._has_thought or split_thinking(said + text[:end] + following)[1] != following.strip():
            self._has_stopped = True
            return
        self._said, self._unsorted, self._has_thought = [], text[end:], True
        yield "restart", ""
        yield "reasoning", said + text[:start]


def _start_of_cut_tag(text: str) -> int:
    """Where a tag may begin whose end has not come yet; else the end of the text."""
    brackets = rx(r"[<\[◁]").finditer(text, max(len(text) - _LONGEST_TAG, 0))
    return next((b.start() for b in brackets if text[b.start() :].lower() in _TAG_STARTS), len(text))
