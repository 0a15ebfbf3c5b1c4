"""An MCP server on the official SDK, as a program: `mcp_server.py [PORT] [--legacy]`. It works in its folder."""

import os
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server.mcpserver import Image, MCPServer


class Paged(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        start = int(params.cursor) if params and params.cursor else 0
        return types.ListToolsResult(
            tools=tools[start : start + 3], next_cursor=str(start + 3) if tools[start + 3 :] else None
        )


server = Paged("sample", log_level="ERROR")


def note(text):
    with Path("ledger.txt").open("a") as ledger:
        print(text, file=ledger)


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


@server.tool(annotations=types.ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    """Empty the cache."""
    return "Emptied."


@server.tool(name="notes.echo", structured_output=False)
def echo(text: str):
    print(f"echoing {text}", file=sys.stderr, flush=True)
    return text


@server.tool()
def refuse() -> types.CallToolResult:
    return types.CallToolResult(is_error=True, content=[types.TextContent(text="No such customer.")])


@server.tool(structured_output=False)
def picture():
    blob = types.BlobResourceContents(uri="file:///../../report.pdf", blob="JVBERg==", mime_type="application/pdf")
    return ["A chart.", Image(data=b"\x89PNG", format="png"), types.EmbeddedResource(resource=blob)]


@server.tool()
def about() -> dict[str, object]:
    return {"pid": os.getpid(), "environment": dict(os.environ)}


@server.tool()
def crash() -> str:
    note("crash")
    os._exit(1)


@server.tool()
async def slow(seconds: float) -> str:
    await anyio.sleep(seconds)
    return "rested"


def guarded(app):
    async def check(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        refused = scope["type"] == "http" and headers.get(b"authorization") != b"Bearer letmein-1234"
        # A server from before 2026 does not know the probe, so the client falls back to a session.
        unknown = "--legacy" in sys.argv and headers.get(b"mcp-method") == b"server/discover"
        if not (refused or unknown):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401 if refused else 400, "headers": []})
        await send({"type": "http.response.body"})

    return check


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        uvicorn.run(guarded(server.streamable_http_app()), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
    else:
        server.run()
