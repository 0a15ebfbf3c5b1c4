"""The part of the Service that only reads: agents, tools, runs, files and events, as a caller may see them."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, BinaryIO

from toolcrib.core.documents import Pending, Run, RunSummary, ToolInfo
from toolcrib.core.errors import Conflict, NotFound, ToolError
from toolcrib.core.events import Event
from toolcrib.core.folders import folder_of
from toolcrib.core.threads import in_thread
from toolcrib.engine.recorder import Listener
from toolcrib.kinds.files import find_file, open_file, people_with
from toolcrib.manifest import AgentEntry
from toolcrib.server import housekeeping, naming
from toolcrib.server.access import Caller, no_run
from toolcrib.server.errors import Interrupted, Unauthorized
from toolcrib.server.following import Numbered, follow
from toolcrib.server.hosting import Hosting
from toolcrib.server.jobs import Job


class Reading(Hosting):
    def agents(self, caller: Caller) -> list[AgentEntry]:
        """The enabled agents that the caller knows of."""
        entries = (entry for entry in self.workspace.manifest.agents.values() if entry.config.enabled)
        return [entry for entry in entries if caller.role != "user" or caller.may_run(entry.config.name)]

    async def tools(self, caller: Caller, search: str = "") -> list[tuple[ToolInfo, str]]:
        """The tools that the caller knows of, each with a name that is legal for every model."""
        with self.using() as crib:
            return await naming.offered(crib, caller, search)

    async def get_run(self, caller: Caller, run_id: str) -> Run:
        await self.top_run(caller, run_id)
        with self.using() as crib:
            return caller.shown_run(await crib.get_run(run_id))

    async def runs(self, caller: Caller, *, owner: str | None = None, **filters: Any) -> list[RunSummary]:
        """Takes the filters of `Workspace.runs`."""
        if before := filters.get("before"):
            await self.top_run(caller, before)
        with self.using() as crib:
            return await crib.runs(owner=caller.owner or owner, **filters)

    async def pending(self, caller: Caller) -> list[Pending]:
        caller.require("admin", "approver")
        with self.using() as crib:
            return await crib.pending()

    async def open_file(self, caller: Caller, name: str, run_id: str = "") -> BinaryIO:
        """A file by the name that the caller's own tools know it by, or else those of the run `run_id`."""
        top = await self.top_run(caller, run_id) if run_id else None
        with self.using() as crib, suppress(ToolError, OSError):
            files = crib.manifest.path.parent / "files"
            person = caller.person or (top and (await crib.events(top.id))[0].data.get("person")) or ""
            with suppress(ToolError):
                return open_file(folder_of(files, person), name)
            if not caller.owner and not top:
                return await in_thread(lambda: _of_one_person(files, name))
            # A Python tool may have put it in `files/` itself.
            owner = top.owner if top else caller.owner
            if person and await crib.owner_of_file(find_file(files, name)) == owner:
                return open_file(files, name)
        raise NotFound(f'There is no file "{name}" in the files folder.')

    async def outcome(self, caller: Caller, run_id: str) -> Run:
        """The run once it has ended or waits, whichever process drives it."""
        async with aclosing(self.follow(caller, run_id)) as events:
            async for _ in events:
                pass
        return await self.get_run(caller, run_id)

    async def follow(
        self, caller: Caller, run_id: str, after: int = 0, job: Job[Any] | None = None, *, whole_text: bool = False
    ) -> AsyncGenerator[Numbered | None]:
        """A team's events past position `after`, until its run ends or waits. None stands for a spell of silence.

        Raises Stopping when the server stops, Unauthorized when the caller's key is revoked, Interrupted when nothing
        drives the run, and whatever breaks `job` off. With `whole_text`, live text stops for good once a piece of it
        may have been missed.
        """
        top = await self.top_run(caller, run_id)

        async def stored(skip: int) -> list[Event]:
            with self.using() as crib:
                return await crib.events(top.id, skip=skip)

        async def from_workers(tell: Listener) -> None:
            with self.using() as crib:
                if crib.cluster:
                    await crib.cluster.follow(top.id, tell)

        checked, elsewhere = time.monotonic(), from_workers if self.in_cluster and top.status == "running" else None
        events = follow(self.jobs, top.id, stored, after, self.limits.keep_alive_seconds, job, whole_text, elsewhere)
        async with aclosing(events) as items:
            async for item in items:
                if item is None and await housekeeping.is_interrupted(self._workspaces, self.jobs, top):
                    raise Interrupted(f"Run {top.id} was interrupted. POST /v1/runs/{top.id}/resume goes on with it.")
                if caller.key_id and time.monotonic() - checked > 1:
                    checked = time.monotonic()
                    if await self.keys.current(caller.key_id) is None:
                        raise Unauthorized("The key has been revoked.")
                yield item and (item[0], caller.shown_event(item[1]))

    async def top_run(self, caller: Caller, run_id: str) -> RunSummary:
        """The top-level run of a team. Raises NotFound unless the caller may see it."""
        with self.using() as crib:
            try:
                top = await crib.summary(run_id)
            except NotFound:
                raise no_run(run_id) from None
        caller.require_run(top, run_id)
        return top


def _of_one_person(files: Path, name: str) -> BinaryIO:
    found = people_with(files, name)
    if len(found) > 1:
        raise Conflict(f'{len(found)} people have a file "{name}". Add ?run= and the id of the run that made it.')
    return open_file(found[0] if found else files, name)
