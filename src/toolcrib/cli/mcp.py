"""The command that serves MCP over standard input and output."""

from toolcrib.cli.options import File, Profile


def mcp(file: File = None, profile: Profile = None) -> None:
    """Serve the tools and agents to an MCP client, over standard input and output."""
    from toolcrib.cli.context import open_context
    from toolcrib.server.protocols.mcp.stdio import serve_stdio

    with open_context(file, profile) as now:
        # The sitting has kept the real standard output for itself, and what tools print goes to standard error.
        descriptor = now.terminal.out.file.fileno()
        with open(descriptor, "w", encoding="utf-8", errors="replace", newline="\n", closefd=False) as wire:
            now.wait(serve_stdio(now.crib, wire))
