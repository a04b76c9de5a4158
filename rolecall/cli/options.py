"""Flags that several commands share. Each `add_*` has a reader beside it."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from rolecall.cli.terminal import read_piped
from rolecall.errors import ConfigError
from rolecall.limits import Limits
from rolecall.messages import Message
from rolecall.settings import chosen_settings

if TYPE_CHECKING:
    from rolecall.llm.base import LLM

DEFAULT_JOURNAL = os.path.join(".rolecall", "runs.db")
MODEL_HELP = "in place of OPENAI_MODEL; it may start with openai-responses: or anthropic:"
BASE_URL_HELP = "in place of OPENAI_BASE_URL or ANTHROPIC_BASE_URL"


def number(kind: type, least: float) -> Callable[[str], Any]:
    """An argparse type: an int or float of at least `least`."""

    def read(text: str) -> Any:
        try:
            if least <= (value := kind(text)) < math.inf:
                return value
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {what}, {least:g} or more, and got {text!r}")

    return read


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


_LIMITS = {
    "max_steps": (number(int, 1), "model calls in one ReAct turn (default: 10)"),
    "max_repeats": (number(int, 1), "times that a call may give the same result (default: 3)"),
    "max_rounds": (number(int, 1), "rounds of a team's messages (default: 100)"),
    "max_tool_calls": (number(int, 0), "tool calls in the run"),
    "max_seconds": (number(float, 0.001), "seconds of running time"),
    "max_tokens": (number(int, 0), "tokens in the run, in and out"),
    "max_cost": (number(float, 0), "US dollars for the run; a model with no known price is not counted"),
}


def add_running(parser: argparse.ArgumentParser) -> None:
    """The model, journal, limits and output flags, which is what `execution.run_target` reads."""
    add_model(parser)
    add_journal(parser, optional=True)
    add_limits(parser)
    add_output(parser)


def add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", help="what to do, in words; - reads it from stdin")
    parser.add_argument("--image", action="append", metavar="FILE", help="a picture or its URL (repeatable)")


def add_session(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("session").add_argument
    add("--session", metavar="ID", help="make this the next turn of a stored conversation")
    add("--interrupt", action="store_true", help="close that conversation's paused turn, if it has one")


def task_of(args: argparse.Namespace, *, piped: bool = False) -> Message | None:
    """The task, or None if none was given. With `piped`, stdin stands in for a missing one."""
    text = read_piped().strip() if args.task == "-" or (piped and args.task is None) else args.task
    if not (text or "").strip():
        if args.task is not None or args.image:
            raise ConfigError("The task is empty. Say in words what is to be done.")
        return None
    images = [image if re.match("https?://|data:", image) else Path(image) for image in args.image or ()]
    try:
        # Bytes that are not in the terminal's encoding arrive as lone surrogates, which no server takes.
        return Message(re.sub("[\ud800-\udfff]", "\ufffd", text), images=images)
    except ValidationError as error:
        raise ConfigError(f"--image: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def add_model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model", "For roles without a model of their own.")
    group.add_argument("--model", metavar="NAME", help=MODEL_HELP)
    group.add_argument("--base-url", metavar="URL", help=BASE_URL_HELP)


def llm_of(args: argparse.Namespace) -> LLM | None:
    """The model that the flags name. None leaves it to the settings."""
    if not (args.model or args.base_url):
        return None
    from rolecall.llm.providers import model_named

    return model_named(args.model, base_url=args.base_url)


def model_meta(args: argparse.Namespace) -> dict[str, Any]:
    """What a run's meta says of its model: never a key, nor a URL's password or query."""
    settings = chosen_settings(args.model, args.base_url)
    try:
        settings.check()
    except ValueError:  # and a malformed URL may be a key in the wrong place
        return {}
    return {"model": settings.full_name, "base_url": settings.address, "base_url_given": bool(args.base_url)}


def add_journal(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """`--journal`, and with `optional` also `--no-journal`."""
    group = parser.add_argument_group("journal")
    about = f"a SQLite path or Postgres URL (default: $ROLECALL_JOURNAL, or {DEFAULT_JOURNAL})"
    either = group.add_mutually_exclusive_group()
    either.add_argument("--journal", metavar="J", help=about)
    if optional:
        either.add_argument(
            "--no-journal", action="store_true", help="store nothing, so the run cannot be resumed"
        )


def journal_of(args: argparse.Namespace) -> str:
    """The journal's path or URL, or "" with `--no-journal`. A URL may hold a password, so never print it."""
    if getattr(args, "no_journal", False):
        return ""
    return args.journal or os.environ.get("ROLECALL_JOURNAL") or DEFAULT_JOURNAL


def public_url(text: str) -> str:
    """A URL without its password or key, fit to be shown and stored. A path is left as it is."""
    if "://" not in text or text.startswith("sqlite:"):
        return text
    if not text.startswith("postgres"):
        return re.sub(r"(?<=//)[^/]*@", "", text).partition("?")[0]
    text = re.sub(r"(?i)(?<=[?&])(ssl)?password=[^&]*&?", "", text).rstrip("?&")
    return re.sub(r"(://[^/:@]*):.*@", r"\1@", text)


def add_limits(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("limits", "These override the target's own.")
    for name, (kind, about) in _LIMITS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=about)


def limits_of(args: argparse.Namespace) -> Limits | None:
    given = {name: value for name in _LIMITS if (value := getattr(args, name, None)) is not None}
    return Limits(**given) if given else None


def add_output(parser: argparse.ArgumentParser, *, json: bool = True) -> None:
    group = parser.add_argument_group("output")
    if json:
        group.add_argument("--json", action="store_true", help="print the result as one JSON object")
    group.add_argument("-q", "--quiet", action="store_true", help="leave out the live view and the usage")
    group.add_argument(
        "--log-json", action="store_true", help="log JSON lines on stderr, in place of the live view"
    )
    group.add_argument("--otel", action="store_true", help="send spans to an OpenTelemetry collector")


def start_logging(args: argparse.Namespace) -> None:
    """With `--log-json`, send every run's events to stderr through structlog."""
    if getattr(args, "log_json", False):
        import structlog

        steps = structlog.processors
        structlog.configure(
            processors=[steps.add_log_level, steps.TimeStamper("iso", utc=True), steps.JSONRenderer()],
            logger_factory=structlog.PrintLoggerFactory(sys.stderr),
        )
