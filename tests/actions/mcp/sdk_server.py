"""A server made with the SDK: `sdk_server.py [http|sse PORT]`. Over HTTP it wants a key."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import PlainTextResponse

server = MCPServer("sdk", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@server.tool()
def cities() -> list[dict[str, str]]:
    return [{"name": "北京"}, {"name": "Oslo"}]


@server.tool()
def die() -> str:
    os._exit(3)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(server.run())
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()

    async def guarded(scope, receive, send):
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        is_welcome = scope["type"] != "http" or given == b"Bearer right-key-1234"
        await (app if is_welcome else PlainTextResponse(b"Bad key " + given, 401))(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])
