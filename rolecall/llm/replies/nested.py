"""Arguments in the two dialects that nest values in a syntax of their own: Gemma 4's and MiniMax M3's."""

from __future__ import annotations

import json
from typing import Any

from rolecall.llm.replies.coercion import Shape
from rolecall.llm.replies.literals import whole_literal
from rolecall.llm.replies.patterns import MAX_PARTS, rx
from rolecall.llm.replies.results import Unreadable
from rolecall.llm.replies.toolbox import Signature

MINIMAX = r"\]<\]minimax\[>\["  # the token that comes before each of its tags
_DEEPEST = 50
_GEMMA_PART = (
    r'<\|"\|>(?P<text>(?s:.*?))<\|"\|>|(?P<cut><\|"\|>|\Z)|"(?:[^"\\]++|\\[\s\S])*+"'
    r'|(?P<key>[^\s:,{}\[\]"<]++)(?=\s*+:)|[^{}"<\s:,\[\]]++|[\s\S]'
)


def gemma_object(text: str, start: int) -> tuple[dict[str, Any], int]:
    """The object at `start`, and its end. It is JSON with bare keys, and with a token in place of quotes."""
    parts, depth = [], 0
    for _, part in zip(range(50 * MAX_PARTS), rx(_GEMMA_PART).finditer(text, start), strict=False):
        if part["cut"] is not None:
            raise Unreadable("cut")
        if part[0] == "<":  # the next token has come, and the object is still open
            raise Unreadable("broken" if ">" in text[part.end() : part.end() + 12] else "cut", part.start())
        parts.append(json.dumps(part[part.lastgroup]) if part.lastgroup else part[0])
        depth += (part[0] == "{") - (part[0] == "}")
        if not depth:
            return whole_literal("".join(parts)), part.end()
    raise Unreadable("too_many", len(text))


def minimax_arguments(text: str, start: int, tool: Signature) -> tuple[dict[str, Any], int]:
    """The arguments up to `</invoke>`, and where that ends. Each is a tag with its name, and a list has `<item>`s."""
    reader = _Elements(text, start, tool)
    return reader.as_object(reader.children("invoke", 0), tool.shape), reader.pos


_Children = list[tuple[str, "str | _Children"]]


class _Elements:
    def __init__(self, text: str, pos: int, tool: Signature) -> None:
        self._text, self.pos, self._tool, self._count = text, pos, tool, 0

    def children(self, parent: str, depth: int) -> _Children:
        found: _Children = []
        while tag := rx(rf"\s*+(?:{MINIMAX})?<(/?)([^<>\s]{{1,100}}+)>").match(self._text, self.pos):
            self.pos, self._count = tag.end(), self._count + 1
            if self._count > 20 * MAX_PARTS or depth > _DEEPEST:
                raise Unreadable("too_many", len(self._text))
            if tag[1]:
                if tag[2] != parent:
                    raise self._tool.unreadable()
                return found
            has_children = rx(rf"\s*+{MINIMAX}<(?!/)").match(self._text, self.pos)
            found.append((tag[2], self.children(tag[2], depth + 1) if has_children else self._leaf(tag[2])))
        raise self._failure()

    def _leaf(self, name: str) -> str:
        """A value runs to the next token. Models sometimes leave out the one before a closing tag."""
        token = rx(MINIMAX).search(self._text, self.pos)
        if not token:
            raise Unreadable("cut")
        value, closing = self._text[self.pos : token.start()], f"</{name}>"
        if self._text.startswith(closing, token.end()):
            self.pos = token.end() + len(closing)
            return value
        if not value.rstrip().endswith(closing):
            raise self._failure()
        self.pos = token.start()
        return value.rstrip().removesuffix(closing)

    def _failure(self) -> Unreadable:
        return self._tool.unreadable() if self._text.find("</invoke>", self.pos) >= 0 else Unreadable("cut")

    def as_object(self, children: _Children, shape: Shape) -> dict[str, Any]:
        entries = {name: self._value(content, shape.inner(name)) for name, content in children}
        if len(entries) < len(children):
            raise self._tool.unreadable()
        return entries

    def _value(self, content: str | _Children, shape: Shape) -> Any:
        """The tags do not say which type a value has, so the schema decides."""
        if isinstance(content, str):
            if content.strip() or not shape.types & {"array", "object"} or "string" in shape.types:
                return shape.from_text(content)
            content = []
        if all(name == "item" for name, _ in content) and shape.allows([]):
            return [self._value(item, shape.inner(None)) for _, item in content]
        return self.as_object(content, shape)
