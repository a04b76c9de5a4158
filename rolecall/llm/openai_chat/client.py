"""`OpenAIChat`, and the parameters of a chat completion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rolecall.llm.client.base import Client
from rolecall.llm.client.cures import REFUSED, refuses
from rolecall.llm.client.failures import Failure
from rolecall.llm.client.history import AS_WRITTEN, Entry
from rolecall.llm.client.quirks import Attempt, Params, Quirks
from rolecall.llm.client.server import OPENAI_SDK
from rolecall.llm.client.values import as_dict
from rolecall.llm.client.wire import HISTORY_FAULTS, WireFormat
from rolecall.llm.openai_chat.decode import ChatReader
from rolecall.llm.openai_chat.encode import messages_of
from rolecall.model_types import ModelRequest, ModelResponse, OnText

_CAPS = ("max_tokens", "max_completion_tokens")


def _rename_cap(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    refused = any(name in attempt.params and refuses(failure, name) for name in _CAPS)
    return quirks.plus("rename_cap") if refused else None


def _no_effort_with_tools(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    refused = failure.says(r"tools with reasoning_effort|tools.{0,200}reasoning_effort to \W?none")
    return quirks.plus("no_effort_with_tools") if refused else None


class ChatFormat(WireFormat):
    provider = "openai-chat"
    path = "/chat/completions"
    sdk = OPENAI_SDK
    caps = _CAPS
    cures = (_rename_cap, _no_effort_with_tools)
    history_faults = {
        "need_reasoning": r"missing.{0,4}reasoning_content|reasoning_content.{0,40}(passed back|is missing)",
        "need_signature": r"missing.{0,6}thought.?signature",
        "no_echo": rf"^(?=.*(reasoning_content|reasoning_details|\Wreasoning['\"`]|extra_content|signature))"
        rf"(?=.*({REFUSED}|corrupt))",
        "no_user_after_tool": r"role \W?user\W? after role \W?tool",
        **HISTORY_FAULTS,
    }

    def params(self, request: ModelRequest, own: Params, stream: bool, quirks: Quirks) -> Params:
        params, flags = own, quirks.flags
        name = _CAPS[(_CAPS[1] in params) != ("rename_cap" in flags)]
        if cap := quirks.cap(request.max_tokens, *(params.pop(each, None) for each in _CAPS)):
            params[name] = cap
        if request.temperature is not None:
            params["temperature"] = request.temperature
        if request.tools and request.tool_choice is not None:
            params["tool_choice"] = _tool_choice(request.tool_choice)
        if request.tools and "no_effort_with_tools" in flags:
            params["reasoning_effort"] = "none"
        if request.stop and not flags & {"skip_stop", "no_stop"}:
            params["stop"] = list(request.stop)
        if not request.tools and (mode := quirks.json_mode(request.output_schema)):
            schema = {"name": "output", "schema": request.output_schema}
            params["response_format"] = {"type": mode} | ({mode: schema} if mode == "json_schema" else {})
        return {"stream": True, "stream_options": {"include_usage": True}} | params if stream else params

    def flags_for_history(self, quirks: Quirks) -> frozenset[str]:
        return super().flags_for_history(quirks) | (quirks.flags & {AS_WRITTEN})

    def format_of(self, params: Params) -> str | None:
        return as_dict(params.get("response_format")).get("type")

    def tool(self, spec: dict[str, Any]) -> dict[str, Any]:
        return spec

    def turn(self, entries: Sequence[Entry], flags: frozenset[str]) -> list[dict[str, Any]]:
        return messages_of(entries, flags)

    def reader(self, on_text: OnText | None, attempt: Attempt) -> ChatReader:
        return ChatReader(on_text)

    def review(self, reply: ModelResponse, attempt: Attempt, quirks: Quirks) -> tuple[ModelResponse, Quirks]:
        if "stop" not in attempt.params or reply.finish_reason != "stop":
            return reply, quirks
        if not reply.content.strip():  # vLLM matches stop words inside the reasoning
            quirks = quirks.plus("no_stop")
        return replace(reply, content=_without_stop_piece(reply.content, attempt.params["stop"])), quirks

    def origin(self, address: str) -> str:
        return address  # as stored echoes have it


def _tool_choice(choice: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(choice, dict) or choice in ("auto", "none", "required"):
        return choice
    return {"type": "function", "function": {"name": choice}}


def _without_stop_piece(content: str, stops: Sequence[str]) -> str:
    """Some servers leave the start of the stop word, such as "Observ", as the last line."""
    before, _, last = content.rstrip().rpartition("\n")
    piece = last.strip()
    left = before.strip() and len(piece) > 1 and any(stop.strip().startswith(piece) for stop in stops)
    return before if left else content


class OpenAIChat(Client):
    """A model on any OpenAI-compatible server, through chat completions.

    `model`, `base_url` and `api_key` default to the environment and then `.env`, read at first use. `api_key`
    may be a function, plain or async, which is called before each request.

    `timeout` is the longest wait, in seconds, for a reply or for the next piece of a stream. A temporary fault
    is retried `max_retries` times, the first after up to `backoff` seconds. `fallback` lists what to ask if the
    model still fails: models of the same server by name, or other `LLM`s. `max_concurrency` bounds the requests
    at once.

    `prices` is US dollars for a million input and output tokens, and optionally for cache reads and cache
    writes. `max_tokens` caps each reply, and `context_window` is the model's window in tokens. `stream=None`
    streams when somebody listens. `extra_body` and `headers` are added to every request. `http_client` is
    passed to the SDK in place of rolecall's own connections, and is never closed here. With `as_written`,
    neighbouring messages of one role are not merged, and none is added at the end.
    """

    _wire = ChatFormat()
