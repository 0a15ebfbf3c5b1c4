"""A team run with a nested approval, in a real process that is killed at a chosen event."""

import asyncio
import multiprocessing
import os
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from toolcrib import Event, Workspace
from toolcrib.core.messages import Call
from toolcrib.core.model import Request
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - {name: look_up, function: effects.look_up, effect: read}
  - {name: log, function: effects.write, approval: allow}
  - {name: refund, function: effects.write}
agents:
  - {name: billing, tools: [look_up, log, refund]}
  - {name: manager, tools: [billing, log]}
"""
EFFECTS = """
import os, pathlib, signal, time

HERE = pathlib.Path(__file__).parent

def _maybe_die(moment):
    if (HERE / moment).exists():
        (HERE / moment).unlink()
        os.kill(os.getpid(), signal.SIGKILL)

def look_up(order: int):
    return {"order": order}

def write(what: str):
    _maybe_die(f"before {what}")
    time.sleep(0.002)
    with (HERE / "ledger").open("a") as ledger:
        ledger.write(what + "\\n")
    _maybe_die(f"after {what}")
    time.sleep(0.002)
"""
WRITES = ("opened", "refunded", "closed")
PLANS: dict[str, list[Call | list[Call] | str]] = {
    "manager": [call("billing", request="Refund order 12."), call("log", what="closed"), "Refunded."],
    "billing": [[call("look_up", order=12), call("log", what="opened")], call("refund", what="refunded"), "Done."],
}

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["toolcrib.workspace", "toolcrib.testing", "toolcrib.kinds.python", "jsonschema_rs", __name__]
)


@dataclass(frozen=True)
class Outcome:
    status: str
    writes: Counter[str]
    events: int
    lost_events: int
    asked_a_person: int
    """Writes whose outcome was unknown."""


def prepare(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "toolcrib.yaml").write_text(MANIFEST)
    (folder / "effects.py").write_text(EFFECTS)
    for name in ("ledger", "seen"):
        (folder / name).touch()
    return folder


def _reply(request: Request) -> Call | list[Call] | str:
    agent = "manager" if any(tool.name == "billing" for tool in request.tools) else "billing"
    return PLANS[agent][sum(message.role == "assistant" for message in request.messages)]


async def _see_it_through(folder: Path, kill_at_event: int | None) -> None:
    """Start or resume the run, and act as a careful person would until it ends."""
    count = 0

    def listen(event: Event) -> None:
        nonlocal count
        if event.sequence:
            with (folder / "seen").open("a") as seen:
                seen.write(f"{event.run_id} {event.sequence} {event.type}\n")
            if (count := count + 1) == kill_at_event:
                os.kill(os.getpid(), signal.SIGKILL)

    async with Workspace.open(folder, models={"default": ScriptedModel(*[_reply] * 6)}) as crib:
        if stored := await crib.runs():
            run = await crib.resume(stored[0].id, on_event=listen)
        else:
            run = await crib.run("manager", "Refund order 12.", on_event=listen)
        while run.pending:
            item = run.pending[0]
            if item.reason == "approval":
                run = await crib.decide(item.id, "approve", on_event=listen)
            else:
                happened = item.arguments["what"] in (folder / "ledger").read_text().split()
                run = await crib.decide(item.id, "done" if happened else "retry", on_event=listen)


def _child(folder: Path, kill_at_event: int | None) -> None:
    asyncio.run(_see_it_through(folder, kill_at_event))


def attempt(folder: Path, *, kill_at_event: int | None = None) -> bool:
    """Work on the run in a process of its own. Returns whether that process was killed."""
    process = _processes.Process(target=_child, args=(folder, kill_at_event))
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"The process in {folder} failed with status {process.exitcode}.")
    return process.exitcode != 0


async def inspect(folder: Path) -> Outcome:
    async with Workspace.open(folder) as crib:
        runs = await crib.runs()
        events = [event for run in runs for event in await crib.events(run.id)]
    stored = {f"{event.run_id} {event.sequence} {event.type}" for event in events}
    return Outcome(
        status="+".join(run.status for run in runs),
        writes=Counter((folder / "ledger").read_text().split()),
        events=len(events),
        lost_events=len(set((folder / "seen").read_text().splitlines()) - stored),
        asked_a_person=sum(e.type == "call.pending" and e.data["pending"]["reason"] != "approval" for e in events),
    )
