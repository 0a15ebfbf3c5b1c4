"""A workspace as a service. Every front end of the server goes through it, and it applies the caller's rights.

    job = await service.start_run(caller, "support", "Where is my order?")   # stored, and going on in the background
    async for item in service.follow(caller, job.run_id): ...                # (position, event), or None when quiet
    run = await job.wait()

It raises the errors of core.errors and server.errors, and returns documents as the caller may see them.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from toolcrib.core.documents import AuditEntry, CallRecord, Decision, Run
from toolcrib.core.errors import Conflict, NotFound
from toolcrib.core.events import Event
from toolcrib.core.values import JsonObject, canonical
from toolcrib.engine.recorder import Listener, new_id
from toolcrib.server import housekeeping, naming, sessions
from toolcrib.server.access import Caller
from toolcrib.server.errors import KeyReused
from toolcrib.server.jobs import Job
from toolcrib.server.reading import Reading
from toolcrib.workspace import Workspace
from toolcrib.workspace.retention import Deleted

T = TypeVar("T")


class Service(Reading):
    """Use it as `async with Service(path) as service`, from one event loop."""

    async def start_run(
        self,
        caller: Caller,
        agent: str,
        prompt: str,
        *,
        session: str | None = None,
        client: Mapping[str, Any] | None = None,
        via: Sequence[str] = (),
        history: Sequence[tuple[str, str]] = (),
        model: str | None = None,
        dry_run: bool = False,
        idempotency_key: str | None = None,
        stream_text: bool = False,
    ) -> Job[Run]:
        """Returns once the run is stored. With `stream_text`, a `follow` that begins at once gets the text live."""
        caller.require_agent(agent)
        if model or dry_run:
            caller.require("admin")
        asked: JsonObject = {"session": session, "client": client, "history": history, "model": model}
        asked |= {"agent": agent, "prompt": prompt, "dry_run": dry_run}

        async def work(crib: Workspace, options: JsonObject) -> Run:
            if stream_text:
                self.jobs.expect_reader(options["run_id"])
            return caller.shown_run(await crib.run(**options, via=via, stream_text=stream_text))

        return await self._begin(caller, asked, idempotency_key, work, lambda run: run)

    async def call(
        self,
        caller: Caller,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        session: str | None = None,
        client: Mapping[str, Any] | None = None,
        via: Sequence[str] = (),
        dry_run: bool = False,
        approve: bool = False,
        idempotency_key: str | None = None,
    ) -> CallRecord:
        """One tool, by address or by its name for a model. A write comes back `pending` unless an admin `approve`s."""
        with self.using() as crib:
            address = await naming.address_of(crib, caller, tool)
        if dry_run or approve:
            caller.require("admin")
        asked: JsonObject = {"tool": address, "arguments": arguments or {}, "session": session, "client": client}
        asked |= {"dry_run": dry_run, "approved_by": caller.name if approve else None}

        async def work(crib: Workspace, options: JsonObject) -> CallRecord:
            return caller.shown_call(await crib.call(**options, via=via))

        return await (await self._begin(caller, asked, idempotency_key, work, lambda run: run.calls[0])).wait()

    async def decide(
        self,
        caller: Caller,
        pending_id: str,
        decision: Decision,
        *,
        arguments: Mapping[str, Any] | None = None,
        reason: str = "",
        stream_text: bool = False,
    ) -> Job[Run]:
        """Returns once the decision is stored, under the caller's name. The job goes on with the run."""
        caller.require("admin", "approver")
        with self.using() as crib:
            top = await crib.run_of_pending(pending_id)
        self.jobs.admit(caller)
        details: JsonObject = {"arguments": arguments, "reason": reason, "by": caller.name, "stream_text": stream_text}
        return await self._launch(
            top.id, lambda crib, tell: crib.decide(pending_id, decision, **details, on_event=tell)
        )

    async def resume(self, caller: Caller, run_id: str, *, stream_text: bool = False) -> Job[Run]:
        """Go on with an interrupted run. One that has ended, waits or is being driven here is left as it is."""
        caller.require("admin", "user")
        top = await self.top_run(caller, run_id)
        if top.status != "running" or self.jobs.drives(top.id):
            return Job(top.id, lambda: self.outcome(caller, top.id))
        if top.agent:
            caller.require_agent(top.agent)
        self.jobs.admit(caller)

        async def work(crib: Workspace, tell: Listener) -> Run:
            return caller.shown_run(await crib.resume(top.id, on_event=tell, stream_text=stream_text))

        return await self._launch(top.id, work, caller.owner)

    async def cancel(self, caller: Caller, run_id: str) -> Run:
        caller.require("admin", "user")
        top = await self.top_run(caller, run_id)
        with self.using() as crib:
            return caller.shown_run(await crib.cancel(top.id, by=caller.name))

    async def audit(self, caller: Caller, **filters: Any) -> list[AuditEntry]:
        """Takes the filters of `Workspace.audit`."""
        caller.require("admin", "approver")
        with self.using() as crib:
            return await crib.audit(**filters)

    async def delete_session(self, caller: Caller, session: str, *, forget: bool = False) -> Deleted:
        """The audit log keeps its writes and decisions, unless an admin says to `forget` those too."""
        with self.using() as crib:
            await sessions.require_deletion(crib, caller, session)
            return await crib.delete_session(session, keep_audit=not (forget and caller.role == "admin"))

    async def _begin(
        self,
        caller: Caller,
        asked: JsonObject,
        idempotency_key: str | None,
        work: Callable[[Workspace, JsonObject], Awaitable[T]],
        document: Callable[[Run], T],
    ) -> Job[T]:
        options = asked | {"client": {**(asked["client"] or {}), **caller.client}, "owner": caller.name}
        options["person"] = caller.person
        # With a key, a retry gets the same run. Without one, the front end says when the answer has been delivered.
        options["acknowledge"] = idempotency_key is not None
        options["own_session"] = bool(caller.owner and asked["session"])

        async def launch(run_id: str) -> Job[T]:
            if asked["session"]:
                with self.using() as crib:
                    await sessions.require_entry(crib, self.keys.ring, caller, asked["session"])
            self.jobs.admit(caller)
            options["run_id"] = run_id
            return await self._launch(run_id, lambda crib, tell: work(crib, options | {"on_event": tell}), caller.owner)

        if idempotency_key is None:
            return await launch(new_id("run"))
        run_id = f"run_{_digest([caller.name, idempotency_key])}"
        options["fingerprint"] = fingerprint = _digest(self.workspace.manifest.secrets.redact_value(asked))
        async with self._retries.setdefault(run_id, asyncio.Lock()):
            if (first := await self._first_event(run_id)) is None:
                try:
                    return await launch(run_id)
                except Conflict:
                    # Another process has had the same request.
                    if (first := await self._first_event(run_id)) is None:
                        raise
            if first.data.get("fingerprint") != fingerprint:
                raise KeyReused(
                    "This Idempotency-Key has been used for a different request. Give each request its own."
                )
            if await housekeeping.is_interrupted(self._workspaces, self.jobs, await self.top_run(caller, run_id)):
                await housekeeping.take_up(self._workspaces, self.jobs, run_id)

        async def outcome() -> T:
            return document(await self.outcome(caller, run_id))

        return Job(run_id, outcome)

    async def _first_event(self, run_id: str) -> Event | None:
        with self.using() as crib, suppress(NotFound):
            return (await crib.events(run_id))[0]
        return None

    async def _launch(
        self, run_id: str, work: Callable[[Workspace, Listener], Awaitable[T]], user: str | None = None
    ) -> Job[T]:
        async def held(tell: Listener) -> T:
            with self.using() as crib:
                return await work(crib, tell)

        return await self.jobs.start(run_id, held, user)


def _digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]
