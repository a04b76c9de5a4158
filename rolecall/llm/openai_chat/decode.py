"""From the bytes of a reply, streamed or not, to a `ModelResponse`."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from rolecall.llm.openai_chat.failures import EmptyReply, Failure, from_body, from_response
from rolecall.model_types import ModelResponse, OnText, ToolCall

ECHO_VERSION = 1
_REASONING = ("reasoning_content", "reasoning")
_SIGNATURES = ("extra_content", "thought_signature")
_LENGTH = ("length", "max_tokens", "model_length")
_BROKEN_OFF = ("error", "network_error", "insufficient_system_resource", "abort")
_STREAM_START = (b"data:", b"event:", b"id:", b"retry:", b":")
_BLANK = b" \t\r\n\xef\xbb\xbf"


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
        """Take more bytes. Returns False if they are only keep-alive padding."""
        self._buffer += data
        return not data.isspace()

    def body(self) -> dict[str, Any]:
        text = self._buffer.lstrip(_BLANK).decode("utf-8", "replace")
        if not text:
            raise EmptyReply
        if text[0] not in "{[":
            page = from_response(0, text, {}).message
            advice = "Check OPENAI_BASE_URL or base_url= (it usually ends in /v1)."
            raise Failure(f"the reply is not JSON: {page}", advice=advice)
        return _parse(text)


def _parse(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise Failure("the reply was cut off, or is not valid JSON") from None
    if not isinstance(body, dict) or body.get("error") or body.get("object") == "error":
        raise from_body(body)
    return body


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class ChatReader(JsonReader):
    """A chat reply. Its first bytes say whether it is a stream, since headers and requests can mislead."""

    def __init__(self, on_text: OnText | None) -> None:
        super().__init__()
        self.streamed = False
        self.usage: dict[str, Any] = {}
        self._on_text = on_text
        self._is_stream: bool | None = None
        self._event: list[str] = []
        self._half_character = ""
        self._content: list[str] = []
        self._thinking: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []
        self._signatures: dict[str, Any] = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._finish = ""
        self._model = ""

    def feed(self, data: bytes) -> bool:
        progress = super().feed(data)
        if self._is_stream is None:
            start = self._buffer = self._buffer.lstrip(_BLANK)
            if len(start) < len(b"event:"):
                return progress
            self._is_stream, data = start.startswith(_STREAM_START), bytes(start)
        if not self._is_stream:
            return progress
        if b"\n" not in data and b"\r" not in data:
            return self._buffer.startswith(b"data:")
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
            self.grace_period = 0.25
            return True
        # An event may span several lines, and not every server ends one with a blank line.
        self._event.append(value)
        if value.rstrip().endswith(("}", "]")):
            try:
                chunk = _parse("\n".join(self._event))
            except Failure as failure:
                if failure.status or len(self._event) > 500:
                    raise
            else:
                self._event.clear()
                self._add(chunk)
        return True

    def _add(self, chunk: dict[str, Any]) -> None:
        choice = next(_dicts(chunk.get("choices")), {})
        if choice.get("error"):
            raise from_body({"error": choice["error"]})
        for holder in (_dict(chunk.get("x_groq")), choice, chunk):
            self.usage = _dict(holder.get("usage")) or self.usage
        self._model = _text(chunk.get("model")) or self._model
        if not choice.get("index"):
            parts = ("delta", "message") if self._is_stream else ("message", "delta")
            # Some streams end by giving the whole message once more.
            part = next((name for name in parts if choice.get(name) is not None), "")
            if not (self._is_stream and part == "message" and (self._content or self._calls)):
                self._add_message(_dict(choice.get(part)))
            self._finish = _text(choice.get("finish_reason")) or self._finish
        if self._finish and self._is_stream:
            self.grace_period = self.grace_period or 5.0

    def _add_message(self, message: dict[str, Any]) -> None:
        for name in _REASONING:
            if isinstance(message.get(name), str):
                self._reasoning.setdefault(name, []).append(message[name])
        for detail in _dicts(message.get("reasoning_details")):
            self._add_detail(detail)
        self._signatures.update({name: message[name] for name in _SIGNATURES if message.get(name)})
        content = message.get("content") or message.get("refusal")
        for block in content if isinstance(content, list) else [content]:
            if isinstance(block, dict) and block.get("type") in ("thinking", "reasoning"):
                self._thinking.append(_text(block.get("thinking") or block.get("text")))
            elif text := _text(block):
                self._content.append(text)
                if self._is_stream:
                    self._emit(text)
        for call in _dicts(message.get("tool_calls") or [{"function": message.get("function_call")}]):
            self._add_call(call)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        last = self._details[-1] if self._details and self._is_stream else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not last or not same or "data" in detail:
            self._details.append(dict(detail))
            return
        for name, value in detail.items():
            if name in ("text", "summary"):
                last[name] = _text(last.get(name)) + _text(value)
            elif value:
                last[name] = value

    def _add_call(self, delta: dict[str, Any]) -> None:
        function = _dict(delta.get("function"))
        call_id, name = str(delta.get("id") or ""), _text(function.get("name"))
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        extras = {key: delta[key] for key in _SIGNATURES if delta.get(key)}
        if not (call_id or name or arguments or extras):
            return
        index = delta.get("index")
        call = self._by_index.get(index) if isinstance(index, int) else next(reversed(self._calls), None)
        if call is None and self._calls and not (call_id or name):
            call = self._calls[-1]
        if call is None or not self._is_stream or _starts_another(call, call_id, name, arguments):
            call = _Call()
            self._calls.append(call)
        if isinstance(index, int):
            self._by_index[index] = call
        call.id = call.id or call_id
        call.name = name if name.startswith(call.name) else call.name + name
        call.arguments.append(arguments)
        call.extras.update(extras)

    def _emit(self, text: str) -> None:
        if self._on_text is None:
            return
        text, self._half_character = self._half_character + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_character = text[:-1], text[-1]
        if text:
            self.streamed = True
            self._on_text(_whole(text))

    def response(self, origin: str) -> ModelResponse:
        """The reply, once all its bytes are in. Raises `Failure` where there is none."""
        if not self._is_stream:
            body = self.body()
            if "choices" not in body and (body.get("message") or body.get("msg") or body.get("detail")):
                raise from_body(body)
            self._add(body)
        else:
            self._line(bytes(self._buffer))
            # A stream may break off after its finish reason, since only the usage comes later.
            if not self.is_complete or (self._event and (not self._finish or len(self._event) > 1)):
                raise Failure("the stream was cut off")
        finish = "length" if self._finish.lower() in _LENGTH else self._finish or "stop"
        if finish in _BROKEN_OFF:
            raise Failure(f"the server broke off the reply ({finish})")
        content = _whole("".join(self._content))
        fields = {name: _whole("".join(parts)) for name, parts in self._reasoning.items()}
        details = "".join(_text(each.get("text") or each.get("summary")) for each in self._details)
        reasoning = next(filter(None, fields.values()), "") or _whole("".join(self._thinking) or details)
        calls = self._tool_calls(cut=finish == "length")
        if not (content.strip() or calls or reasoning.strip() or finish == "length"):
            if finish in ("content_filter", "sensitive"):
                raise Failure("the server's content filter withheld the reply", retry=False)
            raise EmptyReply
        if not self._is_stream:
            self._emit(content)
        tokens_in, tokens_out = _tokens(self.usage)
        return ModelResponse(
            content=content,
            tool_calls=calls,
            reasoning=reasoning,
            finish_reason="tool_calls" if calls and finish == "stop" else finish,
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cost=_reported_cost(self.usage),
            model=self._model,
            echo=self._echo(origin, fields),
        )

    def _tool_calls(self, cut: bool) -> tuple[ToolCall, ...]:
        calls, ids = [], {""}
        for call in self._calls:
            if call.id in ids:
                call.id = os.urandom(5).hex()[:9]  # Mistral takes only ids of nine letters and digits
            ids.add(call.id)
            text = _whole("".join(call.arguments))
            # Cut off just after its name, a call looks like one that takes no arguments.
            args = None if cut and call is self._calls[-1] and not text.strip() else read_arguments(text)
            calls.append(ToolCall(_whole(call.name), args or {}, call.id, text if args is None else None))
        return tuple(calls)

    def _echo(self, origin: str, reasoning: dict[str, str]) -> dict[str, Any] | None:
        fields: dict[str, Any] = {name: text for name, text in reasoning.items() if text} | self._signatures
        if self._details:
            fields["reasoning_details"] = self._details
        # A list, because not every store keeps the order of an object's keys.
        calls = [{"id": call.id, "fields": call.extras} for call in self._calls if call.extras]
        return (
            {"v": ECHO_VERSION, "origin": origin, "fields": fields, "calls": calls}
            if fields or calls
            else None
        )


def _starts_another(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    if not name or not call.name:
        return bool(call_id and call.id and call_id != call.id and not arguments)
    if call_id and call.id and call_id != call.id:
        return True
    if name == call.name and not arguments.lstrip().startswith("{"):
        return False
    so_far = "".join(call.arguments)
    return read_arguments(so_far) is not None if so_far.strip() else name != call.name and bool(arguments)


def read_arguments(text: str) -> dict[str, Any] | None:
    """A call's arguments, if the text is a JSON object, one encoded twice, or nothing at all."""
    value: Any = text
    for _ in range(2):
        if isinstance(value, str):
            try:
                value = from_json(value.strip() or "null", allow_inf_nan=False)
            except (ValueError, TypeError):
                return None
    return {} if value is None else value if isinstance(value, dict) else None


def _tokens(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    prompt = number(usage.get("prompt_tokens", usage.get("input_tokens")))
    reply = number(usage.get("completion_tokens", usage.get("output_tokens")))
    total = number(usage.get("total_tokens"))
    if prompt and total and total - prompt > (reply or 0):
        reply = total - prompt  # Gemini and xAI count thinking only in the total
    # A server that does not count tokens reports 0, so 0 means unknown.
    return int(prompt) if prompt else None, int(reply) if reply else None


def _reported_cost(usage: dict[str, Any]) -> float | None:
    cost = usage.get("cost", usage.get("estimated_cost"))
    cost = number(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if cost is not None and usage.get("is_byok"):  # OpenRouter's own fee, without the provider's bill
        cost += number(_dict(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return cost


def cached_tokens(usage: dict[str, Any]) -> int:
    cached = _dict(usage.get("prompt_tokens_details")).get("cached_tokens")
    return int(number(cached or usage.get("prompt_cache_hit_tokens")) or 0)


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < math.inf else None


def _whole(text: str) -> str:
    """Joins the halves of a character that JSON escapes split, and replaces a half left alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_text, value))
    value = value.get("text") if isinstance(value, dict) else value
    return value if isinstance(value, str) else ""


def _dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _dicts(value: Any) -> Iterator[dict[str, Any]]:
    return (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))
