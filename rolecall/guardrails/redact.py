"""The hook that replaces values with labels."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

from rolecall import (
    ConfigError,
    Hook,
    Message,
    ModelRequest,
    ModelResponse,
    ProceedToModel,
    RunContext,
    ToolCall,
    ToolError,
)
from rolecall.guardrails.patterns import BUILT_IN, Span
from rolecall.utils import describe_error, json_text, map_text, suggest

_ProceedToTool = Callable[[ToolCall], Awaitable[Any]]


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    return (found.span() for found in pattern.finditer(text) if found[0])


def _compiled(name: str, pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise ConfigError(f"Redact's {name}= takes a regular expression for text, not {pattern!r}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"Redact's {name}= is not a valid regular expression: {error}.") from None


class Redact(Hook):
    """Replaces values with a label, such as `[card]`, in inputs, prompts, tools' results and answers.

    `kinds` are "card", "email" and "phone"; with no kind and no pattern, all three. Each keyword is a
    label and its regular expression. The exact values in `keep` stay.
    """

    def __init__(self, /, *kinds: str, keep: Iterable[str] = (), **patterns: str | re.Pattern[str]) -> None:
        for kind in kinds:
            if not isinstance(kind, str) or kind not in BUILT_IN:
                raise ConfigError(
                    f'Redact knows "card", "email" and "phone", not {kind!r}.{suggest(str(kind), BUILT_IN)} '
                    'Give a pattern of your own by keyword, as in Redact(order=r"ORD-\\d+").'
                )
        self._keep = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
        if not all(isinstance(value, str) for value in self._keep):
            raise ConfigError(f"keep= takes a list of the exact texts to leave alone, not {keep!r}.")
        self._finders = [(kind, BUILT_IN[kind]) for kind in (kinds if kinds or patterns else BUILT_IN)]
        self._finders += [(name, partial(_matches, _compiled(name, p))) for name, p in patterns.items()]
        self._labels = re.compile("|".join(re.escape(f"[{name}]") for name, _ in self._finders))

    async def on_input(self, message: Message, context: RunContext) -> Message:
        return cast(Message, self._value(message))

    async def on_model(
        self, request: ModelRequest, context: RunContext, proceed: ProceedToModel
    ) -> ModelResponse:
        # A conversation only grows, so each of its messages is searched once. The memo keeps the original
        # too, or its id could pass to another object.
        memo = {} if request.memo is None else request.memo
        known = memo.get(self, {})
        pairs = [known.get(id(said)) or (said, self._chat_message(said)) for said in request.messages]
        memo[self] = {id(said): (said, clean) for said, clean in pairs}
        if all(clean is said for said, clean in pairs):
            return await proceed(request)
        return await proceed(replace(request, messages=[clean for _, clean in pairs]))

    async def on_tool(self, call: ToolCall, context: RunContext, proceed: _ProceedToTool) -> Any:
        try:
            value = await proceed(call)
        except Exception as error:
            # Changed in place, since callers and SOPs go by the error's class.
            if self._finds(describe_error(error)) or self._finds(json_text(vars(error))):
                error.args = tuple(map(self._value, error.args))
                vars(error).update({name: self._value(item) for name, item in vars(error).items()})
                error.__cause__ = error.__context__ = None
            if self._finds(describe_error(error)):  # its class makes the text from something else
                raise ToolError(self._text(describe_error(error))) from None
            raise
        return self._value(value)

    async def on_output(self, message: Message, context: RunContext) -> Message:
        return cast(Message, self._value(message))

    def _text(self, text: str) -> str:
        """Values that overlap become one label, so that no part of either is left."""
        found = [(start, end, name) for name, find in self._finders for start, end in find(text)]
        if not found:
            return text
        # A text passes several hooks, and a pattern must not match inside the label from an earlier pass.
        label_ends = {at: label.end() for label in self._labels.finditer(text) for at in range(*label.span())}
        parts: list[str] = []
        done = 0
        for start, end, name in sorted(found, key=lambda span: (span[0], -span[1])):
            if text[start:end] in self._keep or end <= label_ends.get(start, 0):
                continue
            if start >= done:
                parts += text[done:start], f"[{name}]"
            done = max(done, end)
        return "".join([*parts, text[done:]]) if parts else text

    def _finds(self, text: str) -> bool:
        return self._text(text) is not text

    def _chat_message(self, said: dict[str, Any]) -> dict[str, Any]:
        """Only what was written: a server needs ids, pictures and signatures as they are."""
        clean, content = dict(said), said.get("content")
        if isinstance(content, str):
            clean["content"] = self._text(content)
        elif content:
            clean["content"] = [p | {"text": self._text(p["text"])} if "text" in p else p for p in content]
        if said.get("tool_calls"):
            clean["tool_calls"] = [self._past_call(call) for call in said["tool_calls"]]
        return said if clean == said else clean

    def _past_call(self, call: dict[str, Any]) -> dict[str, Any]:
        args = json.loads(call["function"]["arguments"])
        if (clean := map_text(args, self._text)) is args:
            return call
        return call | {"function": call["function"] | {"arguments": json.dumps(clean, ensure_ascii=False)}}

    def _value(self, value: Any) -> Any:
        return map_text(value, self._text, check_whole=True)
