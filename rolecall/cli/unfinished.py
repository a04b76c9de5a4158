"""`rolecall replay --unfinished`: tries today's code on every run that has yet to end, to gate a release."""

from __future__ import annotations

import argparse
from collections import Counter
from dataclasses import asdict

import anyio

from rolecall.cli import options
from rolecall.cli.hosting import opened_deps
from rolecall.cli.matching import TargetMatcher, each_with_its_own_code
from rolecall.cli.stored_runs import rebuilt
from rolecall.cli.terminal import emit, emit_json, say, stdout_to_stderr
from rolecall.errors import RolecallError
from rolecall.journal.connect import open_store
from rolecall.journal.reading import read_events
from rolecall.journal.store import RunInfo, Store
from rolecall.runtime.definitions import definition_to_follow
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.trial import Trial, try_resuming
from rolecall.text import printable

_UNFINISHED = ("paused", "crashed", "queued")
_WORDS = {
    "resumes": "will resume",
    "needs_reworded": "needs --reworded",
    "will_not_resume": "will not resume",
}


def check_unfinished(args: argparse.Namespace) -> int:
    matcher, trials, others = args.target and TargetMatcher(args.target), dict[str, Trial](), Counter[str]()
    with open_store(options.journal_of(args), create=False) as store:
        # A queued run with events has been handed over or resumed, and so meets the new code too.
        unfinished = [info for info in reversed(store.runs()) if info.status in _UNFINISHED and info.events]
        for info in each_with_its_own_code(unfinished, args.target):
            before = stored_result(info.run_id, read_events(store, info.run_id))
            if matcher and not matcher.resembles(info, before):
                others[before.events[0].target["name"]] += 1
                continue
            trials[info.run_id] = trial = _try(args, store, info, before)
            if not args.json:
                emit(printable(_line(info.run_id, trial)))
    if args.json:
        runs = [{"run_id": run_id, **asdict(trial)} for run_id, trial in trials.items()]
        emit_json({"version": 1, "runs": runs, "not_tried": dict(others)})
    counts = Counter(trial.outlook for trial in trials.values())
    say(
        ", ".join(f"{_WORDS[outlook]}: {count}" for outlook, count in counts.items())
        or "No run is unfinished."
    )
    if others:
        say(
            f"Not tried, as they are of other targets: {', '.join(f'{n} of {name}' for name, n in others.items())}."
        )
    return int("will_not_resume" in counts)


def _try(args: argparse.Namespace, store: Store, info: RunInfo, before: RunResult) -> Trial:
    try:
        definition = definition_to_follow(before.events, False)
        with (
            rebuilt(args, info, calls_model=False, definition=definition) as (factory, _, _),
            stdout_to_stderr(),
        ):

            async def with_deps() -> Trial:
                async with opened_deps(args.deps) as deps:
                    return await try_resuming(store, info.run_id, factory.build, {"deps": deps})

            return anyio.run(with_deps)
    except RolecallError as error:
        return Trial("will_not_resume", str(error))


def _line(run_id: str, trial: Trial) -> str:
    way_out = "It can finish with --stored-definition." if trial.can_finish_as_stored else ""
    return " ".join(filter(None, (f"{run_id} {_WORDS[trial.outlook]}.", trial.why, way_out)))
