"""Reads an AG-UI request: its messages, and its answers to interrupts."""

from __future__ import annotations

import json
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ag_ui import core

from rolecall import Approve, ConfigError, Question, Refuse
from rolecall.server.conversation import Said
from rolecall.server.schemas import Answer
from rolecall.utils import json_line

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "args": {"type": "object"}},
    "required": ["approved"],
}
_REASONS = {"tool": "tool_call", "human": "input_required"}


class Resumption(NamedTuple):
    """`start` is the seq from which the client has not seen the run."""

    run_id: str
    question_id: str
    start: int
    answer: Answer | str


def interrupt_for(run_id: str, question: Question, start: int) -> core.Interrupt:
    about = {"kind": question.kind, "role": question.role, "tool": question.tool, "args": question.args}
    return core.Interrupt(
        id=f"{run_id}:{question.id}:{start}",
        reason=_REASONS.get(question.kind, "confirmation"),
        message=question.text,
        response_schema={"type": "string"} if question.kind == "human" else _APPROVAL,
        expires_at=None if question.due is None else datetime.fromtimestamp(question.due, UTC).isoformat(),
        metadata=json.loads(json_line(about)),
    )


def resumption_of(entry: core.ResumeEntry) -> Resumption:
    if not (found := re.fullmatch(r"(.+):(\w+):([0-9]{1,10})", entry.interrupt_id)):
        raise ConfigError("An interruptId must be the id of an interrupt that this server gave.")
    answer = Refuse("The user cancelled it.") if entry.status == "cancelled" else _answer_in(entry.payload)
    return Resumption(found[1], found[2], int(found[3]), answer)


def _answer_in(payload: Any) -> Answer | str:
    match payload:
        case str(text):
            return text  # not a Reply, which would stand in for a tool's result even if it says no
        case bool(approved):
            return Approve() if approved else Refuse()
        case {"approved": True} if isinstance(payload.get("args"), dict | None):
            return Approve(payload.get("args"))
        case {"approved": False} if isinstance(payload.get("reason", ""), str):
            return Refuse(payload.get("reason", ""))
    raise ConfigError(
        'An interrupt\'s payload is {"approved": true or false}, with any "args" or "reason", or a text.'
    )


def said_in(messages: list[core.Message]) -> list[Said]:
    """Up to the user's last. A client that connects again has part of the reply after that."""
    said = [
        _said(message) for message in messages if message.role in ("user", "assistant", "system", "developer")
    ]
    while said and said[-1].role != "user":
        said.pop()
    return said


def _said(message: Any) -> Said:
    if not isinstance(message.content, list):
        return Said(message.role, message.content or "")
    parts = message.content
    if other := next((part.type for part in parts if part.type not in ("text", "image", "document")), None):
        raise ConfigError(f"A message can hold text, images and documents, but no {other}.")
    images, files = (
        [_url(part.source) for part in parts if part.type == kind] for kind in ("image", "document")
    )
    return Said(message.role, "\n".join(part.text for part in parts if part.type == "text"), images, files)


def _url(source: Any) -> str:
    return f"data:{source.mime_type};base64,{source.value}" if source.type == "data" else str(source.value)
