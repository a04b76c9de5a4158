"""How a scripted reply is cut up for a stream."""

from __future__ import annotations

import json
import re
from typing import Any

from rolecall.model_types import ToolCall

Json = dict[str, Any]


def words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def arguments_of(call: ToolCall) -> str:
    return json.dumps(call.args) if call.raw is None else call.raw


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def named_event(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
