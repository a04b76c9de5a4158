"""`rolecall diagnose`: what looks wrong in a run, and with `--symptom`, a model's diagnosis of why."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import Any

from rolecall.cli import options
from rolecall.cli.stored_runs import add_run, find_run
from rolecall.cli.terminal import emit, emit_json, in_one_encoding
from rolecall.journal.connect import open_store
from rolecall.journal.events import Event
from rolecall.journal.reading import read_events, require_started
from rolecall.observe.diagnosis import Finding, diagnose
from rolecall.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--symptom",
        metavar="TEXT",
        help="what went wrong; this sends the run to a model, in a paid call, to ask why",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_model(parser)


def main(args: argparse.Namespace) -> int:
    """0 whatever was found. If the model fails, the findings are printed all the same."""
    with open_store(options.journal_of(args), create=False) as store:
        info = require_started(find_run(store, args.run))
        events = read_events(store, info.run_id)
    findings, diagnosis = diagnose(events, info.status), None
    if not args.json:
        problems = sum(finding.problem for finding in findings)
        count = f"{problems or 'no'} problem{'s' * (problems != 1)}"
        with in_one_encoding():
            emit(printable(f"Run {info.run_id} ({info.status}): {count}"))
            for finding in findings:
                _show(finding.kind.replace("_", " "), finding.seq, finding.step, finding.text)
    try:
        if args.symptom is not None:
            diagnosis = _ask_model(args, events, findings)
    finally:
        if args.json:
            about = {"version": 1, "run_id": info.run_id, "status": info.status}
            emit_json(about | {"findings": [asdict(finding) for finding in findings], "opinion": diagnosis})
    if diagnosis and not args.json:
        text = "{event}\nWhat was wrong: {wrong}\nWhat to change: {change}".format(**diagnosis)
        _show("in the model's opinion, it first went astray", diagnosis["seq"], diagnosis["step"], text)
    return 0


def _show(title: str, seq: int, step: str, text: str) -> None:
    heading = f"\n{title.capitalize()}, at event {seq}" + (f" ({step})" if step else "")
    emit(printable("\n  ".join([heading, *text.splitlines()])))


def _ask_model(args: argparse.Namespace, events: list[Event], findings: list[Finding]) -> dict[str, Any]:
    import anyio

    from rolecall.llm.providers import model_named
    from rolecall.viewer.model_diagnosis import diagnose_with_model, event_line

    diagnosis = anyio.run(
        diagnose_with_model, options.llm_of(args) or model_named(), events, findings, args.symptom
    )
    event = events[diagnosis.seq]
    return diagnosis.model_dump() | {"step": event.key, "role": event.role, "event": event_line(event, 300)}
