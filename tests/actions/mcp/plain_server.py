"""An MCP server of the 2025-06-18 protocol, written without the SDK so that it starts at once."""

import json
import os
import signal
import subprocess
import sys
import time

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = {
    "echo": {"inputSchema": TEXT, "description": "Say it back.", "annotations": {"readOnlyHint": True}},
    "set.mode": {"annotations": {"idempotentHint": True}},
    "odd": {"inputSchema": {"type": "object", "properties": {"a": {"enum": 3}}}},
    **{name: {} for name in ("pid", "die", "hang", "fail", "refuse", "media", "structured", "leak", "child")},
}
if "shop" in sys.argv:  # A recording in ../released lists these tools, so they cannot change.
    TOOLS = {"add": {}, "checkout": {}, "die": {}, "reply": {}}
BASKET = []
KEY = os.environ.get("API_KEY", "unset")


def text(words, **more):
    return {"content": [{"type": "text", "text": str(words)}], **more}


def called(name, args):
    match name:
        case "add":
            BASKET.append(args["item"])
            return text("Added.")
        case "checkout":
            return text(f"Bought {BASKET}.", isError=bool(args.get("strict") and not BASKET))
        case "reply":
            return args
        case "die":
            print(f"out of memory with {KEY}", file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN if args.get("stubborn") else signal.SIG_DFL)
            open("hanging", "w").close()
            time.sleep(args.get("seconds", 600))
        case "child":
            return text(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
        case "fail":
            return text(f"The key {KEY} has expired.", isError=True)
        case "refuse":
            raise ValueError(f"Not with {KEY}")
        case "leak":
            return text([KEY, os.environ.get("FOLDER"), os.environ.get("OPENAI_API_KEY")])
        case "structured":
            return {"content": [], "structuredContent": {"city": "北京"}}
        case "media":
            return {
                "content": [
                    {"type": "audio", "data": "AAAAAAAA", "mimeType": "audio/wav"},
                    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
                    {"type": "resource", "resource": {"uri": "file:///b.bin", "blob": "AAAA"}},
                    {"type": "resource_link", "uri": "file:///c.txt", "name": "c"},
                ]
            }
    return text(os.getpid() if name == "pid" else args.get("text", ""))


def answer(method, params):
    match method:
        case "initialize":
            info = {"name": "plain", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        case "tools/list":
            start = int(params.get("cursor") or 0)
            tools = [{"name": name, "inputSchema": {"type": "object"}} | more for name, more in TOOLS.items()]
            following = {"nextCursor": str(start + 5)} if start + 5 < len(tools) else {}
            return {"tools": tools[start : start + 5], **following}
        case "tools/call":
            return called(params["name"], params.get("arguments") or {})
    raise ValueError("Method not found")


if __name__ == "__main__":
    with open("pids", "a") as pids:
        print(os.getpid(), file=pids)
    print("A banner that does not belong on stdout", flush=True)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:
            try:
                reply = {"result": answer(request["method"], request.get("params") or {})}
            except ValueError as error:
                reply = {"error": {"code": -32601, "message": str(error)}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
