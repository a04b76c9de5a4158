"""The JSON value of an answer that is still being written."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from rolecall.llm.replies.patterns import rx
from rolecall.llm.replies.values import read_json

_OPENERS = {"object": r"\{", "array": r"\["}
# A long value is read again only when it has grown by this share, which keeps the cost linear.
_GROWTH = 1 / 64


class PartialValue:
    """`value` is plain JSON, and has not been validated. Each method says whether it changed."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.value: Any = None
        self._opener = _OPENERS.get(str(schema.get("type")), r"\A(?:```\w*+\s*+)?(?=[{\[])")
        self._pieces: list[str] = []
        self._length = self._next_at = 0

    def feed(self, text: str) -> bool:
        self._pieces.append(text)
        self._length += len(text)
        if self._length < self._next_at:
            return False
        self._next_at = int(self._length * (1 + _GROWTH))
        text = "".join(self._pieces)
        if not (opener := rx(self._opener).search(text)):
            return False
        # A number at the very end may lack digits, and 12 is no part of 120.
        body = text[opener.end() - opener[0].endswith(("{", "[")) :]
        cut = rx(r"(?<=[:,\[\s])-?\d[\d.eE+-]*+\Z").search(body, max(len(body) - 40, 0))
        with suppress(ValueError, TypeError):  # sloppy JSON is read when it is whole
            value = from_json(
                body[: cut and cut.start()], allow_partial="trailing-strings", allow_inf_nan=False
            )
            return bool(value) and self._take(value)
        return False

    def finish(self, answer: str) -> bool:
        with suppress(ValueError):
            return self._take(read_json(answer))
        return False

    def _take(self, value: Any) -> bool:
        is_new, self.value = value != self.value, value
        return bool(is_new)
