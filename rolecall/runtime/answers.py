"""Where a question's answer comes from: `resume(answers=)`, `on_question`, or the terminal."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import anyio

from rolecall.errors import ConfigError
from rolecall.questions import Answer, Approve, Question, Refuse, Reply, approves
from rolecall.text import printable

if TYPE_CHECKING:
    from rolecall.runtime.run import Run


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


async def find_answer(run: Run, question: Question) -> Answer | None:
    if question.id in run.answers:
        return run.answers[question.id]
    if run.on_question:
        try:
            answer = await run.call(run.on_question, question)
            return None if answer is None else as_answer(answer, question.kind)
        except Exception as error:  # the caller's fault, which no tool or role should absorb
            run.fail(error)
            return None
    # A stored run can wait for its answer, so it does not hang on a pipe that nobody writes to.
    if question.kind == "human" and sys.stdin and (sys.stdin.isatty() or not run.keeper):
        async with run.shared.setdefault("terminal", anyio.Lock()):
            typed: Answer | None = await run.call(_read_line, question)
            return typed
    return None


def _read_line(question: Question) -> Answer | None:
    print(printable(f"\n{question.text}\n{question.role}> "), end="", file=sys.stderr, flush=True)
    try:
        return Reply(input())
    except (EOFError, OSError):
        return None
