"""Where a question's answer comes from: `resume(answers=)`, `on_question`, or the terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import anyio

from rolecall.errors import ConfigError
from rolecall.questions import Answer, Approve, Question, Refuse, Reply, Wait, approves
from rolecall.runtime.status import Status
from rolecall.runtime.threads import EventLoop
from rolecall.text import printable


def as_answer(value: Any, kind: str) -> Answer:
    """True and False stand for approval and refusal, and text for a reply.

    Plain text is never taken as a tool's result, since "yes" or "no" would then pass for a success.
    """
    if isinstance(value, Approve | Refuse | Reply):
        return value
    if isinstance(value, bool):
        return Approve() if value else Refuse()
    if isinstance(value, str) and kind in ("tool", "interrupted"):
        return Approve() if approves(Reply(value)) else Refuse(value)
    if isinstance(value, str):
        return Reply(value)
    raise ConfigError(f"An answer is Approve(), Refuse(reason) or Reply(text), not {value!r}.")


class Questions:
    """The answers that a run was given, and the questions, signals and times that it is left waiting for."""

    def __init__(self, loop: EventLoop, status: Status) -> None:
        self._loop, self._status = loop, status
        self.answers: dict[str, Answer] = {}
        self.pending: dict[str, Question | Wait] = {}  # by the key of its event
        self.given_signals: list[dict[str, Any]] = []  # a test's, beside those in the journal
        self.signals_seen: list[int] = []  # for each wait that found no signal, how many it had looked at
        self.on_question: Callable[[Question], object] | None = None

    @cached_property
    def _terminal(self) -> anyio.Lock:
        return anyio.Lock()

    async def find_answer(self, question: Question, *, can_pause: bool) -> Answer | None:
        if question.id in self.answers:
            return self.answers[question.id]
        if self.on_question:
            try:
                answer = await self._loop.call_user(self.on_question, question)
                return None if answer is None else as_answer(answer, question.kind)
            except Exception as error:  # the caller's fault, which no tool or role should absorb
                self._status.fail(error)
                return None
        # A run that can pause does not hang on a pipe that nobody writes to.
        if question.kind == "human" and sys.stdin and (sys.stdin.isatty() or not can_pause):
            async with self._terminal:
                typed: Answer | None = await self._loop.call_user(_read_line, question)
                return typed
        return None


def _read_line(question: Question) -> Answer | None:
    print(printable(f"\n{question.text}\n{question.role}> "), end="", file=sys.stderr, flush=True)
    try:
        return Reply(input())
    except (EOFError, OSError):
        return None
