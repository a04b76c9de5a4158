"""The Responses API, as a server speaks it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rolecall.model_types import ChatMessage, ModelResponse
from rolecall.testing.apis.pieces import Json, arguments_of, halves, named_event, words
from rolecall.text import short_hash

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def request(body: Json) -> Json:
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    for item in items:
        _add_item(messages, item)
    tools = [
        {
            "type": "function",
            "function": {k: tool[k] for k in ("name", "description", "parameters") if k in tool},
        }
        for tool in body.get("tools") or ()
    ]
    return {
        "messages": messages,
        "tools": tools or (),
        "output_schema": (body.get("text") or {}).get("format", {}).get("schema"),
        "max_tokens": body.get("max_output_tokens"),
    }


def _add_item(messages: list[ChatMessage], item: Json) -> None:
    match item.get("type", "message"):
        case "message":
            messages.append({"role": item["role"], "content": _content(item["content"])})
        case "function_call_output":
            messages.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])}
            )
        case "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)


def _content(content: Any) -> Any:
    if isinstance(content, str):
        return content
    if all("text" in part for part in content):
        return "".join(part["text"] for part in content)
    return list(map(_part, content))


def _part(part: Json) -> Json:
    if part["type"] == "input_image":
        return {"type": "image_url", "image_url": {"url": part["image_url"]}}
    if part["type"] == "input_file":
        return {"type": "file", "file": {name: value for name, value in part.items() if name != "type"}}
    return {"type": "text", "text": part["text"]}


def reply(response: ModelResponse, body: Json) -> Json:
    tokens_in, tokens_out = response.input_tokens or 0, response.output_tokens or 0
    cache = {"cached_tokens": response.cache_read_tokens, "cache_write_tokens": response.cache_write_tokens}
    usage = {
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "total_tokens": tokens_in + tokens_out,
        "input_tokens_details": cache,
    }
    reason = _INCOMPLETE.get(response.finish_reason)
    return {
        "id": "scripted",
        "object": "response",
        "created_at": 0,
        "model": body.get("model"),
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": list(_output(response)),
        "usage": usage | ({} if response.cost is None else {"cost": response.cost}),
    }


def _output(response: ModelResponse) -> Iterator[Json]:
    if thought := response.reasoning:
        yield {
            "type": "reasoning",
            "id": f"rs_{short_hash(thought)}",
            "summary": [{"type": "summary_text", "text": thought}],
            "encrypted_content": f"scripted-{short_hash(thought)}",
        }
    if text := response.content:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        yield {"type": "message", "id": f"msg_{short_hash(text)}", "role": "assistant", "content": content}
    for call in response.tool_calls:
        fields = {"call_id": call.id, "name": call.name, "arguments": arguments_of(call)}
        yield {"type": "function_call", "id": f"fc_{call.id}", **fields}


def events(response: ModelResponse, body: Json) -> list[bytes]:
    whole = reply(response, body)
    found = [
        named_event(
            "response.created", response=whole | {"status": "in_progress", "output": [], "usage": None}
        )
    ]
    for index, item in enumerate(whole["output"]):
        blank, kind, pieces = {
            "reasoning": ({"summary": []}, "reasoning_summary_text", words(response.reasoning)),
            "message": ({"content": []}, "output_text", words(response.content)),
            "function_call": (
                {"arguments": ""},
                "function_call_arguments",
                halves(item.get("arguments", "")),
            ),
        }[item["type"]]
        place = {"output_index": index, "item_id": item["id"]}
        found.append(named_event("response.output_item.added", output_index=index, item=item | blank))
        found += [named_event(f"response.{kind}.delta", delta=piece, **place) for piece in pieces]
        found.append(named_event("response.output_item.done", output_index=index, item=item))
    return [*found, named_event(f"response.{whole['status']}", response=whole)]
