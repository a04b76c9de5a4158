"""Putting a question to a person, as an effect whose answer is recorded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import anyio

from rolecall.clock import LONGEST_WAIT, clock
from rolecall.journal.events import Data
from rolecall.questions import (
    Answer,
    Question,
    QuestionKind,
    answer_from_json,
    answer_to_json,
    question_to_json,
)
from rolecall.runtime.digests import digest_of
from rolecall.runtime.gate import Effect, pass_gate
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.timeouts import TimedOut
from rolecall.text import short_hash
from rolecall.values import json_text

if TYPE_CHECKING:
    from rolecall.runtime.replay.log import ReplayLog


async def ask_person(
    kind: QuestionKind,
    text: str,
    tool: str | None = None,
    args: dict[str, Any] | None = None,
    *,
    timeout: float | None = None,
) -> Answer:
    """Put a question to a person. If nobody can answer now, this line of work is suspended.

    Raises `TimedOut` once `timeout` seconds have passed since it was first asked, paused or not.
    """
    scope = current_scope(lambda: text)
    run, digest = scope.run, digest_of(scope, [kind, tool, args] if tool else [kind, text])
    # The call is part of the id, so that an answer can never approve another call made in its place.
    question_id = short_hash(run.seed + scope.next_key("question") + (digest if tool else ""), 4)
    due = clock.now() + timeout if timeout and timeout < LONGEST_WAIT else None
    question = Question(question_id, kind, scope.role, text, tool, args, due)
    if scope.replay and not tool:
        question = _asked_again(scope, scope.replay, question, digest)

    async def perform() -> Data:
        answer = await _answer_in_time(run, question)
        if answer is not None:
            return {"id": question.id, **answer_to_json(answer)}
        if clock.has_reached(question.due):
            return {
                "id": question.id,
                "answer": "refuse",
                "text": "Nobody answered in time.",
                "timed_out": True,
            }
        run.questions.pending[effect.key] = question
        raise Suspended

    effect = Effect("question", {"question": question_to_json(question)}, perform, digest)
    result = await pass_gate(scope, effect)
    if "timed_out" in result:
        raise TimedOut("got no answer in time")
    return answer_from_json(result)


async def _answer_in_time(run: Run, question: Question) -> Answer | None:
    """One that was stored, or given to `resume`, has been checked against the deadline already."""
    if question.due is None or question.id in run.questions.answers:
        return await run.questions.find_answer(question, can_pause=run.is_stored)
    if (left := question.due - clock.now()) > 0:
        with anyio.move_on_after(left):
            return await run.questions.find_answer(question, can_pause=run.is_stored)
    return None


def _asked_again(scope: Scope, replay: ReplayLog, question: Question, digest: str) -> Question:
    """An open question whose words have changed gets a new id, so that no answer to the old words settles it."""
    key = scope.peek_key()
    earlier = replay.last_start(key)
    if not (earlier and earlier.kind == "question") or earlier.question["tool"]:
        return question
    question = replace(question, due=earlier.question.get("due"))
    if replay.playback.comparer.is_same(earlier, {"question": question_to_json(question)}, digest):
        return replace(question, id=earlier.question["id"])
    if not (replay.read_only or earlier.question["id"] in scope.run.questions.answers):
        replay.withdraw_question(key)
    return replace(question, id=short_hash(question.id + digest, 4))


async def ask_about_interrupted(name: str, args: dict[str, Any], warning: str = "") -> Answer:
    """Ask what became of a call that started and left no result."""
    text = (
        f"The run was interrupted inside {name}({json_text(args)}) by a crash, an error or a pause, "
        "so that call may have had some of its effect. "
        "Approve to run it again, refuse if it failed, or reply with its result."
    )
    return await ask_person("interrupted", f"{text} {warning}".rstrip(), name, args)


def was_asked_to_approve(scope: Scope, tool: str) -> bool:
    """Whether the recorded run asked about a call here, which may need no approval now that there is a sandbox."""
    earlier = scope.replay and scope.replay.last_start(scope.peek_key())
    question = earlier.question if earlier and earlier.kind == "question" else {}
    return (question.get("kind"), question.get("tool")) == ("tool", tool)


def was_asked_about_interrupted(scope: Scope) -> bool:
    """Whether the recorded run asked what became of the call here. The answer holds, however the tool has changed."""
    return bool(scope.replay and scope.replay.was_asked_about(scope.peek_key()))


def was_started_unasked(scope: Scope, digest: Callable[[], str]) -> bool:
    """Whether the recorded run began this very call here, with no question first.

    A call that was under way where a fork branched off does not count, since the fork makes it afresh.
    """
    replay, key = scope.replay, scope.peek_key()
    start = replay and replay.last_start(key)
    if not (replay and start and start.kind == "tool_call" and start.digest == digest()):
        return False
    has_result = replay.has("tool_result", key) or replay.unchecked_result(key) is not None
    return has_result or replay.may_have_run(key, start.digest)
