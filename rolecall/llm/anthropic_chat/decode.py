"""Reads a reply of the Messages API, streamed or not."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from rolecall.llm.client.failures import Failure
from rolecall.llm.client.layout import Slot, call_slot, kept_slot, text_slot
from rolecall.llm.client.prices import Tokens
from rolecall.llm.client.readers import AFTER_THE_END, Draft, RawCall, ReplyReader
from rolecall.llm.client.values import (
    arguments_text,
    as_count,
    as_dict,
    as_dicts,
    as_text,
    read_arguments,
    whole_characters,
)
from rolecall.model_types import OnText

Block = dict[str, Any]
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")
_FINISH = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "content_filter"}


class MessagesReader(ReplyReader):
    body_key = "content"

    def __init__(self, on_text: OnText | None) -> None:
        super().__init__(on_text)
        self._blocks: dict[int, Block] = {}  # by index
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)  # by index and field
        self._calls: list[RawCall] = []

    def add_body(self, body: dict[str, Any]) -> None:
        self.usage, self.model = as_dict(body.get("usage")), as_text(body.get("model"))
        self.finish = as_text(body.get("stop_reason"))
        self._blocks = dict(enumerate(as_dicts(body.get("content"))))

    def add_event(self, event: dict[str, Any]) -> bool:
        index, delta = as_count(event.get("index")), as_dict(event.get("delta"))
        match event.get("type"):
            case "message_start":
                self.add_body(as_dict(event.get("message")))
            case "content_block_start":
                block = self._blocks[index] = as_dict(event.get("content_block"))
                if block.get("type") == "thinking" and self.stream_reasoning.pieces:
                    self.stream_reasoning("\n\n")
                self._add_pieces(index, block)
            case "content_block_delta":
                return self._add_pieces(index, delta)
            case "message_delta":
                # Its counts are totals so far, and null where they have not changed.
                self.usage |= {name: n for name, n in as_dict(event.get("usage")).items() if n}
                self.finish = as_text(delta.get("stop_reason")) or self.finish
                self.grace_period = AFTER_THE_END if self.finish else None
            case "message_stop":
                self.grace_period = AFTER_THE_END
            case _:
                return False
        return True

    def _add_pieces(self, index: int, delta: dict[str, Any]) -> bool:
        pieces = {name: text for name in _STREAMED_FIELDS if (text := as_text(delta.get(name)))}
        for name, text in pieces.items():
            self._pieces[index, name].append(text)
        self.stream_reasoning(pieces.get("thinking", ""))
        self.stream_text(pieces.get("text", ""))
        return bool(pieces)

    def draft(self) -> Draft:
        if self.finish == "schema_enforcement_failed":
            raise Failure("the server could not hold the reply to its schema")
        if self.finish == "pause_turn":
            raise Failure("the server paused a turn in which it runs tools of its own", retry=False)
        for (index, name), pieces in self._pieces.items():
            self._blocks.setdefault(index, {"type": name})[name] = whole_characters("".join(pieces))
        finish = _FINISH.get(self.finish, "stop")
        self._calls = [_call(block) for block in self._of_type("tool_use")]
        if finish == "length" and self._calls and not self.is_stream and self._ends_in_a_call():
            # Unstreamed, a call that was cut off comes as a well-formed object that lacks the rest.
            self._calls[-1].arguments = ["".join(self._calls[-1].arguments).removesuffix("}")]
        content = "".join(as_text(block) for block in self._of_type("text"))
        thoughts = (as_text(block.get("thinking")) for block in self._of_type("thinking"))
        # Claude sometimes ends its turn without a word, mostly after a tool result. That is billed as 2 or 3 tokens.
        may_be_empty = self.finish == "end_turn" and self.tokens().output > 1
        return Draft(content, "\n\n".join(filter(None, thoughts)), self._calls, finish, may_be_empty)

    def _of_type(self, kind: str) -> list[Block]:
        return [block for block in self._blocks.values() if block.get("type") == kind]

    def _ends_in_a_call(self) -> bool:
        return next(reversed(self._blocks.values())).get("type") == "tool_use"

    def echo(self) -> dict[str, Any] | None:
        layout: list[Slot] = []
        calls = iter(self._calls)
        for block in self._blocks.values():
            if block.get("type") == "text":
                layout.append(text_slot(as_text(block), {}))
            elif block.get("type") == "tool_use":
                layout.append(call_slot(next(calls).id, {}))
            elif "partial_json" in block:  # a call of one of the server's own tools
                whole = {name: value for name, value in block.items() if name != "partial_json"}
                layout.append(kept_slot(whole | {"input": read_arguments(block["partial_json"]) or {}}))
            else:
                layout.append(kept_slot(block))
        return {"layout": layout} if any(slot.keys() == {"fields"} for slot in layout) else None

    def tokens(self) -> Tokens:
        """Here `input_tokens` leaves out the cache's reads and writes, which everywhere else it includes."""
        plain, output, read, written = (
            as_count(self.usage.get(f"{kind}_tokens"))
            for kind in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        for_1h = as_count(as_dict(self.usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
        return Tokens(plain + read + written, output, read, written, for_1h).consistent()


def _call(block: Block) -> RawCall:
    # A streamed call starts with an empty `input`, and its arguments follow in pieces.
    arguments = block.get("partial_json") or arguments_text(block.get("input") or None)
    return RawCall(as_text(block.get("id")), as_text(block.get("name")), [arguments])
