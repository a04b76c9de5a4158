"""All the words of one run, kept ready to be searched."""

from __future__ import annotations

import json
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rolecall.journal.events import Event, in_force
from rolecall.viewer.page_values import exact

# The entries of each kind of event that hold words which a user, a model or a tool wrote.
_WORDS = {
    "message": ("message",),
    "thought": ("text",),
    "action": ("name", "args"),
    "observation": ("text",),
    "note": ("text",),
    "error": ("text",),
    "cut_short": ("text",),
    "unreadable": ("reason",),
    "question": ("question",),
    "answer": ("text", "args"),
    "tool_call": ("name", "args"),
    "tool_result": ("value", "text", "error"),
    "effect_call": ("name", "args"),
    "effect_result": ("value", "text", "error"),
    "wait": ("signal",),
    "wait_result": ("value",),
    "graph": ("steps",),
    "step_finished": ("text",),
    "run_finished": ("error",),
    "model_retry": ("reason",),
    "model_fallback": ("reason",),
    "model_adapted": ("reason",),
    "model_result": ("content", "reasoning", "error"),
    "model_call": ("messages",),
}
# These repeat what other events say, and a hit is better shown there.
_LAST = ("tool_call", "tool_result", "model_result", "model_call")
_HAS = {"question": "question", "model_retry": "retry", "model_fallback": "retry", "error": "error"}
_BEFORE, _AFTER = 40, 120  # characters of an excerpt around its hit


class Hit(NamedTuple):
    seq: int
    kind: str
    role: str
    before: str
    found: str
    after: str


def folded(text: str) -> str:
    """Without the differences of case and width, so that "ＡＢＣ" is found as "abc"."""
    return unicodedata.normalize("NFKC", text).casefold()


class RunText:
    """Each line is kept once, since prompts repeat the conversation. `tags` are such as "tool:pay"."""

    def __init__(self, events: list[Event]) -> None:
        events = in_force(events)
        places: dict[str, tuple[int, str, str]] = {}
        for event in sorted(events, key=lambda event: event.kind in _LAST):
            place = event.seq, event.kind, event.role
            for text in _texts_of(event):
                for line in text.split("\n"):
                    places.setdefault(line, place)
        self.tags = {folded(tag) for event in events for tag in _tags_of(event)}
        self._places, self._text = list(places.values()), "\n".join(places)
        self.folded = folded(self._text)

    def hit(self, phrase: str) -> Hit | None:
        """Where a folded phrase first is."""
        at = self.folded.find(phrase)
        if at < 0:
            return None
        number = self.folded.count("\n", 0, at)
        line = self._text.split("\n", number + 1)[number]
        column = at - self.folded.rfind("\n", 0, at) - 1
        start, end = _unfolded_length(line, column), _unfolded_length(line, column + len(phrase))
        before = ("…" if start > _BEFORE else "") + line[max(0, start - _BEFORE) : start]
        after = line[end : end + _AFTER] + ("…" if end + _AFTER < len(line) else "")
        return Hit(*self._places[number], before, line[start:end], after)


def _unfolded_length(line: str, length: int) -> int:
    """How many of a line's characters fold to the first `length`. Folding makes "ss" of "ß", for one."""
    if line.isascii():
        return length
    return bisect_left(range(len(line)), length, key=lambda count: len(folded(line[:count])))


def _texts_of(event: Event) -> Iterator[str]:
    for name in _WORDS.get(event.kind, ()):
        value = exact(event.data.get(name))
        if name == "message":
            value = [value.get("content"), value.get("instruct_content")]
        elif name == "question":
            value = value["text"]
        elif name == "messages":
            value = [_text_parts(message.get("content")) for message in value]
        yield from _leaves(value)


def _text_parts(content: Any) -> Any:
    return [part.get("text") for part in content] if isinstance(content, list) else content


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, str):
        if not (value.startswith("data:") and ";base64," in value[:200]):
            yield value
    elif value is not None:
        yield json.dumps(value)


def _tags_of(event: Event) -> Iterable[str]:
    kind, data = event.kind, event.data
    if kind == "turn_started":
        yield f"role:{event.role}"
    if kind == "tool_call":
        yield f"tool:{data['name']}"
    if kind in ("model_call", "model_result") and data.get("model"):
        yield f"model:{data['model']}"
    if kind in _HAS:
        yield f"has:{_HAS[kind]}"
    if data.get("error") and "unfinished" not in data:
        yield "has:error"
