"""Calls in the tags and special tokens of chat templates."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from rolecall.llm.replies.expressions import CALL_HEAD, call_list
from rolecall.llm.replies.literals import literal_at, literal_or_text
from rolecall.llm.replies.nested import MINIMAX, gemma_object, minimax_arguments
from rolecall.llm.replies.objects import announced_calls
from rolecall.llm.replies.patterns import END_TOKEN, MAX_PARTS, rx, skip
from rolecall.llm.replies.results import Unreadable
from rolecall.llm.replies.toolbox import Signature, Toolbox
from rolecall.model_types import ToolCall

_Found = tuple[list[ToolCall], int]

_NAME = r"([\w.:/-]{1,100}+)"
_SPACE = r"(?:[|｜]{1,2}DSML[|｜]{1,2} ?|\w{1,12}:)?"
_WRAPPER = rf"{_SPACE}(?i:tool_?calls?|function_?calls?|tool_use|tool_code|calls)>"
_TOKEN = r"<[|｜](?:tool[▁_]calls?(?:_section)?[▁_]{0}|python_{1}|action_{1}|tool_call_{1})[|｜]>"
_OPEN = (
    r"<\|tool_call>|<\|open\|>tools<\|sep\|>|"
    rf"(?:{MINIMAX})?<{_WRAPPER}|{_TOKEN.format('begin', 'start')}|<\|(?:python_tag|tool_call|plugin)\|>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]"
)
_CLOSE = (
    r"<tool_call\|>|<\|tool_response>|<\|close\|>(?:json|call|tools|message)<\|sep\|>|<\|end_of_msg\|>|"
    rf"(?:{MINIMAX})?</{_WRAPPER}|{_TOKEN.format('end', 'end')}|<\|(?:call|/tool_call)\|>|</s>|{END_TOKEN}"
    r"|\[(?:END_TOOL_REQUEST|/TOOL_CALLS)\]"
)
_FUNCTION = rf"(?:{MINIMAX})?<{_SPACE}(?:function|invoke)(?:=| name ?= ?)"
_HARMONY = (
    r"(?:<\|start\|>assistant ?)?"
    r"(?:<\|channel\|>\w{1,12} |(?<=assistant )(?=to=)|(?=to=[\w.:/-]{1,100}+ ?<\|channel\|>))to="
)
_KIMI_CALL = r'<\|open\|>call tool="'
MARKUP = rf"{_OPEN}|{_FUNCTION}|{_HARMONY}|{_KIMI_CALL}"


def _json(head: re.Match[str], tools: Toolbox) -> _Found:
    value, end = literal_at(head.string, head.end())
    return announced_calls(value, tools), end


def _pythonic(head: re.Match[str], tools: Toolbox) -> _Found:
    return call_list(head.string, head.end(), tools)


def _name_then_json(head: re.Match[str], tools: Toolbox) -> _Found:
    text, tool = head.string, tools.need(head[1])
    start = skip(r"\s*+(?:```(?:json)?\s*+)?", text, head.end())
    if rx(_CLOSE).match(text, start):
        return [tool.call({})], start
    value, end = literal_at(text, start)
    if "```" in text[head.end() : start]:
        end = skip(r"\s*+```", text, end)
    return [tool.call_with(value)], skip(r"\s*+</(?:function|arguments|parameters)>", text, end)


def _parameters(opening: str, closing: str, last: str) -> Callable[[re.Match[str], Toolbox], _Found]:
    """A reader of arguments in tags. A closing tag counts only before the next argument or the `last` tag."""

    def read(head: re.Match[str], tools: Toolbox) -> _Found:
        text, pos, tool = head.string, head.end(), tools.need(head[1])
        args: dict[str, Any] = {}
        while not (end := rx(rf"\s*+(?:{last})").match(text, pos)):
            key = rx(rf"\s*+{opening}").match(text, pos)
            close = key and rx(rf"{closing}(?=\s*+(?:{opening}|{last}))").search(text, key.end())
            if not key or not close:
                raise tool.unreadable() if rx(last).search(text, pos) else Unreadable("cut")
            value = text[key.end() : close.start()]
            # An argument that was left open would swallow the next one.
            swallowed = any(inner[1] in tool.parameters for inner in rx(opening).finditer(value))
            if swallowed or key[1] in args or len(args) == MAX_PARTS:
                raise tool.unreadable()
            args[key[1]], pos = _typed(key, value, tool), close.end()
        return [tool.call(args)], end.end()

    return read


def _typed(key: re.Match[str], value: str, tool: Signature) -> Any:
    is_kimi = key[0].lstrip().startswith("<|open|>")
    if 'string="true"' in key[0] or (is_kimi and 'type="string"' in key[0]):
        return value
    if 'string="false"' in key[0] or (is_kimi and " type=" in key[0]):
        return literal_or_text(value)
    if "<arg_key>" not in key[0] and (newline := rx(r"\r?\n").match(value)):
        value = value[newline.end() :].removesuffix(newline[0])
    return tool.from_text(key[1], value)


_xml = _parameters(
    rf"""<{_SPACE}param(?:eter)?(?:=| name ?= ?)["']?([^"'<>\s]{{1,100}}+)[^<>\n]{{0,60}}+>""",
    rf"</{_SPACE}param(?:eter)?>",
    rf"</{_SPACE}(?:function|invoke)>|(?=</{_WRAPPER})",
)
_glm = _parameters(
    r"<arg_key>\s?([^<>\s]{1,100}+)\s?</arg_key>\s{0,40}+<arg_value>", "</arg_value>", "(?=</tool_call>)"
)
_kimi = _parameters(
    r'<\|open\|>argument key="([^"<>\n]{1,100}+)"[^<>\n]{0,60}+<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
    r"<\|close\|>call<\|sep\|>",
)
_KIMI_HEAD = rf'{_KIMI_CALL}{_NAME}"[^<>\n]{{0,60}}+<\|sep\|>'


def _gemma(head: re.Match[str], tools: Toolbox) -> _Found:
    tool = tools.need(head[1])
    args, end = gemma_object(head.string, head.end())
    return [tool.call(args)], end


def _minimax(head: re.Match[str], tools: Toolbox) -> _Found:
    tool = tools.need(head[1])
    args, end = minimax_arguments(head.string, head.end(), tool)
    return [tool.call(args)], end


# Each dialect: how a call starts, and its reader. The first that matches is used.
_DIALECTS: tuple[tuple[str, Callable[[re.Match[str], Toolbox], _Found]], ...] = (
    (rf"call:{_NAME}(?=\{{)", _gemma),  # Gemma 4
    (rf"{_KIMI_HEAD}\s*+<\|open\|>json[^<>\n]{{0,60}}+<\|sep\|>", _name_then_json),  # Kimi K3
    (_KIMI_HEAD, _kimi),
    (rf'{MINIMAX}<invoke name="{_NAME}">(?=\s*+(?:{MINIMAX}|\Z))', _minimax),  # MiniMax M3
    (rf"""{_FUNCTION}["']?{_NAME}["']?>?(?=\s*+\{{)""", _name_then_json),  # Llama
    (rf"""{_FUNCTION}["']?{_NAME}["']? ?>""", _xml),  # Qwen, DeepSeek DSML, MiniMax
    (rf"{_HARMONY}{_NAME}[^{{\n]{{0,80}}?<\|message\|>", _name_then_json),  # gpt-oss
    (rf"(?:function<[|｜]tool[▁_]sep[|｜]>(?=[\w.-])){_NAME}", _name_then_json),  # DeepSeek V3
    (rf"{_NAME}\s*+<[|｜]tool[▁_](?:sep|call_argument_begin)[|｜]>", _name_then_json),  # DeepSeek V3.1, Kimi
    (rf"{_NAME}(?:\[CALL_ID\]\w*+)?\[ARGS\]", _name_then_json),  # Mistral
    (rf"{_NAME}(?=\s*+(?:<arg_key>|</tool_call>))", _glm),
    (rf"<(?:tool_)?name>{_NAME}</(?:tool_)?name>\s*+<(?:arguments|parameters)>", _name_then_json),
    (rf"(?=(?:\[\s*+)?{CALL_HEAD})", _pythonic),
    (r"(?=[{｛]|\[\s*+[{｛])", _json),
    (rf"{_NAME}(?=\s*+\{{)", _name_then_json),
)


def read_markup(text: str, pos: int, tools: Toolbox) -> _Found | None:
    """The calls in the markup at `pos` and where it ends, or None if no call follows the tag."""
    pos = skip(rf"(?:(?:{_OPEN})\s*+){{0,4}}", text, pos)
    start = skip(r"```\w*+\s*+", text, pos)
    for pattern, reader in _DIALECTS:
        if head := rx(pattern).match(text, start):
            calls, end = reader(head, tools)
            break
    else:
        return None
    while more := rx(r"[\s,;]*+(?=\{\s*+[\"'](?:name|type|arguments)[\"'])").match(text, end):
        if len(calls) >= MAX_PARTS:
            raise Unreadable("too_many")
        further, end = _json(more, tools)
        calls += further
    if start > pos:
        end = skip(r"\s*+```", text, end)
    if rx(r"""[ \t]*+(?:[,:]\s*+)?["'][^\n]{0,200}\}""").match(text, end):
        raise Unreadable("broken")  # A stray brace closed the object before its last arguments.
    return calls, skip(rf"(?:[\s}}]*+(?:{_CLOSE})){{0,4}}", text, end)
