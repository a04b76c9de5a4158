"""Writes one turn of a history as chat messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rolecall.llm.client.history import Call, Content, Entry, join, parts_of, text_in
from rolecall.llm.client.values import dump_json
from rolecall.model_types import ChatMessage

# The signature that Google says to send with a tool call that Gemini did not write.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def messages_of(turn: Sequence[Entry], flags: frozenset[str]) -> list[ChatMessage]:
    """Neighbouring messages of one role become one, since some servers take no two in a row."""
    if turn[0].role == "assistant":
        return [_reply(turn, flags)]
    if turn[0].role == "tool":
        return _results(turn, flags)
    return [{"role": turn[0].role, "content": join(entry.content for entry in turn)}]


def _results(turn: Sequence[Entry], flags: frozenset[str]) -> list[ChatMessage]:
    """A tool message takes only text, so pictures and files follow the results, in the user's message."""
    messages: list[ChatMessage] = []
    after: list[Content] = []
    for entry in turn:
        if entry.role != "tool":
            after.append(entry.content)
            continue
        text = text_in(entry.content)
        if media := [part for part in parts_of(entry.content) if part.get("type") != "text"]:
            after += (f"From the result of tool call {entry.call_id}:", media)
            text = text or "The result is in the next message."
        messages.append({"role": "tool", "tool_call_id": entry.call_id, "content": text})
    if not (said := join(after)):
        return messages
    if "no_user_after_tool" in flags:
        if isinstance(said, str):
            messages[-1]["content"] = join((messages[-1]["content"], said))
            return messages
        messages.append({"role": "assistant", "content": "Noted."})
    return [*messages, {"role": "user", "content": said}]


def _reply(turn: Sequence[Entry], flags: frozenset[str]) -> ChatMessage:
    reply: ChatMessage = {"role": "assistant", "content": join(entry.content for entry in turn)}
    echoes = [{} if "no_echo" in flags else entry.echo for entry in turn]
    for echo in echoes:
        reply |= echo.get("fields", {})
    if "need_reasoning" in flags:
        reply.setdefault("reasoning_content", " ")
    if calls := turn[-1].calls:  # only the last can have calls, since their results end the turn
        reply["tool_calls"] = _calls(calls, echoes[-1])
        if "need_signature" in flags:
            reply["tool_calls"][0].setdefault("extra_content", reply.get("extra_content", _NO_SIGNATURE))
    return reply


def _calls(calls: Sequence[Call], echo: dict[str, Any]) -> list[dict[str, Any]]:
    extras = {each["id"]: each["fields"] for each in echo.get("calls", ())}
    own = [extras.pop(call.given_id, None) for call in calls]
    # The signature of a call that was dropped or given a new id passes to a call without one.
    spare = iter(extras.values())
    return [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": dump_json(call.arguments)},
        }
        | (fields or next(spare, {}))
        for call, fields in zip(calls, own, strict=True)
    ]
