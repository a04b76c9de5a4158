"""Chat completions, as a server speaks them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from rolecall.model_types import ModelResponse
from rolecall.testing.apis.pieces import Json, arguments_of, halves, words


def request(body: Json) -> Json:
    stop = body.get("stop") or ()
    return {
        "messages": list(body["messages"]),
        "tools": body.get("tools") or (),
        "output_schema": (body.get("response_format") or {}).get("json_schema", {}).get("schema"),
        "stop": [stop] if isinstance(stop, str) else stop,
        "max_tokens": body.get("max_tokens", body.get("max_completion_tokens")),
    }


def reply(response: ModelResponse, body: Json) -> Json:
    parts = {
        "content": response.content,
        "reasoning_content": response.reasoning,
        "tool_calls": calls_of(response),
    }
    message = {"role": "assistant", "content": None} | {name: part for name, part in parts.items() if part}
    choice = {"index": 0, "finish_reason": response.finish_reason, "message": message}
    return _head(body, "chat.completion") | {"choices": [choice], "usage": _usage(response)}


def events(response: ModelResponse, body: Json) -> list[bytes]:
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in _deltas(response)
    ]
    chunks.append({"choices": [{"index": 0, "finish_reason": response.finish_reason, "delta": {}}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": _usage(response)})
    lines = [json.dumps(_head(body, "chat.completion.chunk") | chunk) for chunk in chunks]
    return [f"data: {line}\n\n".encode() for line in (*lines, "[DONE]")]


def _head(body: Json, kind: str) -> Json:
    return {"id": "scripted", "created": 0, "model": body.get("model"), "object": kind}


def calls_of(response: ModelResponse) -> list[Json]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}}
        for call in response.tool_calls
    ]


def _usage(response: ModelResponse) -> Json:
    tokens_in, tokens_out = response.input_tokens or 0, response.output_tokens or 0
    cache = {"cached_tokens": response.cache_read_tokens, "cache_write_tokens": response.cache_write_tokens}
    return {
        "prompt_tokens": tokens_in,
        "completion_tokens": tokens_out,
        "total_tokens": tokens_in + tokens_out,
        "prompt_tokens_details": cache,
    } | ({} if response.cost is None else {"cost": response.cost})


def _deltas(response: ModelResponse) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for name, text in (("reasoning_content", response.reasoning), ("content", response.content)):
        yield from ({name: word} for word in words(text))
    for index, call in enumerate(calls_of(response)):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for half in halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": half}}]}
