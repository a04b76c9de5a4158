"""An eval's results, their summaries, and the files that hold them."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from rolecall.errors import ConfigError
from rolecall.portability import replace_file

VERSION = 1
MODEL_JUDGED = "model-judged"  # the scorer's name, if it is a judge

_Z = 1.959964  # for 95%
_CELL_CHARS = 32_000  # a spreadsheet's cell holds 32,767
_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|[\t\r])")
_AFTER_A_BREAK = re.compile(r"(?<=[;\t])(?=[=+\-@])")


@dataclass(frozen=True)
class ItemResult:
    """The result of one item in one mode. `error` says why it failed, and `remark` is the scorer's comment.

    With a `judge_model`, the score is model-judged. The judge's calls, tokens and cost are counted only in the
    `judge_` fields.
    """

    id: str
    mode: str
    score: float
    f1: float | None
    question: str
    expected: str
    answer: str | None
    stop: str
    error: str
    remark: str
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float
    run_id: str
    judge_model: str = ""
    judge_calls: int = 0
    judge_tokens: int = 0
    judge_cost: float | None = 0.0
    judge_run_id: str = ""

    def _to_line(self) -> bytes:
        text = json.dumps({"version": VERSION, **_record(self, bool(self.judge_model))}, ensure_ascii=False)
        return (re.sub("[\x85\u2028\u2029]", lambda c: f"\\u{ord(c[0]):04x}", text) + "\n").encode(
            errors="replace"
        )


@dataclass(frozen=True)
class ModeSummary:
    """One mode's results over all the items. The counts are totals.

    `accuracy` is the mean score, with the `failed` items included, and `interval` is its 95% Wilson interval.
    `cost` is None unless every call had a known price. What a judge used is counted only in the `judge_`
    fields.
    """

    items: int
    accuracy: float
    interval: tuple[float, float]
    f1: float | None
    failed: int
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float
    stops: dict[str, int]
    judge_calls: int = 0
    judge_tokens: int = 0
    judge_cost: float | None = 0.0


@dataclass(frozen=True)
class Report:
    """What `evaluate` returns. `modes` has a summary for each mode, and `results` has each item in each mode.

    `reused` is how many of the results came from an earlier eval, and were not run again.
    """

    data: str
    scorer: str
    results: list[ItemResult] = field(repr=False)
    modes: dict[str, ModeSummary]
    reused: int = 0
    results_file: Path | None = None
    notes: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        """What `rolecall eval --json` prints."""
        return {
            "version": VERSION,
            "data": self.data,
            "scorer": self.scorer,
            "modes": {
                label: _record(mode, self.scorer == MODEL_JUDGED) for label, mode in self.modes.items()
            },
            "reused": self.reused,
            "results_file": self.results_file and str(self.results_file),
            "notes": list(self.notes),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results as .jsonl or .csv."""
        write_results(output_path(path), self.results)


def _columns(kind: type[ItemResult | ModeSummary], is_judged: bool) -> list[str]:
    """The judge's fields are written only where there was one."""
    return [column.name for column in fields(kind) if is_judged or not column.name.startswith("judge_")]


def _record(value: ItemResult | ModeSummary, is_judged: bool) -> dict[str, Any]:
    values = asdict(value)
    return {name: values[name] for name in _columns(type(value), is_judged)}


def summaries(results: Sequence[ItemResult]) -> dict[str, ModeSummary]:
    labels = dict.fromkeys(result.mode for result in results)
    return {label: _summary([result for result in results if result.mode == label]) for label in labels}


def _summary(results: list[ItemResult]) -> ModeSummary:
    count = len(results)
    accuracy = math.fsum(result.score for result in results) / count
    overlaps = [result.f1 for result in results if result.f1 is not None]
    counted = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "seconds")
    counted_for_judge = ("judge_calls", "judge_tokens")
    return ModeSummary(
        items=count,
        accuracy=accuracy,
        interval=wilson(accuracy, count),
        f1=math.fsum(overlaps) / count if overlaps else None,
        failed=sum(bool(result.error) for result in results),
        cost=_total_cost([result.cost for result in results]),
        judge_cost=_total_cost([result.judge_cost for result in results]),
        stops=dict(Counter(result.stop for result in results).most_common()),
        **{name: sum(getattr(result, name) for result in results) for name in counted + counted_for_judge},
    )


def _total_cost(costs: list[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return math.fsum(known) if len(known) == len(costs) else None


def wilson(mean: float, count: int) -> tuple[float, float]:
    """For scores between 0 and 1 it errs on the wide side, as they vary less than passes and fails."""
    pull = _Z * _Z / count
    reach = math.sqrt(pull * mean * (1 - mean) + pull * pull / 4)
    low, high = ((mean + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(0.0, min(low, mean)), min(1.0, max(high, mean))


def output_path(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if path.suffix.lower() not in (".csv", ".jsonl") or path.is_dir():
        raise ConfigError(f'Results go to a .csv or .jsonl file, which "{path}" is not.')
    return path


def write_results(path: Path, results: Sequence[ItemResult]) -> None:
    """Replace the file atomically."""
    data = _csv(results) if path.suffix.lower() == ".csv" else b"".join(r._to_line() for r in results)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            replace_file(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def read_results(path: Path) -> list[ItemResult]:
    """The whole lines of this version. A line that a crash cut off is left out."""
    results = []
    for line in path.read_bytes().split(b"\n") if path.is_file() else ():
        try:
            record = json.loads(line)
            if record.pop("version") == VERSION:
                results.append(ItemResult(**record))
        except (ValueError, TypeError, KeyError, AttributeError):
            continue
    return results


def _csv(results: Sequence[ItemResult]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    is_judged = any(result.judge_model for result in results)
    columns = _columns(ItemResult, is_judged)
    writer.writerow([*columns, "version"])
    writer.writerows([*(_cell(getattr(result, name)) for name in columns), VERSION] for result in results)
    return text.getvalue().encode("utf-8-sig", "replace")  # without the mark, Excel takes it for GBK


def _cell(value: Any) -> Any:
    """Escape formulas, also after a semicolon or tab, where some locales of Excel start a new cell."""
    if not isinstance(value, str):
        return value
    return _FORMULA.sub("'", _AFTER_A_BREAK.sub("'", value.replace("\0", "")[:_CELL_CHARS]))
