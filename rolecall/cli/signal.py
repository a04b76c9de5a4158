"""`rolecall signal`: deliver an outside event to a stored run, and go on with the run if it was waiting for that."""

from __future__ import annotations

import argparse

import anyio

from rolecall.cli import options
from rolecall.cli.execution import command_for, report
from rolecall.cli.resume import resume_here
from rolecall.cli.stored_runs import add_run, find_run, read_run
from rolecall.cli.terminal import say
from rolecall.errors import RunTaken
from rolecall.journal.connect import open_store
from rolecall.journal.mail import Entry, new_signal
from rolecall.journal.reading import UNDER_WAY, is_due, is_submitted
from rolecall.journal.store import RunInfo
from rolecall.runtime.waits import refuse_unfit
from rolecall.workers.inputs import put_signal


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True)
    parser.add_argument("name", help="the signal's name")
    parser.add_argument("value", nargs="?", default="null", help="JSON, or else text (default: null)")
    parser.add_argument("--id", help="a signal that is sent again with the same id counts once")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_output(parser)


def main(args: argparse.Namespace) -> int:
    signal = new_signal(args.name, options.json_or_text(args.value), args.id)
    with open_store(options.journal_of(args), create=False) as store:
        args.run = find_run(store, args.run).run_id
        is_new = put_signal(store, find_run(store, args.run), signal)
        info = find_run(store, args.run)
        is_awaited = info.status == "paused" and is_due(store, info)
    if not (args.quiet or args.log_json):
        say(
            f"The signal is stored for run {info.run_id}." if is_new else "The run has this signal already.",
            "dim",
        )
    if "temporal" in info.meta and info.status in (*UNDER_WAY, "paused"):
        from rolecall.workers.client import wake

        anyio.run(wake, info)
    return _go_on(args, info, signal) if is_awaited and not is_submitted(info) else 0


def _go_on(args: argparse.Namespace, info: RunInfo, signal: Entry) -> int:
    if not (args.target or "recipe" in info.meta):
        say(f"To go on: {command_for(args, 'resume', info.run_id, '--target', 'FILE.py:NAME')}")
        return 0
    try:
        outcome = resume_here(args, *read_run(args), {})
    except RunTaken:  # another process was quicker, and finds the signal too
        return 0
    refuse_unfit(outcome.result, [signal])
    code = report(args, outcome, info.meta)
    return 0 if outcome.result.stop == "paused" else code
