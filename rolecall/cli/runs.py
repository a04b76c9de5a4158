"""`rolecall runs`: the runs in a journal."""

from __future__ import annotations

import argparse
import time
from dataclasses import asdict

from rolecall.cli import options
from rolecall.cli.display import dollars
from rolecall.cli.stored_runs import all_runs
from rolecall.cli.terminal import emit_json, emit_table, say
from rolecall.journal.store import RunInfo
from rolecall.limits import StopReason
from rolecall.text import brief


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--limit",
        type=options.number(int, 0),
        default=20,
        metavar="N",
        help="list the newest N; 0 is all (default: 20)",
    )
    add_status(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    options.add_journal(parser)


def add_status(parser: argparse.ArgumentParser) -> None:
    statuses = [*(reason.value for reason in StopReason), "queued", "running", "crashed"]
    about = f"only runs with this status: {', '.join(statuses)} (repeatable)"
    parser.add_argument("--status", action="append", choices=statuses, metavar="S", help=about)


def main(args: argparse.Namespace) -> int:
    runs = [run for run in all_runs(options.journal_of(args)) if run.status in (args.status or [run.status])]
    shown = runs[: args.limit or None]
    if args.json:
        emit_json([{"version": 1, **asdict(run)} for run in shown])
    elif shown:
        list_runs(shown)
    else:
        say(
            "No such runs." if args.status else "No runs yet. `rolecall ask` and `rolecall run` store theirs."
        )
    if len(runs) > len(shown):
        say(f"{len(runs) - len(shown):,} older. --limit 0 lists all.", "dim")
    return 0


def list_runs(runs: list[RunInfo]) -> None:
    rows = [["RUN", "STATUS", "STARTED", "TARGET", "TOKENS", "COST", "WAITS FOR", "TASK"], *map(_row, runs)]
    used = [at for at in range(len(rows[0])) if at not in (5, 6) or any(row[at] != "-" for row in rows[1:])]
    emit_table([[row[at] for at in used] for row in rows])


def _row(run: RunInfo) -> list[str]:
    origin = f"(fork of {run.meta['forked_from']}) " if "forked_from" in run.meta else ""
    return [
        run.run_id,
        run.status,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started)),
        brief(str(run.meta.get("target", "")), 20),
        f"{run.summary.get('tokens', 0):,}",
        dollars(run.summary["cost"]) if run.summary.get("cost") else "-",
        _awaited(run) or "-",
        origin + brief(str(run.meta.get("task", ""))),
    ]


def _awaited(run: RunInfo) -> str:
    if run.status != "paused":
        return ""
    waits, due = run.summary.get("waits", ()), run.summary.get("due")
    things = [f"signal {brief(wait['signal'], 20)}" if wait["signal"] else "a timer" for wait in waits]
    things += ["an answer"] * bool(run.summary.get("pending"))
    until = "" if due is None else time.strftime(" until %Y-%m-%d %H:%M", time.localtime(due))
    return ", ".join(dict.fromkeys(things)) + until
