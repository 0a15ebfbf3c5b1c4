"""Running trials as dry runs, in a journal that is thrown away."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from toolcrib.core.documents import Run
from toolcrib.core.errors import ToolcribError
from toolcrib.core.events import Event, Listener, new_id
from toolcrib.core.request import Origin, Part, Principal, RunRequest
from toolcrib.core.results import Result
from toolcrib.core.tool_names import BUILT_IN
from toolcrib.core.values import JsonObject
from toolcrib.evals.cases import Stub
from toolcrib.evals.judging import arguments_fit, judge, judge_pick
from toolcrib.evals.planning import Trial
from toolcrib.workspace import Workspace

Verdict = Literal["passed", "failed", "error"]

_log = logging.getLogger("toolcrib")


@dataclass(frozen=True, slots=True)
class Outcome:
    trial: Trial
    model: str | None
    """None for the agent's own."""
    status: Verdict
    problems: tuple[str, ...]
    seconds: float = 0.0
    run: Run | None = None


async def evaluate(
    crib: Workspace,
    trials: Sequence[Trial],
    models: Sequence[str] = (),
    *,
    on_start: Callable[[Trial, str | None], None] | None = None,
    on_event: Listener | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Every trial with each model in turn, so that a server need not swap weights between cases."""
    outcomes = []
    chosen: list[str | None] = [*dict.fromkeys(models)] or [None]
    async with _scratch(crib) as scratch:
        for model in chosen:
            for trial in trials:
                if on_start:
                    on_start(trial, model)
                outcomes.append(await _attempt(scratch, trial, model, on_event))
                if on_outcome:
                    on_outcome(outcomes[-1])
    return outcomes


@asynccontextmanager
async def _scratch(crib: Workspace, stubs: Sequence[Stub] = ()) -> AsyncIterator[Workspace]:
    by_address: dict[str, list[Stub]] = {}
    for stub in stubs:
        for tool in await crib.actions(stub.tool):
            by_address.setdefault(tool.name, []).append(stub)
    answers = {address: partial(_stubbed, own) for address, own in by_address.items()}
    with TemporaryDirectory(prefix="toolcrib-eval-") as folder:
        async with Workspace(crib.manifest, models_of=crib, journal_in=Path(folder), stubs=answers) as scratch:
            yield scratch


def _stubbed(stubs: Sequence[Stub], arguments: JsonObject) -> Result:
    for stub in stubs:
        if arguments_fit(stub.arguments, arguments):
            return Result.error(stub.error, stub.data) if stub.error else Result.ok(stub.data)
    return Result.error("No stub of this case fits these arguments.")


async def _attempt(crib: Workspace, trial: Trial, model: str | None, on_event: Listener | None) -> Outcome:
    if trial.obstacle:
        return Outcome(trial, model, "error", (trial.obstacle,))
    began, errors = time.monotonic(), []

    def listen(event: Event) -> None:
        # Of a child too, whose parent may well go on to a plausible answer.
        if event.type == "run.finished" and event.data["status"] == "failed":
            if event.data.get("cause") == "no_reply":
                errors.append(event.data["text"].partition("\nWhat I tried")[0])
        elif on_event:
            on_event(event)

    try:
        # A stubbed write is recorded as made, and must not count against another case.
        async with _scratch(crib, stubs) if (stubs := trial.case.stubs) else nullcontext(crib) as own:
            run = await _run(own, trial, model, listen)
    except ToolcribError as error:
        return Outcome(trial, model, "error", (crib.manifest.secrets.redact(str(error)),))
    except Exception as error:
        # One case must not cost the outcomes of all the others.
        _log.exception('The case "%s" broke off.', trial.case.title)
        why = f"The run broke off: {type(error).__name__}: {error}"
        return Outcome(trial, model, "error", (crib.manifest.secrets.redact(why),))
    if run.status == "limit" and not run.tracking.steps:
        errors.append(run.text)
    problems = errors or (judge_pick(trial.picks, run) if trial.picks else judge(trial.case, run))
    status: Verdict = "error" if errors else "failed" if problems else "passed"
    shown = tuple(map(crib.manifest.secrets.redact, problems))
    return Outcome(trial, model, status, shown, round(time.monotonic() - began, 3), run)


async def _run(crib: Workspace, trial: Trial, model: str | None, listener: Listener) -> Run:
    case, run_id, picked = trial.case, new_id("run"), False

    def listen(event: Event) -> None:
        nonlocal picked
        listener(event)
        # A search for tools is not yet a pick.
        if trial.picks and event.type == "model.replied" and {c["tool"] for c in event.data["calls"]} - {*BUILT_IN}:
            picked = True
            task.cancel()
            # Cancelling takes effect at the next wait, by when the call or a child's request would have begun.
            raise asyncio.CancelledError

    claimed = {name: value for name, value in case.claimed.items() if name not in case.client}
    request = RunRequest(
        agent=case.agent,
        prompt=(Part(case.prompt),),
        principal=Principal(verified=case.client, claimed=claimed),
        origin=Origin("eval"),
        history=[(turn.prompt, turn.answer) for turn in case.history],
        model=model,
        dry_run=True,
        run_id=run_id,
    )
    task = asyncio.create_task(crib.submit(request, listen))
    try:
        return await task
    except asyncio.CancelledError:
        if not picked or ((caller := asyncio.current_task()) and caller.cancelling()):
            raise
        return await crib.get_run(run_id)
