"""The ways to score an answer, each from 0 to 1."""

from __future__ import annotations

import inspect
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from rolecall.actions.builtin.sandbox import sandbox_problem
from rolecall.errors import ConfigError, suggest
from rolecall.evals.datasets import Dataset, Item
from rolecall.evals.numbers import answer_number
from rolecall.evals.programs import failure_of
from rolecall.runtime.threads import in_thread
from rolecall.text import brief

_DEFAULT_FOR_FORMAT = {"gsm8k": "number", "hotpotqa": "exact", "humaneval": "tests", "": "auto"}
_HAN_OR_KANA = re.compile("([\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af])")
_VERDICTS = (["yes"], ["no"], ["noanswer"])


class Score(NamedTuple):
    value: float
    f1: float | None = None
    remark: str = ""


@dataclass(frozen=True)
class Scorer:
    """`wants` is the kind of answer that it can judge: "number", "short", or "" for any."""

    name: str
    score: Callable[[str, Item], Awaitable[Score]]
    wants: str = ""


def tokens(text: str) -> list[str]:
    """HotpotQA's normalisation, for punctuation in any script, with each Chinese character a word."""
    text = unicodedata.normalize("NFKC", text).casefold()
    kept = "".join(c for c in text if c not in string.punctuation and unicodedata.category(c)[0] != "P")
    words = _HAN_OR_KANA.sub(r" \1 ", kept).split()
    # The choice "A" and the sign "+" must not become nothing, which would make them equal.
    return [word for word in words if word not in ("a", "an", "the")] or words or text.split()


def _tokens_and_marks(text: str) -> tuple[list[str], list[str]]:
    """The tokens, and the punctuation that tells 3.5 from 35, -5 from 5, 1/2 from 12 and C++ from C#."""
    marks = r"(?<=\d)[./:](?=\d)|(?<!\w)[-.](?=\d)|(?<=[A-Za-z])[+#]+"
    return tokens(text), re.findall(marks, unicodedata.normalize("NFKC", text))


def f1(answer: list[str], expected: list[str]) -> float:
    if answer != expected and (answer in _VERDICTS or expected in _VERDICTS):
        return 0.0
    return 2 * (Counter(answer) & Counter(expected)).total() / (len(answer) + len(expected) or 1)


def _compare(answer: str, item: Item) -> Score:
    said, right = tokens(answer), [tokens(text) for text in item.expected]
    return Score(float(said in right), max(f1(said, one) for one in right))


def _word_scorer(data: Dataset, decimal: str | None, *, use_f1: bool) -> Scorer:
    data.require_answers()

    async def score(answer: str, item: Item) -> Score:
        found = _compare(answer, item)
        return found._replace(value=found.f1 or 0.0) if use_f1 else found

    return Scorer("f1" if use_f1 else "exact", score, "short")


def _number_scorer(data: Dataset, decimal: str | None, *, strict: bool) -> Scorer:
    data.require_answers()
    numbers, mark = data.expected_numbers(decimal, strict=strict)

    async def score(answer: str, item: Item) -> Score:
        right = [numbers[text] for text in item.expected if text in numbers]
        if len(right) < len(item.expected):
            words = [_tokens_and_marks(text) for text in item.expected if text not in numbers]
            if (same := _tokens_and_marks(answer) in words) or not right:
                return Score(float(same), None if numbers else _compare(answer, item).f1)
        # A model writes 1,234 the English way, unless it follows the data.
        said = [number for one in {".", mark} if (number := answer_number(answer, one))]
        same = any(number.equals(one) for number in said for one in right)
        return Score(float(same), remark="" if said else "The answer has no number.")

    others = [(item.place, text) for item in data.items for text in item.expected if text not in numbers]
    if not others:
        return Scorer("number", score, "number")
    place, text = others[0]
    if numbers:
        data.notes.append(
            f'Answers that are not plain numbers, like "{brief(text, 40)}" ({place}), must match as words.'
        )
    return Scorer("auto", score, "short")


def _test_scorer(data: Dataset, decimal: str | None) -> Scorer:
    if data.format != "humaneval":
        raise ConfigError(f'The scorer "tests" needs prompt, entry_point and test, which {data.name} lacks.')
    if problem := sandbox_problem():
        raise ConfigError(
            f"The tests in {data.name} run code that a model wrote, which needs a sandbox: {problem}. "
            "Run this on Linux with bubblewrap."
        )

    async def score(answer: str, item: Item) -> Score:
        failure = await failure_of(answer, *(item.fields[key] for key in ("prompt", "entry_point", "test")))
        return Score(float(not failure), remark=failure)

    return Scorer("tests", score)


def _custom_scorer(function: Callable[..., Any], data: Dataset) -> Scorer:
    name = getattr(function, "__name__", type(function).__name__)
    try:
        signature = inspect.signature(function)
        takes_row = "row" in signature.parameters
        signature.bind("", "", **({"row": {}} if takes_row else {}))
    except (TypeError, ValueError):
        raise ConfigError(
            f"The scorer {name} must take (answer, expected) or (answer, expected, row)."
        ) from None

    async def score(answer: str, item: Item) -> Score:
        given = item.fields.get(data.answer_column)
        expected = item.expected[0] if item.expected and isinstance(given, str) else given
        value = await in_thread(
            partial(function, answer, expected, **({"row": item.fields} if takes_row else {}))
        )
        value = await value if inspect.isawaitable(value) else value
        if not hasattr(value, "__float__") or not 0 <= value <= 1:
            raise data.problem(
                item, f"the scorer {name} gave {value!r}. Return a bool, or a number from 0 to 1."
            )
        return Score(float(value))

    return Scorer(name, score)


_BUILT_IN: dict[str, Callable[[Dataset, str | None], Scorer]] = {
    "auto": partial(_number_scorer, strict=False),
    "exact": partial(_word_scorer, use_f1=False),
    "f1": partial(_word_scorer, use_f1=True),
    "number": partial(_number_scorer, strict=True),
    "tests": _test_scorer,
}
NAMES = tuple(_BUILT_IN)


def scorer_for(given: str | Callable[..., Any] | None, data: Dataset, decimal: str | None) -> Scorer:
    """Raises `ConfigError` unless every item can be scored."""
    if callable(given):
        return _custom_scorer(given, data)
    name = given or _DEFAULT_FOR_FORMAT[data.format]
    if name not in _BUILT_IN:
        raise ConfigError(
            f"There is no scorer {name!r}.{suggest(str(name), NAMES)} "
            f"The scorers: {', '.join(NAMES)}, a function (--scorer file.py:function), or a judge (--rubric)."
        )
    return _BUILT_IN[name](data, decimal)
