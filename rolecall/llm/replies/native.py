"""The native protocol: the server's `tool_calls`, or calls that it left in the text."""

from __future__ import annotations

from rolecall.llm.replies.actions import tool_at
from rolecall.llm.replies.expressions import CALL_HEAD
from rolecall.llm.replies.labels import FINAL, HARMONY_FINAL, label
from rolecall.llm.replies.literals import literal_at
from rolecall.llm.replies.markup import MARKUP, read_markup
from rolecall.llm.replies.objects import calls_in
from rolecall.llm.replies.patterns import FENCE, MAX_PARTS, rx, skip, starts_line, unfenced
from rolecall.llm.replies.results import Calls, Final, Reading, Unreadable, joined
from rolecall.llm.replies.text import MAY_START, QUOTED, Scanner, looks_like_call, stands_alone, whole_call
from rolecall.llm.replies.thinking import split_thinking
from rolecall.llm.replies.toolbox import Toolbox, object_in
from rolecall.model_types import ModelResponse, ToolCall

_THOUGHT = label("thought")
_LEADING_LABEL = label("thought", "final")
_LABEL_STARTS = ("final", "thoug", "think", *"最思想*#_【<")
_PART = (
    rf"(?={MAY_START}|```|~~~)"
    rf"(?:{FENCE}|^(?P<label>{label('final', 'action')})|{QUOTED}|(?P<markup>{MARKUP}))"
)
# Minutes of a meeting can say "Action: Search (Ada)", but they give no arguments.
_WITH_ARGUMENTS = (
    r"\s*+[^\n(（\[【:：{]*+(?:(?<! )[^\n]|\{|[^\n]*+\s*+(?:\Z|[{`]|.{0,16}(?i:input|输入|参数)))"
)


def read_native(response: ModelResponse, tools: Toolbox, *, language: str = "en") -> Reading:
    """What a reply in the native protocol asks for. Never raises.

    Calls that were found in the text have no id. Arguments may be missing from any call.
    """
    thought, text = split_thinking(response.content)
    if response.reasoning:
        thought = joined(response.reasoning, thought)
    cut = response.finish_reason == "length"
    if response.tool_calls:
        calls = [_repaired(call, tools, cut) for call in response.tool_calls]
        if "<" in text or "[TOOL" in text:
            text = _before_markup(text)
        return Calls(joined(thought, text) if text else thought, tuple(calls), text)
    if not text:
        return Unreadable("cut" if cut else "empty").retry(language, thought)
    try:
        if _may_hold_call(text) and (found := _calls_in_text(text, tools, cut)):
            return Calls(joined(thought, found.thought), found.calls, found.text)
    except Unreadable as error:
        return error.retry(language, thought)
    if text[:5].lower().startswith(_LABEL_STARTS):
        said, text = _without_labels(text)
        thought = joined(thought, said) if said else thought
    return Final(thought, text) if text else Unreadable("empty").retry(language, thought)


def _repaired(call: ToolCall, tools: Toolbox, cut: bool) -> ToolCall:
    tool = tools.find(call.name)
    name, args = tool.name if tool and tool.name else call.name, call.args
    if call.raw is not None:
        if cut and not call.raw.strip():
            return ToolCall(name, args, call.id, call.raw)
        try:
            args = object_in(call.raw)
        except Unreadable:
            return ToolCall(name, args, call.id, call.raw)
    if tool and tool.name:
        args = tool.fit(args)
    return ToolCall(name, args, call.id)


def _before_markup(text: str) -> str:
    """Some servers parse a call and leave its markup in the text as well."""
    parts = rx(_PART).finditer(text)
    return next((text[: part.start()].rstrip() for part in parts if part["markup"]), text)


def _may_hold_call(text: str) -> bool:
    """A quick test that most answers fail."""
    if text[0] in "{[`｛" or "<" in text or "[TOOL_" in text or rx(CALL_HEAD).match(text):
        return True
    if "ction" in text or "CTION" in text or "动" in text or "動" in text:
        return rx(r"(?:ction|CTION|[动動]作?)[ *_#\d\r]{0,8}+(?:[:：】]|$)").search(text) is not None
    return False


def _calls_in_text(text: str, tools: Toolbox, cut: bool) -> Calls | None:
    inner = unfenced(text)
    if "\n```" in inner:
        inner = text
    if calls := whole_call(inner, tools) or _whole_json(inner, tools):
        return Calls("", tuple(calls), "")
    if (start := _first_call(inner, tools)) is None:
        return None
    scan = Scanner(inner, tools, cut=cut, start=start)
    answer = scan.run()
    if answer:
        return None
    prose = inner[:start].strip()
    said = rx(rf"\A{_THOUGHT}").sub("", prose)
    return Calls(joined(said, scan.thought()), tuple(scan.calls), prose)


def _whole_json(text: str, tools: Toolbox) -> list[ToolCall]:
    calls: list[ToolCall] = []
    pos = 0
    while start := rx(r"(?:[\s,;]|\A```json)*(?=(?:\[\s*+)?[{｛])").match(text, pos):
        try:
            value, pos = literal_at(text, start.end())
            found = calls_in(value, tools, announced=False)
        except Unreadable as error:
            if calls or (error.kind != "unknown_tool" and looks_like_call(text, tools)):
                raise
            return []
        if not found or not all(call.name for call in found) or len(calls) > MAX_PARTS:
            return []
        calls += found
    return calls if pos == len(text) else []


def _first_call(text: str, tools: Toolbox) -> int | None:
    """Where the first call starts that is neither quoted nor inside an answer."""
    pos = 0
    for _ in range(MAX_PARTS):
        if not (part := rx(_PART).search(text, pos)) or part["final"]:
            break
        start, pos = part.span()
        if part["action"] and _is_action(text, pos, tools):
            return start
        if part["markup"] and (tools or not start):
            if (end := _mention_end(text, start, pos, tools)) is None:
                return start
            pos = end
    return None


def _is_action(text: str, pos: int, tools: Toolbox) -> bool:
    tool = tool_at(text, pos, tools)
    if tool and tool.name:
        return rx(_WITH_ARGUMENTS).match(text, pos) is not None
    is_json = rx(r"\s*+(?:```\w*+\s*+)?\{").match(text, pos) is not None
    return is_json and looks_like_call(text[pos : pos + 400], tools)


def _mention_end(text: str, start: int, pos: int, tools: Toolbox) -> int | None:
    """Where markup ends that a sentence only talks about; None if it is meant as a call."""
    if starts_line(text, start):
        return pos if rx(r" (?:[^\W\d]++[ ,，]|[^\x00-\x7f])").match(text, pos) else None
    try:
        found = read_markup(text, start, tools)
    except Unreadable as error:
        line_end = skip(r"[^\n]*+", text, max(pos, error.end))
        if error.kind == "cut" or text[line_end - 1] in ">}]":
            return None
        # The search for the end of an argument may have covered all the text, so it is not repeated.
        return len(text) if error.kind == "arguments" else line_end
    if found:
        return (
            None if stands_alone(text, found[1]) and not text.startswith((".", "。"), found[1]) else found[1]
        )
    after_sentence = text[max(0, start - 9) : start].rstrip().endswith(tuple(".:。：!"))
    return None if after_sentence and rx(r"\s*+\S{0,100}+\Z").match(text, pos) else pos


def _without_labels(text: str) -> tuple[str, str]:
    """The thought and the answer, if `text` starts with their labels."""
    if text[0] == "<" and (header := rx(HARMONY_FINAL).match(text)):
        return "", text[header.end() :].removesuffix("<|return|>").removesuffix("<|end|>").strip()
    first = rx(_LEADING_LABEL).match(text)
    if first and first["final"]:
        return "", text[first.end() :].strip()
    if first and (final := rx(rf"(?:^|(?<=[.!?。！？])){FINAL}").search(text, first.end())):
        return text[first.end() : final.start()], text[final.end() :].strip()
    return "", text
