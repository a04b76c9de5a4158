"""`rolecall fork`: a new run that shares the start of a stored one."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from functools import partial
from itertools import takewhile
from typing import Any

from rolecall.cli import options
from rolecall.cli.execution import execute, new_display, report
from rolecall.cli.stored_runs import add_run, read_run, rebuilt, refuse_without_safeguards
from rolecall.errors import ConfigError
from rolecall.journal.events import Event, is_under
from rolecall.journal.recipe import Recipe
from rolecall.runtime.resume import fork_run


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True)
    about = "the last event to share, by its number in `rolecall show` (default: the task)"
    parser.add_argument("--at", type=options.number(int, 0), metavar="N", help=about)
    edit = parser.add_mutually_exclusive_group()
    edit.add_argument("--message", metavar="TEXT", help="replace the message at event N")
    edit.add_argument(
        "--result", metavar="VALUE", help="replace the tool's result at event N: JSON, or else text"
    )
    options.add_model(parser)
    options.add_limits(parser)
    options.add_output(parser)


def main(args: argparse.Namespace) -> int:
    info, parent = read_run(args)
    at, edit = args.at or 0, dict[str, Any]()
    if args.result is not None:
        at, edit["result"] = _tool_event(parent.events, args.at), options.json_or_text(args.result)
    with rebuilt(args, info) as (factory, llm, journal):
        refuse_without_safeguards(args, parent)
        meta = options.model_meta(args) | ({"recipe": asdict(Recipe(args.target))} if args.target else {})
        job = partial(
            fork_run, parent=info.run_id, journal=journal, at=at, message=args.message, meta=meta, **edit
        )
        outcome = execute(args, factory.build, job, new_display(args, info.meta, after=parent), llm=llm)
    return report(args, outcome, info.meta)


def _tool_event(events: list[Event], at: int | None) -> int:
    """`show` numbers a call's action and observation, and the result is stored between the two."""
    shown = next((event for event in events if event.seq == at), None)
    if shown and shown.kind in ("tool_call", "tool_result"):
        return shown.seq
    if shown and shown.kind in ("action", "observation"):
        place, _, own = shown.key.rpartition("/")
        key = f"{place}/{own.replace('observation', 'action')}"
        action = next((e for e in events if e.key == key and e.name == shown.name), shown)
        later = (e for e in events if e.seq > action.seq and e.role == action.role and is_under(e.key, place))
        step = takewhile(lambda e: e.kind != "model_call" or e.key.rpartition("/")[0] != place, later)
        calls = [event for event in step if event.kind == "tool_call" and event.name == action.name]
        same = [call for call in calls if call.args == action.data.get("args")]
        if same or len(calls) == 1:
            return max(event.seq for event in events if event.key == (same or calls)[0].key)
    raise ConfigError("--result needs --at N, the number in `rolecall show` of a tool call that was made.")
