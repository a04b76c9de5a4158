"""`rolecall view`: browse a journal's runs in a local web page."""

from __future__ import annotations

import argparse
from contextlib import suppress

from rolecall.cli import options
from rolecall.cli.launcher import CommandLauncher
from rolecall.cli.terminal import emit, say
from rolecall.journal.connect import open_store


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_journal(parser)
    parser.add_argument(
        "--port",
        type=options.number(int, 0),
        default=0,
        metavar="P",
        help="the port to listen on (default: a free one)",
    )


def main(args: argparse.Namespace) -> int:
    from rolecall.viewer.server import Viewer

    journal = options.journal_of(args)
    with open_store(journal, create=False) as store, suppress(KeyboardInterrupt):
        launcher = CommandLauncher(store, journal)
        viewer = Viewer(store, args.port, launcher.wake, launcher=launcher)
        say(
            "Open this address. Whoever has it can read, answer, resume and fork the runs. "
            "Ctrl-C stops the viewer.",
            "dim",
        )
        emit(viewer.url)
        viewer.serve()
    return 0
