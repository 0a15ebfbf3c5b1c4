"""The one path of every call: validate, policy and approval, record the start, execute, redact, record the result."""

import asyncio
import hashlib
import os
import time
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Literal

from toolcrib.core.documents import Pending, timestamp
from toolcrib.core.errors import SettingError
from toolcrib.core.results import Result
from toolcrib.core.tools import CallContext, Tool
from toolcrib.core.values import Json, JsonObject, dump, map_text
from toolcrib.engine.execution import execute, failure
from toolcrib.engine.gate import WriteGate
from toolcrib.engine.policy import verdict
from toolcrib.engine.recorder import Recorder, new_id
from toolcrib.engine.registry import Action
from toolcrib.engine.repeats import digest, is_repeat, signature
from toolcrib.engine.state import RunState, Step
from toolcrib.journal.database import Unreachable
from toolcrib.manifest import Manifest

_REPEAT = "This repeats a write that has already been started or asked for."
_CHANGED = "The tool, or what it would send, has changed since it was approved."
SECRET_IN_ARGUMENTS = "The arguments hold a secret, so they cannot be stored for later. Put it in the tool's settings."
_INTERRUPTED = "It was interrupted while it ran."


@dataclass(frozen=True, slots=True)
class Proposal:
    """A call as a person is shown it."""

    preview: Json
    binding: str
    signature: str = ""
    question: str = ""
    """Why a person has to be asked; empty where nobody has."""
    unredacted_preview: Json = None


_JUST_RUN = Proposal(None, "")


@dataclass(frozen=True, slots=True)
class Pipeline:
    recorder: Recorder
    manifest: Manifest
    in_session: Collection[str] = ()
    """Signatures of the writes in this session's other runs that wait for a person, or were started meanwhile."""
    gate: WriteGate = field(default_factory=WriteGate)

    async def run(
        self, run: RunState, step: Step, action: Action, *, seconds_left: float | None = None, by: str | None = None
    ) -> None:
        """Take `step` as far as it can go: to a result, or to a person. `by` has approved it beforehand."""
        context = call_context(run, step, action, seconds_left)
        plan = await self._plan(run, step, action, context)
        repeatable = step.started is None or (step.started["repeatable"] and action.repeatable)
        if not repeatable:
            hold_interrupted(self.recorder, run, step)
        elif isinstance(plan, Result):
            self.refuse(run, step, plan)
        elif plan.question and by is None and step.unredacted:
            self.finish(run, step, Result.error(SECRET_IN_ARGUMENTS))
        elif plan.question and by is None:
            hold(self.recorder, run, step, "approval", plan.question, plan)
        else:
            async with self.gate.passage() if action.tool.effect == "write" else nullcontext():
                await self._execute(run, step, action, context, plan, by if plan.question else None)

    async def _plan(self, run: RunState, step: Step, action: Action, context: CallContext) -> Proposal | Result:
        """What would be done, or the result of a call that goes no further."""
        tool, arguments = action.tool, step.unredacted or step.arguments
        try:
            if problems := action.problems(arguments):
                return Result.error(problems)
        except SettingError as error:
            return Result.error(f'The tool "{tool.address}" cannot be used: {error} `toolcrib check` gives the line.')
        if tool.effect == "write" and not step.unredacted and self.manifest.secrets.has_label(dump(arguments)):
            return Result.error("The arguments hold a [secret] marker, which stands for nothing here. Leave it out.")
        only_show = run.options.get("dry_run") and (tool.effect == "write" or run.agent is None)
        try:
            if (ruling := verdict(tool, action.rules, arguments)) == "deny":
                return Result("denied", f'The approval policy of "{tool.address}" denies this call.')
            question = await self._question(run, step, tool, ruling)
            if tool.effect == "read" and not (question or step.approved or only_show):
                return _JUST_RUN
            proposal = await self.propose(action, arguments, context)
        except Unreachable:
            # The journal's outage is no fault of the call, which is planned again when the run goes on.
            raise
        except Exception as error:
            return Result.error(failure(tool, error).message)
        if only_show:
            shown = {"dry_run": True, "effect": tool.effect, "approval": "ask" if question else "allow"}
            return Result.ok({**shown, "preview": proposal.preview}, "Dry run: nothing was done.")
        if step.approved:
            question = "" if step.approved == proposal.binding else _CHANGED
        return replace(proposal, signature=signature(run, step, tool), question=question)

    async def _question(self, run: RunState, step: Step, tool: Tool, ruling: str) -> str:
        if tool.effect == "write" and not (step.started or step.approved):
            mark = signature(run, step, tool)
            if await is_repeat(run, mark, self.in_session, self.recorder.journal):
                return f"{_REPEAT} {tool.always_ask}".strip()
        return tool.always_ask or ("It needs approval." if ruling == "ask" else "")

    async def propose(self, action: Action, arguments: JsonObject, context: CallContext) -> Proposal:
        tool = action.tool
        async with asyncio.timeout(context.timeout):
            preview = await tool.preview(arguments, context) if tool.preview else arguments
        definition = action.config.model_dump(mode="json", exclude={"triggers"}) if action.config else None
        # Redacted first, so that a rotated token does not void an approval and no hash of a secret is stored.
        bound = self.manifest.secrets.redact_value(
            [preview, tool.address, tool.description, tool.parameters, definition, arguments]
        )
        return Proposal(
            bound[0], digest([*bound, tool.revision] if tool.revision else bound), unredacted_preview=preview
        )

    async def _execute(
        self, run: RunState, step: Step, action: Action, context: CallContext, proposal: Proposal, by: str | None
    ) -> None:
        tool, writes = action.tool, action.tool.effect == "write"
        start: JsonObject = {"step": step.key, "tool": tool.address, "repeatable": action.repeatable}
        if writes:
            start |= {"signature": proposal.signature, "binding": proposal.binding, "preview": proposal.preview}
            context = replace(context, preview=proposal.unredacted_preview)
        if by is not None:
            start["by"] = step.decided_by = by
        doubt = Result("unknown", _INTERRUPTED) if step.begun_write else None
        self.recorder.note(run, "call.started", start, durable=writes)
        await self.recorder.commit()
        began = time.monotonic()
        # The tool gets a copy, so that it cannot change what was recorded and approved.
        result = await execute(tool, map_text(step.unredacted or step.arguments, str), context)
        if result.status == "unknown" and writes and tool.idempotent:
            # Here and not by the model, whose new call would carry a new idempotency key.
            doubt, result = result, await execute(tool, map_text(step.unredacted or step.arguments, str), context)
        if doubt and result.status == "error":
            result = Result("unknown", f"{doubt.message} A second attempt failed: {result.message}")
        more: JsonObject = {"seconds": round(time.monotonic() - began, 4)}
        if context.http_statuses and result.status != "unknown":
            more["http_status"] = context.http_statuses[-1]
        if context.created_files:
            root = self.manifest.path.parent.resolve()
            more["files"] = [os.path.relpath(path, root) for path in context.created_files]
        if result.status != "unknown":
            self.finish(run, step, result, **more)
        elif writes:
            message = self.manifest.secrets.redact(result.message)
            hold(self.recorder, run, step, "unknown_outcome", message, proposal, **more)
        else:
            self.finish(run, step, Result.error(result.message, result.data), **more)

    def refuse(self, run: RunState, step: Step, result: Result) -> None:
        """End a call that cannot be made. If an earlier attempt at a write may have worked, a person has to say."""
        if step.begun_write:
            hold_interrupted(self.recorder, run, step)
        else:
            self.finish(run, step, result)

    def finish(self, run: RunState, step: Step, result: Result, **more: object) -> None:
        try:
            data, step.data_text = self.manifest.secrets.redact_data(result.data)
        except (RecursionError, TypeError, ValueError) as error:
            result, data = Result(result.status, f"{result.message} Its data cannot be kept as JSON: {error}."), None
        self.recorder.finish_call(
            run, step, Result(result.status, self.manifest.secrets.redact(result.message), data), **more
        )


def call_context(run: RunState, step: Step, action: Action, seconds_left: float | None = None) -> CallContext:
    timeout = action.tool.timeout
    # A write keeps its own limit: cutting it short would only leave its outcome unknown.
    if seconds_left is not None and action.tool.effect == "read":
        timeout = min(timeout, max(round(seconds_left, 1), 0.1))
    key = hashlib.sha256(f"{run.id} {step.key}".encode()).hexdigest()[:32]
    options = run.options
    return CallContext(
        run.id,
        run.session_id,
        key,
        timeout,
        options.get("client", {}),
        tuple(options.get("via", ())),
        options.get("person", ""),
        options.get("dry_run", False),
    )


def hold_interrupted(recorder: Recorder, run: RunState, step: Step) -> None:
    """Hand a person a write that was started and never heard of again."""
    start = step.started or {}
    hold(
        recorder,
        run,
        step,
        "unknown_outcome",
        _INTERRUPTED,
        Proposal(start.get("preview"), start.get("binding", ""), start.get("signature", "")),
    )


def hold(
    recorder: Recorder,
    run: RunState,
    step: Step,
    reason: Literal["approval", "unknown_outcome"],
    message: str,
    proposal: Proposal,
    **more: object,
) -> None:
    created = timestamp(time.time())
    item = Pending(
        new_id("p", 5),
        run.root.id,
        reason,
        step.tool,
        step.arguments,
        message,
        proposal.preview,
        run.agent,
        run.session_id,
        created,
    )
    data = {"step": step.key, "pending": item.to_dict(), "binding": proposal.binding, "signature": proposal.signature}
    recorder.note(run, "call.pending", {**data, **more})
