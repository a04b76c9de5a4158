"""Numbers as people and models write them, in English and Chinese."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import NamedTuple

# A full-width comma is left alone: Chinese writes it between numbers, not inside them.
_PLAIN = str.maketrans("０１２３４５６７８９．％／－−–＝＋’\xa0\u202f\u2009", "0123456789.%/---=+'   ")
_SCALES = {
    "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12,
    "十": 10, "百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8,
}  # fmt: skip
_SMALL = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
"""
_UNITS = {
    **dict(zip(_SMALL.split(), [*range(20), *range(20, 100, 10)], strict=True)),
    **dict(zip("零一二三四五六七八九〇两兩", [*range(10), 0, 2, 2], strict=True)),
}
_THOUSAND = "千(?![克米瓦卡焦帕赫])"  # 千克 is a unit
_SCALE = rf"(?:百(?!分)|{_THOUSAND}|[万萬亿億]|(?:hundred|thousand|[mb]illion|trillion)\b)"
_DIGITS = r"""(?:
    \d{1,3} (?:[ ']\d{3})+ (?:[.,]\d+)? (?!\d)
  | \d{1,3} (?:,\d{2})* (?:,\d{3})+ (?:\.\d+)? (?!\d)
  | \d{1,3} (?:\.\d{3})+ [.,]\d+
  | \d+ (?:[.,]\d+)?
  | (?<![\w.]) \.\d+
)"""
_SIGN = r"(?P<minus> (?<![a-z0-9)%])- | [负負] | 零下 | \b(?:minus|negative)[ ] )?"
_MONEY = r"(?:[$€£¥￥₹]|US\$|USD|EUR|RMB|CNY)"
_NUMBER = re.compile(
    rf"""{_SIGN} (?P<of_100>百分之)? (?:{_MONEY}[ ]?)? (?:(?P<whole>\d+)[ ](?=\d+/\d))?
    (?P<digits>{_DIGITS}) (?:(?:e|[ ]?[x×*][ ]?10\^)(?P<power>[-+]?\d{{1,3}})(?!\d))?
    (?:[ ]?/[ ]?(?P<under>0*[1-9]\d*(?:\.\d+)?))?
    (?P<scale>(?:[ ]?{_SCALE})*) (?P<rest>(?<=[万萬亿億])\d+{_SCALE}*)? (?P<percent>[ ]?(?:%|percent\b))?""",
    re.X | re.I,
)
_WORD = rf"\b(?:{'|'.join(word for word in (*_UNITS, *_SCALES) if word.isascii())})\b"
_HAN = "[零〇一二两兩三四五六七八九十]"
_SPELLED = re.compile(
    rf"""{_SIGN} (?P<of_100>百分之)? (?: (?P<under>{_HAN}+)分之 )?
    (?P<words> {_WORD} (?:[ -](?:and[ ])?{_WORD})*
      | (?!一[共下些起样定直般切]|十分(?!钟)) {_HAN} (?:{_HAN}|{_SCALE})* )
    (?:点(?P<decimals>{_HAN}+) (?P<scale>{_SCALE}*))? (?P<percent>[ ]percent\b)?""",
    re.X | re.I,
)
_MARKER = re.compile(r"####|\\boxed|answer\W{0,3}(?:is\b|[:=])|答案|答[:：]", re.I)
_TEX = (
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2"),
    (r"\{,\}|,\\!", ","),
    (r"\\([$%,])", lambda found: found[1].replace(",", " ")),
    (r"\\times", "×"),
    (r"\^\{([-+]?\d+)\}", r"^\1"),
    (r"(?<=[A-Za-z])\^\d|(?<![A-Za-z])[ck]?m[23]\b", " "),  # the powers in units
)


class Number(NamedTuple):
    value: Fraction
    percent: bool = False

    def equals(self, other: Number) -> bool:
        """50% is both 50 and 0.5, since a sign may be a unit or a part of the value."""
        mine, theirs = ({n.value, n.value / 100} if n.percent else {n.value} for n in (self, other))
        if self.percent and other.percent:
            mine, theirs = {self.value}, {other.value}
        return any(_close(a, b) for a in mine for b in theirs)


def _close(a: Fraction, b: Fraction) -> bool:
    """Only a float's rounding is forgiven."""
    return a == b if a.denominator == b.denominator == 1 else abs(a - b) * 10**12 <= abs(b)


def numbers_in(text: str, decimal: str = ".") -> list[Number]:
    """Those in digits or, if there are none, in words. `decimal` settles 1,234 and 1.234."""
    text = _plain(text)
    found = [_in_digits(match, decimal) for match in _NUMBER.finditer(text) if len(match[0]) < 1000]
    return found or [_in_words(match) for match in _SPELLED.finditer(text) if len(match[0]) < 1000]


def answer_number(text: str, decimal: str = ".") -> Number | None:
    """The number that a reply gives as its answer: the one it marks as that, else its last."""
    text = _plain(text)
    for marker in reversed(list(_MARKER.finditer(text))[-5:]):
        line = re.split(r"\n|。|\. ", text[marker.end() :].lstrip(" \n:：*"))[0]
        if found := numbers_in(_result(line), decimal):
            return found[0]
    bold = [
        n for part in re.findall(r"(?<![\d)])\*\*([^*\n]+)\*\*", text)[-1:] for n in numbers_in(part, decimal)
    ]
    if len(bold) == 1 and not re.search(r"=|[:：]\*\*|\*\*[:：]", text[text.rfind("**") - 1 :]):
        return bold[0]
    found = numbers_in(_without_asides(text), decimal) or numbers_in(text, decimal)
    return found[-1] if found else None


def is_number(text: str) -> bool:
    """Whether it is a number in digits and no more. With a leading zero it is a code."""
    text = re.sub(rf"^\+| ?(?:{_MONEY}|元)$", "", _plain(text).strip())
    text = re.sub(rf"^({_MONEY}) ?-", r"-\1", text)
    return bool(_NUMBER.fullmatch(text)) and not re.match(r"0\d", text)


def decimal_mark(text: str) -> str | None:
    """The mark that the first number shows to be decimal, "?" for one like 1,234, or None with no mark."""
    match = _NUMBER.search(_plain(text))
    return match and _mark(match["digits"])


def _mark(digits: str) -> str | None:
    marks = re.findall("[.,]", digits)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        return "?"
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    return marks[-1] if marks else None


def _plain(text: str) -> str:
    text = text.translate(_PLAIN)
    for pattern, replacement in _TEX:
        text = re.sub(pattern, replacement, text)
    return text


def _without_asides(text: str) -> str:
    return re.sub(r"[(（][^()（）]*[)）]", " ", text)


def _result(line: str) -> str:
    """In "9 * 2 = 18" that is 18, and in "18, since 9 * 2 = 18" too."""
    line = _without_asides(line) if re.search(r"\d", _without_asides(line)) else line
    clauses = re.split(r", |[，;；]| because | since ", line)
    return next((clause for clause in clauses if re.search(r"\d", clause)), line).rpartition("=")[2]


def _in_digits(match: re.Match[str], decimal: str) -> Number:
    mark = _mark(match["digits"])
    mark = decimal if mark in ("?", None) else mark
    value = Fraction(re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", "."))
    value = value * Fraction(10) ** int(match["power"] or 0) / Fraction(match["under"] or 1)
    value = (value + int(match["whole"] or 0)) * _scale(match["scale"])
    if rest := re.match(r"\d+", match["rest"] or ""):  # 3万5千, and 3万5 for short
        short = len(match["rest"]) == 1
        value += int(rest[0]) * (_scale(match["scale"]) // 10 if short else _scale(match["rest"]))
    return _signed(match, value)


def _in_words(match: re.Match[str]) -> Number:
    value = Fraction(_count(match["words"]), _count(match["under"] or "一") or 1)
    for place, digit in enumerate(match["decimals"] or "", 1):
        value += Fraction(_UNITS.get(digit, 0), 10**place)
    return _signed(match, value * _scale(match["scale"] or ""))


def _signed(match: re.Match[str], value: Fraction) -> Number:
    return Number(-value if match["minus"] else value, bool(match["percent"] or match["of_100"]))


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[a-z]+|\w", text.casefold()) if word in _UNITS or word in _SCALES]


def _scale(text: str) -> int:
    return math.prod(_SCALES[word] for word in _words(text))


def _count(text: str) -> int:
    words = _words(text)
    if not text.isascii() and _SCALES.keys().isdisjoint(words):  # digit by digit, as years are
        return int("".join(str(_UNITS[word]) for word in words) or 0)
    parts: list[int] = []
    for word in words:
        if word in _UNITS:
            parts.append(_UNITS[word])
        else:  # a scale multiplies all that is smaller before it
            smaller = 0
            while parts and parts[-1] < _SCALES[word]:
                smaller += parts.pop()
            parts.append((smaller or 1) * _SCALES[word])
    if not text.isascii() and len(words) > 2 and words[-1] in _UNITS and words[-2] in _SCALES:
        parts[-1] *= _SCALES[words[-2]] // 10  # 三百五 is 350
    return sum(parts)
