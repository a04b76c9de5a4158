"""The hook that replaces values with labels."""

from __future__ import annotations

import copy
import json
import re
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from rolecall.attachments import PDF, bytes_in, data_url, file_name, is_text, media_type_of, text_in, text_url
from rolecall.errors import ConfigError, ToolError, describe, suggest
from rolecall.guardrails.patterns import BUILT_IN, Span
from rolecall.messages import Fields, Message, files_of, json_text
from rolecall.model_types import ChatMessage, ModelRequest, ModelResponse, ToolCall
from rolecall.runtime.context import RunContext
from rolecall.runtime.hooks import Hook, ProceedToModel
from rolecall.values import is_record, plain_data, record_fields

_ProceedToTool = Callable[[ToolCall], Awaitable[Any]]
_ENCODED = re.compile(r"data:(?:image/\w+|application/pdf);base64,[A-Za-z0-9+/]+=*")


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
        return self._message(message)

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
            if self._finds(describe(error)) or self._finds(json_text(vars(error))):
                error.args = tuple(map(self._value, error.args))
                vars(error).update({name: self._value(item) for name, item in vars(error).items()})
                error.__cause__ = error.__context__ = None
            if self._finds(describe(error)):  # its class makes the text from something else
                raise ToolError(self._text(describe(error))) from None
            raise
        return self._value(value)

    async def on_output(self, message: Message, context: RunContext) -> Message:
        return self._message(message)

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

    def _message(self, message: Message) -> Message:
        content, typed = self._text(message.content), self._value(message.instruct_content)
        files = tuple(map(self._file, files_of(message)))
        changes: dict[str, Any] = {} if files == files_of(message) else {"files": files}
        if content is not message.content or typed is not message.instruct_content:
            changes |= {
                "content": content,
                "instruct_content": typed if isinstance(typed, BaseModel) else None,
            }
        return message.model_copy(update=changes) if changes else message

    def _file(self, url: str) -> str:
        """A text file is redacted, and of a PDF only the name."""
        name = file_name(url)
        if is_text(url):
            text = text_in(url)
            return (
                text_url(self._text(text), self._text(name))
                if self._finds(name) or self._finds(text)
                else url
            )
        return data_url(PDF, bytes_in(url), self._text(name)) if self._finds(name) else url

    def _chat_message(self, said: ChatMessage) -> ChatMessage:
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
        if (clean := self._rebuilt(args)) is args:
            return call
        return call | {"function": call["function"] | {"arguments": json.dumps(clean, ensure_ascii=False)}}

    def _value(self, value: Any) -> Any:
        """The value in its own shape if that can be made clean, and else its clean text."""
        try:
            clean = self._rebuilt(value)
        except RecursionError:  # it contains itself
            clean = value
        if isinstance(clean, str | Message | None):
            return clean
        shown = json_text(clean)  # may hold more than the fields do, such as a computed one
        return self._text(shown) if self._finds(shown) else clean

    def _rebuilt(self, value: Any) -> Any:
        """The same object if nothing in it is found, else a copy: a tool may have returned its own data."""
        match value:
            case None | bool():
                return value
            case str():
                return value if _ENCODED.fullmatch(value) else self._text(value)
            case bytes() | bytearray() if media_type_of(bytes(value)):  # a label would only damage it
                return value
            case bytes() | bytearray():
                text = value.decode(errors="surrogateescape")
                return self._text(text).encode(errors="surrogateescape") if self._finds(text) else value
            case Message():
                return self._message(value)
            case BaseModel():
                return self._model(value)
            case Mapping():
                return self._mapping(value)
            case list() | tuple() | set() | frozenset() | deque():
                items = [self._rebuilt(item) for item in value]
                if all(new is old for new, old in zip(items, value, strict=True)):
                    return value
                kind: Any = type(value)
                return kind._make(items) if hasattr(kind, "_make") else _plain_class(value)(items)
            case _ if is_record(value):
                return self._dataclass(value)
        if (data := plain_data(value)) is not value:  # the text of a table shows only some of it
            return value if (clean := self._rebuilt(data)) is data else clean
        text = str(value)
        return self._text(text) if self._finds(text) else value

    def _changes(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: new for name, old in fields.items() if (new := self._rebuilt(old)) is not old}

    def _mapping(self, mapping: Mapping[Any, Any]) -> Mapping[Any, Any]:
        clean: dict[Any, Any] = {}
        is_changed, uses = False, Counter[Any]()
        for key, item in mapping.items():
            new_key, new_item = self._rebuilt(key), self._rebuilt(item)
            is_changed = is_changed or new_key is not key or new_item is not item
            uses[new_key] += 1  # two addresses get the same label, and neither entry may be lost
            clean[new_key if uses[new_key] == 1 else f"{new_key} ({uses[new_key]})"] = new_item
        return clean if is_changed else mapping

    def _dataclass(self, record: Any) -> Any:
        changes = self._changes(record_fields(record) | getattr(record, "__dict__", {}))
        clean = copy.copy(record) if changes else record
        for name, item in changes.items():
            object.__setattr__(clean, name, item)  # it may be frozen
        return clean

    def _model(self, model: BaseModel) -> Any:
        changes = self._changes(record_fields(model))
        if not changes:
            return model
        clean = model.model_copy(update=changes)
        try:
            clean.model_dump(warnings="error")
        except Exception:  # a label does not fit its field, such as an int
            data = self._rebuilt(model.model_dump())
            return Fields.model_construct(**data) if isinstance(data, dict) else data
        return clean


def _plain_class(items: object) -> type:
    """A subclass may take other arguments than the built-in class that it extends."""
    return next(kind for kind in (list, tuple, set, frozenset, deque) if isinstance(items, kind))
