"""The part of the Service that starts and stops, and keeps a workspace in service meanwhile."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

from toolcrib.core.events import Event
from toolcrib.core.model import Model
from toolcrib.core.values import JsonObject
from toolcrib.engine.recorder import Listener
from toolcrib.server import housekeeping
from toolcrib.server.jobs import Jobs
from toolcrib.server.keys import Keys
from toolcrib.server.limits import Limits
from toolcrib.server.reloading import Workspaces
from toolcrib.workspace import Workspace
from toolcrib.workspace.keys import Keyring


class Hosting:
    keys: Keys
    """`authenticate(secret, address)` gives a Caller; `current(key_id)` gives it again while its key holds."""

    def __init__(
        self,
        path: Path,
        *,
        profile: str | None = None,
        models: Mapping[str, Model] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.path = path / "toolcrib.yaml" if path.is_dir() else path
        self.limits = limits or Limits()
        self.listeners: list[Listener] = []
        """Functions that get every event of every run that this process drives, across reloads."""
        self._workspaces = Workspaces(self.path, lambda: self._open(profile, models))
        self.jobs = Jobs(self.limits)
        self._chores: list[asyncio.Task[None]] = []
        self._retries: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __aenter__(self) -> Self:
        await self._workspaces.load()
        ring = Keyring(self.path.absolute().parent, self.workspace.manifest.cluster)
        self.keys = Keys(ring, lambda: self._workspaces.admin_key, self.limits)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def keep_house(self) -> None:
        """Resume interrupted runs, and from now on reload when the files change and expire old history.

        Call it before the first request, which could hold a dead run's lock for a moment and make it look alive.
        """
        with self.using() as crib:
            resuming = [housekeeping.take_up(self._workspaces, self.jobs, run.id) for run in await crib.interrupted()]
        expiring = housekeeping.expire_history(self._workspaces), housekeeping.expire_approvals(self._workspaces)
        chores = (*resuming, self._workspaces.watch(), *expiring)
        self._chores = [asyncio.create_task(work) for work in chores]

    async def aclose(self) -> None:
        """End the streams, let running writes finish, and leave unfinished runs for the next start."""
        if self.jobs.stopping:
            return
        self.jobs.stop_accepting()
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await self._workspaces.finish_writes(self.limits.grace_seconds)
        await self.jobs.interrupt()
        await self._workspaces.aclose()
        await self.keys.ring.aclose()

    @property
    def workspace(self) -> Workspace:
        """The one in service now, for a look at its `manifest`. To await anything of it, hold it with `using`."""
        return self._workspaces.current

    @property
    def in_cluster(self) -> bool:
        return self.workspace.cluster is not None

    def using(self) -> AbstractContextManager[Workspace]:
        """`with service.using() as crib`: a reload does not close it meanwhile. It checks nobody's rights."""
        return self._workspaces.using()

    async def reload(self) -> None:
        """Put the files on disk into service now. Raises ManifestError, and then the last good ones go on serving."""
        await self._workspaces.load()

    @property
    def status(self) -> JsonObject:
        """`loaded`, `loads`, `warnings`, and the `error` of an edit that is not in service."""
        return self._workspaces.status

    def _open(self, profile: str | None, models: Mapping[str, Model] | None) -> Workspace:
        crib = Workspace.open(self.path, profile=profile, models=models)
        crib.listeners.append(self._tell)
        return crib

    def _tell(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
