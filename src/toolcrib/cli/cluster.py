"""Commands for many machines: worker, move-journal."""

from typing import Annotated

import typer

from toolcrib.cli.options import AsJson, File, Profile, defaults, manifest_path
from toolcrib.server.limits import Limits


def worker(
    max_runs: Annotated[int, typer.Option(min=1, help="Runs at once.")] = 200,
    grace: Annotated[
        float, typer.Option(min=0, help="Seconds that running writes get to finish when it stops.")
    ] = Limits().grace_seconds,
    file: File = None,
    profile: Profile = None,
) -> None:
    """Drive the runs of a cluster, and reload when the manifest or .env changes."""
    from toolcrib.cli.terminal import Terminal
    from toolcrib.server.logs import log_as_json
    from toolcrib.server.worker import work_until_stopped

    terminal = Terminal()
    log_as_json(requests=False)
    ready = f"Working, on up to {max_runs:,} runs at once."
    work_until_stopped(manifest_path(file), profile or defaults.profile, max_runs, grace, lambda: terminal.say(ready))


def move_journal(file: File = None, profile: Profile = None, as_json: AsJson = False) -> None:
    """Copy the SQLite journal, with its keys and refresh tokens, into the cluster's empty PostgreSQL database."""
    import asyncio

    from toolcrib.cli.terminal import Terminal
    from toolcrib.workspace import Workspace, cluster

    terminal = Terminal(as_json)
    manifest = Workspace.open(manifest_path(file), profile=profile or defaults.profile).manifest
    source, rows = asyncio.run(cluster.move_journal(manifest))
    if as_json:
        terminal.document({"source": str(source), "rows": rows})
        return
    counts = ", ".join(f"{table} {rows[table]:,}" for table in ("runs", "events", "keys"))
    terminal.say(f"Moved and verified: {counts}.")
    terminal.note(f"{source} is kept, and its runs can only be read. Put the files folder on the cluster's volume.")
