"""`rolecall doctor`: the settings in force, and what the configured server can do."""

from __future__ import annotations

import argparse
import json
from typing import Any

import anyio

from rolecall.errors import ModelError, ModelSlip, RolecallError, ToolsRejected
from rolecall.llm.openai_chat import OpenAIChat
from rolecall.llm.openai_chat.decode import read_arguments
from rolecall.llm.openai_chat.inspection import json_mode_of
from rolecall.model_types import ModelRequest, ModelResponse
from rolecall.settings import load_settings
from rolecall.text import printable

# A status and its detail. "limited" means that the server lacks the feature, and rolecall works around it.
CheckResult = tuple[str, str]
_SUM = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
_TERMS = {"type": "object", "properties": {n: {"type": "integer"} for n in "ab"}, "required": ["a", "b"]}
_ADD = {
    "type": "function",
    "function": {"name": "add", "description": "Add two integers.", "parameters": _TERMS},
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show the model settings in force, and try the server with four short requests."
    parser.add_argument("--model", help="in place of OPENAI_MODEL")
    parser.add_argument("--base-url", help="in place of OPENAI_BASE_URL")
    parser.add_argument("--timeout", type=float, default=60, help="seconds to wait for a reply (default: 60)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(args: argparse.Namespace) -> int:
    """0 if rolecall can use the server, 1 if a check failed, 2 if the settings are incomplete."""
    settings = load_settings(args.model, args.base_url)
    # A malformed URL may be a key in the wrong place.
    address = settings.address if settings.address.startswith("http") else "(not a URL)"
    values = {"model": settings.model, "base_url": address, "api_key": settings.masked_key}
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
        llm = OpenAIChat(args.model, base_url=args.base_url, timeout=args.timeout, max_retries=1)
        anyio.run(_examine, llm, note)
    except RolecallError as error:
        note("settings", "failed", str(error))
    ok = all(check["status"] != "failed" for check in checks.values())
    if args.json:
        print(json.dumps({"version": 1, "ok": ok, "settings": shown, "checks": checks}, indent=2))
    return 0 if ok else 2 if "settings" in checks else 1


async def _examine(llm: OpenAIChat, note: Any) -> None:
    for name, check in _CHECKS.items():
        try:
            status, detail = await check(llm)
        except ModelError as error:
            status, detail = "failed", str(error)
        note(name, status, detail)
        if (name, status) == ("reachable", "failed"):
            return


async def _ask(llm: OpenAIChat, prompt: str, on_text: Any = None, **fields: Any) -> ModelResponse:
    request = ModelRequest([{"role": "user", "content": prompt}], max_tokens=1024, **fields)
    return await llm.complete(request, on_text)


async def _reachable(llm: OpenAIChat) -> CheckResult:
    reply = await _ask(llm, "Reply with the one word: ready")
    price = "price unknown" if reply.cost is None else f"${reply.cost:.6f}"
    counted = "no token counts" if reply.input_tokens is None else f"{reply.input_tokens} tokens in"
    return "ok", f"the model answered ({counted}, {price})"


async def _tools(llm: OpenAIChat) -> CheckResult:
    try:
        reply = await _ask(llm, "What is 1234 plus 4321?", tools=[_ADD])
    except ToolsRejected:
        return "limited", "the server rejects tools, so roles will call them in the text protocol"
    except ModelSlip:
        return "limited", "the server takes tools, but the model wrote a malformed call"
    if any(call.name == "add" for call in reply.tool_calls):
        return "ok", "the model made a native tool call"
    return "limited", 'the model made no call; if roles ignore their tools, use ReAct(protocol="text")'


async def _streaming(llm: OpenAIChat) -> CheckResult:
    pieces: list[str] = []
    await _ask(llm, "Count from 1 to 10, on one line.", pieces.append)
    if len(pieces) > 1:
        return "ok", f"the reply came in {len(pieces)} pieces"
    return "limited", "the reply came in one piece"


async def _json_mode(llm: OpenAIChat) -> CheckResult:
    reply = await _ask(
        llm, f"What is 2 plus 3? Reply in JSON that fits {json.dumps(_SUM)}", output_schema=_SUM
    )
    mode = json_mode_of(llm, _SUM)
    if type((read_arguments(reply.content) or {}).get("sum")) is not int:
        return "limited", "the reply was not the JSON asked for; typed outputs may need a second try"
    if mode == "json_schema":
        return "ok", "the server takes a JSON schema"
    return (
        "limited",
        f"the server has {'only json_object' if mode else 'no JSON'} mode; the schema goes in the prompt",
    )


_CHECKS = {"reachable": _reachable, "tools": _tools, "streaming": _streaming, "json_mode": _json_mode}
