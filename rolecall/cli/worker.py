"""`rolecall worker`: carry out submitted runs."""

from __future__ import annotations

import argparse
from typing import Any

import anyio

from rolecall.cli import hosting, options
from rolecall.cli.terminal import stdout_to_stderr
from rolecall.cli.tracing import traced


def configure(parser: argparse.ArgumentParser) -> None:
    hosting.add_hosting(parser, 50, "of each target")


def main(args: argparse.Namespace) -> int:
    from rolecall.workers import Worker
    from rolecall.workers.temporal import forward_logs

    forward_logs()
    makers, settings = hosting.makers_of(args), hosting.settings_of(args)
    temporal = {"queue": args.queue, "address": args.address, "namespace": args.namespace}

    async def serve(listener: Any) -> None:
        async with hosting.opened_deps(args.deps) as deps:
            await Worker(makers, deps=deps, on_event=listener, **settings, **temporal).serve()

    options.start_logging(args)
    with stdout_to_stderr(), hosting.log_lines(args), traced(args, None) as listener:
        anyio.run(serve, listener)
    return 0
