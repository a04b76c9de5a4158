"""`rolecall export`: a run as JSON Lines, an event a line; as one HTML page; or as a pytest file."""

from __future__ import annotations

import argparse

from rolecall.cli import options
from rolecall.cli.stored_runs import add_run, find_run, read_run, recipe_of
from rolecall.cli.terminal import emit, emit_json
from rolecall.errors import ConfigError
from rolecall.journal.connect import open_store
from rolecall.journal.reading import require_started


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--html", action="store_true", help="print one HTML page, as `view` shows it")
    form.add_argument("--test", action="store_true", help="print a pytest file that replays the run")


def main(args: argparse.Namespace) -> int:
    if args.target and not args.test:
        raise ConfigError("--target names the code that a test runs, so it needs --test.")
    journal = options.journal_of(args)
    with open_store(journal, create=False) as store:
        run_id = args.run = require_started(find_run(store, args.run)).run_id
        events = [] if args.html else store.read(run_id)
    rows = [{"version": 1, "run_id": run_id, **event._asdict()} for event in events]
    if args.html:
        from rolecall.viewer.export import html_page

        emit(html_page(journal, run_id), utf8=True)
    elif args.test:
        from rolecall.cli.pytest_file import pytest_file

        info, result = read_run(args)
        emit(pytest_file(result, rows, recipe_of(args, info)), utf8=True)
    else:
        for row in rows:
            emit_json(row, indent=None)
    return 0
