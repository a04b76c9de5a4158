"""From a history to the JSON that every server takes, each message serialised once."""

from __future__ import annotations

import json
from hashlib import sha256
from typing import Any, NamedTuple

from rolecall.llm.openai_chat.decode import ECHO_VERSION, read_arguments
from rolecall.model_types import ChatMessage

_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
# The signature that Google says to send with a tool call that Gemini did not write.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def encode_json(value: Any) -> bytes:
    return _dumps(value).encode("utf-8", "replace")


class _Snapshot(NamedTuple):
    """The encoder's state after one message, to go back to when a later message changes.

    `size` is the length of the JSON so far. `last` is not in it yet, as the next message may be merged in.
    """

    size: int = 0
    last: ChatMessage | None = None
    unanswered: tuple[str, ...] = ()
    images: bool = False


class History:
    """The messages of one conversation, for one server and one set of its quirks."""

    def __init__(self, origin: str, quirks: frozenset[str]) -> None:
        self._origin = origin
        self._quirks = quirks
        self._seen: list[ChatMessage] = []
        self._snapshots = [_Snapshot()]
        self._json = bytearray()
        self._last: ChatMessage | None = None
        self._unanswered: tuple[str, ...] = ()
        self.images = False

    def encode(self, messages: list[ChatMessage]) -> bytes:
        """The items of the `messages` array."""
        kept = len(self._seen)
        if messages[:kept] != self._seen:  # fast, as lists compare their items by identity first
            pairs = enumerate(zip(self._seen, messages, strict=False))
            kept = next((at for at, (old, new) in pairs if old is not new and old != new), len(messages))
        del self._seen[kept:], self._snapshots[kept + 1 :]
        size, self._last, self._unanswered, self.images = self._snapshots[kept]
        del self._json[size:]
        for message in messages[kept:]:
            self._add(message)
            self._seen.append(message)
            self._snapshots.append(_Snapshot(len(self._json), self._last, self._unanswered, self.images))
        self._answer_the_rest()
        if self._last is None or self._last["role"] not in ("user", "tool"):
            self._push({"role": "user", "content": "Continue."})
        return b"".join((self._json, encode_json(self._last)))

    def _add(self, message: ChatMessage) -> None:
        role, content = message.get("role"), message.get("content") or ""
        if isinstance(content, list):
            self.images |= any(part.get("type") == "image_url" for part in content)
        if role == "tool":
            call_id = self._id(message.get("tool_call_id") or "")
            if call_id in self._unanswered:
                at = self._unanswered.index(call_id)
                self._unanswered = self._unanswered[:at] + self._unanswered[at + 1 :]
                self._push({"role": "tool", "tool_call_id": call_id, "content": content})
                return
            content = _join("Tool result:", content, "\n")
        elif message.get("name"):
            content = _join(f"{message['name']}:", content, " ")
        self._answer_the_rest()
        leading = self._last is None or self._last["role"] == "system"
        if role == "assistant":
            if leading:
                self._push({"role": "user", "content": "Begin."})
            self._add_reply(message, content)
        elif role in ("system", "developer") and leading and "fold_system" not in self._quirks:
            self._push({"role": "system", "content": content})
        else:
            self._push({"role": "user", "content": content})

    def _add_reply(self, message: ChatMessage, content: Any) -> None:
        echo = message.get("_echo") or {}
        if (echo.get("v"), echo.get("origin")) != (ECHO_VERSION, self._origin) or "no_echo" in self._quirks:
            echo = {}
        reply = {"role": "assistant", "content": content, **echo.get("fields", {})}
        if "need_reasoning" in self._quirks:
            reply.setdefault("reasoning_content", " ")
        if calls := message.get("tool_calls"):
            extras = {each["id"]: each["fields"] for each in echo.get("calls", ())}
            own = [extras.pop(call.get("id"), None) for call in calls]
            # The signature of a call that was dropped or given a new id passes to a call without one.
            spare = iter(extras.values())
            sent = [
                self._call(call) | (fields or next(spare, {}))
                for call, fields in zip(calls, own, strict=True)
            ]
            if "need_signature" in self._quirks:
                sent[0].setdefault("extra_content", reply.get("extra_content", _NO_SIGNATURE))
            reply["tool_calls"] = sent
            self._unanswered = tuple(call["id"] for call in sent)
        elif not content:
            reply["content"] = "(no reply)"
        self._push(reply)

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        arguments = call["function"].get("arguments") or {}
        if isinstance(arguments, str):
            arguments = read_arguments(arguments) or {}
        function = {"name": call["function"].get("name") or "unnamed", "arguments": _dumps(arguments)}
        return {"id": self._id(call.get("id") or ""), "type": "function", "function": function}

    def _id(self, call_id: str) -> str:
        fits = "short_ids" not in self._quirks or (len(call_id) == 9 and call_id.isalnum())
        return call_id if call_id and fits else sha256(encode_json(call_id)).hexdigest()[:9]

    def _answer_the_rest(self) -> None:
        for call_id in self._unanswered:
            self._push({"role": "tool", "tool_call_id": call_id, "content": "This call has no result."})
        self._unanswered = ()

    def _push(self, message: ChatMessage) -> None:
        last = self._last
        if last is None:
            self._last = message
        elif last["role"] == message["role"] != "tool":
            self._last = last | message | {"content": _join(last["content"], message["content"])}
        elif (last["role"], message["role"]) != ("tool", "user") or "no_user_after_tool" not in self._quirks:
            self._json += encode_json(last) + b","
            self._last = message
        elif isinstance(message["content"], str):
            self._last = last | {"content": _join(last["content"], message["content"])}
        else:  # a tool result cannot hold an image
            self._push({"role": "assistant", "content": "Noted."})
            self._push(message)


def _join(first: Any, second: Any, gap: str = "\n\n") -> Any:
    if not first or not second:
        return first or second
    if isinstance(first, str) and isinstance(second, str):
        return first + gap + second
    return [*_parts(first), *_parts(second)]


def _parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
