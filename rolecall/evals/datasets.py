"""Turns records into eval items: finds the question and answer columns, and recognises known benchmarks."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from rolecall.errors import ConfigError, suggest
from rolecall.evals.numbers import Number, decimal_mark, is_number, numbers_in
from rolecall.evals.tables import Record, Table, column_key, read_table
from rolecall.text import brief

Data = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_QUESTION = (
    "question questions task prompt input query problem instruction q 问题 問題 题目 題目 任务 输入 提问"
)
_ANSWER = """
    answer answers expected label output target reference gold solution a expectedanswer expectedoutput
    correctanswer groundtruth 答案 标准答案 標準答案 参考答案 正确答案 回答 标签 输出 期望 预期 期望输出
"""
_ID = ("id", "taskid", "questionid", "qid", "编号", "序号")
_PART_OF_THE_TASK = ("context", "passage", "choices", "options", "选项", "背景", "材料")
_CELL_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|##+)")
_ACCOUNTING = re.compile(r"\(\W?\d[\d.,]*\)|\W?\d[\d.,]*-")
_CODE_TASK = "Complete this Python function. Your answer is the whole function, in one code block.\n\n"


@dataclass(frozen=True)
class Item:
    """One task. Any of the `expected` answers is right, and `fields` is the whole record."""

    id: str
    place: str
    task: str
    expected: tuple[str, ...]
    fields: dict[str, Any]
    paragraphs: tuple[tuple[str, str], ...] = ()


@dataclass
class Dataset:
    """`format` is gsm8k, hotpotqa, humaneval or "". `answer_column` is "" if the data has none."""

    name: str
    format: str
    items: list[Item]
    answer_column: str
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)

    def problem(self, item: Item, text: str) -> ConfigError:
        return ConfigError(f"{self.name}, {item.place}: {text}")

    def require_answers(self) -> None:
        if not self.answer_column:
            columns = list(self.items[0].fields)
            raise _no_column(
                self.name, "answer", columns, ", or score with a function of your own or a --rubric"
            )
        for item in self.items:
            if not item.expected:
                raise self.problem(
                    item,
                    f'"{brief(item.task, 40)}" has nothing under "{self.answer_column}". '
                    "Fill in its answer, or remove the row.",
                )
            if _CELL_ERROR.fullmatch(item.expected[0]):
                raise self.problem(
                    item, f'"{item.expected[0]}" is a spreadsheet\'s error. Fill in the answer.'
                )

    def expected_numbers(self, decimal: str | None, *, strict: bool) -> tuple[dict[str, Number], str]:
        """The expected answers that are numbers, by their text, and the decimal mark.

        With `strict` each must hold one number, and may have a unit.
        """
        found = [(item, text) for item in self.items for text in item.expected if strict or is_number(text)]
        for item in self.items if found else ():
            if _ACCOUNTING.fullmatch(text := item.expected[0]):
                raise self.problem(
                    item,
                    f'"{text}" may be negative. Write it as a plain number, with any minus sign in front.',
                )
        marks = [(item, text, decimal_mark(text)) for item, text in found]
        shown = {".", ","}.intersection(mark for _, _, mark in marks)
        if self.format or (not shown and self.delimiter != ";"):  # Semicolons suggest decimal commas.
            shown = {"."}
        numbers = {}
        for item, text, mark in marks:
            typed = isinstance(item.fields.get(self.answer_column), int | float)
            if mark == "?" and not (decimal or typed or len(shown) == 1):
                raise self.problem(
                    item,
                    f'in "{text}" the mark may be a decimal mark or stand between thousands. '
                    "Name the file's decimal mark: --decimal . or --decimal ,",
                )
            read = numbers_in(text, "." if typed else decimal or min(shown, default="."))
            if len(read) != 1:
                raise self.problem(
                    item,
                    f'"{brief(text, 40)}" is not one number. Correct it, or choose another --scorer.',
                )
            numbers[text] = read[0]
        return numbers, decimal or ("," if shown == {","} else ".")


def load(
    data: Data, question: Sequence[str] = (), answer: str | None = None, encoding: str | None = None
) -> Dataset:
    """Raises `ConfigError` for the first record that cannot be used."""
    asks = [column_key(name) for name in question] or _QUESTION.split()
    answers = [column_key(answer)] if answer else _ANSWER.split()
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        name, table = path.name, read_table(path, (asks, answers), encoding)
    else:
        name, table = "data", Table([Record(f"record {n}", row) for n, row in enumerate(data, 1)])
    for place, fields in table.records:
        if not isinstance(fields, Mapping):
            raise ConfigError(f'{name}, {place}: {brief(repr(fields), 40)} is not like {{"question": ...}}.')
    records = _unify_column_names([r for r in table.records if any(map(_text, r.fields.values()))])
    if not records:
        raise ConfigError(f"{name} has no items.")
    notes = []
    if table.guessed_encoding:
        notes.append(
            f"{name} is not Unicode, and was read as {table.guessed_encoding}. "
            "If its text looks wrong, name its encoding with --encoding."
        )
    columns = list(dict.fromkeys(column for record in records for column in record.fields))
    if {"prompt", "entry_point", "test"} <= set(columns):
        items = [_code_item(name, number, record) for number, record in enumerate(records, 1)]
        solution = "canonical_solution" if "canonical_solution" in columns else ""
        return Dataset(name, "humaneval", items, solution, notes=notes)

    asked = [_column(name, "question", columns, [column_key(one)], one) for one in question]
    asked = asked or [_column(name, "question", columns, asks)]
    if not asked[0]:
        raise _no_column(name, "question", columns)
    expected = _column(name, "answer", [column for column in columns if column not in asked], answers, answer)
    kind = "hotpotqa" if any(_paragraphs(record.fields.get("context")) for record in records) else ""
    if all(re.search(r"(^|\s)#### *\S[^\n]*\s*$", _text(r.fields.get(expected))) for r in records):
        kind = "gsm8k"
    items = [_item(name, n, record, asked, expected, kind) for n, record in enumerate(records, 1)]
    notes += [
        f'The column "{column}" is not shown to the model. To show it: '
        f"--question-column {column} --question-column {asked[0]}"
        for column in columns
        if column_key(column) in _PART_OF_THE_TASK and not (question or kind)
    ]
    return Dataset(name, kind, items, expected, table.delimiter, notes)


def _unify_column_names(records: list[Record]) -> list[Record]:
    """Records that spell a name with other case or spacing get its first spelling."""
    first: dict[str, str] = {}
    renamed = []
    for place, fields in records:
        same = {
            first.setdefault(str(key).strip().casefold(), str(key).strip()): fields[key] for key in fields
        }
        renamed.append(Record(place, same if len(same) == len(fields) else dict(fields)))
    return renamed


def _column(name: str, what: str, columns: list[str], keys: Collection[str], given: str | None = None) -> str:
    found = [given] if given in columns else [column for column in columns if column_key(column) in keys]
    # "A" and "Q" stand for answer and question only where nothing else does: A may be one of the choices.
    found = [column for column in found if column_key(column) not in ("a", "q")] or found
    if len(found) > 1:
        both = " Give it twice to join two." if what == "question" else ""
        raise ConfigError(
            f"In {name}, {' and '.join(map(_quoted, found))} could each be the {what}. "
            f"Choose with --{what}-column NAME.{both}"
        )
    if given and not found:
        raise ConfigError(
            f'{name} has no column "{given}" for the {what}.{suggest(given, columns)} {_listing(columns)}'
        )
    return (found and found[0]) or ""


def _no_column(name: str, what: str, columns: list[str], more: str = "") -> ConfigError:
    return ConfigError(
        f'{name} has no column with a name like "{what}". {_listing(columns)} '
        f"Name the column in a header row, or choose it with --{what}-column NAME{more}."
    )


def _listing(columns: list[str]) -> str:
    return f"It has: {', '.join(map(_quoted, columns[:20]))}."


def _quoted(text: object) -> str:
    return f'"{brief(str(text), 40)}"'


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and math.isfinite(value):
        return format(Decimal(str(value)), "f")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return re.sub("[\ud800-\udfff]", "\ufffd", text).strip().strip("\ufeff\u200b")


def _id(number: int, fields: dict[str, Any]) -> str:
    return next((_text(v) for key, v in fields.items() if column_key(key) in _ID and _text(v)), str(number))


def _item(name: str, number: int, record: Record, asked: list[str], expected: str, kind: str) -> Item:
    place, fields = record
    task = "\n\n".join(filter(None, (_text(fields.get(column)) for column in asked)))
    if not task:
        raise ConfigError(
            f'{name}, {place}: {_quoted(" ".join(map(_text, fields.values())))} has nothing under "{asked[0]}". '
            "Fill in its question, or remove the row."
        )
    value = fields.get(expected)
    answers = [_text(one) for one in (value if isinstance(value, list | tuple) else [value])]
    if kind == "gsm8k":
        answers = [answers[0].rpartition("####")[2].strip()]
    paragraphs = _paragraphs(fields.get("context"))
    if kind == "hotpotqa" and not paragraphs:
        raise ConfigError(
            f'{name}, {place}: "context" should be [[title, [sentence, ...]], ...], as in HotpotQA.'
        )
    return Item(_id(number, fields), place, task, tuple(filter(None, answers)), fields, paragraphs)


def _paragraphs(context: Any) -> tuple[tuple[str, str], ...]:
    """HotpotQA's context, in its own layout or in that of Hugging Face's copy."""
    match context:
        case {"title": [*titles], "sentences": [*texts]}:
            return _paragraphs(list(zip(titles, texts, strict=False)))
        case [*pairs] if all(map(_is_paragraph, pairs)):
            return tuple((_text(title), " ".join(map(_text, sentences))) for title, sentences in pairs)
    return ()


def _is_paragraph(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[1], list)


def _code_item(name: str, number: int, record: Record) -> Item:
    place, fields = record
    for key in ("prompt", "entry_point", "test"):
        if not isinstance(fields.get(key), str) or not fields[key].strip():
            raise ConfigError(f'{name}, {place}: "{key}" should be text, as in HumanEval.')
    task = f"{_CODE_TASK}```python\n{_text(fields['prompt'])}\n```"
    solution = fields.get("canonical_solution")
    return Item(_id(number, fields), place, task, (str(solution),) if solution else (), fields)
