"""Keeps a turn's answer out of the events until `on_output` hooks have passed it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from rolecall.journal.events import Data, EventKind, parent_of
from rolecall.runtime.event_log import EventLog

_REPLY_TEXT = ("content", "reasoning", "echo", "tool_calls")


class SkipToAnswer(BaseException):
    """Unwinds a resumed turn to its end. A hook changed its last reply, so only the `verdict` was stored."""

    def __init__(self, verdict: Data) -> None:
        self.verdict = verdict


class HeldEvents:
    """The latest events of a turn, for as long as they may turn out to hold its answer.

    Any other event shows that the turn goes on, and releases them.
    """

    def __init__(
        self, log: EventLog, role: str, turn_key: str, on_reply: Callable[[], None], answer_tool: str | None
    ) -> None:
        self._log, self._role, self._turn_key = log, role, turn_key
        self._on_reply, self._place, self._answer_tool = on_reply, turn_key, answer_tool
        self._events: list[tuple[EventKind, str, Data]] = []
        self._after = 0  # the number of events that the run had when the reply came

    @property
    def is_holding(self) -> bool:
        return bool(self._events)

    def is_reply(self, data: Data) -> bool:
        """Whether event data is a model's reply that calls no tool, except one that gives the answer."""
        calls = data.get("tool_calls", ())
        return "finish_reason" in data and all(call["name"] == self._answer_tool for call in calls)

    def hold(self, kind: EventKind, key: str, data: Data) -> bool:
        """Take an event that may hold the answer. For any other, release those held and return False."""
        place = parent_of(key)
        is_own_task = parent_of(place) == self._turn_key and "/~" in place[len(self._turn_key) :]
        # Of several concurrent calls, only the last to finish is held.
        if place not in (self._place, self._turn_key):
            self.release()
        may_hold_answer = kind in ("thought", "observation", "plan") or self.is_reply(data)
        if may_hold_answer and (place == self._turn_key or is_own_task):
            self._place = place
            self._events.append((kind, key, data))
            self._log.held[self._turn_key] = partial(self.release, notify=False)
            if self.is_reply(data):
                self._after = len(self._log.events)
                self._on_reply()
            return True
        self.release()
        return False

    def release(self, *, notify: bool = True) -> None:
        """Write the events. Listeners get none that may still hold an unchecked answer."""
        events, self._events = self._events, []
        self._log.held.pop(self._turn_key, None)
        # A resumed run hands out a reply where it came, since the role's code went on from there.
        late = {"after": self._after} if self._log.recorder and self._after < len(self._log.events) else {}
        for kind, key, data in events:
            self._log.emit(kind, self._role, key, data | late if self.is_reply(data) else data, notify=notify)

    def replace(self, answer: str, passed: str, verdict: Data) -> None:
        """Put the text that the hooks `passed` in place of the `answer`, and drop the reasoning behind it."""
        kept: list[tuple[EventKind, str, Data]] = []
        for kind, key, data in self._events:
            if self.is_reply(data):
                facts = {name: value for name, value in data.items() if name not in _REPLY_TEXT}
                kept.append((kind, key, facts | {"content": passed, "replaced": verdict}))
            elif kind == "observation":
                kept.append((kind, key, data | {"text": data["text"].replace(answer, passed)}))
        self._events = kept
