"""`OpenAIResponses`, and the parameters of a response."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rolecall.llm.client.base import Client
from rolecall.llm.client.history import Entry
from rolecall.llm.client.quirks import Attempt, Params, Quirks
from rolecall.llm.client.server import OPENAI_SDK
from rolecall.llm.client.values import as_dict
from rolecall.llm.client.wire import HISTORY_FAULTS, WireFormat
from rolecall.llm.openai_responses.decode import ResponsesReader
from rolecall.llm.openai_responses.encode import items_of
from rolecall.model_types import ModelRequest, OnText

_SMALLEST_CAP = 16  # OpenAI refuses less


class ResponsesFormat(WireFormat):
    provider = "openai-responses"
    path = "/responses"
    sdk = OPENAI_SDK
    history_key = "input"
    reserved = WireFormat.reserved | {"input", "previous_response_id", "conversation"}
    caps = ("max_output_tokens", "max_tokens", "max_completion_tokens")
    history_flags = frozenset({"unique_ids"})
    history_faults = {
        # Reasoning from another account or model, or items that the server wants in pairs.
        "stale_reasoning": r"invalid_encrypted_content|encrypted content.{0,120}could not be"
        r"|without its required|Item with id .{0,100} not found",
        **HISTORY_FAULTS,
    }

    def params(self, request: ModelRequest, own: Params, stream: bool, quirks: Quirks) -> Params:
        params: Params = {"store": False} | own
        if (include := params.pop("include", [])) is not None:
            params["include"] = list(dict.fromkeys([*include, "reasoning.encrypted_content"]))
        if "reasoning_effort" in params:  # its name in chat completions
            params["reasoning"] = {"effort": params.pop("reasoning_effort")} | as_dict(
                params.get("reasoning")
            )
        if cap := quirks.cap(request.max_tokens, *(params.pop(name, None) for name in self.caps)):
            params["max_output_tokens"] = max(cap, _SMALLEST_CAP)
        if request.temperature is not None:
            params["temperature"] = request.temperature
        if request.tools and request.tool_choice is not None:
            params["tool_choice"] = _tool_choice(request.tool_choice)
        if not request.tools and (mode := quirks.json_mode(request.output_schema)):
            # Strict mode takes no optional fields. The reply is validated here in any case.
            schema = {"name": "output", "schema": request.output_schema, "strict": False}
            form = {"type": mode} | (schema if mode == "json_schema" else {})
            params["text"] = as_dict(params.get("text")) | {"format": form}
        return params | {"stream": True} if stream else params

    def format_of(self, params: Params) -> str | None:
        return as_dict(as_dict(params.get("text")).get("format")).get("type")

    def tool(self, spec: dict[str, Any]) -> dict[str, Any]:
        if "function" not in spec:  # one of the server's own, which a hook has added
            return spec
        # Here tools are strict unless they say otherwise, which would make every optional argument required.
        return {"type": "function", "parameters": None, "strict": False, **spec["function"]}

    def turn(self, entries: Sequence[Entry], flags: frozenset[str]) -> list[dict[str, Any]]:
        return items_of(entries)

    def reader(self, on_text: OnText | None, attempt: Attempt) -> ResponsesReader:
        return ResponsesReader(on_text, attempt.cap)


def _tool_choice(choice: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(choice, dict):
        return {"type": "function", **choice["function"]} if "function" in choice else choice
    return choice if choice in ("auto", "none", "required") else {"type": "function", "name": choice}


class OpenAIResponses(Client):
    """A model on OpenAI's Responses API, or on a server that speaks it. It takes `OpenAIChat`'s arguments.

    Nothing is stored on the server. The model's reasoning comes back encrypted, and is kept with the
    conversation. Set its effort with `extra_body={"reasoning": {"effort": "high", "summary": "auto"}}`.
    """

    _wire = ResponsesFormat()
