"""Makes a conversation fit: old observations are cut, then the old is summarised, then the rest is cut."""

from __future__ import annotations

import json
from typing import Any

from rolecall.errors import ContextOverflow
from rolecall.llm.calling import call_model
from rolecall.llm.content import (
    attachments_in,
    is_observation,
    text_of,
    tokens_of,
    tokens_of_part,
    without_parts,
)
from rolecall.llm.replies import split_thinking
from rolecall.llm.text_stream import ReplyStream
from rolecall.model_types import ChatMessage, Model, ModelRequest
from rolecall.text import clip, estimate_tokens
from rolecall.values import json_text

_OLD_OBSERVATION = 200  # characters
_MOST_SUMMARY_CALLS = 8
_LEFT_OUT = "[{} left out, to make the prompt fit]"
_SUMMARY = "Summary of the earlier conversation:\n"
_SUMMARISE = (
    "Summarise this part of a conversation in at most {words} words, in its own language. Keep the facts, "
    "names, numbers and decisions, and what has been tried. Reply with the summary alone.\n\n{text}"
)


async def shorten(
    llm: Model | None, messages: list[ChatMessage], task_at: int, target: int, *, hard: bool
) -> tuple[list[ChatMessage], int]:
    """A new history of about `target` tokens, and the task's place in it.

    A call is never parted from its results. The task and the latest exchange are cut only when `hard`,
    and the task always keeps its pictures and PDFs.
    """
    messages = list(messages)
    starts = [index for index, message in enumerate(messages) if not is_observation(message)] or [0]
    excess = _size(messages) - target
    for index, message in enumerate(messages[: starts[-1]]):
        if excess > 0 and index != task_at and is_observation(message):
            messages[index] = _cut(
                without_parts(message, attachments_in(message), _LEFT_OUT), _OLD_OBSERVATION
            )
            excess -= tokens_of(message) - tokens_of(messages[index])
    if excess > 0:
        messages, task_at = await _summarise_old(llm, messages, starts, task_at, target)
    if hard:
        messages = _cut_longest(_without_largest_attachments(messages, task_at, target), target)
    return messages, task_at


def has_summary(messages: list[ChatMessage]) -> bool:
    """It would come after the first message and the task, which may both be kept whole."""
    return any(text_of(message).startswith(_SUMMARY) for message in messages[:3])


def _size(messages: list[ChatMessage]) -> int:
    return sum(map(tokens_of, messages))


def _attachment_tokens(messages: list[ChatMessage]) -> int:
    return sum(tokens_of_part(part) for message in messages for part in attachments_in(message))


def _without_largest_attachments(messages: list[ChatMessage], task_at: int, target: int) -> list[ChatMessage]:
    """A picture or a PDF cannot be cut, so it goes whole: the largest first, and of equals the oldest."""
    excess = _attachment_tokens(messages) - target * 3 // 4
    found = [
        (tokens_of_part(p), at, p)
        for at, m in enumerate(messages)
        if at != task_at
        for p in attachments_in(m)
    ]
    for tokens, index, part in sorted(found, key=lambda each: -each[0]):
        if excess > 0 and part in attachments_in(messages[index]):
            messages[index] = without_parts(messages[index], [part], _LEFT_OUT)
            excess -= tokens
    return messages


def _cut(message: ChatMessage, length: int) -> ChatMessage:
    content = message.get("content")
    if isinstance(content, list):
        parts = [{**part, "text": clip(part["text"], length)} if "text" in part else part for part in content]
        return {**message, "content": parts}
    cut = {**message, "content": clip(content or "", length)}
    if calls := message.get("tool_calls"):
        cut["tool_calls"] = [{**call, "function": _cut_call(call["function"], length)} for call in calls]
    return cut


def _cut_call(function: dict[str, Any], length: int) -> dict[str, Any]:
    """The arguments stay a JSON object, or servers would reject the history."""
    args = json.loads(function["arguments"])
    for name, value in args.items():
        if len(text := json_text(value)) > length:
            args[name] = clip(text, length)
    return {**function, "arguments": json.dumps(args, ensure_ascii=False)}


async def _summarise_old(
    llm: Model | None, messages: list[ChatMessage], starts: list[int], task_at: int, target: int
) -> tuple[list[ChatMessage], int]:
    recent, size = starts[-1], _size(messages[starts[-1] :])
    for start in reversed(starts[:-1]):
        size += _size(messages[start:recent])
        if size > target // 2:
            break
        recent = start
    first_stays = tokens_of(messages[0]) <= target // 4 and not text_of(messages[0]).startswith(_SUMMARY)
    whole = {task_at, 0} if first_stays else {task_at}
    old = [message for index, message in enumerate(messages[:recent]) if index not in whole]
    if _size(old) <= target // 3:
        return messages, task_at
    summary = {"role": "user", "content": _SUMMARY + await _summary(llm, old, target)}
    head = [messages[index] for index in sorted(whole) if index < recent]
    place = len(head) - 1 if task_at < recent else len(head) + 1 + task_at - recent
    return [*head, summary, *messages[recent:]], place


async def _summary(llm: Model | None, old: list[ChatMessage], target: int) -> str:
    lines = []
    for message in old:
        calls = (
            f"{c['function']['name']}({c['function']['arguments']})" for c in message.get("tool_calls") or ()
        )
        lines.append(f"{message['role']}: {' '.join((text_of(message), *calls)).strip()}")
    text = "\n".join(lines)
    per_token = len(text) / estimate_tokens(text)
    piece, room = int(max(target * 2, 200) * per_token), max(int(target / 4 * per_token), 100)
    text = clip(text, piece * _MOST_SUMMARY_CALLS - 100)
    pieces = [text[start : start + piece] for start in range(0, len(text), piece)]
    return "\n".join([await _summarise(llm, part, room // len(pieces)) for part in pieces])


async def _summarise(llm: Model | None, text: str, length: int) -> str:
    while len(text) > length + 40:
        prompt = _SUMMARISE.format(words=max(length // 7, 15), text=text)
        try:
            request = ModelRequest([{"role": "user", "content": prompt}])
            response = await call_model(llm, request, stream=ReplyStream.of_reasoning())
        except ContextOverflow:
            text = clip(text, len(text) // 3)
        else:
            return clip(split_thinking(response.content)[1].strip() or text, length)
    return text


def _cut_longest(messages: list[ChatMessage], target: int) -> list[ChatMessage]:
    length = max(map(tokens_of, messages)) * 3
    # Texts keep some room, whatever the attachments take.
    cut, target = messages, max(target, _attachment_tokens(messages) + target // 4)
    while _size(cut) > target and length > _OLD_OBSERVATION:
        length = max(length * 3 // 4, _OLD_OBSERVATION)
        cut = [_cut(message, length) for message in messages]
    return cut
