"""Separates a model's reasoning from its reply."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rolecall.llm.replies.patterns import CODE_SPAN, MAX_PARTS, rx, starts_line
from rolecall.llm.replies.results import joined

# Each opening tag, and the tag that closes it. A block may be closed by another model's tag, except gpt-oss's.
_TAGS = {
    **{
        f"<{name}>": f"</{name}>"
        for name in ("think", "thinking", "thought", "seed:think", "seed:thinking", "mm:think")
    },
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
_ANALYSIS = ("<|start|>assistant<|channel|>analysis<|message|>", "<|channel|>analysis<|message|>")
_END_OF_ANALYSIS = "<|end|>"
# Kimi K3 and Cohere's models put these around an answer.
_WRAPPERS = (
    "<|open|>response<|sep|>",
    "<|close|>response<|sep|>",
    "<|close|>message<|sep|>",
    "<|end_of_msg|>",
    *(f"<|{edge}_{name}|>" for edge in ("START", "END") for name in ("RESPONSE", "TEXT")),
)
ALL_TAGS = (*_TAGS, *_TAGS.values(), *_ANALYSIS, _END_OF_ANALYSIS, *_WRAPPERS)


def _any_of(tags: Iterable[str]) -> str:
    """Those that look like HTML may be in any case."""
    return "|".join(f"(?i:{tag})" if re.fullmatch(r"</?[\w:]+>", tag) else re.escape(tag) for tag in tags)


OPEN, CLOSE, WRAPPER = _any_of([*_TAGS, *_ANALYSIS]), _any_of(_TAGS.values()), _any_of(_WRAPPERS)
# A tag inside an argument, a code span or a code block is data.
_DATA = (
    r"""[:=(\[,{]\s{0,40}+(?>"(?:[^"\\]++|\\[\s\S])*"|'(?:[^'\\]++|\\[\s\S])*')(?=\s{0,40}+[,:}\])])"""
    r"|<(?:[^<>\s]{0,12}parameter[ =]|arg_value>)(?s:.*?)(?:parameter>|</arg_value>|\Z)"
    r"""|<\|"\|>(?s:.*?)(?:<\|"\|>|\Z)|(?<=\[>\[)<invoke (?s:.*?)(?:</invoke>|\Z)"""
    r"|<\|open\|>call (?s:.*?)(?:<\|close\|>call|\Z)"
    rf"|```\w*+\r?\n(?s:.*?)(?:^ {{0,8}}```|(?=```\w*+\r?\n))|{CODE_SPAN}|[\"'“](?:{OPEN}|{CLOSE})[\"'”]"
)
# Characters that cannot start a tag or data, judging by the next one. Skipping them is faster.
_HARMLESS = r"""[:=(,{](?![\s"'])|\[(?![\s"'/T])|["'“](?![<\[◁])|<(?![\w/|｜])"""
_NEXT_TAG = (
    rf"(?>(?:[^:=(\[,{{<`\"'“◁]++|{_HARMLESS}|{_DATA}|(?!{OPEN}|{CLOSE})[\s\S])*)"
    rf"(?:(?P<open>{OPEN})|(?P<close>{CLOSE}))"
)


def split_thinking(text: str) -> tuple[str, str]:
    """Split a model's reply into the text of its `<think>` blocks and the rest. Both come back stripped.

    A block that never closes runs to the end. A closing tag alone ends a block that the chat template opened.
    """
    if "<" not in text and "THINK]" not in text and "◁" not in text:
        return "", text.strip()
    if not rx(f"{OPEN}|{CLOSE}").search(text):
        return "", _unwrapped(text)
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
        close = rx(closing_of(tag["open"])).search(text, pos)
        if not close and not leads and _mentioned(text, start, pos):
            break
        rest.append(text[kept:start])
        thoughts.append(text[pos : close.start() if close else None])
        kept = pos = close.end() if close else len(text)
    else:
        # What is left may hold more reasoning, which must never be taken for the reply.
        return joined(*thoughts, text[kept:]), ""
    return joined(*thoughts), _unwrapped("".join([*rest, text[kept:]]))


def closing_of(opening: str) -> str:
    """The pattern of the tags that end the block which this tag opens."""
    return re.escape(_END_OF_ANALYSIS) if opening in _ANALYSIS else CLOSE


def _unwrapped(text: str) -> str:
    if "<|" not in text:
        return text.strip()
    said, *calls = text.partition("<|open|>call ")
    return "".join([rx(rf"(?<!`)(?:{WRAPPER})").sub("", said), *calls]).strip()


def _mentioned(text: str, start: int, end: int) -> bool:
    """Whether a tag stands in a sentence, as a word."""
    if starts_line(text, start):
        return False
    return rx(r" ?[a-z,.)，。]| ?标[签记]").match(text, end) is not None and text[start - 1] not in ".。"
