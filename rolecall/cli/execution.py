"""Runs a target for a command: live view, questions at the terminal, Ctrl-C, and the closing report.

A command calls `options.add_running(parser)` in `configure`, and returns `run_target(...)` from `main`.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Unpack

import anyio
from pydantic_core import to_jsonable_python

from rolecall.cli import options
from rolecall.cli.display import Display, usage_text
from rolecall.cli.questions import TerminalPrompter, question_text
from rolecall.cli.targets import Factory
from rolecall.cli.terminal import complain, emit, emit_json, say, stdout_to_stderr
from rolecall.cli.tracing import traced
from rolecall.clock import time_text
from rolecall.errors import ConfigError, RunError, describe
from rolecall.journal.recipe import Recipe
from rolecall.messages import Message
from rolecall.portability import command_line
from rolecall.questions import question_to_json
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult, scrubber_of
from rolecall.runtime.runner import start

_LIMIT_FLAGS = {
    "max_steps": "--max-steps N",
    "max_rounds": "--max-rounds N",
    "max_tool_calls": "--max-tool-calls N",
    "timeout": "--max-seconds N",
}


@dataclass
class ResultWithError:
    """A run's result, and the error that ended it if one did."""

    result: RunResult
    error: BaseException | None = None


def run_target(
    args: argparse.Namespace,
    recipe: Recipe,
    task: str | Message | None,
    *,
    meta: dict[str, Any] | None = None,
    display: Display | None = None,
) -> int:
    """Build the recipe's target, run it, report, and return the exit code.

    The run's meta gets `stored_meta` and `meta`, so that `rolecall resume ID` is enough. With
    `meta={"seen_by": name}` the view shows only what that role may know, on resume too.
    """
    factory = Factory(recipe.factory, recipe.kwargs)
    journal = options.journal_of(args)
    stored = stored_meta(args, recipe) | (meta or {})
    job = partial(start, task=task, meta=stored)
    display = display or new_display(args, stored)
    given = RunOptions(llm=options.llm_of(args), journal=journal or None)
    if "session" in args:
        given |= {"session": args.session, "interrupt": args.interrupt}
    outcome = execute(args, factory.build, job, display, **given)
    return report(args, outcome, meta)


def stored_meta(args: argparse.Namespace, recipe: Recipe) -> dict[str, Any]:
    """`recipe`, `model` and `base_url`: what `resume`, `replay` and `fork` need of a run's meta."""
    return {"recipe": asdict(recipe), **options.model_meta(args)}


def new_display(
    args: argparse.Namespace, meta: dict[str, Any], hide: tuple[str, ...] = (), after: RunResult | None = None
) -> Display | None:
    """The view that the flags ask for, of a new run or one that goes on `after` another."""
    if args.quiet or args.log_json:
        return None
    display = Display(seen_by=meta.get("seen_by"), hide=(*hide, "question"))  # those are printed elsewhere
    if after:
        display.introduce(after.events[0].target)
    return display


def execute(
    args: argparse.Namespace,
    build: Callable[[], Awaitable[Any]],
    job: Callable[..., Awaitable[RunResult]],
    display: Display | None,
    **given: Unpack[RunOptions],
) -> ResultWithError:
    """Build a target, and call `job(target, options=, on_result=)`. Raises only if no run came of it."""
    results: list[RunResult] = []

    async def work(listener: Any) -> RunResult:
        given.update({"limits": options.limits_of(args), "on_event": listener})
        if sys.stdin.isatty():
            given["on_question"] = TerminalPrompter(display).answer
        return await job(await build(), options=given, on_result=results.append)

    options.start_logging(args)
    try:
        with stdout_to_stderr(), display or nullcontext(), traced(args, display) as listener:
            return ResultWithError(anyio.run(work, listener))
    except KeyboardInterrupt:
        if not results:
            raise
        return ResultWithError(results[-1])
    except RunError as error:
        if error.result is None:
            raise
        return ResultWithError(error.result, error)


def report(args: argparse.Namespace, outcome: ResultWithError, meta: dict[str, Any] | None = None) -> int:
    """Print the answer to stdout, then the stop reason, usage and what to do next. Returns the exit code."""
    result, error = outcome.result, outcome.error
    if not (args.quiet or args.log_json):
        say()
    try:
        if getattr(args, "json", False):
            emit_json(result_json(result))
        elif result.answer is not None and result.stop not in ("paused", "cancelled", "error"):
            emit(scrubber_of(result)(result.answer))
            if sys.stdout.isatty() and not (args.quiet or args.log_json):
                say()
    finally:
        if error:
            complain(error, args)
        if not args.log_json and not (args.quiet and result.ok):
            secret = "seen_by" in (meta or {}) and not result.ok  # a count of calls gives away hidden moves
            line = result.stop.value if secret else summary(result, bool(options.journal_of(args)))
            say(line, "dim" if result.ok else "yellow")
            print_next_steps(args, result)
    if error and isinstance(error.__cause__, ConfigError):
        return 2
    # A run finishes even when the company's tests fail, or the analyst's notebook does.
    output: Any = result.output
    is_checked = type(output).__module__.startswith(
        ("rolecall.scenarios.company", "rolecall.scenarios.analyst")
    )
    return 0 if result.ok and (not is_checked or output.ok) else 1


def summary(result: RunResult, stored: bool = True) -> str:
    return f"{result.stop.value}: {usage_text(result.usage)}" + (f" (run {result.run_id})" if stored else "")


def print_next_steps(args: argparse.Namespace, result: RunResult) -> None:
    """Say how to go on with a run that has stopped."""
    stored = bool(options.journal_of(args))
    resume = command_for(args, "resume", result.run_id) if stored else ""
    for words, steps in (("Undone", result.undone), ("Not undone", result.not_undone)):
        if steps:
            say(f"{words}: {', '.join(steps)}", "yellow")
    for wait in result.waits:
        say(f"\n{wait.role or 'The run'} {wait}.", "yellow")
        if stored and wait.signal:
            say(f"  {command_for(args, 'signal', result.run_id, wait.signal, 'VALUE')}")
    for question in result.pending:
        until = "" if question.due is None else f", until {time_text(question.due)}"
        say(
            f"\nQuestion {question.id}, from {question.role or 'the run'}{until}: "
            + scrubber_of(result)(question_text(question)),
            "yellow",
        )
        ways = [f"--approve {question.id}", f"--refuse {question.id} --reason TEXT"]
        ways += [f"--edit {question.id} JSON"] if question.args is not None else []
        for way in [f"--reply {question.id} TEXT"] if question.kind == "human" else ways:
            if stored:
                say(f"  {resume} {way}")
    if stored and result.due:
        say(f"\nWithout workers or a Runner, have cron wake it: {command_for(args, 'resume', '--due')}")
    if (result.pending or result.waits) and not stored:
        say("\nNothing was stored, so this run cannot go on. Run it at a terminal, or with a journal.")
    elif stored and (flag := _flag_to_resume(result)) is not None:
        say(f"To go on: {resume} {flag}".rstrip())


def _flag_to_resume(result: RunResult) -> str | None:
    if "unstarted" in result.events[0].data:
        return None  # its task never got past `on_input`
    if result.undone and not result.not_undone:
        return None  # its work has been taken back
    if result.stop == "max_steps" and result.events[0].target["kind"] != "role":
        return None  # others have built on the turn that was cut short
    if (
        result.stop in ("cancelled", "error", "timeout", "max_rounds")
        and result.events[-1].data.get("early") is False
    ):
        return None  # only a step or a turn stopped for this reason, and the run itself completed
    if result.stop == "budget":
        limits = next(
            e.limits for e in reversed(result.events) if e.kind[:4] == "run_" and "limits" in e.data
        )
        return "--max-tokens N" if limits.get("max_cost") is None else "--max-cost N"
    return "" if result.stop in ("cancelled", "error") else _LIMIT_FLAGS.get(result.stop)


def command_for(args: argparse.Namespace, *words: str) -> str:
    """A command to paste, on the same journal, without the journal's password."""
    flags = list(getattr(args, "carried_flags", ()))
    if args.journal:
        flags += ["--journal", options.public_url(args.journal)]
    return command_line(["rolecall", *words, *flags])


def result_json(result: RunResult) -> dict[str, Any]:
    """What `--json` prints."""

    def plain(value: Any) -> Any:
        try:
            return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
        except ValueError:
            return value if isinstance(value, str) else repr(value)

    ends = [event for event in result.events if event.kind == "run_finished"]
    shown = {
        "version": 1,
        "run_id": result.run_id,
        "ok": result.ok,
        "stop": result.stop.value,
        "stops": result.stops,
        "answer": result.answer,
        "output": plain(result.output),
        "error": describe(result.divergence)
        if result.divergence
        else (ends and ends[-1].data.get("error")) or None,
        "pending": [plain(question_to_json(question)) for question in result.pending],
        "waits": plain(result.waits),
        "due": plain(result.due),
        "undone": result.undone,
        "not_undone": result.not_undone,
        "usage": asdict(result.usage),
        "trace": [plain(step) for step in result.trace],
        "messages": list(map(message_json, result.messages)),
    }
    return {name: _blanked(value, scrubber_of(result)) for name, value in shown.items()}


def message_json(message: Message) -> dict[str, Any]:
    shown = {name: getattr(message, name) for name in ("id", "sent_from", "cause_by", "content")}
    return shown | {"send_to": sorted(message.send_to)}


def _blanked(value: Any, scrub: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_blanked(key, scrub): _blanked(item, scrub) for key, item in value.items()}
    if isinstance(value, list):
        return [_blanked(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) else value
