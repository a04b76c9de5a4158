"""Calls written like code, `tool(a, b="c")` or `tool[a]`, and arguments written without JSON."""

from __future__ import annotations

import re
from typing import Any

from rolecall.llm.replies.literals import QUOTES, literal_at, literal_or_text
from rolecall.llm.replies.patterns import MAX_PARTS, ends_line, rx, skip
from rolecall.llm.replies.results import Unreadable
from rolecall.llm.replies.toolbox import Signature, Toolbox
from rolecall.model_types import ToolCall

CALL_HEAD = r"([\w.-]{1,100}+)[(（]"
NEXT_CALL = r"[ \t]*+(?:[,;，；、]|and\b|\r?\n)?[ \t]*+([\w.-]{1,100}+)(?=[(（\[【])"
NOTHING = r"(?i:none|null|n/?a|nothing|no (?:input|arg\w*|param\w*)(?: \w+)?|无|无参数|空|没有)"
_PAIRS = {"(": ("(（", ")）"), "（": ("(（", ")）"), "[": ("[【", "]】"), "【": ("[【", "]】")}


def closers(opener: str) -> str:
    return _PAIRS[opener][1]


def exact_call(text: str, pos: int, tool: Signature) -> tuple[ToolCall, int]:
    """The call whose bracket opens at `pos`, if every argument is a literal."""
    closing = tuple(closers(text[pos]))
    values: list[Any] = []
    named: dict[str, Any] = {}
    pos += 1
    for _ in range(MAX_PARTS):
        pos = skip(r"\s*+", text, pos)
        if text.startswith(closing, pos):
            if len(values) == 1 and not named and isinstance(values[0], dict):
                return tool.call_with(values[0]), pos + 1
            return tool.call_in_order(values, named), pos + 1
        key = rx(r"([^\W\d][\w-]*+)\s*+[=:：＝]\s*+").match(text, pos)
        if key and "=" not in key[0] and key[1] not in tool.parameters:
            break
        start = key.end() if key else pos
        value, pos = literal_at(text, start)
        if text[start] == "(" and "," not in text[start:pos]:
            break
        if key and key[1] not in named:
            named[key[1]] = value
        elif named:
            break
        else:
            values.append(value)
        pos = skip(r"\s*+", text, pos)
        if text.startswith((",", "，"), pos):
            pos += 1
        elif not text.startswith(closing, pos):
            break
    raise Unreadable("cut") if pos >= len(text) else tool.unreadable()


def call_list(text: str, pos: int, tools: Toolbox) -> tuple[list[ToolCall], int]:
    """`[a(x=1), b()]`, or the same without the square brackets."""
    listed = text.startswith("[", pos)
    pos = skip(r"\[\s*+", text, pos)
    calls: list[ToolCall] = []
    while head := rx(rf"[\s,，;]*+{CALL_HEAD}").match(text, pos):
        if len(calls) == MAX_PARTS:
            raise Unreadable("too_many")
        call, pos = exact_call(text, head.end() - 1, tools.need(head[1]))
        calls.append(call)
    end = skip(r"[\s,]*+\]", text, pos) if listed else pos
    if not calls or (listed and end == pos):
        raise Unreadable("broken")
    return calls, end


def bracket_call(text: str, pos: int, limit: int, tool: Signature) -> tuple[ToolCall, int]:
    """The call whose bracket opens at `pos`. Arguments that aren't literals must end before `limit`."""
    # Without quotes, `3.10`, `1,000` and `(1, 2)` are the text of a string parameter.
    wants_text = len(tool.parameters) == 1 and tool.sole and "string" in tool.parameters[tool.sole].types
    if not (wants_text and rx(r"\s*+[\d(\[-]").match(text, pos + 1)):
        try:
            call, end = exact_call(text, pos, tool)
        except Unreadable as error:
            if error.kind == "cut" and rx(rf"\s*+(?:\w++\s*+=\s*+)?(?!'\d)[{QUOTES}{{]").match(text, pos + 1):
                raise
        else:
            if not rx(r" ?[-+*/^%]\s?[\d(]").match(text, end):
                return call, end
    end = _balanced(text, pos, limit, tool)
    inside = text[pos + 1 : end - 1].strip()
    if len(tool.parameters) > 1 and not _leading_key(inside, tool) and rx("[,，]").search(inside):
        parts = [part.strip() for part in rx("[,，]").split(inside, len(tool.parameters))]
        # "Paris, France" could be one argument or two, unless every parameter needs a value.
        if not len(parts) == len(tool.required) == len(tool.parameters) or "=" in inside:
            raise tool.unreadable()
        pairs = zip(tool.parameters, parts, strict=True)
        return tool.call({key: _unquoted(key, part, tool) for key, part in pairs}), end
    return bare_call(inside, tool), end


def _balanced(text: str, pos: int, limit: int, tool: Signature) -> int:
    opening, closing = _PAIRS[text[pos]]
    depth = 0
    for count, bracket in enumerate(rx(f"[{re.escape(opening + closing)}]").finditer(text, pos, limit)):
        depth += 1 if bracket[0] in opening else -1
        if not depth or count > 10 * MAX_PARTS:
            break
    if depth:
        raise Unreadable("cut")
    end = bracket.end()
    if ends_line(text, end) or end == limit:
        return end
    rest = text[end : skip(r"[^\n]*+", text, end)].rstrip()
    if rest and rest[-1] in closing and sum(map(rest.count, closing)) > sum(map(rest.count, opening)):
        return end + len(rest)  # The first closer belonged to the text, as in a smiley.
    if rx(rf"{NEXT_CALL}|\*\*\s*+$|[,，。.]? ?(?:[^\W\d]|[#<(（])").match(text, end):
        return end
    raise tool.unreadable()


def bare_call(value: str, tool: Signature) -> ToolCall:
    """A call from `key=value` pairs, `key: value` lines, or the plain value of the sole parameter."""
    if not value or rx(rf"[(（]?{NOTHING}[)）.。]?|\(\)").fullmatch(value):
        return tool.call({})
    if _leading_key(value, tool):
        return tool.call(_pairs(value, tool))
    if value[0] in QUOTES and (inner := literal_or_text(value)) is not value:
        return tool.call_with(inner)
    if call := _argument_list(value, tool):
        return call
    if value[0] in "{｛" or (value[0] == '"' and value.count('"') % 2):
        raise tool.unreadable()
    if tool.sole is None:
        return tool.call_with(literal_or_text(value))
    if rx(r"""\[\s*+["']""").match(value) and isinstance(items := literal_or_text(value), list):
        return tool.call_with(items)
    if len(tool.parameters) > 1 and rx(r"""\w++ ?=|["'][^\n]{0,200}?["'] ?,""").match(value):
        raise tool.unreadable()
    return tool.call({tool.sole: tool.from_text(tool.sole, value)})


def _argument_list(value: str, tool: Signature) -> ToolCall | None:
    """`"a", "b"` or `tool("a", "b")`, where the arguments alone were expected."""
    if value[0] in QUOTES and len(tool.parameters) > 1:
        value = f"{tool.name}({value})"
    if not value.startswith(f"{tool.name}("):
        return None
    try:
        call, end = exact_call(value, len(tool.name), tool)
    except Unreadable:
        return None
    return call if end == len(value) else None


_KEY = r"""(?:- )?["']?([\w-]{1,64}+)["']?[ \t]{0,4}+(?:[=＝](?!=)|[:：])"""


def _leading_key(value: str, tool: Signature) -> bool:
    key = rx(_KEY).match(value)
    return key is not None and key[1] in tool.parameters


def _pairs(text: str, tool: Signature) -> dict[str, Any]:
    args: dict[str, Any] = {}
    key = rx(_KEY).match(text)
    while key:
        if key[1] in args:
            raise tool.unreadable()
        start = after = skip(r"\s*+", text, key.end())
        if text.startswith(tuple(QUOTES + "[{"), start):
            after = literal_at(text, start)[1]
        keys = rx(rf"[,，;\n][ \t]{{0,8}}+{_KEY}").finditer(text, after)
        following = next((found for found in keys if found[1] in tool.parameters), None)
        value = text[start : following.start() if following else None].strip().rstrip(",")
        args[key[1]] = _unquoted(key[1], value, tool)
        key = following
    return args


def _unquoted(key: str, text: str, tool: Signature) -> Any:
    if not text.startswith(tuple(QUOTES)):
        if text.startswith(("|\n", ">\n", "|-\n", 'f"', "f'", 'r"', "r'")) or text in ("", "..."):
            raise tool.unreadable()
        return tool.from_text(key, text)
    if (value := literal_or_text(text)) is text:
        raise tool.unreadable()
    return value
