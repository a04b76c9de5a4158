"""The tools on offer: which one a name means, and how written values become its arguments."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rolecall.llm.replies.coercion import Schema, Shape
from rolecall.llm.replies.literals import whole_literal
from rolecall.llm.replies.patterns import rx, unfenced
from rolecall.llm.replies.results import Unreadable
from rolecall.model_types import ToolCall

_FINISH_WORDS = frozenset(
    {"finish", "finalanswer", "final", "answer", "完成", "结束", "最终答案", "最终回答", "答案", "回答"}
)
_DECORATION = " \t\r\n*`\"'“”‘’「」[]【】<>.,;。，；"
_AROUND_NAME = (
    r"\A(?i:(?:functions?|tools?|default_api)[.:/]|(?:use|call) (?:the )?|(?:调用|使用)(?:工具)?)"
    r"|(?i: tool| function|工具|\(\)|:\d+|<\|.*)\Z"
)


def _fold(name: str) -> str:
    return rx(r"[\s_.\\-]").sub("", name).casefold()


class Signature:
    """One tool's parameters. `sole` is the one that a single unnamed value is for, if that is clear."""

    __slots__ = ("name", "parameters", "required", "shape", "sole")

    def __init__(self, name: str, schema: Schema) -> None:
        self.name = name
        self.shape = Shape(schema, schema)
        top = self.shape.branches[0] if len(self.shape.branches) == 1 else {}
        self.parameters = {key: Shape(part, schema) for key, part in (top.get("properties") or {}).items()}
        self.required: Sequence[str] = top.get("required") or ()
        candidates = self.required or list(self.parameters)
        self.sole = candidates[0] if len(candidates) == 1 and candidates[0] in self.parameters else None

    def fit(self, args: dict[str, Any]) -> dict[str, Any]:
        """`args` with each value coerced. A null for an optional parameter that allows none is dropped."""
        fitted = {}
        for key, value in args.items():
            if (shape := self.parameters.get(key)) is None:
                same = [name for name in self.parameters if name.casefold() == key.casefold()]
                if len(same) != 1 or same[0] in args or same[0] in fitted:
                    fitted[key] = value
                    continue
                key, shape = same[0], self.parameters[same[0]]
            if value is not None or key in self.required or shape.allows(None):
                fitted[key] = shape.coerce(value)
        return fitted

    def call(self, args: dict[str, Any]) -> ToolCall:
        return ToolCall(self.name, self.fit(args))

    def call_with(self, value: Any) -> ToolCall:
        """A call from one value: the arguments as an object, maybe encoded again, or the sole argument."""
        if isinstance(value, str) and value.lstrip().startswith(("{", '"{')):
            value = object_in(value)
        if isinstance(value, dict):
            takes_object = self.sole in self.required and "object" in self.parameters[self.sole].types
            if takes_object and self.sole and value and not value.keys() & self.parameters.keys():
                value = {self.sole: value}
            return self.call(value)
        if value is None or value == "" or not self.parameters:
            return self.call({})
        if isinstance(value, list) and not (self.sole and self.parameters[self.sole].allows(value)):
            return self.call_in_order(value, {})
        if self.sole is None:
            raise self.unreadable()
        return self.call({self.sole: value})

    def call_in_order(self, values: Sequence[Any], named: dict[str, Any]) -> ToolCall:
        names = [self.sole] if self.sole and len(values) == 1 else list(self.parameters)
        args = dict(zip(names, values, strict=False))
        if len(args) < len(values) or args.keys() & named.keys():
            raise self.unreadable()
        return self.call(args | named)

    def from_text(self, key: str, text: str) -> Any:
        return self.parameters[key].from_text(text) if key in self.parameters else text

    def unreadable(self) -> Unreadable:
        return Unreadable("arguments", name=self.name, keys=", ".join(self.parameters) or "{}")


class _Finish(Signature):
    """The final answer, in dialects that write it as a call. No tool has its empty name."""

    def call(self, args: dict[str, Any]) -> ToolCall:
        wrapped = len(args) == 1 and args.keys() <= {"answer", "final_answer", "response", "text", "答案"}
        return self.call_with(next(iter(args.values()))) if wrapped else self.call_with(args or None)

    def call_with(self, value: Any) -> ToolCall:
        if isinstance(value, dict) and value.keys() & {"answer", "final_answer"} and len(value) == 1:
            return self.call(value)
        if not isinstance(value, str):
            value = "" if value in (None, {}) else json.dumps(value, ensure_ascii=False)
        return ToolCall("", {"answer": value})


FINISH = _Finish("", {"properties": {"answer": {"type": "string"}}, "required": ["answer"]})


def object_in(text: str) -> dict[str, Any]:
    """The object that is all of `text`, which may be fenced or encoded more than once."""
    value: Any = text
    for _ in range(3):
        value = whole_literal(unfenced(value.strip()) or "{}")
        if value is None or isinstance(value, dict):
            return value or {}
        if not isinstance(value, str):
            break
    raise Unreadable("broken")


class Toolbox:
    """Tool names with the JSON Schemas of their parameters. `aliases` maps other spellings to those names."""

    __slots__ = ("_exact", "_folded", "_names")

    def __init__(self, schemas: Mapping[str, Schema], aliases: Mapping[str, str] = {}) -> None:
        tools = {name: Signature(name, schema) for name, schema in schemas.items()}
        if strays := sorted(set(aliases.values()) - tools.keys()):
            raise ValueError(f"Aliases point to tools that have no schema: {', '.join(strays)}.")
        self._names = ", ".join(tools)
        self._exact = {alias: tools[name] for alias, name in aliases.items()} | tools
        self._folded: dict[str, Signature | None] = {}
        for spelling, tool in self._exact.items():
            if self._folded.setdefault(_fold(spelling), tool) is not tool:
                self._folded[_fold(spelling)] = None

    def __bool__(self) -> bool:
        return bool(self._exact)

    def find(self, name: str) -> Signature | None:
        """The one tool that `name` can mean, or FINISH for a word that announces the answer."""
        if tool := self._exact.get(name):
            return tool
        if len(name) > 200:
            return None
        plain = name.strip(_DECORATION)
        for spelling in (plain, rx(_AROUND_NAME).sub("", plain).strip(_DECORATION)):
            if tool := self._exact.get(spelling) or self._folded.get(_fold(spelling)):
                return tool
        return FINISH if _fold(spelling) in _FINISH_WORDS else None

    def need(self, name: str) -> Signature:
        if tool := self.find(name):
            return tool
        kind = "unknown_tool" if self else "no_tools"
        raise Unreadable(kind, name=name[:80].strip(_DECORATION), tools=self._names)
