"""Reads one JSON or Python literal at a position. Sloppy syntax is accepted, a cut-off value is not."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from rolecall.llm.replies.patterns import rx, skip
from rolecall.llm.replies.results import Unreadable

QUOTES = "\"'“‘「"
_MAX_DEPTH = 100
_MAX_LOOSE_PARTS = 50_000

STRING = "|".join(
    [rf"{q * 3}(?>(?:[^{q}\\]++|\\[\s\S]|{q}(?!{q}{q}))*){q * 3}" for q in "\"'"]
    + [rf"{q}(?!{q}{q})(?>(?:[^{q}\\]++|\\[\s\S])*){q}" for q in "\"'"]
    + [rf"{a}(?>(?:[^{a}{b}]++|{a}[^{a}{b}]*+{b})*){b}" for a, b in ("“”", "‘’", "「」")]
)
_SCALAR = rf"{STRING}|-?[0-9][0-9.eE+-]*+|(?:true|false|null|True|False|None)\b"
_KEY = r"[^\W\d]\w*+(?=\s*+[:：])"
_COMMENT = r"//[^\n]*+|#[ ][^\n]*+|/\*[^*]*+\*/"
_UP_TO_BRACKET = rf"(?>(?:[\s,:，：]++|{_SCALAR}|{_KEY}|{_COMMENT})*)"
_LOOSE = (
    rf"{STRING}|(?<![\w.])(?:{_KEY}|True|False|None)|{_COMMENT}"
    rf"|[,，](?=(?>(?:\s++|{_COMMENT})*)[\]}})｝])|[，：｛｝()]"
)
_STRICT = {"True": "true", "False": "false", "None": "null", ",": "", "：": ":"}
_STRICT |= {"｛": "{", "｝": "}", "(": "[", ")": "]"}
_CLOSERS = {"{": "}｝", "｛": "}｝", "[": "]", "(": ")"}
_ESCAPE = (
    r'\\(?:(["\\/bfnrt]|u[0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(\'))?|"'
)


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def literal_at(text: str, start: int) -> tuple[Any, int]:
    """The value that starts at `start`, and where it ends. Raises `Unreadable`, as "cut" or "bad_json"."""
    # A decoding error counts the lines before it, so trying this far into a text would be quadratic.
    if start < 4096 and text.startswith(("{", "["), start):
        try:
            return _decode(text, start)
        except (ValueError, RecursionError):
            pass
    end = _extent(text, start)
    try:
        strict, parts = rx(_LOOSE).subn(_respell, text[start:end], _MAX_LOOSE_PARTS)
        value, used = _decode(strict if parts < _MAX_LOOSE_PARTS else text[start:end], 0)
        if used < len(strict) and parts < _MAX_LOOSE_PARTS:
            raise ValueError(strict)
    except json.JSONDecodeError as error:
        raise Unreadable("bad_json", end, near=error.doc[max(0, error.pos - 20) : error.pos + 20]) from None
    except (ValueError, RecursionError):
        raise Unreadable("bad_json", end, near=text[start : start + 40]) from None
    return value, end


def whole_literal(text: str) -> Any:
    """The value that is all of `text`. Raises `Unreadable`."""
    text = text.strip()
    value, end = literal_at(text, 0)
    if end < len(text):
        raise _invalid(text, end)
    return value


def literal_or_text(text: str) -> Any:
    try:
        return whole_literal(text)
    except Unreadable:
        return text


def _decode(text: str, start: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(text, start)
    if end - start > 2 * _MAX_DEPTH:
        # Deeper values would overflow the stack of whatever validates or stores them.
        level = [value]
        for _ in range(_MAX_DEPTH):
            groups = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
            if not (level := [item for group in groups for item in group]):
                break
        else:
            raise ValueError("nested too deeply")
    return value, end


def _extent(text: str, pos: int) -> int:
    if text[pos : pos + 1] not in _CLOSERS:
        if (end := skip(_SCALAR, text, pos)) == pos:
            raise _cut_or_invalid(text, pos)
        return end
    expected: list[str] = []
    run = rx(_UP_TO_BRACKET).match
    for _ in range(_MAX_LOOSE_PARTS):
        char = text[pos : pos + 1]
        if char in _CLOSERS and len(expected) < _MAX_DEPTH:
            expected.append(_CLOSERS[char])
        elif not char or char not in expected.pop():
            raise _cut_or_invalid(text, pos)
        if not expected:
            return pos + 1
        found = run(text, pos + 1)
        pos = found.end() if found else pos + 1
    raise _invalid(text, pos)


def _cut_or_invalid(text: str, pos: int) -> Unreadable:
    if text.startswith(tuple(QUOTES), pos) or rx(r"[\w-]*+\s*+\Z").match(text, pos):
        return Unreadable("cut", len(text))
    return _invalid(text, pos)


def _invalid(text: str, pos: int) -> Unreadable:
    return Unreadable("bad_json", pos, near=text[max(0, pos - 20) : pos + 20])


def _respell(found: re.Match[str]) -> str:
    token = found[0]
    if token in _STRICT:
        return _STRICT[token]
    if token == "，":
        return "" if rx(r"\s*+[\]})｝]").match(found.string, found.end()) else ","
    if token[0] in "/#":
        return " "
    if token[0] not in QUOTES:
        return f'"{token}"'
    body = token[3:-3] if token.startswith(('"""', "'''")) else token[1:-1]
    if "\\" not in body:
        return '"' + body.replace('"', '\\"') + '"'
    if rx(r"[A-Za-z]:\\(?!\\)(?>[^\n]*?\\[^\"\\/bfnrtuxU'])|[A-Za-z]:\\[^\"\\/bfnrtux']").match(body):
        # In a Windows path written with single backslashes, \t is not a tab.
        return json.dumps(body)
    return '"' + rx(_ESCAPE).sub(_escape, body) + '"'


def _escape(found: re.Match[str]) -> str:
    valid, byte, wide, quote = found.groups()
    if valid:
        return found[0]
    if byte or wide:
        return json.dumps(chr(int(byte or wide, 16)))[1:-1]
    return quote or "\\" + found[0]
