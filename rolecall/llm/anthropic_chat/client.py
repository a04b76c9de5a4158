"""`AnthropicChat`, and the parameters of a request to the Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import takewhile
from typing import Any

from rolecall.errors import MissingExtra
from rolecall.llm.anthropic_chat.decode import MessagesReader
from rolecall.llm.anthropic_chat.encode import messages_of, output_format
from rolecall.llm.client.base import Client
from rolecall.llm.client.failures import Failure
from rolecall.llm.client.history import Entry, text_in
from rolecall.llm.client.quirks import Attempt, Params, Quirks, least
from rolecall.llm.client.values import as_count, as_dict
from rolecall.llm.client.wire import HISTORY_FAULTS, WireFormat
from rolecall.model_types import ModelRequest, OnText

# The API needs a limit on the reply, thinking included. The second is for a server that refuses the first.
_USUAL_CAP, _SMALL_CAP = 32_000, 4096
_LEAST_THINKING = 1024
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


def _no_thinking(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    """With a fixed thinking budget, the calls in hand must come with thinking. Another provider's have none."""
    wanted = "thinking" in attempt.params and failure.says(r"Expected \W?thinking|must start with a thinking")
    return quirks.plus("no_thinking") if wanted else None


def _no_cache_mark(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    """The parameter is left out first, as some servers take only the mark on the system prompt."""
    refused = "cache_control" not in attempt.params and failure.says("cache_control")
    return quirks.plus("no_cache_mark") if refused else None


class MessagesFormat(WireFormat):
    provider = "anthropic"
    path = "/v1/messages"
    sdk = "rolecall.llm.anthropic_chat.sdk:AnthropicSdk"
    reserved = WireFormat.reserved | {"system"}
    history_flags = frozenset({"unique_ids"})
    history_faults = {
        # Newer models tie each thinking block to all that came before it: system prompt, tools and messages.
        "stale_reasoning": r"invalid \W?(signature|data)\W? in \W?(redacted_)?thinking|bound to a different"
        r"|thinking\W? blocks.{0,60}cannot be modified|thinking\.signature",
        **HISTORY_FAULTS,
    }
    cures = (_no_thinking, _no_cache_mark)
    streams_unasked = True  # or `timeout` would have to cover the whole of a long reply

    def check(self) -> None:
        if find_spec("anthropic") is None:
            raise MissingExtra("AnthropicChat", "anthropic")

    def params(self, request: ModelRequest, own: Params, stream: bool, quirks: Quirks) -> Params:
        params: Params = {"cache_control": {"type": "ephemeral"}} | own
        _limit_reply(params, request.max_tokens, quirks)
        if "fold_system" not in quirks.flags and (system := _system_prompt(request)):
            # With its own mark, the tools and the system prompt are also cached for other conversations.
            mark = "no_cache_mark" not in quirks.flags and params["cache_control"]
            params["system"] = [{"type": "text", "text": system, "cache_control": mark}] if mark else system
        if request.temperature is not None:
            params["temperature"] = request.temperature
        if request.tools and request.tool_choice is not None:
            params["tool_choice"] = _tool_choice(request.tool_choice)
        if "skip_stop" not in quirks.flags and (stops := [stop for stop in request.stop if stop.strip()]):
            params["stop_sequences"] = stops
        schema = None if request.tools else request.output_schema
        if schema and quirks.json_mode(schema) == "json_schema" and (form := output_format(schema)):
            params["output_config"] = as_dict(params.get("output_config")) | {"format": form}
        params["stream"] = stream or None
        return {name: value for name, value in params.items() if value is not None}

    def without_prompt(self, params: Params) -> Params:
        return _with_system_text(params, "")

    def with_prompt(self, recorded: Params, request: ModelRequest) -> Params:
        return _with_system_text(recorded, _system_prompt(request))

    def format_of(self, params: Params) -> str | None:
        return as_dict(as_dict(params.get("output_config")).get("format")).get("type")

    def tool(self, spec: dict[str, Any]) -> dict[str, Any]:
        if "function" not in spec:  # one of the server's own, which a hook has added
            return spec
        fields = {name: value for name, value in spec["function"].items() if value is not None}
        schema = {"type": "object"} | fields.pop("parameters", {})
        return fields | {"input_schema": schema}

    def turn(self, entries: Sequence[Entry], flags: frozenset[str]) -> list[dict[str, Any]]:
        return messages_of(entries)

    def reader(self, on_text: OnText | None, attempt: Attempt) -> MessagesReader:
        return MessagesReader(on_text)


def _system_prompt(request: ModelRequest) -> str:
    leading = takewhile(lambda message: message.get("role") in ("system", "developer"), request.messages)
    return "\n\n".join(text_in(message.get("content") or "") for message in leading).strip()


def _with_system_text(params: Params, text: str) -> Params:
    if "system" not in params:
        return params
    system = params["system"]
    return params | {"system": text if isinstance(system, str) else [system[0] | {"text": text}]}


def _limit_reply(params: Params, from_budget: int | None, quirks: Quirks) -> None:
    """Set `max_tokens`, and keep a fixed thinking budget below it, as the API demands."""
    if "no_thinking" in quirks.flags:
        params.pop("thinking", None)
    thinking = as_count(as_dict(params.get("thinking")).get("budget_tokens"))
    wanted = least(from_budget, params.get("max_tokens")) or _USUAL_CAP + thinking
    cap = params["max_tokens"] = quirks.cap(wanted) or min(wanted, _SMALL_CAP)
    if thinking >= cap:
        fits = cap // 2 >= _LEAST_THINKING
        params["thinking"] = params["thinking"] | {"budget_tokens": cap // 2} if fits else None


def _tool_choice(choice: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(choice, dict):
        return {"type": "tool", "name": choice["function"]["name"]} if "function" in choice else choice
    return {"type": _CHOICES[choice]} if choice in _CHOICES else {"type": "tool", "name": choice}


class AnthropicChat(Client):
    """A model on Anthropic's Messages API, or on a server that speaks it. It needs the `anthropic` extra.

    It takes `OpenAIChat`'s arguments, with defaults from ANTHROPIC_MODEL, ANTHROPIC_BASE_URL and
    ANTHROPIC_API_KEY. Thinking blocks are kept with the conversation. Prompts are cached, unless
    `extra_body={"cache_control": None}` turns that off.
    """

    _wire = MessagesFormat()
