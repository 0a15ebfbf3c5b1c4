"""What a worker does with a ticket: read the run from the journal, and drive it until it ends or waits."""

import logging
from collections.abc import Sequence

from toolcrib.core.errors import ToolcribError
from toolcrib.core.events import Event
from toolcrib.engine import decisions, renames
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.state import RunState, fold
from toolcrib.journal.tickets import running_at
from toolcrib.runners.cluster.runner import ClusterRunner
from toolcrib.runners.cluster.worker import PASSING
from toolcrib.runners.cluster.workflow import Ticket
from toolcrib.runners.in_process import InProcessRunner

_ATTEMPTS = 5
_TAKEOVERS = 10
_log = logging.getLogger("toolcrib")


async def take_turn(node: ClusterRunner, here: InProcessRunner, ticket: Ticket, attempt: int) -> None:
    """Raises where Temporal should try again, on this worker or another."""
    engine = node.engine
    if (found := await running_at(engine.journal, ticket.position)) is None:
        return
    run_id, session_id, alone = found
    recorder = engine.recorder(node.announcer(run_id))
    # An attempt that Temporal has given up on may still be going in this process.
    async with here.turn_of(session_id):
        events = await engine.journal.events(run_id)
        if not events or (run := fold(events)[run_id]).status != "running":
            return
        await renames.follow(engine.journal, engine.manifest, run.tree())
        if _fruitless_starts(events) >= _TAKEOVERS:
            await _fail(recorder, run, f"{_TAKEOVERS} workers in a row stopped or died at the same step.")
            return
        # A caller's own approval is for the call as it was asked, never for one that a person has been asked about.
        by = None if any(step.approved for step in run.steps.values()) else run.request.approved_by
        try:
            await here.go_on(recorder, run, streaming=ticket.streaming, by=by, alone=alone)
        except PASSING:
            raise
        except Exception as error:
            # While a new manifest is being rolled out, another worker may well be able to.
            if attempt < _ATTEMPTS:
                raise
            known = isinstance(error, ToolcribError)
            _log.error("Run %s has failed: %s", run_id, error, exc_info=not known)
            why = engine.manifest.secrets.redact(str(error)) if known else "The worker's log says why."
            await _fail(recorder.fresh(), await engine.stored(run_id), why)


def _fruitless_starts(events: Sequence[Event]) -> int:
    """Without a limit, a run that kills its worker would kill each of them in turn, for ever."""
    starts = 0
    for event in reversed(events):
        if event.type not in ("run.resumed", "call.started"):
            break
        starts += event.type == "run.resumed" and event.run_id == events[0].run_id
    return starts


async def _fail(recorder: Recorder, run: RunState, why: str) -> None:
    decisions.end(recorder, run, "failed", f"No worker could go on with the run. {why}")
    await recorder.commit()
