"""Anthropic's Messages API, as a server speaks it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from rolecall.model_types import ChatMessage, ModelResponse
from rolecall.testing.apis.pieces import Json, arguments_of, halves, named_event, words
from rolecall.text import short_hash

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


def request(body: Json) -> Json:
    messages = [{"role": "system", "content": _content(body["system"])}] if body.get("system") else []
    messages += [each for message in body["messages"] for each in _messages(message)]
    tools = [
        {name: tool[name] for name in ("name", "description") if name in tool}
        | {"parameters": tool["input_schema"]}
        for tool in body.get("tools") or ()
    ]
    return {
        "messages": messages,
        "tools": [{"type": "function", "function": tool} for tool in tools] or (),
        "output_schema": (body.get("output_config") or {}).get("format", {}).get("schema"),
        "stop": body.get("stop_sequences") or (),
        "max_tokens": body["max_tokens"],
    }


def _messages(message: Json) -> Iterator[ChatMessage]:
    if isinstance(blocks := message["content"], str):
        yield message
        return
    calls = []
    for block in blocks:
        if block["type"] == "tool_result":
            yield {
                "role": "tool",
                "tool_call_id": block["tool_use_id"],
                "content": _content(block.get("content", "")),
            }
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
            calls.append({"id": block["id"], "type": "function", "function": function})
    said = [block for block in blocks if block["type"] in ("text", "image", "document")]
    if said or calls:
        yield {"role": message["role"], "content": _content(said)} | ({"tool_calls": calls} if calls else {})


def _content(blocks: Any) -> Any:
    if isinstance(blocks, str):
        return blocks
    if all(block["type"] == "text" for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return list(map(_part, blocks))


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    source = block["source"]
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": block.get("title"), "file_data": url}}


def reply(response: ModelResponse, body: Json) -> Json:
    read, written = response.cache_read_tokens, response.cache_write_tokens
    usage = {
        "input_tokens": max((response.input_tokens or 0) - read - written, 0),
        "output_tokens": response.output_tokens,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }
    usual = "tool_use" if response.tool_calls else "end_turn"
    return {
        "id": "scripted",
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": list(_blocks(response)),
        "stop_reason": _STOP_REASONS.get(response.finish_reason, usual),
        "usage": usage | ({} if response.cost is None else {"cost": response.cost}),
    }


def _blocks(response: ModelResponse) -> Iterator[Json]:
    if thought := response.reasoning:
        yield {"type": "thinking", "thinking": thought, "signature": f"scripted-{short_hash(thought)}"}
    if response.content:
        yield {"type": "text", "text": response.content}
    for call in response.tool_calls:
        arguments = call.args if call.raw is None else call.raw
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def events(response: ModelResponse, body: Json) -> list[bytes]:
    whole, calls = reply(response, body), iter(response.tool_calls)
    start: Json = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    found = [named_event("message_start", message=start), named_event("ping")]
    for index, block in enumerate(whole["content"]):
        blank: Json
        if block["type"] == "tool_use":
            blank = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in halves(arguments_of(next(calls)))
            ]
        else:
            blank = {name: "" for name in block if name != "type"}
            deltas = [{"type": f"{name}_delta", name: word} for name in blank for word in words(block[name])]
        found.append(named_event("content_block_start", index=index, content_block=block | blank))
        found += [named_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        found.append(named_event("content_block_stop", index=index))
    end = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": response.output_tokens}}
    return [*found, named_event("message_delta", **end), named_event("message_stop")]
