"""What `rolecall worker` and `rolecall serve` share: targets by name, their deps, and a log."""

from __future__ import annotations

import argparse
import inspect
import json
import logging
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rolecall.cli import options
from rolecall.cli.targets import Factory
from rolecall.cli.terminal import say
from rolecall.errors import ConfigError
from rolecall.specs import TARGET_HELP


def add_hosting(parser: argparse.ArgumentParser, concurrency: int, of_what: str) -> None:
    add = parser.add_argument
    add("targets", nargs="+", metavar="[NAME=]TARGET", help=f"{TARGET_HELP}; NAME is what clients call it")
    add("--deps", metavar="SPEC", help="file.py:name of every run's deps, or of a function that makes them")
    add("--deps-for", metavar="SPEC", help="file.py:name of a function from a caller's id to their deps")
    add(
        "--concurrency",
        type=options.number(int, 1),
        default=concurrency,
        metavar="N",
        help=f"runs at once, {of_what} (default: {concurrency})",
    )
    add(
        "--grace",
        type=options.number(float, 0),
        default=25.0,
        metavar="S",
        help="seconds that calls under way get after SIGTERM (default: 25)",
    )
    add_temporal(parser)
    options.add_model(parser)
    options.add_journal(parser)
    options.add_limits(parser)
    options.add_output(parser, json=False)


def add_temporal(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "temporal", "TLS and keys come from the TEMPORAL_* variables."
    ).add_argument
    add(
        "--address",
        metavar="HOST:PORT",
        help="Temporal's server (default: $TEMPORAL_ADDRESS, or localhost:7233)",
    )
    add("--namespace", metavar="NAME", help="Temporal's namespace (default: $TEMPORAL_NAMESPACE, or default)")
    add(
        "--queue",
        default="rolecall",
        metavar="NAME",
        help="the task queue, which keeps pools of workers apart (default: rolecall)",
    )


def makers_of(args: argparse.Namespace) -> dict[str, Callable[[], Any]]:
    return {name: Factory(spec, fresh=True).build for name, spec in by_name(args.targets).items()}


def settings_of(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that a Worker and a Runner both take from the flags."""
    return {
        "journal": options.journal_of(args),
        "llm": options.llm_of(args),
        "limits": options.limits_of(args),
        "deps_for": function_at(args.deps_for, "--deps-for"),
        "concurrency": args.concurrency,
        "grace": args.grace,
    }


def function_at(spec: str | None, flag: str) -> Any:
    found = Factory(spec).found if spec else None
    if spec and not callable(found):
        raise ConfigError(f"{flag} takes a function, and {spec} is of type {type(found).__name__}.")
    return found


def by_name(words: list[str]) -> dict[str, str]:
    """A target without a name of its own takes the last word of its spec."""
    specs: dict[str, str] = {}
    for word in words:
        if (named := re.fullmatch(r"([^/\\:=]+)=(.+)", word)) and not os.path.isfile(word):
            name, spec = named.groups()
        elif member := re.search(r"[:：]([\w.]+)$", word):
            name, spec = member[1], word
        else:
            path = Path(word.rstrip(":："))
            is_file = path.suffix.lower() in (".py", ".yaml", ".yml")
            name, spec = path.stem if is_file else path.name.rpartition(".")[2], word
        if name in specs:
            raise ConfigError(f'Two targets are called "{name}". Give one another name: NAME={spec}')
        specs[name] = spec
    return specs


@asynccontextmanager
async def opened_deps(spec: str | None) -> AsyncIterator[Any]:
    """A function or class is called once. A context manager that it returns is open while the command runs."""
    found = Factory(spec).found if spec else None
    if not (inspect.isroutine(found) or inspect.isclass(found)):
        yield found
        return
    made = found()
    if isinstance(made, AbstractAsyncContextManager):
        async with made as deps:
            yield deps
    elif isinstance(made, AbstractContextManager):
        with made as deps:
            yield deps
    else:
        yield await made if inspect.isawaitable(made) else made


@contextmanager
def log_lines(args: argparse.Namespace) -> Iterator[None]:
    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            text, moment = self.format(record), datetime.fromtimestamp(record.created, UTC)
            if args.log_json:
                level = record.levelname.lower()
                say(json.dumps({"event": text, "level": level, "timestamp": moment.isoformat()}))
            else:
                say(
                    f"{moment.astimezone():%H:%M:%S} {text}",
                    "" if record.levelno <= logging.INFO else "yellow",
                )

    logs, handler = list(map(logging.getLogger, ("rolecall.worker", "rolecall.server"))), Lines()
    for log in logs:
        log.setLevel(logging.WARNING if args.quiet else logging.INFO)
        log.addHandler(handler)
        log.propagate = False
    try:
        yield
    finally:
        for log in logs:
            log.propagate = True
            log.removeHandler(handler)
