"""Calling an MCP server: a dead connection is replaced before a call, and never during one."""

import asyncio
from pathlib import Path

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from toolcrib.core.errors import OutcomeUnknown, ToolError, Unavailable
from toolcrib.core.tools import CallContext
from toolcrib.core.values import JsonObject
from toolcrib.kinds.mcp.config import McpConfig
from toolcrib.kinds.mcp.connection import Connection

_PROBE_SECONDS = 5
# The SDK also gives these codes to a gateway's 502 and to a reply that it cannot read.
_UNCLEAR = (
    types.INTERNAL_ERROR,
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
)


class Server:
    def __init__(self, config: McpConfig, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._current: Connection | None = None
        self._unfinished: list[Connection] = []
        self._lock = asyncio.Lock()

    async def connect(self, probe_seconds: float = _PROBE_SECONDS) -> Connection:
        """A connection that works now. Raises Unavailable."""
        async with self._lock:
            old = self._current
            # A server that is busy with another call may not answer, and must not be stopped for that.
            if old and old.alive and (old.calls or await old.answers(probe_seconds)):
                return old
            if old:
                old.close()
            self._current = new = Connection(self._config, self._folder)
            self._unfinished = [*(other for other in self._unfinished if not other.task.done()), new]
            try:
                await new.ready()
            except BaseException:
                new.close()
                raise
            return new

    async def call(self, name: str, arguments: JsonObject, context: CallContext) -> types.CallToolResult:
        timeout = context.timeout
        try:
            # Ends before the pipeline's limit, which would make a call that never left count as unknown.
            async with asyncio.timeout(timeout * 0.9):
                connection = await self.connect(min(_PROBE_SECONDS, timeout / 2))
        except (Unavailable, TimeoutError) as error:
            raise ToolError(f"Nothing was sent: {str(error) or 'its MCP server did not answer in time.'}") from None
        connection.calls += 1
        try:
            await context.confirm()
            reply = await connection.client.session.call_tool(name, arguments, allow_input_required=True)
        except SessionNotFoundError:
            raise ToolError("The MCP server has ended the session and did not take the call. Try again.") from None
        except ConnectionClosedError:
            raise OutcomeUnknown("The connection to the MCP server was lost during the call.") from None
        except MCPError as error:
            failure = OutcomeUnknown if error.code in _UNCLEAR else ToolError
            raise failure(f"The MCP server reported error {error.code}: {error.message}") from None
        except ValidationError:
            raise OutcomeUnknown("The MCP server's reply is not a tool result.") from None
        finally:
            connection.calls -= 1
        if not isinstance(reply, types.CallToolResult):
            raise ToolError("The MCP server asks for input during the call, which Toolcrib cannot give it.")
        return reply

    async def aclose(self) -> None:
        for connection in self._unfinished:
            connection.close()
        if self._unfinished:
            # Unlike gather, a cancelled wait leaves the tasks to stop their processes.
            await asyncio.wait([connection.task for connection in self._unfinished])
