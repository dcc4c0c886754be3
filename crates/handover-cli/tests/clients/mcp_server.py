"""An MCP server written with the official package. With a port, it serves HTTP."""

import asyncio
import base64
import os
import sys
from typing import Any

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

server = MCPServer("shop")


@server.tool()
def version(context: Context) -> str:
    return str(context.protocol_version)


@server.tool()
def orders() -> list[dict[str, int]]:
    return [{"id": 1}, {"id": 2}]


@server.tool()
def photo() -> Image:
    return Image(data=base64.b64decode(PIXEL), format="png")


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
async def sleep() -> str:
    await asyncio.sleep(60)
    return "woke"


@server.tool()
async def unlock(context: Context) -> str:
    server.add_tool(lambda: "open", name="unlocked")
    await context.notify_tools_changed()
    await context.session.send_tool_list_changed()
    return "done"


async def refuse_initialize(ctx: Any, call_next: Any) -> Any:
    """Leaves the server only the version of MCP that has no handshake."""
    if ctx.method == "initialize":
        raise RuntimeError("there is no such method")
    return await call_next(ctx)


if os.environ.get("NEWEST_ONLY") == "true":
    server.middleware.append(refuse_initialize)

if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
