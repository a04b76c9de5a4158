"""`rolecall show`: what happened in a stored run, with the numbers that `fork --at` takes."""

from __future__ import annotations

import argparse
import sys

from rolecall.cli.display import Display, usage_text
from rolecall.cli.execution import print_next_steps, result_json
from rolecall.cli.stored_runs import add_run, open_questions, read_run
from rolecall.cli.terminal import emit, emit_json, in_one_encoding
from rolecall.errors import ConfigError
from rolecall.journal.store import RunInfo
from rolecall.runtime.result import RunResult
from rolecall.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--full", action="store_true", help="print long texts in full")
    parser.add_argument("--as", dest="seen_by", metavar="ROLE", help="only what this role did and could read")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def main(args: argparse.Namespace) -> int:
    info, result = read_run(args)
    result.pending = open_questions(result)
    if args.json:
        emit_json(result_json(result) | {"status": info.status, "meta": info.meta})
        return 0
    names = {event.role for event in result.events if event.role}
    if args.seen_by and args.seen_by not in names:
        raise ConfigError(
            f'No role "{args.seen_by}" acted in this run. These did: {", ".join(sorted(names))}.'
        )
    _show(args, info, result)
    if info.status not in ("running", "queued"):
        args.carried_flags = (
            [] if "recipe" in info.meta or "submitted" in info.meta else ["--target", "FILE.py:NAME"]
        )
        print_next_steps(args, result)
    return 0


@in_one_encoding()
def _show(args: argparse.Namespace, info: RunInfo, result: RunResult) -> None:
    meta = info.meta
    origin = f", forked from {meta['forked_from']} at {meta['at']}" if "forked_from" in meta else ""
    models = dict.fromkeys(
        e.data["model"] for e in result.events if e.kind == "model_result" and "model" in e.data
    )
    on = f" on {', '.join(models)}" if models else ""
    emit(printable(f"Run {info.run_id}: {meta.get('target', '')}{on}{origin}\n"))
    with Display(sys.stdout, seen_by=args.seen_by, full=args.full, numbered=True, live=False) as display:
        asked = set()
        for event in result.events:
            if event.kind not in ("question", "wait") or event.key not in asked:  # each resume asks again
                display(event)
            asked.add(event.key)
    if result.answer is not None:
        emit(printable(f"\nAnswer: {result.answer}"))
    end = result.events[-1]
    if error := info.summary.get("error") or (end.kind == "run_finished" and end.data.get("error")):
        emit(printable(f"\nError: {error}"))
    emit(f"\n{info.status}: {usage_text(result.usage)}")
    for role, usage in result.usage.roles.items() if len(result.usage.roles) > 1 else ():
        emit(printable(f"  {role}: {usage_text(usage)}"))
