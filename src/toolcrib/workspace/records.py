"""The part of a Workspace that reads runs back, and forgets them."""

import os
from pathlib import Path

from toolcrib.core.documents import AuditEntry, Pending, Run, RunStatus, RunSummary
from toolcrib.core.errors import Conflict, NotFound
from toolcrib.core.events import Event
from toolcrib.core.values import JsonObject
from toolcrib.engine.documents import run_document
from toolcrib.engine.transcript import transcript
from toolcrib.journal.notes import Notes
from toolcrib.workspace import approvals, inputs, retention
from toolcrib.workspace.opening import Opened


class Records(Opened):
    @property
    def notes(self) -> Notes:
        """Small values that a front end needs to outlive its process."""
        return self._journal.notes

    async def get_run(self, run_id: str) -> Run:
        await self._runner.settle((root := await self._root(run_id)).session_id)
        if root.status == "waiting":
            await self.expire_approvals()
        return run_document((await self._engine.load(run_id))[run_id])

    async def events(self, run_id: str, *, skip: int = 0) -> list[Event]:
        """The stored events of a run and its team, in order, without the first `skip`."""
        return await self._journal.events((await self._root(run_id)).id, skip)

    async def runs(
        self,
        *,
        limit: int = 50,
        before: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        status: RunStatus | None = None,
        owner: str | None = None,
    ) -> list[RunSummary]:
        """Newest first. For the next page, pass the last id as `before`."""
        for what, text in {"run id": before, "session id": session, "name": agent}.items():
            if text is not None:
                inputs.name(text, what)
        await self._runner.settle(session)
        await self.expire_approvals()
        return await self._journal.runs(limit, before, session_id=session, agent=agent, status=status, owner=owner)

    async def daily_counts(self, since: float, **filters: str | None) -> list[tuple[int, RunStatus, int]]:
        """(days after `since`, status, runs). `filters` are `agent`, `status` and `owner`."""
        return await self._journal.daily_counts(since, **filters)

    async def summary(self, run_id: str) -> RunSummary:
        """The top-level run of a team, given any run in it."""
        return await self._root(run_id)

    async def interrupted(self) -> list[RunSummary]:
        """The unfinished runs that no live process drives, oldest first."""
        return await self._runner.interrupted()

    async def owner_of_session(self, session: str) -> str | None:
        """Who began it."""
        return await self._journal.owner_of_session(inputs.name(session, "session id"))

    async def owner_of_file(self, path: Path) -> str | None:
        """Whose run made it."""
        return await self._journal.owner_of_file(os.path.relpath(path, self.manifest.path.parent.resolve()))

    async def transcript(self, run_id: str) -> list[JsonObject]:
        """The messages of one run, or of one child run, as its model saw them."""
        root = await self._root(run_id)
        run, agents = (await self._engine.load(run_id))[run_id], self.manifest.agents
        block = frozenset(
            kind for one in run.lineage() if (entry := agents.get(one.agent or "")) for kind in entry.config.block
        )
        return transcript(run, await self._engine.masker(root.session_id), block)

    async def pending(self) -> list[Pending]:
        """Every call that waits for a person, oldest first."""
        await self._runner.settle()
        await self.expire_approvals()
        return await approvals.listing(self._engine)

    async def expire_approvals(self) -> None:
        """Close the requests that nobody has approved in time. Whatever shows or decides one does this first."""
        await self._engine.expire_approvals()

    async def audit(
        self, *, limit: int = 50, before: int | None = None, session: str | None = None
    ) -> list[AuditEntry]:
        """Writes and decisions, newest first, those of deleted chats too. For the next page, pass the last id."""
        await self._runner.settle(session and inputs.name(session, "session id"))
        await self.expire_approvals()
        return await self._journal.audit.entries(limit, before, session)

    async def run_of_pending(self, pending_id: str) -> RunSummary:
        """The top-level run of a pending item, open or decided."""
        if (run_id := await self._journal.run_of_pending(inputs.name(pending_id, "pending id"))) is None:
            raise NotFound(f'There is no pending item "{pending_id}". `toolcrib pending` lists them.')
        return await self._root(run_id)

    async def delete_session(self, session: str, *, keep_audit: bool = False) -> retention.Deleted:
        """Delete a session's runs, the files that they made, and unless told to keep it, its part of the audit log."""
        if not await self._journal.runs(1, session_id=inputs.name(session, "session id")) and (
            keep_audit or not await self._journal.audit.entries(1, None, session)
        ):
            raise NotFound(f'There is no session "{session}".')
        if keep_audit:
            await self._close_session(session)
        if self.cluster and await self._journal.files(session):
            await self.cluster.require_shared_files()
        root = self.manifest.path.parent
        return await retention.delete_session(self._journal, self._runner, root, session, keep_audit=keep_audit)

    async def _close_session(self, session: str) -> None:
        """Leave the audit log with a last word on everything that the session has asked for."""
        items = [item for item in await self.pending() if item.session_id == session]
        # The item is all that gets a person to find out what happened.
        if item := next((item for item in items if item.reason == "unknown_outcome"), None):
            raise Conflict(
                f"A person has yet to check whether {item.tool} was carried out ({item.id}). Try after that."
            )
        for run_id in {item.run_id for item in items}:
            await self._runner.cancel(run_id, session, await self._journal.owner_of_session(session) or "")

    async def _root(self, run_id: str) -> RunSummary:
        if (root := await self._journal.root_of(inputs.name(run_id, "run id"))) is None:
            raise NotFound(f'There is no run "{run_id}". `toolcrib runs` lists them.')
        return root
