"""`rolecall export`: a run as JSON Lines, an event a line, or as one HTML page."""

from __future__ import annotations

import argparse

from rolecall.cli import options
from rolecall.cli.stored_runs import add_run, find_run
from rolecall.cli.terminal import emit, emit_json
from rolecall.journal.connect import open_store
from rolecall.journal.reading import require_started


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--html", action="store_true", help="one self-contained page, as `view` shows it")


def main(args: argparse.Namespace) -> int:
    journal = options.journal_of(args)
    with open_store(journal, create=False) as store:
        run_id = require_started(find_run(store, args.run)).run_id
        events = [] if args.html else store.read(run_id)
    if args.html:
        from rolecall.viewer.export import html_page

        emit(html_page(journal, run_id), utf8=True)
    for event in events:
        emit_json({"version": 1, "run_id": run_id, **event._asdict()}, indent=None)
    return 0
