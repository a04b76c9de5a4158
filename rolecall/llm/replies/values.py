"""Finds the JSON in a reply."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rolecall.llm.replies.literals import literal_at, whole_literal
from rolecall.llm.replies.patterns import MAX_PARTS, rx, unfenced
from rolecall.llm.replies.results import Unreadable
from rolecall.llm.replies.thinking import split_thinking

# A bracket straight after a name is an index, as in items[0].
_OPENER = (
    r"""[{｛](?=\s*+(?:["'“‘}｝/#]|\w++\s*+(?:[:：]|\Z)|\Z))"""
    r"""|(?:(?<![A-Za-z0-9_\])])|(?<=```json)|(?=\[["{]))"""
    r"""\[(?=\s*+(?:["'“‘\[\]{(\d/#-]|true|false|null|True|False|None|\w++\s*+(?:,\s*+[\[{"]|\Z)|\Z))"""
)
# These are meant as JSON even when they turn out invalid, unlike "[1st]" or "[0, 1)".
_MEANT = r"""[{｛]|\[\s*+(?:["'“\[{/]|[\w.-]++\s*+,(?![^\[\])\n]{0,20}\)))"""
# After a value, this shows that a stray bracket closed it early.
_MORE_KEYS = r'\s*+,\s*+"[^"\n]{1,100}+"\s*+:'
_NEXT_BRACKET = r"""(?>(?:[^"\[\]{}｛｝]++|"(?:[^"\\]++|\\[\s\S])*")*)([\[\]{}｛｝])"""


def json_values(text: str) -> Iterator[Any]:
    """Each top-level object and list outside `<think>`, in order.

    An invalid one is passed over whole. Raises `ValueError` on reaching one that is cut off.
    """
    for value, _, _ in _candidates(split_thinking(text)[1]):
        if not isinstance(value, Unreadable):
            yield value


def read_json(text: str) -> Any:
    """The one JSON value in a reply. Raises `ValueError`, with a reason written for the model."""
    text = split_thinking(text)[1]
    try:
        return whole_literal(unfenced(text))
    except Unreadable as error:
        if error.kind == "cut" and text.startswith('"'):
            raise
    ranked = [(_rank(text, *candidate), candidate[0]) for candidate in _candidates(text)]
    if not ranked:
        block = rx(r"```(?:json)?[ \r]?\n([^`]++)```").search(text)
        if block:
            return whole_literal(block[1])
        raise Unreadable("no_json")
    best = max(rank for rank, _ in ranked)
    first, *others = (value for rank, value in ranked if rank == best)
    for value in (first, *others):
        if isinstance(value, Unreadable):
            raise value
    if any(value != first for value in others):
        raise Unreadable("many_json")
    return first


def _rank(text: str, value: Any, start: int, end: int) -> int:
    """A fenced value outranks one in prose, which outranks a template and a citation such as [1]."""
    if rx(r"```(?i:json[5c]?|python)?\s*+\Z").search(text[max(0, start - 30) : start]):
        return 3
    if isinstance(value, Unreadable):
        return 1 if end - start < 200 and rx(r"\.\.\.|…|: ?<").search(text, start, end) else 2
    return 0 if end - start < 12 and rx(r"\[[\d, ]*\]|\{\}").fullmatch(text, start, end) else 2


def _candidates(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each value with its span; an invalid one comes as its error."""
    pos = 0
    for _ in range(5 * MAX_PARTS):
        if not (opener := rx(_OPENER).search(text, pos)):
            return
        start = opener.start()
        try:
            value, pos = literal_at(text, start)
        except Unreadable as error:
            if error.kind == "cut":
                raise
            if not rx(_MEANT).match(text, start):
                pos = max(error.end, start + 1)
                continue
            value, pos = error, max(error.end, _end_of_invalid(text, start))
        if rx(_MORE_KEYS).match(text, pos):
            raise Unreadable("bad_json", near=text[max(0, pos - 20) : pos + 20])
        yield value, start, pos
    raise Unreadable("too_many")


def _end_of_invalid(text: str, pos: int) -> int:
    depth = 0
    for _ in range(10 * MAX_PARTS):
        if not (bracket := rx(_NEXT_BRACKET).match(text, pos)):
            raise Unreadable("cut")
        depth += 1 if bracket[1] in "[{｛" else -1
        pos = bracket.end()
        if not depth:
            return pos
    raise Unreadable("too_many")
