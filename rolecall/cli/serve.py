"""`rolecall serve`: put roles, teams and SOPs behind HTTP."""

from __future__ import annotations

import argparse
import socket
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from rolecall.cli import hosting, options
from rolecall.cli.terminal import emit, say
from rolecall.cli.tracing import traced
from rolecall.errors import ConfigError
from rolecall.journal.connect import open_store
from rolecall.limits import Limits
from rolecall.settings import setting
from rolecall.workers.runner import Runner

if TYPE_CHECKING:
    from rolecall.workers import Client

_FOR_RUNS_HERE = ("deps", "deps_for", "model", "base_url", "otel")


def configure(parser: argparse.ArgumentParser) -> None:
    hosting.add_hosting(parser, 500, "of all targets")
    about = "With ROLECALL_API_KEY set, clients must send it as a bearer token."
    add = parser.add_argument_group("server", about).add_argument
    add(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; any but loopback needs a key or --auth (default: 127.0.0.1)",
    )
    add(
        "--port",
        type=options.number(int, 0),
        default=8000,
        metavar="P",
        help="the port to listen on; 0 picks a free one (default: 8000)",
    )
    add("--auth", metavar="SPEC", help="file.py:name of a function from a request to its caller")
    add(
        "--show",
        action="append",
        default=[],
        choices=["tools", "errors", "everything"],
        help="let clients see more than answers and public messages (repeatable)",
    )
    add(
        "--allow-host",
        action="append",
        metavar="NAME",
        help="a further host name to answer under (repeatable)",
    )
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="URL",
        help="a site whose pages may call the server (repeatable)",
    )
    add(
        "--max-body",
        type=options.number(int, 1),
        default=20_000_000,
        metavar="BYTES",
        help="the largest request (default: 20,000,000)",
    )
    add(
        "--max-queue",
        type=options.number(int, 0),
        default=1000,
        metavar="N",
        help="runs that may wait (default: 1,000)",
    )
    add(
        "--viewer",
        action=argparse.BooleanOptionalAction,
        help="serve the viewer at /viewer/ (default: only on loopback)",
    )
    add("--workers", action="store_true", help="hand the runs to Temporal workers, which serve these names")


def main(args: argparse.Namespace) -> int:
    from rolecall.server import listening
    from rolecall.server.access import is_loopback

    access = _access(args, is_loopback(args.host))
    args.viewer = is_loopback(args.host) if args.viewer is None else args.viewer
    listening.allow_many_connections()
    options.start_logging(args)
    with (
        listening.listen(args.host, args.port) as listener,
        hosting.log_lines(args),
        traced(args, None) as on_event,
    ):
        anyio.run(_serve, args, access, listener, on_event)
    return 0


def _access(args: argparse.Namespace, is_local: bool) -> dict[str, Any]:
    auth = hosting.function_at(args.auth, "--auth")
    key = None if auth else setting("ROLECALL_API_KEY") or None
    if not (is_local or key or auth):
        raise ConfigError(
            f"On {args.host} anybody could run your targets. Set ROLECALL_API_KEY, or give --auth FILE.py:NAME."
        )
    hosts = [args.host, *(args.allow_host or ())] if is_local or args.allow_host else None
    return {"key": key, "auth": auth, "hosts": hosts, "origins": args.allow_origin, "show": args.show}


async def _serve(
    args: argparse.Namespace, access: dict[str, Any], listener: socket.socket, on_event: Any
) -> None:
    from rolecall.cli.launcher import CommandLauncher
    from rolecall.server import app, listening
    from rolecall.viewer.app import ViewerApp

    names, journal = list(hosting.by_name(args.targets)), options.journal_of(args)
    async with hosting.opened_deps(None if args.workers else args.deps) as deps:
        runs = _client(args) if args.workers else _runner(args, deps, on_event)
        api = app(runs, names=names, max_body=args.max_body, max_queue=args.max_queue, **access)
        with open_store(journal) as store:
            launcher = CommandLauncher(store, journal, _fork_flags(args))
            any_host = bool(args.allow_host) or access["hosts"] is None
            viewer = ViewerApp(
                store, wake=launcher.wake, launcher=launcher, runs=runs, names=names, any_host=any_host
            )
            if args.viewer:
                api.mount("/viewer", viewer)
            announce = partial(_announce, listener, names, viewer.token if args.viewer else None)
            stop = runs.stop if isinstance(runs, Runner) else lambda: None
            async with runs, viewer:
                await listening.serve(api, listener, args.grace, announce, stop)


def _fork_flags(args: argparse.Namespace) -> dict[str, list[str]]:
    """How `rolecall fork` builds each target. It knows no worker's code, and cannot give a run its deps."""
    if args.workers or args.deps or args.deps_for or args.auth:
        return {}
    given = {"model": args.model, "base-url": args.base_url}
    model = [f"--{flag}={value}" for flag, value in given.items() if value]
    return {name: [f"--target={spec}", *model] for name, spec in hosting.by_name(args.targets).items()}


def _runner(args: argparse.Namespace, deps: Any, on_event: Any) -> Runner:
    settings = hosting.settings_of(args)
    return Runner(hosting.makers_of(args), deps=deps, on_event=on_event, max_queue=args.max_queue, **settings)


def _client(args: argparse.Namespace) -> Client:
    from rolecall.workers import Client
    from rolecall.workers.temporal import forward_logs

    given = [name for name in _FOR_RUNS_HERE if getattr(args, name)]
    if given := given + list((options.limits_of(args) or Limits()).model_fields_set):
        raise ConfigError(f"With --workers, give --{given[0].replace('_', '-')} to `rolecall worker`.")
    forward_logs()
    return Client(options.journal_of(args), queue=args.queue, address=args.address, namespace=args.namespace)


def _announce(listener: socket.socket, names: list[str], token: str | None) -> None:
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    say(
        f"Serving {', '.join(names)}. An OpenAI client's base URL is {address}/v1. Ctrl-C stops the server.",
        "dim",
    )
    if token:
        say(f"The viewer, with a chat and all runs: {address}/viewer/?token={token}", "dim")
    emit(address)
