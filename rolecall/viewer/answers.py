"""Reads what the page sends for a question, and says which questions still wait."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.codec import Codec
from rolecall.journal.events import in_force
from rolecall.journal.store import Store
from rolecall.questions import Answer, Approve, Question, Refuse, Reply
from rolecall.redaction import BLANK
from rolecall.text import brief


def open_question(store: Store, run_id: str, question_id: str) -> Question | None:
    """The question, unless the run has taken an answer to it or no longer asks it."""
    for event in reversed(in_force(store.read(run_id))):
        if event.kind == "run_finished":
            return next((Question(**asked) for asked in event.pending if asked["id"] == question_id), None)
        if event.kind == "answer" and event.data.get("id") == question_id:
            return None
        if event.kind == "question" and event.question["id"] == question_id:
            return Question(**event.question)
    return None


def parse_answer(sent: dict[str, Any], kind: str) -> Answer:
    """The answer to a question of this kind. `args` changes some arguments, and `all_args` replaces them."""
    answer = _answer_in(sent, kind)
    if isinstance(answer, Reply) and not answer.text.strip():
        raise ConfigError("The reply is empty. Write something first, since an answer cannot be changed.")
    if kind == "human" and not isinstance(answer, Reply):
        raise ConfigError('This question wants words: send a "reply" with a "text".')
    return answer


def _answer_in(sent: dict[str, Any], kind: str) -> Answer:
    scrub = Codec().scrub
    match sent:
        case {"answer": "approve", "all_args": str(text)}:
            if kind != "tool":
                raise ConfigError("Only a tool call that waits for approval has arguments to replace.")
            return Approve(_without_keys(_exact_args(text)), replace=True)
        case {"answer": "approve"} if "all_args" not in sent and isinstance(sent.get("args"), dict | None):
            return Approve(_without_keys(sent.get("args")))
        case {"answer": "refuse", "text": str(text)}:
            return Refuse(scrub(text))
        case {"answer": "reply", "text": str(text)}:
            return Reply(scrub(text))
    raise ConfigError(
        'An answer is "approve", with an object as "args", the text of one as "all_args" or neither, '
        'or "refuse" or "reply" with a "text".'
    )


def _without_keys(args: dict[str, Any] | None) -> dict[str, Any] | None:
    if BLANK in Codec().scrub(json.dumps(args, ensure_ascii=False)):
        raise ConfigError(f"The arguments hold a key, or {BLANK} in its place. The journal keeps no keys.")
    return args


def _exact_args(text: str) -> dict[str, Any]:
    """Refuses a text that would run as anything but what it says."""
    try:
        args = json.loads(text, parse_float=_exact_float, object_pairs_hook=_unique_names)
    except ConfigError:
        raise
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise ConfigError(f"The arguments are not JSON: {error}") from None
    if not isinstance(args, dict):
        raise ConfigError('The arguments must be a JSON object, such as {"name": "value"}, or {} for none.')
    return args


def _exact_float(digits: str) -> float:
    number = float(digits)
    if Decimal(digits) != Decimal(repr(number)):
        raise ConfigError(
            f"The number {brief(digits, 60)} would run as {number!r}. Write that, or put it in quotes."
        )
    return number


def _unique_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ConfigError(f'The arguments name "{brief(name, 60)}" twice. Delete one.')
        found[name] = value
    return found
