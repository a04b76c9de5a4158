"""`rolecall replay`: today's code on a stored run's results. Exits with 1 if it now does something else."""

from __future__ import annotations

import argparse

import anyio

from rolecall.cli.execution import result_json
from rolecall.cli.stored_runs import add_run, read_run, rebuilt
from rolecall.cli.terminal import emit, emit_json, say, stdout_to_stderr
from rolecall.runtime.replaying import replay
from rolecall.runtime.result import RunResult


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def main(args: argparse.Namespace) -> int:
    info, _ = read_run(args)
    with rebuilt(args, info, calls_model=False) as (factory, _, journal), stdout_to_stderr():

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
