"""Stored runs know agents and tools by the names that they had. One that has been renamed is found by its new name."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from toolcrib.core.documents import Pending
from toolcrib.engine.state import RunState
from toolcrib.journal import Journal
from toolcrib.manifest import Manifest
from toolcrib.manifest.references import split_address

_TOPIC = "renamed"


async def record(journal: Journal, old: str, new: str) -> None:
    await journal.notes.remove(_TOPIC, new)
    await journal.notes.put(_TOPIC, old, new)
    await journal.rename(old, new)


async def recorded(journal: Journal, manifest: Manifest) -> dict[str, str]:
    """The new name by the old, but for names that the manifest has put to use again."""
    renames = await journal.notes.under(_TOPIC)
    return {old: new for old, new in renames.items() if old not in manifest.agents and old not in manifest.tools}


def current(address: str, renames: Mapping[str, str], manifest: Manifest) -> str:
    for _ in renames:
        # The longest name wins, so an entry whose name only begins with an old one is left alone.
        entry, _action = split_address(address, {*renames, *manifest.tools, *manifest.agents}) or ("", None)
        if entry in renames:
            address = renames[entry] + address.removeprefix(entry)
    return address


def in_item(item: Pending, renames: Mapping[str, str], manifest: Manifest) -> Pending:
    agent = item.agent and current(item.agent, renames, manifest)
    return replace(item, tool=current(item.tool, renames, manifest), agent=agent)


async def follow(journal: Journal, manifest: Manifest, runs: Iterable[RunState]) -> None:
    """Give what is still open in the runs its present names."""
    open_runs = [run for run in runs if not run.finished or any(step.pending for step in run.steps.values())]
    if not (renames := await recorded(journal, manifest) if open_runs else {}):
        return
    for run in open_runs:
        run.agent = run.agent and current(run.agent, renames, manifest)
        for step in run.steps.values():
            step.tool = current(step.tool, renames, manifest)
            step.pending = step.pending and in_item(step.pending, renames, manifest)
