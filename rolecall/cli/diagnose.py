"""`rolecall diagnose`: what looks wrong in a run, and with `--symptom`, a model's opinion of why."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rolecall.cli import options
from rolecall.cli.stored import add_run, find_run, started
from rolecall.cli.terminal import emit, emit_json
from rolecall.journal.connect import open_store
from rolecall.observe.diagnosis import Finding, diagnose
from rolecall.text import printable
from rolecall.viewer.reading import load

if TYPE_CHECKING:
    from rolecall.journal.events import Event


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--symptom", metavar="TEXT", help="what went wrong: sends the run to a model, to ask why"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_model(parser)


def main(args: argparse.Namespace) -> int:
    """0 whatever was found. If the model fails, the findings are printed all the same."""
    with open_store(options.journal_of(args), create=False) as store:
        info = started(find_run(store, args.run))
        events = load(store, info.run_id)
    findings, opinion = diagnose(events, info.status), None
    if not args.json:
        problems = sum(finding.problem for finding in findings)
        emit(
            printable(f"Run {info.run_id} ({info.status}): {problems or 'no'} problem{'s' * (problems != 1)}")
        )
        for finding in findings:
            _show(finding.kind.replace("_", " "), finding.seq, finding.step, finding.text)
    try:
        if args.symptom is not None:
            opinion = _opinion(args, events, findings)
    finally:
        if args.json:
            about = {"version": 1, "run_id": info.run_id, "status": info.status}
            emit_json(about | {"findings": [asdict(finding) for finding in findings], "opinion": opinion})
    if opinion and not args.json:
        text = "{event}\nWhat was wrong: {wrong}\nWhat to change: {change}".format(**opinion)
        _show("in the model's opinion, it first went astray", opinion["seq"], opinion["step"], text)
    return 0


def _show(title: str, seq: int, step: str, text: str) -> None:
    heading = f"\n{title.capitalize()}, at event {seq}" + (f" ({step})" if step else "")
    emit(printable("\n  ".join([heading, *text.splitlines()])))


def _opinion(args: argparse.Namespace, events: list[Event], findings: list[Finding]) -> dict[str, Any]:
    import anyio

    from rolecall.llm.openai_chat import OpenAIChat
    from rolecall.viewer.model_diagnosis import ask_opinion, event_line

    opinion = anyio.run(ask_opinion, options.llm_of(args) or OpenAIChat(), events, findings, args.symptom)
    event = events[opinion.seq]
    return opinion.model_dump() | {"step": event.key, "role": event.role, "event": event_line(event, 300)}
