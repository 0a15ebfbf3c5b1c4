"""What a person's word does to a run: approve, deny, done, retry, cancel."""

from toolcrib.core.documents import Decision, Pending, RunStatus
from toolcrib.core.errors import Conflict, UsageError
from toolcrib.core.results import Result
from toolcrib.core.values import JsonObject
from toolcrib.engine.pipeline import Pipeline, call_context, hold_interrupted
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.registry import Registry
from toolcrib.engine.state import RunState, Step

_FITTING = {"approval": ("approve", "deny"), "unknown_outcome": ("done", "retry", "deny")}


async def decide(
    pipeline: Pipeline,
    registry: Registry,
    root: RunState,
    pending_id: str,
    decision: Decision,
    *,
    arguments: JsonObject | None,
    reason: str,
    by: str,
) -> None:
    """Note the decision. One that cannot be carried out raises, and leaves the item as it was."""
    run, step, item = _find(root, pending_id)
    if decision not in _FITTING[item.reason]:
        waits = "waits for approval" if item.reason == "approval" else "has an unknown outcome"
        raise UsageError(f"{pending_id} {waits}, so the choices are {', '.join(_FITTING[item.reason])}.")
    if arguments is not None and decision != "approve":
        raise UsageError("Arguments can be edited only when approving.")
    data: JsonObject = {"step": step.key, "id": pending_id, "decision": decision, "by": by, "reason": reason}
    if decision in ("approve", "retry"):
        if run.finished:
            raise UsageError(f"Run {root.id} is {run.status}, so nothing more runs in it. Say done or deny.")
        action = await registry.action(step.tool)
        data["binding"] = step.binding
        if arguments is not None and arguments != step.arguments:
            if problems := action.problems(arguments):
                raise UsageError(problems)
            context = call_context(run, step, action)
            data["arguments"] = arguments
            edited = await pipeline.propose(action, arguments, context)
            # If the tool has changed under the person, the old binding stays and they are asked again.
            if (await pipeline.propose(action, step.arguments, context)).binding == step.binding:
                data["binding"] = edited.binding
    pipeline.recorder.note(run, "call.decided", data, durable=True)
    because = f" Reason: {reason}" if reason else ""
    if decision == "done":
        pipeline.finish(run, step, Result.ok(message=f"A person confirmed that it was carried out. {reason}".strip()))
    elif decision == "deny" and item.reason == "approval":
        pipeline.finish(run, step, Result("denied", f"A person denied this call, so it was not run.{because}"))
    elif decision == "deny":
        pipeline.finish(run, step, Result("denied", f"Its outcome is unknown, and a person said to leave it.{because}"))


def _find(root: RunState, pending_id: str) -> tuple[RunState, Step, Pending]:
    for run in root.tree():
        for step in run.steps.values():
            if step.pending and step.pending.id == pending_id:
                return run, step, step.pending
    raise Conflict(f"{pending_id} has already been decided. See run {root.id}.")


def hold_lost_writes(recorder: Recorder, root: RunState, *, cancelling: bool = False) -> None:
    """For a run that nobody drives: each write that was started and did not end goes to a person."""
    for run in root.tree():
        lost = [
            step
            for step in run.steps.values()
            if step.started
            and step.begun_write
            and not (step.result or step.pending)
            # An idempotent write would simply run again on resuming.
            and (cancelling or not step.started["repeatable"])
        ]
        for step in lost:
            hold_interrupted(recorder, run, step)
        for waiting in run.lineage() if lost and not cancelling else ():
            if waiting.status == "running":
                recorder.note(waiting, "run.waiting", {})


def cancel(recorder: Recorder, root: RunState, by: str = "") -> None:
    end(recorder, root, "cancelled", "The run was cancelled.", by)


def end(recorder: Recorder, root: RunState, status: RunStatus, text: str, by: str = "") -> None:
    """End a run and its children. Approvals are withdrawn; unknown outcomes stay for a person to settle."""
    hold_lost_writes(recorder, root, cancelling=True)
    for run in root.tree():
        if run.finished:
            continue
        for step in run.steps.values():
            if step.pending and step.pending.reason == "approval":
                recorder.note(
                    run, "call.decided", {"step": step.key, "id": step.pending.id, "decision": "deny", "by": by}
                )
            if not (step.result or step.pending):
                recorder.finish_call(run, step, Result("denied", text))
        recorder.note(run, "run.finished", {"status": status, "text": text})
