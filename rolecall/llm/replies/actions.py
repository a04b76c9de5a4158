"""What follows an `Action:` label."""

from __future__ import annotations

from rolecall.llm.replies.expressions import (
    CALL_HEAD,
    NEXT_CALL,
    bare_call,
    bracket_call,
    call_list,
    closers,
    exact_call,
)
from rolecall.llm.replies.labels import BOUNDARY, INPUT, answer_from, without_stop_word
from rolecall.llm.replies.literals import STRING, literal_at, literal_or_text
from rolecall.llm.replies.markup import MARKUP
from rolecall.llm.replies.objects import announced_calls, calls_in
from rolecall.llm.replies.patterns import MAX_PARTS, ends_line, rx, skip
from rolecall.llm.replies.results import Unreadable
from rolecall.llm.replies.toolbox import FINISH, Signature, Toolbox
from rolecall.model_types import ToolCall

_LEAD = r"\s*+(?:```(?:[\w+-]*+[ \r]*+\n|json)?\s*+|`)?"
_HEAD = r"[\[【]?[^\n(（\[【:：{｛<]{0,200}+"
_INLINE_INPUT = r"(?i:[ ,，;；](?:(?:action[ _])?input|(?:行动|动作)?输入|参数))\Z"
# A second line such as these could be more of a plain value, or a remark about it.
_VALUE_OR_REMARK = r"[ \t]*+\S[^\n]*+\n[ \r]*+(?:\n|\(?(?:I will|I'll|Let me|Let's|Wait|Please|我|等待|请))"
_NO_ACTION = (
    r"""[*"'(（\[]{0,3}(?:(?i:none|null|n/a|nothing|no (?:action|tool|further)s?)\b"""
    r"|(?:无|-)(?!\w)|无需|不需要|没有)"
)


def tool_at(text: str, pos: int, tools: Toolbox) -> Signature | None:
    """The tool named after the label that ends at `pos`."""
    return tools.find(_head(text, skip(_LEAD, text, pos))[0])


def read_action(text: str, pos: int, tools: Toolbox, cut: bool) -> tuple[list[ToolCall], int]:
    """The calls after the label that ends at `pos`, and their end. `cut`: the length limit was hit."""
    start = skip(_LEAD, text, pos)
    if rx(rf"{MARKUP}|\Z").match(text, start) or _boundary(text, pos) <= start:
        if cut and start == len(text):
            raise Unreadable("cut")
        return [], pos
    if rx(r"[{｛]|\[\s*+\{").match(text, start):
        value, end = literal_at(text, start)
        calls = announced_calls(value, tools)
    elif rx(rf"\[\s*+{CALL_HEAD}").match(text, start):
        calls, end = call_list(text, start, tools)
    else:
        calls, end = _named(text, start, tools, cut)
    return calls, skip(r"\s*+```|`", text, end) if "`" in text[pos:start] else end


def _head(text: str, pos: int) -> tuple[str, int]:
    end = skip(_HEAD, text, pos)
    if text.startswith((":", "："), end) and (inline := rx(_INLINE_INPUT).search(text[pos:end])):
        end = pos + inline.start()
    return text[pos:end], end


def _named(text: str, pos: int, tools: Toolbox, cut: bool) -> tuple[list[ToolCall], int]:
    name, end = _head(text, pos)
    if not tools.find(name) and rx(_NO_ACTION).match(text, pos):
        return [], skip(rf"[^\n]*+(?:\s*+{INPUT})?", text, pos)
    if cut and end == len(text):
        raise Unreadable("cut")
    tool = tools.need(name)
    # With an input label to follow, brackets after the name hold a remark or a repeat.
    remark = r"(?:[(（][^\n()（）]{0,200}+[)）]|[:：])?"
    if labelled := rx(rf"{remark}[\s,，;；`]*+{INPUT}").match(text, end):
        call, after = _input(text, labelled.end(), tool, tools, cut)
        if call.args or not rx(r"[(（][^)）]").match(text, end):
            return [call], after
    if text.startswith(tuple("(（[【"), end):
        return _bracketed(text, end, tool, tools, cut)
    if given := rx(r"[:：]|(?=\s*+(?:```\w*+\s*+)?[{｛])").match(text, end):
        call, end = _input(text, given.end(), tool, tools, cut)
        return [call], end
    if tool is FINISH:
        return [], end
    following = without_stop_word("-" + text[end : (limit := _boundary(text, end))])[1:].strip("` \r\n")
    if cut and limit == len(text):
        raise Unreadable("cut")
    if following and tool.parameters:
        raise tool.unreadable()
    return [tool.call({})], end


def _bracketed(text: str, pos: int, tool: Signature, tools: Toolbox, cut: bool) -> tuple[list[ToolCall], int]:
    if tool is FINISH:
        return [_finish(text, pos)], len(text)
    calls, limit = [], 0
    for _ in range(MAX_PARTS):
        if limit <= pos:
            limit = _boundary(text, pos)
        call, pos = bracket_call(text, pos, limit, tool)
        calls.append(call)
        more = rx(NEXT_CALL).match(text, pos)
        if not more or ("\n" in more[0] and not tools.find(more[1])):
            return calls, pos
        tool, pos = tools.need(more[1]), more.end()
        if tool is FINISH:
            return calls, more.start()
    raise Unreadable("too_many")


def _finish(text: str, pos: int) -> ToolCall:
    """`Finish(answer)`. An answer is prose, so its brackets need not balance."""
    if rx(r"""\s*+(?:\w++ ?= ?(?=["'])|(?=["'“{]))""").match(text, pos + 1):
        try:
            return exact_call(text, pos, FINISH)[0]
        except Unreadable:
            pass
    opener, closing = text[pos], closers(text[pos])
    body = answer_from(text[pos + 1 :])[0]
    line = body.partition("\n")[0].rstrip(" \r")
    if (
        line.endswith(tuple(closing))
        and line.count(line[-1]) > line.count(opener)
        and not body.endswith(line[-1])
    ):
        body = line
    answer = body.rstrip(" \r\n.。`*")
    if not answer.endswith(tuple(closing)):
        raise Unreadable("cut")
    return FINISH.call_with(answer[:-1].strip())


def _input(text: str, pos: int, tool: Signature, tools: Toolbox, cut: bool) -> tuple[ToolCall, int]:
    if tool is FINISH:
        answer, ended = answer_from(text[pos:])
        if cut and not ended:
            raise Unreadable("cut_answer")
        value = literal_or_text(answer)
        return FINISH.call_with(value if isinstance(value, str | dict) else answer), len(text)
    start = skip(_LEAD, text, pos)
    lead = text[pos:start]
    if rx(r"[{｛]").match(text, start):
        value, end = literal_at(text, start)
        if rx(r"""[ \t]*+(?:,\s*+)?["'{]|\s*+\{""").match(text, end):
            raise tool.unreadable()  # More arguments follow: the object closed early, or there are two.
        return _from_object(value, tool, tools), skip(r"\s*+```|`", text, end) if "`" in lead else end
    if "```" in lead:
        close = rx(r"^[ \t]*+```[ \r]*+$" if "\n" in lead.lstrip() else "```").search(text, start)
        if not close:
            raise Unreadable("cut")
        return bare_call(text[start : close.start()].strip(), tool), close.end()
    quoted = rx(STRING).match(text, start)
    if quoted and ends_line(text, quoted.end()):
        return bare_call(quoted[0], tool), skip("`", text, quoted.end())
    return _plain(text, pos, tool, cut)


def _from_object(value: dict[str, object], tool: Signature, tools: Toolbox) -> ToolCall:
    if tool.parameters and not value.keys() & tool.parameters.keys():
        if value.keys() in ({"arguments"}, {"args"}, {"parameters"}):
            return tool.call_with(*value.values())
        for key in ("name", "action", "tool"):
            if value.get(key) == tool.name and (calls := calls_in(value, tools, announced=False)):
                return calls[0]
    return tool.call_with(value)


def _plain(text: str, pos: int, tool: Signature, cut: bool) -> tuple[ToolCall, int]:
    limit = _boundary(text, pos)
    value = without_stop_word("-" + text[pos:limit])[1:]
    if value.count("```") % 2:  # The end of a code block around the whole step.
        value = value[: value.rindex("```")].rstrip()
    end = pos + len(value)
    value = value.strip()
    if (cut and limit == len(text)) or (value.startswith("[") and "]" not in value):
        raise Unreadable("cut")
    if value.count("`") == 2 and value[0] == value[-1] == "`":
        value = value[1:-1]
    if tool.parameters and rx(_VALUE_OR_REMARK).match(text, pos, end):
        raise tool.unreadable()
    return bare_call(value, tool), end


def _boundary(text: str, pos: int) -> int:
    found = rx(BOUNDARY).search(text, pos)
    return found.start() if found else len(text)
