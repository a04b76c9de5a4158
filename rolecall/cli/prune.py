"""`rolecall prune`: delete stored runs, by id, age or status."""

from __future__ import annotations

import argparse
import re
import time
from itertools import islice

from rolecall.cli import options
from rolecall.cli.execution import command_for
from rolecall.cli.old_chats import latest_turns
from rolecall.cli.runs import add_status, list_runs
from rolecall.cli.stored_runs import find_run
from rolecall.cli.terminal import say
from rolecall.errors import ConfigError, RunTaken
from rolecall.journal.connect import open_store
from rolecall.journal.reading import is_submitted
from rolecall.journal.store import RunInfo, Store
from rolecall.journal.turns import turns_of
from rolecall.limits import StopReason
from rolecall.runtime.sessions.stored import prune_turn

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_OVER = {reason.value for reason in StopReason} - {"paused"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A run that is live or paused, or that a session goes on from, is deleted only by its id. "
        "A session keeps the messages of its pruned turns; `rolecall sessions ID --delete` deletes those."
    )
    parser.add_argument("runs", nargs="*", metavar="RUN", help="a run's id, or the start of one")
    parser.add_argument(
        "--older-than", type=_age, metavar="AGE", help="only runs untouched for this long: 90m, 12h, 30d, 2w"
    )
    add_status(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="list the runs, and delete nothing")
    parser.add_argument("--force", action="store_true", help="take a named run from the process that has it")
    options.add_journal(parser)


def main(args: argparse.Namespace) -> int:
    if bool(args.runs) == (args.older_than is not None or bool(args.status)):
        raise ConfigError("Say what to delete: either run ids, or --older-than AGE and --status S.")
    with open_store(options.journal_of(args), create=False) as store:
        named = {run.run_id: run for run in (find_run(store, typed) for typed in args.runs)}
        chosen = list(named.values()) or _matching(store, args)
        gone = chosen if args.dry_run else [run for run in chosen if _delete(store, run, args)]
    if gone:
        list_runs(gone)
    say(f"{'Would delete' if args.dry_run else 'Deleted'} {len(gone):,} run{'' if len(gone) == 1 else 's'}.")
    return int(bool(named) and len(gone) < len(chosen))


def _matching(store: Store, args: argparse.Namespace) -> list[RunInfo]:
    runs, cutoff = store.runs(), time.time() - (args.older_than or 0)
    sessions = {run.meta["session"] for run in runs if "session" in run.meta}
    needed = latest_turns(runs).union(*(_latest_started(store, session) for session in sessions))
    matches = [run for run in runs if run.updated <= cutoff and run.status in (args.status or [run.status])]
    chosen = [run for run in matches if _is_over(run) and run.run_id not in needed]
    if kept := len(matches) - len(chosen):
        say(f"Kept {kept:,} still in use: live, paused, or a session's latest turn. Name a run to delete it.")
    return chosen


def _latest_started(store: Store, session: str) -> list[str]:
    """The id of the run that a session goes on from, if it has one."""
    started = (turn.run.run_id for turn in turns_of(store, session) if turn.run and turn.run.events)
    return list(islice(started, 1))


def _is_over(run: RunInfo) -> bool:
    """A worker takes up a submitted run that has crashed."""
    return run.status in _OVER or (run.status == "crashed" and not is_submitted(run))


def _delete(store: Store, run: RunInfo, args: argparse.Namespace) -> bool:
    try:
        if args.force and run.status == "running":
            store.claim(run.run_id, force=True).release("cancelled")
        session = run.meta.get("session")
        if session and run.events and _latest_started(store, session) != [run.run_id]:
            prune_turn(store, session, run.run_id)
        elif session and run.events and _follows_a_pruned_turn(store, session, run.run_id):
            say(
                f'Session "{session}" has no earlier run to go on from. To delete all of it: '
                + command_for(args, "sessions", session, "--delete"),
                "yellow",
            )
            return False
        else:
            store.delete(run.run_id)
    except RunTaken as error:
        say(f"{error} Or name it, with --force.", "yellow")
        return False
    return True


def _follows_a_pruned_turn(store: Store, session: str, run_id: str) -> bool:
    earlier = (
        turn.run for turn in turns_of(store, session, before=run_id) if not turn.run or turn.run.events
    )
    return next(earlier, True) is None


def _age(text: str) -> float:
    if not (age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip())):
        raise argparse.ArgumentTypeError(
            f"expected a number and a unit, such as 12h or 30d, and got {text!r}"
        )
    return float(age[1]) * _SECONDS[age[2]]
