"""The `mcp` kind: the tools of an MCP server, over stdio or streamable HTTP."""

from importlib import import_module

from toolcrib.core.errors import SettingError, suggest
from toolcrib.core.results import Result
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import CallContext, Kind, Setup, Tool
from toolcrib.core.values import JsonObject
from toolcrib.kinds.mcp.config import McpConfig


async def build(config: McpConfig, setup: Setup) -> list[Tool]:
    # The SDK takes about a second to import, which other runs should not have to wait for.
    await in_thread(lambda: import_module("mcp"))
    from toolcrib.kinds.mcp.content import to_result
    from toolcrib.kinds.mcp.server import Server

    def tool(name: str, description: str, schema: JsonObject) -> Tool:
        async def run(arguments: JsonObject, context: CallContext) -> Result:
            reply = await server.call(name, arguments, context)
            return await in_thread(lambda: to_result(reply, name, setup.files_of(context), context))

        # The server's `readOnlyHint` and `idempotentHint` are its own claims, so the defaults stand.
        return Tool(config.name, name, f"{config.description} {description}".strip(), {"properties": {}} | schema, run)

    server = Server(config, setup.root)
    try:
        offered = {found.name: found for found in (await server.connect()).tools}
        for index, name in enumerate(config.actions or ()):
            if name not in offered:
                raise SettingError(f'the server has no tool "{name}"{suggest(name, offered)}', "actions", index)
    except BaseException:
        await server.aclose()
        raise
    setup.cleanup.push_async_callback(server.aclose)
    chosen = [found for name, found in offered.items() if config.actions is None or name in config.actions]
    return [tool(found.name, (found.description or found.title or "").strip(), found.input_schema) for found in chosen]


KIND = Kind(McpConfig, build)
