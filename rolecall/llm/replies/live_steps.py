"""Tells the answer from the Thought lines and the calls, in a reply that is still being written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from rolecall.llm.replies.expressions import CALL_HEAD
from rolecall.llm.replies.labels import HARMONY_FINAL, STEMS, STEP, kind_of
from rolecall.llm.replies.live_thinking import Piece
from rolecall.llm.replies.markup import MARKUP
from rolecall.llm.replies.objects import ARGUMENTS_IN_JSON, NAME_IN_JSON, NAME_KEY, WRAPPER_KEY
from rolecall.llm.replies.patterns import END_TOKEN, rx, skip
from rolecall.llm.replies.toolbox import Toolbox

_LONGEST_LABEL = 28  # characters from its first word on
_DECORATION = r"[ \t\u3000\ufeff#*_•【\d.)、-]{0,30}"
_FINAL_HEADERS = ("<|start|>assistant<|channel|>final<|message|>", "<|channel|>final<|message|>")
_IN_LINE = (
    rf"(?P<line>\r?\n)|(?P<markup>{MARKUP}|{END_TOKEN}|<[|｜]|\]<\]|<(?:final_)?answer>|<tool_response>)"
    r"|(?P<cut>(?:<(?:[^\s<>][^<>\n]{0,40})?|\[[A-Z_/]{0,16}|\]<?|\r|\bto=\S{0,100} ?)\Z)"
)
# A model may start its next step on the line of its thought.
_IN_THOUGHT = rf"{_IN_LINE}|(?P<fence>```)|(?P<backticks>``?\Z)|(?P<sentence>[.!?。！？])"
# A reply may be nothing but a call, as JSON or as `tool(...)`, and perhaps in a code block.
_BEFORE_CALL = r"(?:`{1,3}\w*+\s*+)?(?:\[\s*+)?"
_CUT_CALL = (
    rf"""{_BEFORE_CALL}(?:[A-Za-z0-9_.-]{{0,80}}|\{{\s*+"""
    rf"""(?:["'][^"']{{0,20}}|{NAME_KEY}\s*+(?::\s*+(?:["'][^"']{{0,80}})?)?|{WRAPPER_KEY}\s*+:?\s*+)?)\Z"""
)
_CALL = rf"{_BEFORE_CALL}(?:{CALL_HEAD}|\{{\s*+(?:{NAME_IN_JSON}|{WRAPPER_KEY}\s*+:\s*+[\[{{]|{ARGUMENTS_IN_JSON}))"


class StepFilter:
    """Gives only what is safe to show. From the first sign of a call it gives nothing more.

    A `labelled` reply has no answer until a label says so, unless it is the JSON of a `typed` one.
    """

    def __init__(self, tools: Toolbox, *, labelled: bool, typed: bool) -> None:
        self._tools, self._labelled, self._typed = tools, labelled, typed
        self._kind: Literal["text", "reasoning"] | None = "reasoning" if labelled else "text"
        self._place: Literal["start", "line", "sentence", "inside"] = "start"
        self._unsorted = ""
        self._known = 0  # the length of the blank lines at its start, which have been dealt with

    def feed(self, text: str) -> Iterator[Piece]:
        # More blank space decides nothing, and a model in a loop may write a great deal of it.
        is_blank = self._place != "inside" and (self._unsorted[-1:] + text).isspace()
        self._unsorted += text if self._kind else ""
        while self._kind and self._unsorted and not is_blank:
            kind, text = self._kind, self._unsorted
            if self._place != "inside":
                start = skip(r"\s*+" if self._place == "start" else r"\s*\n", text, 0)
                if self._is_undecided(text[start : start + 300]):
                    return
                self._begin(start)
                continue
            found = rx(_IN_THOUGHT if kind == "reasoning" else _IN_LINE).search(text, self._known)
            end = len(text) if not found else found.end() if found.lastgroup == "sentence" else found.start()
            self._unsorted, self._known = text[end:], 0
            yield kind, text[:end]
            match found and found.lastgroup:
                case "line" | "sentence" as place:
                    self._place = place
                case "markup" | "fence":
                    self._kind = None
                case _:
                    return

    def _is_undecided(self, head: str) -> bool:
        """Whether more text could make a label or a call of this start of a line."""
        if self._place == "start" and self._tools and rx(_CUT_CALL).match(head):
            return True
        if "\n" in head:
            return False
        if any(header.startswith(head) for header in _FINAL_HEADERS):
            return True
        word = head[skip(_DECORATION, head, 0) :].lower().rstrip("\r")
        if word.startswith(STEMS):
            return len(word) < _LONGEST_LABEL and not rx(r"[:：】]..").search(word)
        return any(stem.startswith(word) for stem in STEMS)

    def _begin(self, start: int) -> None:
        """Act on the label or the call with which a line or a sentence starts, if it has one."""
        text, place = self._unsorted, self._place
        self._place, self._known = "inside", start
        is_first, is_thinking = place == "start", self._kind == "reasoning"
        found = rx(STEP).match(text, start) or rx(HARMONY_FINAL).match(text, start)
        label = found and (kind_of(found.groupdict()) if found.groupdict() else "final")
        if found and label == "final" and (is_first or is_thinking):
            # A label that opens bold type has the mark that closes it at the end of the answer.
            self._kind = None if found[0].count("**") == 1 else "text"
            self._unsorted, self._known = text[found.end() :], 0
        elif found and label == "thought" and (is_first or is_thinking):
            self._kind, self._unsorted = "reasoning", text[:start] + text[found.end() :]
        elif label:
            is_part_of_answer = label == "answer" or (label == "final" and not self._labelled)
            self._kind = "text" if is_part_of_answer and not is_thinking else None
        elif is_first and self._is_call(text, start):
            self._kind = None
        elif is_thinking and place != "sentence" and text.startswith(("{", "[", "｛", "`"), start):
            self._kind = "text" if is_first and self._typed else None

    def _is_call(self, text: str, start: int) -> bool:
        if not (self._tools and (head := rx(_CALL).match(text, start))):
            return False
        name = head[1] or head[2]
        return not name or self._tools.find(name) is not None
