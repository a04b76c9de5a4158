"""Writes one turn of a history as input items of the Responses API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rolecall.llm.client.history import Call, Content, Entry, join
from rolecall.llm.client.layout import Block, blocks_of
from rolecall.llm.client.values import dump_json

Item = dict[str, Any]


def items_of(turn: Sequence[Entry]) -> list[Item]:
    if turn[0].role == "assistant":
        return [item for reply in turn for item in _reply(reply)]
    items = [
        {"type": "function_call_output", "call_id": entry.call_id, "output": _content(entry.content)}
        for entry in turn
        if entry.role == "tool"
    ]
    if said := [entry.content for entry in turn if entry.role != "tool"]:
        items.append({"role": turn[-1].role, "content": _content(join(said))})
    return items


def _reply(reply: Entry) -> list[Item]:
    """The server refuses reasoning without the item that followed it, and that item's id without the reasoning."""
    blocks = list(blocks_of(reply))
    kept: list[Block] = []
    is_followed = lost_reasoning = False
    for block in reversed(blocks):
        is_reasoning = block is not None and block.fields.get("type") == "reasoning"
        if not is_reasoning:
            is_followed = block is not None and bool(block.value is None or block.fields)
        if block and (is_followed or not is_reasoning):
            kept.append(block)
        elif is_reasoning:
            lost_reasoning = True
    with_ids = not lost_reasoning and any(block.fields.get("type") == "reasoning" for block in kept)
    return [_item(block, with_ids) for block in reversed(kept)]


def _item(block: Block, with_id: bool) -> Item:
    fields = {name: value for name, value in block.fields.items() if with_id or name != "id"}
    match block.value:
        case Call(call_id, _, name, arguments):
            return fields | {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": dump_json(arguments),
            }
        case str(text) if "id" in fields:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            return fields | {
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        case str(text):
            return fields | {"type": "message", "role": "assistant", "content": text}
    return block.fields


def _content(content: Content) -> Content:
    return content if isinstance(content, str) else list(map(_part, content))


def _part(part: dict[str, Any]) -> dict[str, Any]:
    match part.get("type"):
        case "text":
            return {"type": "input_text", "text": part["text"]}
        case "image_url":
            image = part["image_url"]
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
        case "file":
            return {"type": "input_file", **part["file"]}
    return part
