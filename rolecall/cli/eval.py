"""`rolecall eval`: which mode suits a set of tasks, and at what price."""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio

from rolecall.actions.builtin import by_name
from rolecall.cli import options
from rolecall.cli.ask import require_model
from rolecall.cli.display import dollars
from rolecall.cli.execution import command_for
from rolecall.cli.questions import TerminalPrompter
from rolecall.cli.targets import Factory
from rolecall.cli.terminal import emit_json, emit_table, say, stdout_to_stderr
from rolecall.decoding import decode, is_binary
from rolecall.errors import ConfigError
from rolecall.evals import ModeSummary, Report, evaluate
from rolecall.evals.report import MODEL_JUDGED, output_path
from rolecall.llm.providers import model_named
from rolecall.questions import Answer, Question
from rolecall.settings import chosen_settings
from rolecall.specs import TARGET_HELP
from rolecall.testing.judge import Judge
from rolecall.text import brief

_AS_GIVEN = ("limit", "concurrency", "trial", "question_column", "answer_column", "encoding", "decimal")
_LOG_EVERY = 10  # seconds, where there is no terminal for a bar


def configure(parser: argparse.ArgumentParser) -> None:
    count = options.number(int, 1)
    add = parser.add_argument
    add("data", metavar="DATA", help="a CSV or JSON Lines file of questions and answers")
    modes = "any of direct,cot,act_only,react,plan_and_act (default: all, or the target's own)"
    add("--mode", "--modes", action="append", metavar="M,M", help=modes)
    add("--target", metavar="T", help=f"your own role, team or SOP: {TARGET_HELP}")
    add("--tool", action="append", default=[], metavar="NAME", help="add a built-in tool (repeatable)")
    add(
        "--scorer",
        metavar="S",
        help="auto, exact, f1, number, tests or file.py:function (default: by the data)",
    )
    add("--limit", type=count, metavar="N", help="take the first N items")
    add("--concurrency", type=count, metavar="N", help="items at once (default: 4)")
    add(
        "--trial", type=count, metavar="N", help="a new number runs and pays for all items again (default: 1)"
    )
    add("--protocol", choices=("auto", "native", "text"), help="how tools are called, without --target")
    add(
        "--language",
        choices=("en", "zh"),
        help="the language of the judge's prompts, and of the role's without --target",
    )
    add = parser.add_argument_group("judge", "A model scores each answer, in place of --scorer.").add_argument
    add("--rubric", metavar="TEXT", help="what a good answer is like")
    add("--rubric-file", metavar="FILE", help="read the rubric from a text file")
    add("--judge-model", metavar="NAME", help="the model that judges (default: the eval's)")
    add("--judge-base-url", metavar="URL", help="the judge's server (default: the eval's)")
    add = parser.add_argument_group("data", "For what cannot be told from the file.").add_argument
    add(
        "--question-column",
        action="append",
        metavar="NAME",
        help="the column with the tasks; repeat it to join several",
    )
    add("--answer-column", metavar="NAME", help="the column with the right answers")
    add("--encoding", metavar="NAME", help="the file's encoding, such as gb18030 or cp1252")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark in the answers: . or ,")
    options.add_model(parser)
    options.add_journal(parser, optional=True)
    options.add_limits(parser)
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="FILE", help="also write each item's result to this .csv or .jsonl file")
    add("--json", action="store_true", help="print the report as one JSON object")
    add("-q", "--quiet", action="store_true", help="leave out the progress")


def main(args: argparse.Namespace) -> int:
    out = args.out and output_path(args.out)
    if out and os.path.realpath(out) == os.path.realpath(os.path.expanduser(args.data)):
        raise ConfigError(f"--out would overwrite the data, {args.data}. Name another file.")
    keywords = _keywords(args)

    async def work() -> Report:
        with _progress(args) as (on_progress, on_question):
            return await evaluate(args.data, on_progress=on_progress, on_question=on_question, **keywords)

    try:
        with stdout_to_stderr():
            report = anyio.run(work)
    except KeyboardInterrupt:
        say("\nInterrupted." + (" The same command goes on from here." if keywords["journal"] else ""))
        return 1
    except ConfigError as error:
        if "llm=OpenAIChat" in str(error) or "pass model=" in str(error):
            require_model(args)  # which says it in terms of flags
        raise
    try:
        if args.json:
            emit_json(report.to_json())
        else:
            _print_table(report)
    finally:
        if out:
            report.save(out)
    _close(args, report, out or report.results_file)
    return 0


def _keywords(args: argparse.Namespace) -> dict[str, Any]:
    judge = _judge(args)
    if args.target and (args.protocol or (args.language and not judge)):
        raise ConfigError("A target has its own language and protocol. Set them there, with mode=ReAct(...).")
    given = {name: value for name in (*_AS_GIVEN, "language", "protocol") if (value := getattr(args, name))}
    return given | {
        "modes": args.mode and ",".join(args.mode),
        "target": args.target and Factory(args.target).build,
        "scorer": judge or (args.scorer and _scorer(args.scorer)),
        "tools": [tool for name in dict.fromkeys(args.tool) for tool in by_name(name)],
        "llm": options.llm_of(args),
        "limits": options.limits_of(args),
        "journal": options.journal_of(args) or None,
    }


def _scorer(spec: str) -> Any:
    if spec.isidentifier():
        return spec
    found = Factory(spec).found
    if not callable(found):
        raise ConfigError(f"{spec} is not a function. A scorer is like: def score(answer, expected) -> bool")
    return found


def _judge(args: argparse.Namespace) -> Judge | None:
    has_own_model = args.judge_model or args.judge_base_url
    if args.rubric is None and args.rubric_file is None:
        if has_own_model:
            raise ConfigError("A judge needs a rubric. Give --rubric TEXT or --rubric-file FILE.")
        return None
    if args.scorer or (args.rubric is not None and args.rubric_file is not None):
        raise ConfigError("Give only one of --scorer, --rubric and --rubric-file.")
    if args.rubric and (os.path.isfile(args.rubric) or re.fullmatch(r"\S+\.(txt|md)", args.rubric)):
        raise ConfigError(f"--rubric takes the text itself. For a file: --rubric-file {args.rubric}")
    rubric = _read_rubric(args.rubric_file) if args.rubric is None else args.rubric
    llm = None
    if has_own_model:
        name = args.judge_model or args.model
        # --base-url is not for another provider, whose key would go there.
        same_server = chosen_settings(name).env_prefix == chosen_settings(args.model).env_prefix
        llm = model_named(name, base_url=args.judge_base_url or (args.base_url if same_server else None))
    return Judge(rubric, llm=llm, language=args.language or "en")


def _read_rubric(file: str) -> str:
    try:
        text = decode(Path(file).expanduser().read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    if is_binary(text) or not text.strip():
        raise ConfigError(f"{file} holds no rubric. Write one in it, and save it as plain text.")
    return text.replace("\r\n", "\n")


@contextmanager
def _progress(args: argparse.Namespace) -> Iterator[tuple[Callable[[int, int], Any] | None, Any]]:
    """`on_progress`, and at a terminal an `on_question` that takes the bar off the screen meanwhile."""
    ask = TerminalPrompter().answer if sys.stdin.isatty() else None
    if args.quiet or not sys.stderr.isatty():
        yield None if args.quiet else _logger(), ask
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(file=sys.stderr), transient=True) as bar:
        task, asking = bar.add_task("", total=None), set[int]()

        async def between(question: Question) -> Answer | None:
            assert ask
            asking.add(id(question))
            bar.stop()
            try:
                return await ask(question)
            finally:
                asking.remove(id(question))
                if not asking:
                    bar.start()

        yield (lambda done, total: bar.update(task, completed=done, total=total)), ask and between


def _logger() -> Callable[[int, int], None]:
    last = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_EVERY:
            last = time.monotonic()
            say(f"{done}/{total} done")

    return log


def _print_table(report: Report) -> None:
    modes = report.modes.values()
    is_judged = report.scorer == MODEL_JUDGED
    columns: dict[str, Callable[[ModeSummary], str]] = {
        MODEL_JUDGED if is_judged else "accuracy": lambda m: f"{m.accuracy:.1%}",
        "95% interval": lambda m: f"{m.interval[0] * 100:.0f}-{m.interval[1]:.0%}",
        "F1": lambda m: f"{m.f1 or 0:.2f}",
        "failed": lambda m: str(m.failed),
        "model calls": lambda m: f"{m.model_calls:,}",
        "tokens": lambda m: f"{m.input_tokens + m.output_tokens:,}",
        "cost": lambda m: _cost(m.cost),
        "time": lambda m: f"{m.seconds:,.1f} s",
        "judge tokens": lambda m: f"{m.judge_tokens:,}",
        "judge cost": lambda m: _cost(m.judge_cost),
        "stops": lambda m: ", ".join(f"{stop} {count}" for stop, count in m.stops.items()),
    }
    if report.scorer == "f1" or all(mode.f1 is None for mode in modes):
        del columns["F1"]
    if not is_judged:
        del columns["judge tokens"], columns["judge cost"]
    rows = [[label, *(cell(mode) for cell in columns.values())] for label, mode in report.modes.items()]
    emit_table([["mode", *columns], *rows])


def _cost(cost: float | None) -> str:
    return "unknown" if cost is None else dollars(cost) if cost else "$0"


def _close(args: argparse.Namespace, report: Report, file: Any) -> None:
    for note in report.notes:
        say(note, "yellow")
    if failed := [result for result in report.results if result.error]:
        first = failed[0]
        about = f"item {brief(first.id, 40)}, {first.mode}: {brief(first.error, 300)}"
        say(f"{len(failed)} failed and scored 0. The first is {about}", "yellow")
    if args.quiet:
        return
    items = len(report.results) // len(report.modes)
    say(f"\n{report.data}: {items:,} item{'s' * (items != 1)}, scorer {report.scorer}.", "dim")
    if report.reused:
        again = f"To measure anew: --trial {(args.trial or 1) + 1}"
        say(f"{report.reused:,} of {len(report.results):,} results are from earlier runs. {again}", "dim")
    if file:
        say(f"Each item's result: {file}", "dim")
    if report.results_file:
        worst = min(report.results, key=lambda result: result.score)
        say(f"To read the run that scored lowest: {command_for(args, 'show', worst.run_id)}", "dim")
