"""What the server sees to unasked: runs whose process has died, and approvals and history that have grown too old."""

import asyncio
import logging

from toolcrib.core.documents import Run, RunSummary
from toolcrib.core.errors import ToolcribError
from toolcrib.core.events import Listener
from toolcrib.server.jobs import Jobs
from toolcrib.server.reloading import Workspaces

_EXPIRY_SECONDS = 3600
_APPROVAL_SECONDS = 30
_log = logging.getLogger("toolcrib")


async def expire_history(workspaces: Workspaces) -> None:
    while True:
        try:
            with workspaces.using() as crib:
                await crib.expire_history()
                await crib.notes.remove_expired()
        except (ToolcribError, OSError) as error:
            _log.error("Old history could not be deleted: %s", error)
        await asyncio.sleep(_EXPIRY_SECONDS)


async def expire_approvals(workspaces: Workspaces) -> None:
    """So that whoever waits for the run's end hears of it, though nobody looks at what is pending."""
    while True:
        await asyncio.sleep(_APPROVAL_SECONDS)
        try:
            with workspaces.using() as crib:
                await crib.expire_approvals()
        except ToolcribError as error:
            _log.error("Expired approvals could not be closed: %s", error)


async def take_up(workspaces: Workspaces, jobs: Jobs, run_id: str) -> None:
    async def work(tell: Listener) -> Run:
        with workspaces.using() as crib:
            return await crib.resume(run_id, on_event=tell)

    try:
        await jobs.start(run_id, work)
        _log.info("Resumed run %s.", run_id)
    except ToolcribError as error:
        _log.warning("Run %s cannot be resumed: %s", run_id, error)


async def is_interrupted(workspaces: Workspaces, jobs: Jobs, top: RunSummary) -> bool:
    """Whether the run is unfinished, and no live process drives it or a run that it is queued behind."""
    if jobs.drives(top.id) or workspaces.current.cluster:
        return False
    with workspaces.using() as crib:
        unfinished = [run.id for run in await crib.runs(session=top.session_id, status="running", limit=-1)]
        found = top.id in unfinished and any(run.id == top.id for run in await crib.interrupted())
    return found and not any(map(jobs.drives, unfinished))
