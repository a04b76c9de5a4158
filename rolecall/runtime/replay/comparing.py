"""Whether what the code does now is what the journal recorded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rolecall.journal.codec import Codec
from rolecall.journal.events import Data, Event, prompt_of
from rolecall.messages import Message
from rolecall.redaction import BLANK, fits_blanked


def is_prompt(event: Event) -> bool:
    return event.kind == "model_call" or (event.kind == "hook_call" and event.name == "on_model")


def is_worded(event: Event) -> bool:
    """Whether an event is a text for a model or a person, as opposed to a call with arguments."""
    return is_prompt(event) or (event.kind == "question" and not event.question["tool"])


class Comparer:
    """`events` are all of the run's."""

    reworded_before = -1  # the user said that prompts and questions before this seq were worded otherwise
    older_before = -1  # the events before this seq are another release's, whose own prompts may differ
    first_release_before = -1  # and those before this one are version 0.1's

    def __init__(self, events: list[Event], codec: Codec) -> None:
        self._events, self._codec = events, codec

    def is_same(self, start: Event, request: Data, digest: str) -> bool:
        return (
            start.digest == digest or self.may_be_reworded(start) or self.differs_only_in_keys(start, request)
        )

    def may_be_reworded(self, start: Event) -> bool:
        if not is_worded(start):
            return False
        is_users_text = start.kind == "question" and start.question["kind"] == "step"
        return start.seq < (
            self.reworded_before if is_users_text else max(self.reworded_before, self.older_before)
        )

    def differs_only_in_keys(self, start: Event, request: Data) -> bool:
        """Two processes may know different keys, and then they blank one request in different ways."""
        new = self._codec.encode_event(start._replace(data=request)).data
        old = self._codec.encode_event(start).data
        if start.kind == "model_call":
            if "messages" not in new:
                return False
            old = self._codec.encode(prompt_of(self._events, start))
            old["messages"] = old["messages"][new.get("keep", 0) :]
            new.setdefault("tools", old["tools"] if "base" in new else [])
        elif start.kind == "wait":
            return False
        elif start.kind == "question":
            old, new = old["question"], new.get("question", {})
        names = [
            name for name in ("messages", "tools", "name", "kind", "tool", "args", "text") if name in old
        ]
        return _alike([old[name] for name in names], [new.get(name) for name in names], self._codec.scrub)

    def is_same_message(self, recorded: Message, new: Message) -> bool:
        is_sent_alike = (recorded.send_to, recorded.cause_by) == (new.send_to, new.cause_by)
        return is_sent_alike and _alike(recorded.content, new.content, self._codec.scrub)


def _alike(old: Any, new: Any, scrub: Callable[[str], str]) -> bool:
    if isinstance(old, str) and isinstance(new, str):
        old, new = scrub(old), scrub(new)
        return (
            old == new
            or (BLANK in old and fits_blanked(new, old))
            or (BLANK in new and fits_blanked(old, new))
        )
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(_alike(a, b, scrub) for a, b in zip(old, new, strict=True))
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_alike(old[key], new[key], scrub) for key in old)
    return type(old) is type(new) and bool(old == new)
