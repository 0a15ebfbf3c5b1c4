"""The Workspace class, which every front end goes through: calling tools, running agents and deciding."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from toolcrib.core.documents import CallRecord, Decision, Run
from toolcrib.core.errors import NotFound, ToolcribError, UsageError, suggest
from toolcrib.core.events import Event
from toolcrib.core.values import JsonObject, map_text
from toolcrib.engine import decisions, renames
from toolcrib.engine.blocking import blocked_in
from toolcrib.engine.documents import call_record, run_document
from toolcrib.engine.pipeline import SECRET_IN_ARGUMENTS, Pipeline
from toolcrib.engine.recorder import Listener, Recorder, new_id
from toolcrib.engine.state import RunState
from toolcrib.journal.keys import KeyTable
from toolcrib.manifest.references import split_address
from toolcrib.workspace import catalogue, inputs
from toolcrib.workspace.callables import ToolFunction, as_function
from toolcrib.workspace.records import Records


class Workspace(Records):
    """Use it as `async with Workspace.open(path) as crib`, from one event loop."""

    # Tools

    async def function(self, address: str) -> ToolFunction:
        """A tool as a plain async function for another framework. Its calls go through the pipeline."""
        return as_function(await self.tool(address), self.call)

    async def functions(self) -> list[ToolFunction]:
        available = [tool for tool in await self.tools() if tool.available]
        return [as_function(tool, self.call, name) for tool, name in catalogue.with_model_names(available)]

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        dry_run: bool = False,
        approved_by: str | None = None,
        session: str | None = None,
        client: Mapping[str, Any] | None = None,
        owner: str | None = None,
        person: str = "",
        run_id: str | None = None,
        via: Sequence[str] = (),
        own_session: bool = False,
        fingerprint: str = "",
        acknowledge: bool = True,
        on_event: Listener | None = None,
    ) -> CallRecord:
        """Call one tool. A write comes back `pending` unless `approved_by` names who has approved it."""
        action = await self._engine.registry.action(tool)
        address, given = action.tool.address, inputs.json_object(arguments, "arguments")
        stored = self.manifest.secrets.redact_value(given)
        recorder = self._engine.recorder(on_event)
        run = self._begin(
            recorder,
            None,
            address,
            session,
            run_id,
            client=client,
            owner=owner,
            person=person,
            via=via,
            dry_run=dry_run,
            redacted=stored != given,
            approved_by=approved_by,
            own_session=own_session,
            fingerprint=fingerprint,
        )
        request = {"id": new_id("call"), "name": address, "tool": address, "arguments": stored}
        recorder.note(run, "call.requested", {"calls": [request]})
        (step,) = run.steps.values()
        if stored != given:
            step.unredacted = given
        if dry_run:
            # Nothing is committed, so a dry run leaves no trace.
            await Pipeline(recorder, self.manifest).run(run, step, action)
            return call_record(run, step)
        run = await self._runner.start(recorder, run, alone=session is None, by=approved_by or None)
        await self._acknowledge(run, acknowledge)
        return call_record(run, run.steps[step.key])

    # Runs

    async def run(
        self,
        agent: str,
        prompt: str,
        *,
        session: str | None = None,
        model: str | None = None,
        client: Mapping[str, Any] | None = None,
        owner: str | None = None,
        person: str = "",
        run_id: str | None = None,
        via: Sequence[str] = (),
        history: Sequence[tuple[str, str]] = (),
        own_session: bool = False,
        fingerprint: str = "",
        acknowledge: bool = True,
        dry_run: bool = False,
        on_event: Listener | None = None,
        stream_text: bool = False,
    ) -> Run:
        """Give an agent a prompt, and return when the run has ended or waits for a person.

        A `run_id` that is already taken raises Conflict before anything runs, which makes a retried request safe.
        `history` holds earlier questions and answers for a caller that keeps them itself. `own_session` raises
        NotFound where someone other than `owner` began the session. `fingerprint` is kept in `run.started`.
        A front end that has yet to deliver the answer passes `acknowledge=False`, and calls `acknowledge` once it has.
        """
        if self.cluster and self._stand_ins:
            raise UsageError("In a cluster the workers ask the models, so `models` cannot stand in. Use one machine.")
        prompt = self.manifest.secrets.redact(inputs.prompt(prompt))
        config = (await self._engine.ready(agent, model)).config
        regions = self.manifest.privacy.regions
        prompt, _ = blocked_in(prompt, frozenset(config.block), regions)
        history = map_text(history, lambda text: blocked_in(text, frozenset(config.block), regions)[0])
        recorder = self._engine.recorder(on_event)
        options = {"model": model, "client": client, "owner": owner, "person": person, "via": via, "dry_run": dry_run}
        options |= {"own_session": own_session, "fingerprint": fingerprint}
        run = self._begin(recorder, agent, prompt, session, run_id, history=history, **options)
        run = await self._runner.start(recorder, run, alone=session is None, streaming=stream_text)
        await self._acknowledge(run, acknowledge)
        return run_document(run)

    async def acknowledge(self, run_id: str, when: float | None = None) -> None:
        """Record that whoever started a run has had its answer. Until then, a write like one of its own asks."""
        # Without the record a later write asks once too often, which is no reason to withhold an answer.
        with suppress(ToolcribError):
            await self._journal.acknowledge(run_id, when or time.time())

    async def _acknowledge(self, run: RunState, wanted: bool) -> None:
        if wanted and (run.writes or not run.finished):
            await self.acknowledge(run.id)

    async def stream(self, agent: str, prompt: str, **options: Any) -> AsyncIterator[Event]:
        """The events of `run` as they happen, with the answer's text in pieces."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        task = asyncio.create_task(self.run(agent, prompt, **options, on_event=events.put_nowait, stream_text=True))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await task
        finally:
            task.cancel()

    async def resume(self, run_id: str, *, on_event: Listener | None = None, stream_text: bool = False) -> Run:
        """Go on with a run that was interrupted. Finished steps are read from the journal."""
        root, recorder = await self._root(run_id), self._engine.recorder(on_event)
        return run_document(await self._runner.resume(recorder, root.id, root.session_id, streaming=stream_text))

    async def cancel(self, run_id: str, *, by: str = "") -> Run:
        """Stop a run with its whole team, whichever process drives it."""
        root = await self._root(run_id)
        return run_document(await self._runner.cancel(root.id, root.session_id, by))

    async def report_delivery(self, message_id: str, status: str, detail: str = "") -> bool:
        """Show a service's later word on the call whose result had this `message_id`. False if there is none."""
        if (sender := await self._journal.sender_of(message_id)) is None:
            return False
        root = await self._root(sender[0])
        report = self.manifest.secrets.redact_value({"status": status, "detail": detail})

        def note(recorder: Recorder, top: RunState) -> None:
            run = next(run for run in top.tree() if run.id == sender[0])
            if run.steps[sender[1]].delivery != report:
                recorder.note(run, "call.reported", {"step": sender[1], **report})

        await self._runner.amend(root.id, root.session_id, note)
        return True

    # People

    async def decide(
        self,
        pending_id: str,
        decision: Decision,
        *,
        arguments: Mapping[str, Any] | None = None,
        reason: str = "",
        by: str = "",
        on_event: Listener | None = None,
        stream_text: bool = False,
    ) -> Run:
        """Settle a pending item, once, and go on with its run. The model gets `reason`."""
        root = await self.run_of_pending(pending_id)
        await self.expire_approvals()
        recorder, secrets = self._engine.recorder(on_event), self.manifest.secrets
        edited = None if arguments is None else inputs.json_object(arguments, "arguments")
        if edited != secrets.redact_value(edited):
            raise UsageError(SECRET_IN_ARGUMENTS)

        async def first(recorder: Recorder, run: RunState) -> None:
            details = {"reason": secrets.redact(reason), "by": secrets.redact(by)}
            pipeline, registry = Pipeline(recorder, self.manifest), self._engine.registry
            await decisions.decide(pipeline, registry, run, pending_id, decision, arguments=edited, **details)

        run = await self._runner.resume(recorder, root.id, root.session_id, streaming=stream_text, first=first)
        return run_document(run)

    async def rename(self, old: str, new: str) -> None:
        """Once the manifest calls an agent, a tool or an action `new`, carry its grants and waiting calls over."""
        names = [*self.manifest.agents, *self.manifest.tools]
        if split_address(new, names) is None:
            raise NotFound(f'Rename it in the manifest first, which has no agent or tool "{new}"{suggest(new, names)}')
        if old in names:
            raise UsageError(f'The manifest still has "{old}". Rename it there first.')
        if self._journal.database.blank:
            return
        await renames.record(self._journal, inputs.name(old, "name"), new)
        keys, granted = KeyTable(self._journal.database), "agents" if new in self.manifest.agents else "tools"
        for key in await keys.all():
            grants = [renames.current(one, {old: new}, self.manifest) for one in key.grants[granted]]
            if grants != key.grants[granted]:
                await keys.regrant(key, key.grants | {granted: grants})

    def _begin(
        self,
        recorder: Recorder,
        agent: str | None,
        question: str,
        session: str | None,
        run_id: str | None,
        **options: Any,
    ) -> RunState:
        run_id = new_id("run") if run_id is None else inputs.name(run_id, "run id")
        session_id = new_id("session") if session is None else inputs.name(session, "session id")
        options["client"] = inputs.json_object(options["client"], "client details")
        start: JsonObject = {"root_id": run_id, "session_id": session_id, "agent": agent, "question": question}
        chosen = self.manifest.secrets.redact_value({key: value for key, value in options.items() if value})
        if options["client"]:
            # A token among them is meant for a tool, so only the workspace's own secrets are taken out.
            chosen["client"] = self.manifest.secrets.redact_added(options["client"])
        return recorder.start(run_id, start | chosen | {"source": self.manifest.source})
