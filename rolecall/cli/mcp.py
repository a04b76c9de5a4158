"""`rolecall mcp`: a role, team or SOP as the one tool of an MCP server."""

from __future__ import annotations

import argparse
import signal
import socket
import sys
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import anyio

from rolecall import __version__
from rolecall.actions.mcp.progress import Report, reporting_progress
from rolecall.actions.tool import wire_name
from rolecall.cli import options
from rolecall.cli.execution import command_for, stored_meta
from rolecall.cli.targets import Factory
from rolecall.cli.terminal import complain, say
from rolecall.errors import ConfigError, MissingExtra, RunError, describe, suggest
from rolecall.journal.recipe import Recipe
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult, scrubber_of
from rolecall.runtime.runner import start
from rolecall.runtime.target import target_of
from rolecall.specs import TARGET_HELP
from rolecall.utils import blank_keys

if TYPE_CHECKING:
    from mcp import types
    from mcp.server import Server

_HOST = "127.0.0.1"
_SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What to do, with all that is needed for it."}},
    "required": ["task"],
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", help=TARGET_HELP)
    add("--name", help="the tool's name (default: the target's)")
    add("--description", metavar="TEXT", help="what the tool is for (default: from the target)")
    add("--http", action="store_true", help=f"serve streamable HTTP on {_HOST}, in place of stdio")
    add(
        "--port",
        type=options.number(int, 0),
        default=8765,
        help="the port for --http; 0 picks a free one (default: 8765)",
    )
    options.add_model(parser)
    options.add_journal(parser, optional=True)
    options.add_limits(parser)


def main(args: argparse.Namespace) -> int:
    if find_spec("mcp") is None:
        raise MissingExtra("rolecall mcp", "mcp")
    from mcp.server import Server

    service = _Service(args)
    server: Server[Any] = Server(
        service.tool.name,
        version=__version__,
        on_list_tools=service.list_tools,
        on_call_tool=service.call_tool,
    )
    if args.http:
        _serve_http(server, args.port)
    else:
        # The SDK reads stdin in a thread that an interrupt would wait for.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        anyio.run(_serve_stdio, server)
    return 0


class _Service:
    def __init__(self, args: argparse.Namespace) -> None:
        from mcp import types

        self._args = args
        self._factory = Factory(args.target, fresh=True)
        self._meta = stored_meta(args, Recipe(args.target))
        self._options: RunOptions = {
            "llm": options.llm_of(args),
            "limits": options.limits_of(args),
            "journal": options.journal_of(args) or None,
            "on_question": lambda question: None,  # Nobody is at this terminal, so the run pauses.
        }
        target = self._factory()
        about = target_of(target).describe()
        self.tool = types.Tool(
            name=wire_name(args.name or about["name"] or about["kind"]),
            description=args.description or _description(target, about),
            input_schema=_SCHEMA,
        )

    async def list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        from mcp import types

        return types.ListToolsResult(tools=[self.tool])

    async def call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        task, name = (params.arguments or {}).get("task"), self.tool.name
        if params.name != name:
            return _reply(f'There is no tool "{params.name}".{suggest(params.name, [name])}', failed=True)
        if not isinstance(task, str) or not task.strip():
            return _reply('Give "task": a text that says what to do.', failed=True)
        try:
            result = await self._run(task, context.session.report_progress)
        except Exception as error:
            complain(error, self._args)
            so_far = error.result if isinstance(error, RunError) else None
            where = f" (run {so_far.run_id})" if so_far and self._options["journal"] else ""
            text = f"{name} failed{where}: {describe(error)}"
            return _reply(scrubber_of(so_far)(text) if so_far else blank_keys(text), failed=True)
        text = (result.answer or "It finished, with no answer.") if result.ok else self._stopped(result)
        return _reply(scrubber_of(result)(text), failed=not result.ok)

    async def _run(self, task: str, report: Report) -> RunResult:
        async with reporting_progress(report) as listener:
            options: RunOptions = {**self._options, "on_event": listener}
            return await start(await self._factory.build(), task, options, meta=self._meta)

    def _stopped(self, result: RunResult) -> str:
        lines = [f"{self.tool.name} stopped before it finished ({result.stop.value})."]
        lines += [f"It waits for a person: {question.text}" for question in result.pending]
        lines += [f"It {wait}." for wait in result.waits]
        if result.answer and not (result.pending or result.waits):
            lines.append(f"Its last message: {result.answer}")
        if self._options["journal"]:
            lines.append(f"A person can go on with it: {command_for(self._args, 'resume', result.run_id)}")
        return "\n".join(lines)


def _description(target: Any, about: dict[str, Any]) -> str:
    names = ", ".join(role["name"] for role in about["roles"])
    who = target._setting if about["kind"] == "role" else f"the {about['kind']} {about['name']} ({names})"
    purposes = (getattr(target, name, "") for name in ("goal", "desc", "description"))
    return ". ".join(
        [f"Give a task to {who}", *(text for text in purposes if text and isinstance(text, str))]
    )


def _reply(text: str, *, failed: bool = False) -> types.CallToolResult:
    from mcp import types

    sendable = text.encode(errors="replace").decode()
    return types.CallToolResult(content=[types.TextContent(type="text", text=sendable)], is_error=failed)


async def _serve_stdio(server: Server[Any]) -> None:
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (incoming, outgoing):
        # The SDK diverts the descriptor only, and what Python has buffered would reach the wire at exit.
        with redirect_stdout(sys.stderr):
            await server.run(incoming, outgoing, server.create_initialization_options())


def _serve_http(server: Server[Any], port: int) -> None:
    import uvicorn

    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from None
    # With this host, the SDK refuses requests that a web page on another origin could send.
    config = uvicorn.Config(
        server.streamable_http_app(host=_HOST), log_level="warning", timeout_graceful_shutdown=3
    )
    say(f"Serving MCP at http://{_HOST}:{listener.getsockname()[1]}/mcp")
    with listener, suppress(KeyboardInterrupt), redirect_stdout(sys.stderr):
        uvicorn.Server(config).run([listener])
