"""From the bytes of a reply, streamed or not, to a `ModelResponse`. Each provider reads its own fields."""

from __future__ import annotations

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rolecall.llm.client.failures import EmptyReply, Failure, from_body, from_response
from rolecall.llm.client.prices import Tokens
from rolecall.llm.client.values import as_dict, number, read_arguments, whole_characters
from rolecall.model_types import ModelResponse, OnText, ToolCall, stream_reasoning

_STREAM_START = (b"data:", b"event:", b"id:", b"retry:", b":")
_BLANK = b" \t\r\n\xef\xbb\xbf"
_LONGER_THAN_A_PING = 1024  # bytes
AFTER_THE_END = 0.25  # seconds to wait for a server to close a stream that has sent its last event


class JsonReader:
    """A reply that is one JSON object."""

    def __init__(self) -> None:
        # Set once a stream has given the whole reply: the seconds to wait for its usage and its end.
        self.grace_period: float | None = None
        self._buffer = bytearray()

    @property
    def is_complete(self) -> bool:
        return self.grace_period is not None

    def feed(self, data: bytes) -> bool:
        """Take more bytes. Returns False if they only keep the connection alive."""
        self._buffer += data
        return not data.isspace()

    def body(self) -> dict[str, Any]:
        text = self._buffer.lstrip(_BLANK).decode("utf-8", "replace")
        if not text:
            raise EmptyReply
        if text[0] not in "{[":
            page = from_response(0, text, {}).message
            advice = "Check {env}_BASE_URL or base_url= (it usually ends in /v1)."
            raise Failure(f"the reply is not JSON: {page}", advice=advice)
        return _parse(text)


def _parse(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise Failure("the reply was cut off, or is not valid JSON") from None
    if not isinstance(body, dict) or body.get("error") or "error" in (body.get("object"), body.get("type")):
        raise from_body(body)
    return body


@dataclass
class RawCall:
    """A tool call as the server wrote it. `extras` are fields that it wants back."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass
class Draft:
    """A reply's parts, before they are checked. `finish` is in the words of chat completions."""

    content: str
    reasoning: str
    calls: list[RawCall]
    finish: str
    may_be_empty: bool = False  # the model chose to end here, so the same request would get no more


class _Outlet:
    """Passes on pieces of text, and holds back the first half of a character until the second comes."""

    def __init__(self, listener: Callable[[str], None] | None) -> None:
        self.pieces: list[str] = []
        self._listener, self._half = listener, ""

    def __call__(self, text: str) -> None:
        if self._listener is None:
            return
        text, self._half = self._half + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        if text:
            self.pieces.append(whole_characters(text))
            self._listener(self.pieces[-1])


class ReplyReader(JsonReader, ABC):
    """A model's reply. Its first bytes say whether it is a stream, since headers and requests can mislead."""

    body_key: str  # a field that every whole reply has

    def __init__(self, on_text: OnText | None) -> None:
        super().__init__()
        self.usage: dict[str, Any] = {}
        self.model = self.fingerprint = self.finish = ""
        self.is_stream: bool | None = None
        self._on_text = on_text
        self._event: list[str] = []
        self._open_outlets()

    @abstractmethod
    def add_event(self, event: dict[str, Any]) -> bool:
        """Take one event of a stream. Returns False for a ping, or any event that adds nothing."""

    @abstractmethod
    def add_body(self, body: dict[str, Any]) -> None:
        """Take a reply that came whole."""

    @abstractmethod
    def draft(self) -> Draft: ...

    @abstractmethod
    def echo(self) -> dict[str, Any] | None:
        """What the server needs back with this reply. It is asked for once each call has its id."""

    @abstractmethod
    def tokens(self) -> Tokens: ...

    def feed(self, data: bytes) -> bool:
        progress = super().feed(data)
        if self.is_stream is None:
            start = self._buffer = self._buffer.lstrip(_BLANK)
            if len(start) < len(b"event:"):
                return progress
            self.is_stream, data = start.startswith(_STREAM_START), bytes(start)
        if not self.is_stream:
            return progress
        if b"\n" not in data and b"\r" not in data:
            return self._buffer.startswith(b"data:") and len(self._buffer) > _LONGER_THAN_A_PING
        *lines, rest = re.split(rb"[\r\n]", self._buffer)
        self._buffer = bytearray(rest)
        return sum(map(self._line, lines)) > 0

    def _line(self, line: bytes) -> bool:
        name, _, value = line.decode("utf-8", "replace").partition(":")
        if name == "error" or name.startswith("{"):  # an error that is not framed as an event
            raise from_response(0, value if name == "error" else f"{name}:{value}", {})
        if name != "data" or not value.strip():
            return False
        if value.strip() == "[DONE]":
            self.grace_period = AFTER_THE_END
            return True
        if not self._event and not value.lstrip().startswith(("{", "[")):  # a ping in plain words
            return False
        # An event may span several lines, and not every server ends one with a blank line.
        self._event.append(value)
        if not value.rstrip().endswith(("}", "]")):
            return False
        try:
            event = _parse("\n".join(self._event))
        except Failure as failure:
            if failure.status or len(self._event) > 500:
                raise
            return False
        self._event.clear()
        return self.add_event(event)

    def _open_outlets(self) -> None:
        self.stream_text = _Outlet(self._on_text)
        self.stream_reasoning = _Outlet(self._on_text and partial(stream_reasoning, self._on_text))

    def take_back(self) -> None:
        """Tell the listener to forget what it has been given of this reply."""
        if self.stream_text.pieces or self.stream_reasoning.pieces:
            if restart := getattr(self._on_text, "restart", None):
                restart()
            self._open_outlets()

    def response(self) -> ModelResponse:
        """The reply, once all its bytes are in. Raises `Failure` where there is none."""
        self._read_the_rest()
        draft = self.draft()
        if draft.finish == "content_filter":
            what = "cut the reply short" if draft.content.strip() or draft.calls else "withheld the reply"
            raise Failure(f"the server's content filter {what}", retry=False)
        content, reasoning = whole_characters(draft.content), whole_characters(draft.reasoning)
        calls = _tool_calls(draft.calls, cut=draft.finish == "length")
        if not (
            content.strip() or calls or reasoning.strip() or draft.finish == "length" or draft.may_be_empty
        ):
            raise EmptyReply
        self._catch_up(content, reasoning)
        tokens = self.tokens()
        return ModelResponse(
            content=content,
            tool_calls=calls,
            reasoning=reasoning,
            finish_reason="tool_calls" if calls and draft.finish == "stop" else draft.finish,
            # A server that does not count tokens reports 0, so 0 means unknown.
            input_tokens=tokens.input or None,
            output_tokens=tokens.output or None,
            cost=_reported_cost(self.usage),
            model=self.model,
            echo=self.echo(),
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )

    def _read_the_rest(self) -> None:
        if not self.is_stream:
            body = self.body()
            if self.body_key not in body and (body.get("message") or body.get("msg") or body.get("detail")):
                raise from_body(body)
            return self.add_body(body)
        self._line(bytes(self._buffer))
        # A stream may break off after its finish reason, since only the usage comes later.
        if not self.is_complete or (self._event and (not self.finish or len(self._event) > 1)):
            raise Failure("the stream was cut off")

    def _catch_up(self, content: str, reasoning: str) -> None:
        """Give the listener whatever did not come in pieces, so that it ends up with the reply's text."""
        if not content.startswith("".join(self.stream_text.pieces)):
            self.take_back()
        if not self.stream_reasoning.pieces and not self.stream_text.pieces:
            self.stream_reasoning(reasoning)
        self.stream_text(content[sum(map(len, self.stream_text.pieces)) :])


def _tool_calls(raw_calls: list[RawCall], cut: bool) -> tuple[ToolCall, ...]:
    calls, ids = [], {""}
    for call in raw_calls:
        if call.id in ids:
            call.id = os.urandom(5).hex()[:9]  # Mistral takes only ids of nine letters and digits
        ids.add(call.id)
        text = whole_characters("".join(call.arguments))
        # Cut off just after its name, a call looks like one that takes no arguments.
        args = None if cut and call is raw_calls[-1] and not text.strip() else read_arguments(text)
        name = whole_characters(call.name)
        calls.append(ToolCall(name, args or {}, call.id, text if args is None else None))
    return tuple(calls)


def _reported_cost(usage: dict[str, Any]) -> float | None:
    cost = usage.get("cost", usage.get("estimated_cost"))
    cost = number(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if cost is not None and usage.get("is_byok"):  # OpenRouter's own fee, without the provider's bill
        cost += number(as_dict(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return cost
