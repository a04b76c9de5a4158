"""`rolecall submit`: hand a run to the workers."""

from __future__ import annotations

import argparse
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

import anyio

from rolecall.cli import options
from rolecall.cli.execution import ResultWithError, command_for, new_display, report
from rolecall.cli.hosting import add_temporal
from rolecall.cli.stored_runs import find_run
from rolecall.cli.terminal import emit, emit_json, say
from rolecall.errors import ConfigError, RunError
from rolecall.journal.connect import open_store
from rolecall.journal.reading import is_submitted
from rolecall.journal.store import RunInfo
from rolecall.questions import Answer

if TYPE_CHECKING:
    from rolecall.workers import Client


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", help="a target's name, as its workers print it")
    options.add_task(parser)
    options.add_session(parser)
    add("--wait", action="store_true", help="follow the run until it ends or pauses, and print its answer")
    add("--run-id", metavar="ID", help="submitting the same again under this id starts no second run")
    add("--no-worker-check", action="store_true", help="queue it even if no worker serves the name yet")
    add("--cancel", metavar="RUN", help="stop a submitted run, in place of starting one")
    add(
        "--takeover",
        type=options.number(float, 1),
        default=3.5,
        metavar="S",
        help="seconds of a worker's silence after which another takes the run (default: 3.5)",
    )
    add("--json", action="store_true", help="print one JSON object")
    add("-q", "--quiet", action="store_true", help="leave out the live view and the usage")
    parser.set_defaults(log_json=False)
    add_temporal(parser)
    options.add_journal(parser)
    options.add_limits(parser)


def main(args: argparse.Namespace) -> int:
    from rolecall.workers import Client

    if (args.name is None) == (args.cancel is None):
        raise ConfigError(
            'Give a target\'s name and a task, as in: rolecall submit NAME "task". Or only --cancel.'
        )
    if args.cancel is not None:
        return _cancel(args)
    task, limits = options.task_of(args), options.limits_of(args)
    client = Client(
        options.journal_of(args),
        queue=args.queue,
        address=args.address,
        namespace=args.namespace,
        takeover=args.takeover,
    )

    async def submit() -> str:
        need_worker = not args.no_worker_check
        return await client.submit(
            args.name,
            task,
            run_id=args.run_id,
            limits=limits,
            need_worker=need_worker,
            session=args.session,
            interrupt=args.interrupt,
        )

    async def only_submit() -> str:
        async with client:
            return await submit()

    if args.wait:
        return _follow(args, client, submit, 0)
    run_id = anyio.run(only_submit)
    if args.json:
        emit_json({"version": 1, "run_id": run_id})
    else:
        emit(run_id)
    return 0


def resume_submitted(args: argparse.Namespace, info: RunInfo, answers: dict[str, Answer]) -> int:
    """`rolecall resume` for a run that belongs to workers: they go on with it, and this follows."""
    from rolecall.workers.client import client_for

    for flag in ("target", "model", "base_url", "otel"):
        if getattr(args, flag, None):
            raise ConfigError(
                f"Run {info.run_id} goes on in its workers, so --{flag.replace('_', '-')} has no effect here."
            )
    client = client_for(options.journal_of(args), info)

    async def resume() -> str:
        await client.resume(
            info.run_id,
            answers=answers,
            limits=options.limits_of(args),
            reworded=args.reworded,
            force=args.force,
            stored_definition=args.stored_definition,
        )
        return info.run_id

    return _follow(args, client, resume, info.events)


def leave_for_runner(args: argparse.Namespace, info: RunInfo, answers: dict[str, Answer]) -> int:
    """`rolecall resume` for a Runner's run: the Runner finds it in the journal."""
    from rolecall.workers import inputs, orders

    order = orders.resume_order(options.limits_of(args), args.reworded, args.stored_definition)
    with open_store(options.journal_of(args), create=False) as store:
        inputs.put_answers(store, info.run_id, answers)
        if info.status == "finished":
            raise ConfigError(
                f"Run {info.run_id} has finished. See it with: {command_for(args, 'show', info.run_id)}"
            )
        orders.requeue(store, info.run_id, order, args.force)
    say(
        f"Run {info.run_id} is queued. Its Runner or `rolecall serve` goes on with it, now or when it next starts."
    )
    if args.json:
        emit_json({"version": 1, "run_id": info.run_id})
    return 0


def _follow(args: argparse.Namespace, client: Client, begin: Callable[[], Awaitable[str]], start: int) -> int:
    from rolecall.workers.temporal import forward_logs

    forward_logs()
    display, begun = new_display(args, {}), []

    async def follow() -> ResultWithError:
        async with client:
            begun.append(run_id := await begin())
            if display:
                say(f"Run {run_id} is with the workers.", "dim")
                async for event in client.events(run_id, paused=True):
                    if event.seq >= start:
                        display(event)
                    elif event.kind == "run_started":
                        display.introduce(event.target)
            try:
                return ResultWithError(await client.result(run_id, paused=True))
            except RunError as error:
                return ResultWithError(error.result, error)

    try:
        with display or nullcontext():
            outcome = anyio.run(follow)
    except KeyboardInterrupt:
        if not begun:
            raise
        say(f"\nThe run goes on. To stop it: {command_for(args, 'submit', '--cancel', begun[0])}")
        return 1
    return report(args, outcome)


def _cancel(args: argparse.Namespace) -> int:
    from rolecall.workers.orders import cancel

    with open_store(options.journal_of(args), create=False) as store:
        info = find_run(store, args.cancel)
        if not is_submitted(info):
            raise ConfigError(
                f"Run {info.run_id} was not submitted to workers or a Runner. Stop its process instead."
            )
        done = cancel(store, info)
    say(f"Cancelled run {info.run_id}." if done else f"Run {info.run_id} had ended already.")
    return int(not done)
