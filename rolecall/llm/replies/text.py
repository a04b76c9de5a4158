"""The text protocol: one pass over a reply's labels, tags and JSON."""

from __future__ import annotations

import re

from rolecall.llm.replies.actions import read_action, tool_at
from rolecall.llm.replies.expressions import CALL_HEAD, call_list
from rolecall.llm.replies.labels import FINAL, HARMONY_FINAL, STEP, answer_from, kind_of
from rolecall.llm.replies.literals import literal_at
from rolecall.llm.replies.markup import MARKUP, read_markup
from rolecall.llm.replies.objects import ARGUMENTS_IN_JSON, NAME_IN_JSON, answer_in, calls_in, thought_in
from rolecall.llm.replies.patterns import CODE_SPAN, MAX_PARTS, ends_line, rx, skip, starts_line, unfenced
from rolecall.llm.replies.results import Calls, Final, Reading, Unreadable, joined
from rolecall.llm.replies.thinking import split_thinking
from rolecall.llm.replies.toolbox import Toolbox
from rolecall.model_types import ToolCall

QUOTED = (
    rf"(?<!`)(?!```)(?:{CODE_SPAN})|^ {{0,3}}>[^\n]*+|[\"'“](?:{MARKUP})"
    r"|<think>(?s:.*?)(?:</think>|(?=<think>)|\Z)"
)
# Rules out most positions before the slower patterns are tried.
MAY_START = r"""^(?:[^\n]{3}|[\[{｛])|`{1,2}+[^`]|["'“](?:<|\[T)|<(?:[|｜]|[\w:]{5})|\[TOOL|to=|\]<\]"""
_PART = (
    rf"(?={MAY_START}|[ *]{{0,3}}+(?:Final|Action|最终|行动|\[?[{{｛][\s\"'“]))(?:"
    r"(?P<label>(?:^|(?<=[.!?。！？])(?= ?\*{0,2}(?:Final Answer|Action|最终答案|行动)))"
    rf"{STEP})"
    rf"|(?P<quoted>{QUOTED})|(?P<markup>{MARKUP})"
    rf"|(?P<harmony>{HARMONY_FINAL}|<(?:final_)?answer>)"
    r"|(?P<result><tool_response>|<function_results>|\[TOOL_RESULTS\]"
    r"|<｜tool▁outputs?▁begin｜>|<\|observation\|>)"
    rf"|(?P<list>^[ \t]{{0,16}}+(?=\[\s{{0,16}}+{CALL_HEAD}))"
    r"""|(?P<json>(?:^|(?<=[:：}])|(?<=\}[,;])|(?<=```json))[ \t]{0,16}+"""
    r"""(?=(?:\[\s{0,16}+)?[{｛]\s{0,40}+["'“])))"""
)


def read_text(reply: str, tools: Toolbox, *, finish_reason: str = "stop", language: str = "en") -> Reading:
    """What a reply in the text protocol asks for. Never raises."""
    thinking, text = split_thinking(reply)
    scan = Scanner(text, tools, cut=finish_reason == "length")
    try:
        answer = scan.run()
        for call in scan.calls:
            if missing := [key for key in tools.need(call.name).required if key not in call.args]:
                raise Unreadable("missing", name=call.name, missing=", ".join(missing))
    except Unreadable as error:
        return error.retry(language, joined(thinking, scan.thought()))
    thought = joined(thinking, scan.thought())
    return Calls(thought, tuple(scan.calls), scan.kept()) if scan.calls else Final(thought, answer)


def whole_call(text: str, tools: Toolbox) -> list[ToolCall]:
    """The calls in a reply that is nothing but `tool(...)` or a list of such."""
    text = unfenced(text)
    head = rx(rf"(?:\[\s*+)?{CALL_HEAD}").match(text)
    tool = head and tools.find(head[1])
    if not head or not tool or not tool.name:
        return []
    try:
        calls, end = call_list(text, 0, tools)
    except Unreadable:
        if rx(r"""\s*+(?:\w++ ?= ?)?["']""").match(text, head.end()):
            raise
        return []
    return [call for call in calls if call.name] if end == len(text) else []


class Scanner:
    """Collects calls until an answer, an observation or the end. Each kind of part has a `_read_` method."""

    def __init__(self, text: str, tools: Toolbox, *, cut: bool, start: int = 0) -> None:
        self.text, self.tools, self.cut, self.pos = text, tools, cut, start
        self.calls: list[ToolCall] = []
        self._answer: str | None = None
        self._prose: list[str] = []
        self._prose_start = start
        self._end = self._thoughts = 0
        self._labelled = self._in_fence = self._stopped = self._stray_input = False
        self._all_fenced = True

    def run(self) -> str:
        """Fills `calls`, or else returns the answer. Raises `Unreadable` when there is neither."""
        text = self.text
        if not self.pos and (calls := whole_call(text, self.tools)):
            self._accept(calls, 0, len(text))
        for _ in range(MAX_PARTS):
            if self._stopped or not (part := rx(_PART).search(text, self.pos)):
                break
            self.pos = max(part.end(), part.start() + 1)
            if part.lastgroup != "quoted":
                getattr(self, f"_read_{part.lastgroup}")(part)
        else:
            if self.tools or self.calls:
                raise Unreadable("too_many")
        if self.calls:
            if (
                self.cut
                and not self._stopped
                and rx(r"\s*+(?:<|\[|Act|行|动)[^\n]*+\Z").match(text, self._end)
            ):
                raise Unreadable("cut")
            return ""
        if self._answer is None and not self.tools and not self._labelled and text:
            if self.cut:
                raise Unreadable("cut_answer")
            self._prose = []
            return text
        if not self._answer:
            if not self._stopped:
                self._take_prose(len(text), len(text))
            raise Unreadable("cut" if self.cut else "no_step" if text else "empty")
        return self._answer

    def thought(self) -> str:
        prose = self._prose[: self._thoughts] if self.calls else self._prose
        return joined(*(rx(r"```\w*+\s*+\Z|\A\s*+```\s*?$").sub("", piece) for piece in prose))

    def kept(self) -> str:
        kept = self.text[: self._end].rstrip()
        return kept + "\n```" if self._all_fenced and not kept.endswith("```") else kept

    def _take_prose(self, start: int, end: int) -> None:
        prose = self.text[self._prose_start : start]
        self._in_fence ^= prose.count("```") % 2 == 1
        self._prose.append(prose)
        self._prose_start = self.pos = end

    def _accept(self, calls: list[ToolCall], start: int, end: int, thought: str = "") -> None:
        self._take_prose(start, end)
        self._prose.append(thought)
        for call in calls:
            if not call.name:
                self._answer, self._stopped = call.args["answer"], True
                return
            if len(self.calls) == MAX_PARTS:
                raise Unreadable("too_many")
            self.calls.append(call)
            self._end, self._thoughts = end, len(self._prose)
            self._all_fenced &= self._in_fence

    def _read_label(self, part: re.Match[str]) -> None:
        kind = kind_of(part.groupdict())
        inline = not starts_line(self.text, part.start())
        if kind == "action":
            if not inline or tool_at(self.text, part.end(), self.tools):
                self._read_action(part)
        elif kind in ("final", "answer"):
            self._read_answer(part)
        elif kind == "observation":
            self._read_result(part)
        else:
            self._take_prose(part.start(), part.end())
            self._labelled = True
            self._stray_input |= kind == "input"
            if kind == "input" and self.calls:
                raise Unreadable("broken")

    def _read_action(self, part: re.Match[str]) -> None:
        self._take_prose(part.start(), part.end())
        try:
            calls, end = read_action(self.text, part.end(), self.tools, self.cut)
        except Unreadable as error:
            # With no tools on offer, "Action: call the plumber" is a line of the answer.
            if error.kind != "no_tools" or rx(r"(?i:action input)|输入[:：]").search(self.text, part.end()):
                raise
            if rx(r"\s*+[\w.]++(?:[(\[]|: )").match(self.text, part.end()):
                raise
            self.pos = self._next_answer(part.end())
            return
        if calls and self._stray_input:
            raise Unreadable("broken")
        self._labelled = True
        self._accept(calls, part.end(), end)

    def _next_answer(self, pos: int) -> int:
        found = rx(f"^{FINAL}").search(self.text, pos)
        return found.start() if found else len(self.text)

    def _read_answer(self, part: re.Match[str]) -> None:
        self._take_prose(part.start(), part.end())
        following = part["answer"] and rx(f"```|^{STEP}").search(self.text, part.end())
        if following and following["final"]:
            return  # This one was a draft.
        self._stopped = True
        if self.calls:
            if self._in_fence or not self._all_fenced:
                return
            self.calls = []  # They stood in a code block of their own, as an example.
        rest = self.text[part.end() :]
        if part[0].startswith("<") and part[0].endswith("answer>"):
            rest = rest.replace(f"</{part[0][1:]}", "<|end|>\n", 1)
        answer, ended = answer_from(rest)
        if self.cut and not ended:
            raise Unreadable("cut_answer")
        if self._in_fence and answer.count("```") % 2:
            answer = answer[: answer.rindex("```")].rstrip()
        if part["bold"] == "**" and part[0].count("**") == 1 and answer.count("**") % 2:
            answer = answer.replace("**", "", 1).strip()
        self._answer = answer

    _read_harmony = _read_answer

    def _read_result(self, part: re.Match[str]) -> None:
        if self.calls:
            self._stopped = True
        elif self.tools:
            self._take_prose(part.start(), part.end())
            raise Unreadable("observation")

    def _read_markup(self, part: re.Match[str]) -> None:
        text, start = self.text, part.start()
        leads = starts_line(text, start) or not text[self._end : start].strip()
        found = read_markup(text, start, self.tools)
        if found is None:
            if leads or rx(r"\s*+[^\s]*+\Z").match(text, part.end()):
                raise Unreadable("cut" if self.cut else "broken")
        elif leads or stands_alone(text, found[1]):
            self._accept(found[0], start, found[1])
        else:
            self.pos = found[1]

    def _read_list(self, part: re.Match[str]) -> None:
        if self.tools:
            calls, end = call_list(self.text, part.end(), self.tools)
            self._accept(calls, part.start(), end)

    def _read_json(self, part: re.Match[str]) -> None:
        text, start = self.text, part.end()
        try:
            value, self.pos = literal_at(text, start)
        except Unreadable as error:
            if self.tools and looks_like_call(text[start : error.end + 200], self.tools):
                raise
            self.pos = max(error.end, self.pos)
            return
        if not (self.tools or self._labelled) or not stands_alone(text, self.pos):
            return
        if calls := calls_in(value, self.tools, announced=False) or answer_in(value):
            self._accept(calls, start, self.pos, thought_in(value))


def stands_alone(text: str, end: int) -> bool:
    """Whether a call that ends here is not part of a sentence."""
    return ends_line(text, end) or skip(rf"[ ,;]*+(?:{MARKUP}|<\||\{{)", text, end) > end


def looks_like_call(text: str, tools: Toolbox) -> bool:
    """Whether JSON that can't be read was meant as a call to one of `tools`."""
    name = rx(NAME_IN_JSON).search(text)
    tool = name and tools.find(name[1])
    if not name or not tool or not tool.name:
        return False
    return len(text) - name.end() < 16 or rx(ARGUMENTS_IN_JSON).search(text) is not None
