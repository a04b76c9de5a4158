"""`rolecall replay`: today's code on a stored run's results. Exits with 1 if it now does something else."""

from __future__ import annotations

import argparse

import anyio

from rolecall.cli.execution import result_json
from rolecall.cli.stored_runs import add_run, read_run, rebuilt
from rolecall.cli.terminal import emit, emit_json, say, stdout_to_stderr
from rolecall.cli.unfinished import check_unfinished
from rolecall.errors import ConfigError
from rolecall.runtime.definitions import definition_to_follow
from rolecall.runtime.replaying import replay
from rolecall.runtime.result import RunResult


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True, optional=True)
    parser.add_argument(
        "--unfinished", action="store_true", help="say of every paused or crashed run whether it would resume"
    )
    parser.add_argument("--deps", metavar="SPEC", help="with --unfinished: file.py:name of the runs' deps")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def main(args: argparse.Namespace) -> int:
    if args.unfinished == (args.run is not None) or (args.deps and not args.unfinished):
        raise ConfigError("Give a run, as in: rolecall replay last. Or give --unfinished, with any --deps.")
    if args.unfinished:
        return check_unfinished(args)
    info, before = read_run(args)
    definition = definition_to_follow(before.events, False)
    with (
        rebuilt(args, info, calls_model=False, definition=definition) as (factory, _, journal),
        stdout_to_stderr(),
    ):

        async def again() -> RunResult:
            return await replay(await factory.build(), info.run_id, journal=journal)

        result = anyio.run(again)
    divergence = result.divergence
    if args.json:
        emit_json(result_json(result) | {"diverged_at": divergence and divergence.seq})
    elif not divergence and result.answer is not None:
        emit(result.answer)
    if divergence:
        say(f"Diverged: {divergence}", "red")
        return 1
    say(f"The code still does what run {info.run_id} recorded ({info.status}). Nothing was called.", "green")
    return 0
