"""`rolecall worker`: carry out submitted runs."""

from __future__ import annotations

import argparse
import inspect
import json
import logging
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio

from rolecall.cli import options
from rolecall.cli.targets import Factory
from rolecall.cli.terminal import say, stdout_to_stderr
from rolecall.cli.tracing import traced
from rolecall.errors import ConfigError
from rolecall.specs import TARGET_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="+", metavar="[NAME=]TARGET", help=f"{TARGET_HELP}; NAME is what `submit` calls it")
    add("--deps", metavar="SPEC", help="file.py:name of every run's deps, or of a function that makes them")
    add(
        "--concurrency",
        type=options.number(int, 1),
        default=50,
        metavar="N",
        help="runs at once, of each target (default: 50)",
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
    add("--address", metavar="HOST:PORT", help="default: $TEMPORAL_ADDRESS, or localhost:7233")
    add("--namespace", metavar="NAME", help="default: $TEMPORAL_NAMESPACE, or default")
    add(
        "--queue", default="rolecall", metavar="NAME", help="keeps pools of workers apart (default: rolecall)"
    )


def main(args: argparse.Namespace) -> int:
    from rolecall.workers import Worker
    from rolecall.workers.temporal import forward_logs

    forward_logs()
    specs = _by_name(args.targets)
    makers = {name: Factory(spec, fresh=True).build for name, spec in specs.items()}

    async def serve(listener: Any) -> None:
        async with _deps(args.deps) as deps:
            await Worker(
                makers,
                journal=options.journal_of(args),
                llm=options.llm_of(args),
                limits=options.limits_of(args),
                deps=deps,
                on_event=listener,
                concurrency=args.concurrency,
                grace=args.grace,
                queue=args.queue,
                address=args.address,
                namespace=args.namespace,
            ).serve()

    options.start_logging(args)
    with stdout_to_stderr(), _logging(args), traced(args, None) as listener:
        anyio.run(serve, listener)
    return 0


def _by_name(words: list[str]) -> dict[str, str]:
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
async def _deps(spec: str | None) -> AsyncIterator[Any]:
    """A function or class is called once. A context manager that it returns is open while the worker runs."""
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
def _logging(args: argparse.Namespace) -> Iterator[None]:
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

    log, handler = logging.getLogger("rolecall.worker"), Lines()
    log.setLevel(logging.WARNING if args.quiet else logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        yield
    finally:
        log.propagate = True
        log.removeHandler(handler)
