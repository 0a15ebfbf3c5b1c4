"""The part of a Workspace that opens and closes it, on one machine or as a node of many, and lists its tools."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from toolcrib.core.documents import ToolInfo
from toolcrib.core.model import Model
from toolcrib.engine.engine import Engine
from toolcrib.engine.model_pool import ModelPool
from toolcrib.journal import Journal
from toolcrib.kinds import load_kind
from toolcrib.manifest import Manifest, load_manifest
from toolcrib.runners import Runner
from toolcrib.runners.in_process import InProcessRunner
from toolcrib.runners.session_locks import SessionLocks
from toolcrib.workspace import catalogue, file_migration, retention, tracing
from toolcrib.workspace.logs import redact_logs
from toolcrib.workspace.node import cluster_runner, out_of_reach, require_extra, share_tokens

if TYPE_CHECKING:
    from toolcrib.runners.cluster.runner import ClusterRunner


class Opened:
    def __init__(
        self,
        manifest: Manifest,
        models: Mapping[str, Model] | None = None,
        *,
        models_of: "Opened | None" = None,
        journal_in: Path | None = None,
    ) -> None:
        """`models_of` lends its models, so that a trial of an edit loads no weights again. It must stay open.

        `journal_in` is a folder for runs that are to be thrown away, in place of the workspace's own. They are
        driven in this process, even where the workspace has a cluster.
        """
        state = journal_in or manifest.path.parent / ".toolcrib"
        self.manifest = manifest
        if settings := None if journal_in else manifest.cluster:
            require_extra()
        self._journal = Journal(settings.journal if settings else state / "journal.db")
        self._stand_ins = bool(models)
        self._owns_models = models_of is None
        pool = models_of._engine.models if models_of else ModelPool(manifest, models or {})
        self._engine: Engine = Engine(manifest, pool, self._journal)
        self.cluster: ClusterRunner | None = cluster_runner(self._engine, settings) if settings else None
        """This process as a node of many, for servers and workers. None on one machine."""
        # Runs that are thrown away still call real services, which may revoke a refresh token that is used twice.
        if node := self.cluster or (models_of and models_of.cluster):
            share_tokens(self._engine, node)
        self._runner: Runner = self.cluster or InProcessRunner(self._engine, SessionLocks(state / "locks"))
        self.listeners = self._engine.listeners
        """Functions that get every event of every run that this workspace drives, or has a worker drive."""
        redact_logs(manifest.secrets)
        if not self.cluster:
            tracing.trace_runs(self._engine)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] = "toolcrib.yaml",
        *,
        profile: str | None = None,
        models: Mapping[str, Model] | None = None,
    ) -> Self:
        """Read a manifest, or the one in a folder. `models` stand in for those of the same name."""
        file = Path(path) / "toolcrib.yaml" if Path(path).is_dir() else Path(path)
        return cls(load_manifest(file, load_kind, profile), models)

    async def __aenter__(self) -> Self:
        # In a cluster servers and workers do it, since this process may not have the files.
        if not self.cluster:
            await self.migrate_files()
            await self.expire_history()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self, grace: float = 0) -> None:
        """Interrupt the runs that are still going, once their writes have had `grace` seconds to finish.

        In a cluster they go on, on the workers.
        """
        try:
            await self._runner.aclose(grace)
            await self._engine.registry.aclose()
            if self._owns_models:
                await self._engine.models.aclose()
        finally:
            await self._journal.aclose()

    async def finish_writes(self, grace: float) -> None:
        """The first step of closing: start no more writes, and give those under way `grace` seconds."""
        await self._engine.gate.close(grace)

    async def migrate_files(self) -> None:
        """Move the files that people made in a common `files/` to their own folders. Opening a workspace does this."""
        await file_migration.migrate(self._journal.database, self.manifest)

    async def expire_history(self) -> None:
        """Delete the sessions that `history.expire_days` says are too old. Opening a workspace does this."""
        if days := self.manifest.history.expire_days:
            await self._engine.expire_approvals()
            await retention.expire(self._journal, self._runner, self.manifest.path.parent, days)

    async def tools(self, search: str = "") -> list[ToolInfo]:
        """Every enabled tool, or those that best fit `search`."""
        tools = await catalogue.listing(self._engine.registry)
        return await catalogue.matching(tools, search, self._engine.registry.setup) if search.strip() else tools

    async def tool(self, address: str) -> ToolInfo:
        return catalogue.describe(await self._engine.registry.action(address), self.manifest.secrets)

    async def actions(self, entry: str) -> list[ToolInfo]:
        """The enabled actions of one entry. Raises Unavailable or ManifestError, with the reason."""
        actions = await self._engine.registry.actions(entry)
        return [catalogue.describe(action, self.manifest.secrets) for action in actions]

    async def check(self) -> catalogue.Report:
        """Build every tool, agent and model, and say what is wrong or missing. No tool is called."""
        report = await catalogue.check(self._engine)
        report.warnings += await out_of_reach(self.cluster) if self.cluster else []
        return report
