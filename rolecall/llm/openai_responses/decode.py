"""Reads a reply of the Responses API, streamed or not."""

from __future__ import annotations

from typing import Any

from rolecall.llm.client.failures import Failure, from_body
from rolecall.llm.client.layout import Slot, call_slot, kept_slot, text_slot
from rolecall.llm.client.prices import Tokens
from rolecall.llm.client.readers import AFTER_THE_END, Draft, RawCall, ReplyReader
from rolecall.llm.client.values import arguments_text, as_count, as_dict, as_dicts, as_text
from rolecall.model_types import OnText

Item = dict[str, Any]
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_GAP = "\n\n"  # between messages, and between the parts of a summary


class ResponsesReader(ReplyReader):
    """A stream's pieces go to the listener. The reply itself is read from its finished items."""

    body_key = "output"

    def __init__(self, on_text: OnText | None, cap: int | None = None) -> None:
        super().__init__(on_text)
        self._cap = cap
        self._items: list[Item] = []
        self._calls: list[RawCall] = []
        self._reason = ""

    def add_event(self, event: dict[str, Any]) -> bool:
        kind, delta = as_text(event.get("type")), as_text(event.get("delta"))
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.stream_text(delta)
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self.stream_reasoning(delta)
        elif kind == "response.reasoning_summary_part.added" and self.stream_reasoning.pieces:
            self.stream_reasoning(_GAP)
        elif kind == "response.output_item.done":
            self._items.append(as_dict(event.get("item")))
        elif kind in _ENDS:
            self.add_body({"status": kind.removeprefix("response.")} | as_dict(event.get("response")))
            self.grace_period = AFTER_THE_END
        return bool(delta) or kind in _ENDS or kind.endswith((".added", ".done"))

    def add_body(self, body: dict[str, Any]) -> None:
        if body.get("error"):
            raise from_body({"error": body["error"]})
        self.usage, self.model = as_dict(body.get("usage")), as_text(body.get("model"))
        self.finish = as_text(body.get("status")) or "completed"
        self._reason = as_text(as_dict(body.get("incomplete_details")).get("reason"))
        # The encrypted reasoning to send back is that of the item's own "done" event.
        self._items += list(as_dicts(body.get("output")))[len(self._items) :]

    def draft(self) -> Draft:
        self._calls = [
            RawCall(
                as_text(item.get("call_id")),
                as_text(item.get("name")),
                [arguments_text(item.get("arguments"))],
            )
            for item in self._of_type("function_call")
        ]
        thoughts = [
            as_text(part)
            for item in self._of_type("reasoning")
            for part in as_dicts(item.get("summary") or item.get("content"))
        ]
        thoughts += [_text_of(item) for item in self._of_type("message") if self._is_aside(item)]
        content = "".join(text for _, text in self._messages())
        return Draft(content, _GAP.join(filter(None, thoughts)), self._calls, self._finish_reason())

    def _finish_reason(self) -> str:
        if self.finish == "incomplete":
            return "content_filter" if self._reason == "content_filter" else "length"
        if self.finish in ("queued", "in_progress"):
            raise Failure(
                "the reply is left to run in the background", retry=False, advice="Set stream=True."
            )
        if self.finish != "completed":
            raise Failure(f"the server broke off the reply ({self.finish or 'no status'})")
        # llama.cpp calls a reply completed even when the limit cut it.
        return "length" if self.tokens().output == self._cap else "stop"

    def _of_type(self, kind: str) -> list[Item]:
        return [item for item in self._items if item.get("type") == kind]

    def _is_aside(self, message: Item) -> bool:
        """A remark that the model made on its way to an answer in the same reply is no part of the answer."""
        phases = [item.get("phase") for item in self._of_type("message")]
        return message.get("phase") == "commentary" and "final_answer" in phases

    def _messages(self) -> list[tuple[Item, str]]:
        """Each message with its share of the reply's text."""
        items = [item for item in self._of_type("message") if _text_of(item) and not self._is_aside(item)]
        return [(item, _text_of(item) + ("" if item is items[-1] else _GAP)) for item in items]

    def echo(self) -> dict[str, Any] | None:
        texts, calls = {id(item): text for item, text in self._messages()}, iter(self._calls)
        layout: list[Slot] = []
        for item in self._items:
            if item.get("type") == "function_call":
                layout.append(call_slot(next(calls).id, _fields(item, "type", "id")))
            elif id(item) in texts:
                layout.append(text_slot(texts[id(item)], _fields(item, "type", "id", "phase")))
            elif item.get("type") == "reasoning":
                # With neither, it is only a reference to what the server was told not to store.
                if item.get("encrypted_content") or item.get("content"):
                    layout.append(kept_slot({"summary": []} | _fields(item, *item.keys() - {"status"})))
            elif item.get("type") != "message" or _text_of(item):
                layout.append(kept_slot(item))
        is_needed = any(slot.keys() == {"fields"} or "phase" in slot["fields"] for slot in layout)
        return {"layout": layout} if is_needed else None

    def tokens(self) -> Tokens:
        usage, details = self.usage, as_dict(self.usage.get("input_tokens_details"))
        counts = usage.get("input_tokens"), usage.get("output_tokens")
        cached = details.get("cached_tokens"), details.get("cache_write_tokens")
        return Tokens(*map(as_count, (*counts, *cached))).consistent()


def _text_of(message: Item) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "".join(as_text(part.get("refusal") or part) for part in as_dicts(content))


def _fields(item: Item, *names: str) -> Item:
    return {name: value for name, value in item.items() if name in names and value}
