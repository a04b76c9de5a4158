"""A server whose `add` is slow, so that a `checkout` sent at the same time overtakes it."""

import sys

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server, basket = MCPServer("basket"), []


@server.tool(annotations=ToolAnnotations(read_only_hint=False) if "marked" in sys.argv else None)
async def add(item: str) -> str:
    await anyio.sleep(0.3)
    basket.append(item)
    return "Added."


@server.tool()
async def checkout() -> str:
    return f"Bought {basket}."


server.run()
