"""`toolcrib worker`: the workspace in service as for a server, with Temporal in place of HTTP."""

import asyncio
import logging
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from toolcrib.core.errors import ToolcribError
from toolcrib.runners.in_process import InProcessRunner
from toolcrib.runners.session_locks import SessionLocks
from toolcrib.server import housekeeping
from toolcrib.server.limits import allow_many_files
from toolcrib.server.reloading import Workspaces
from toolcrib.workspace import Workspace, tracing
from toolcrib.workspace.cluster import settings_of

if TYPE_CHECKING:
    from toolcrib.runners.cluster.runner import ClusterRunner
    from toolcrib.runners.cluster.workflow import Ticket

_log = logging.getLogger("toolcrib")


def work_until_stopped(path: Path, profile: str | None, max_runs: int, grace: float, ready: Callable[[], None]) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await work(path, lambda: Workspace.open(path, profile=profile), stop, max_runs, grace, ready)

    allow_many_files()
    asyncio.run(main())


async def work(
    path: Path,
    open_workspace: Callable[[], Workspace],
    stop: asyncio.Event,
    max_runs: int,
    grace: float,
    ready: Callable[[], None],
) -> None:
    """Drive the cluster's runs until `stop` is set. A run keeps the manifest that it was taken up with."""
    drivers: WeakKeyDictionary[Workspace, InProcessRunner] = WeakKeyDictionary()
    locks = SessionLocks(None)

    def opened() -> Workspace:
        settings_of((crib := open_workspace()).manifest, "A worker")
        drivers[crib] = InProcessRunner(engine := _node(crib).engine, locks)
        tracing.trace_runs(engine)
        return crib

    workspaces = Workspaces(path / "toolcrib.yaml" if path.is_dir() else path, opened)
    await workspaces.load()
    from toolcrib.runners.cluster.turns import take_turn
    from toolcrib.runners.cluster.worker import Worker

    async def advance(ticket: "Ticket", attempt: int) -> None:
        with workspaces.using() as crib:
            await take_turn(_node(crib), drivers[crib], ticket, attempt)

    chores = [
        asyncio.create_task(chore)
        for chore in (workspaces.watch(), housekeeping.expire_history(workspaces), _remind(workspaces))
    ]
    try:
        # Held throughout, since the connection to Temporal is the first workspace's.
        with workspaces.using() as first:
            ready()
            await Worker(advance, max_runs).run(_node(first).temporal, stop, lambda: workspaces.finish_writes(grace))
    finally:
        for chore in chores:
            chore.cancel()
        await asyncio.gather(*chores, return_exceptions=True)
        await workspaces.aclose()


async def _remind(workspaces: Workspaces) -> None:
    from toolcrib.runners.cluster.worker import remind

    while True:
        with workspaces.using() as crib:
            seconds = settings_of(crib.manifest, "A worker").takeover_seconds
            try:
                await remind(_node(crib), seconds)
            except ToolcribError as error:
                _log.warning("%s", error)
        await asyncio.sleep(seconds / 3)


def _node(crib: Workspace) -> "ClusterRunner":
    assert crib.cluster
    return crib.cluster
