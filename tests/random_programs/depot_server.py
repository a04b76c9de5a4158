"""An MCP server over stdio, without the SDK so that it starts fast. Each result names the connection.

With the argument "dying", it exits in the middle of about one call in four.
"""

import json
import os
import sys

CONNECTION = os.urandom(4).hex()
STOCK = {
    "name": "stock",
    "description": "Put something in the depot's memory.",
    "inputSchema": {"type": "object", "properties": {"token": {"type": "string"}}},
    "annotations": {"readOnlyHint": False},
}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "depot", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [STOCK]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    token = params["arguments"]["token"]
    if "dying" in sys.argv and token[0] in "0123":
        sys.exit(1)
    return {"result": {"content": [{"type": "text", "text": f"stock {token} on connection {CONNECTION}"}]}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
