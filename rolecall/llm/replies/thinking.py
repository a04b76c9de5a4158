"""Separates a model's reasoning from its reply."""

from __future__ import annotations

from rolecall.llm.replies.patterns import CODE_SPAN, MAX_PARTS, rx, starts_line
from rolecall.llm.replies.results import joined

_OPEN = (
    r"(?i:<(?:seed:)?think(?:ing)?>)|\[THINK\]|◁think▷"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
)
_CLOSE = r"(?i:</(?:seed:)?think(?:ing)?>)|\[/THINK\]|◁/think▷"
# A tag inside an argument, a code span or a code block is data.
_DATA = (
    r"""[:=(\[,{]\s{0,40}+(?>"(?:[^"\\]++|\\[\s\S])*"|'(?:[^'\\]++|\\[\s\S])*')(?=\s{0,40}+[,:}\])])"""
    r"|<(?:[^<>\s]{0,12}parameter[ =]|arg_value>)(?s:.*?)(?:parameter>|</arg_value>|\Z)"
    rf"|```\w*+\r?\n(?s:.*?)(?:^ {{0,8}}```|(?=```\w*+\r?\n))|{CODE_SPAN}|[\"'“](?:{_OPEN}|{_CLOSE})[\"'”]"
)
# Characters that cannot start a tag or data, judging by the next one. Skipping them is faster.
_HARMLESS = r"""[:=(,{](?![\s"'])|\[(?![\s"'/T])|["'“](?![<\[◁])|<(?![\w/|｜])"""
_NEXT_TAG = (
    rf"(?>(?:[^:=(\[,{{<`\"'“◁]++|{_HARMLESS}|{_DATA}|(?!{_OPEN}|{_CLOSE})[\s\S])*)"
    rf"(?:(?P<open>{_OPEN})|(?P<close>{_CLOSE}))"
)


def split_thinking(text: str) -> tuple[str, str]:
    """The text of the `<think>` blocks, and the rest, both stripped.

    A block that never closes runs to the end. A closing tag alone ends a block that the chat template opened.
    """
    if "<" not in text and "THINK]" not in text and "◁" not in text:
        return "", text.strip()
    if not rx(f"{_OPEN}|{_CLOSE}").search(text):
        return "", text.strip()
    thoughts: list[str] = []
    rest: list[str] = []
    kept = pos = 0
    for _ in range(MAX_PARTS):
        if not (tag := rx(_NEXT_TAG).match(text, pos)):
            break
        start, first, pos = tag.start(tag.lastgroup or 0), pos == 0, tag.end()
        if tag["close"]:
            if first and not _mentioned(text, start, pos):
                thoughts.append(text[:start])
                kept = pos
            continue
        leads = start == kept or starts_line(text, start)
        if not leads and rx(r"(?<=[\w,] )").match(text, start) and text[pos : pos + 1] != "\n":
            continue
        close = rx(r"<\|end\|>" if "channel" in tag["open"] else _CLOSE).search(text, pos)
        if not close and not leads and _mentioned(text, start, pos):
            break
        rest.append(text[kept:start])
        thoughts.append(text[pos : close.start() if close else None])
        kept = pos = close.end() if close else len(text)
    else:
        # What is left may hold more reasoning, which must never be taken for the reply.
        return joined(*thoughts, text[kept:]), ""
    return joined(*thoughts), "".join([*rest, text[kept:]]).strip()


def _mentioned(text: str, start: int, end: int) -> bool:
    """Whether a tag stands in a sentence, as a word."""
    if starts_line(text, start):
        return False
    return rx(r" ?[a-z,.)，。]| ?标[签记]").match(text, end) is not None and text[start - 1] not in ".。"
