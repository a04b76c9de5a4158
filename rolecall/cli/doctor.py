"""`rolecall doctor`: the settings in force, and what the configured server can do."""

from __future__ import annotations

import argparse
import json
from typing import Any

import anyio

from rolecall.cli.options import BASE_URL_HELP, MODEL_HELP
from rolecall.errors import ModelError, ModelSlip, RolecallError, ToolsRejected
from rolecall.llm.client.base import Client
from rolecall.llm.client.inspection import json_mode_of, server_of
from rolecall.llm.client.values import read_arguments
from rolecall.llm.providers import model_named
from rolecall.model_types import ModelRequest, ModelResponse
from rolecall.settings import chosen_settings
from rolecall.text import printable

# A status and its detail. "limited" means that the server lacks the feature, and rolecall works around it.
CheckResult = tuple[str, str]
_SUM_QUESTION = "What is 1234 plus 4321?"
_SUM = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
_TERMS = {"type": "object", "properties": {n: {"type": "integer"} for n in "ab"}, "required": ["a", "b"]}
_ADD = {
    "type": "function",
    "function": {"name": "add", "description": "Add two integers.", "parameters": _TERMS},
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show the model settings in force, and try the server with four short requests."
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--base-url", help=BASE_URL_HELP)
    parser.add_argument("--timeout", type=float, default=60, help="seconds to wait for a reply (default: 60)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(args: argparse.Namespace) -> int:
    """0 if rolecall can use the server, 1 if a check failed, 2 if the settings are incomplete."""
    settings = chosen_settings(args.model, args.base_url)
    # A malformed URL may be a key in the wrong place.
    address = settings.address if settings.address.startswith("http") else "(not a URL)"
    values = {
        "model": settings.model and settings.full_name,
        "base_url": address,
        "api_key": settings.masked_key,
    }
    shown = {name: {"value": value, "source": settings.sources[name]} for name, value in values.items()}
    checks: dict[str, dict[str, str]] = {}

    def show(name: str, *columns: str) -> None:
        if not args.json:
            print(printable(" ".join((name.ljust(10), *columns))), flush=True)

    def note(name: str, status: str, detail: str) -> None:
        checks[name] = {"status": status, "detail": detail}
        show(name, status.ljust(7), detail)

    for name, value in values.items():
        show(name, f"{value} ({settings.sources[name]})" if value else "not set")
    try:
        settings.check()
        llm = model_named(args.model, base_url=args.base_url, timeout=args.timeout, max_retries=1)
        anyio.run(_examine, llm, note)
    except RolecallError as error:
        note("settings", "failed", str(error))
    ok = all(check["status"] != "failed" for check in checks.values())
    if args.json:
        print(json.dumps({"version": 1, "ok": ok, "settings": shown, "checks": checks}, indent=2))
    return 0 if ok else 2 if "settings" in checks else 1


async def _examine(llm: Client, note: Any) -> None:
    for name, check in _CHECKS.items():
        try:
            status, detail = await check(llm)
        except ModelError as error:
            status, detail = "failed", str(error)
        note(name, status, detail)
        if (name, status) == ("reachable", "failed"):
            return


async def _ask(llm: Client, prompt: str, on_text: Any = None, **fields: Any) -> ModelResponse:
    request = ModelRequest([{"role": "user", "content": prompt}], max_tokens=1024, **fields)
    return await llm.complete(request, on_text)


async def _reachable(llm: Client) -> CheckResult:
    reply = await _ask(llm, "Reply with the one word: ready")
    price = "price unknown" if reply.cost is None else f"${reply.cost:.6f}"
    counted = "no token counts" if reply.input_tokens is None else f"{reply.input_tokens} tokens in"
    return "ok", f"the model answered{_route(llm, reply)} ({counted}, {price})"


def _route(llm: Client, reply: ModelResponse) -> str:
    """Words for a client that had to leave the API that it started on."""
    has_moved = reply.provider != server_of(llm).settings.provider
    return f" through {reply.provider}, as the server asked" if has_moved else ""


async def _tools(llm: Client) -> CheckResult:
    try:
        reply = await _ask(llm, _SUM_QUESTION, tools=[_ADD])
    except ToolsRejected:
        return "limited", "the server rejects tools, so roles will call them in the text protocol"
    except ModelSlip:
        return "limited", "the server takes tools, but the model wrote a malformed call"
    if any(call.name == "add" for call in reply.tool_calls):
        return "ok", f"the model made a native tool call{_route(llm, reply)}"
    return "limited", 'the model made no call; if roles ignore their tools, use ReAct(protocol="text")'


async def _streaming(llm: Client) -> CheckResult:
    pieces: list[str] = []
    await _ask(llm, "Count from 1 to 10, on one line.", pieces.append)
    if len(pieces) > 1:
        return "ok", f"the reply came in {len(pieces)} pieces"
    return "limited", "the reply came in one piece"


async def _json_mode(llm: Client) -> CheckResult:
    reply = await _ask(
        llm, f"What is 2 plus 3? Reply in JSON that fits {json.dumps(_SUM)}", output_schema=_SUM
    )
    mode = json_mode_of(llm, ModelRequest([], output_schema=_SUM))
    if type((read_arguments(reply.content) or {}).get("sum")) is not int:
        return "limited", "the reply was not the JSON asked for; typed outputs may need a second try"
    if mode == "json_schema":
        return "ok", "the server takes a JSON schema"
    return (
        "limited",
        f"the server has {'only json_object' if mode else 'no JSON'} mode; the schema goes in the prompt",
    )


_CHECKS = {"reachable": _reachable, "tools": _tools, "streaming": _streaming, "json_mode": _json_mode}
