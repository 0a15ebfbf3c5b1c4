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
    earlier = await journal.notes.under(_TOPIC)
    for name in (old, *(name for name, later in earlier.items() if later == old)):
        await journal.notes.put(_TOPIC, name, new)
    await journal.rename(old, new)


async def needed(journal: Journal, manifest: Manifest, addresses: Iterable[str | None]) -> dict[str, str]:
    """The new name by the old, for names that the manifest has given up. Empty if it knows all of `addresses`."""

    def known(address: str) -> bool:
        return address in manifest.agents or split_address(address, manifest.tools) is not None

    if all(map(known, filter(None, addresses))):
        return {}
    renames = await journal.notes.under(_TOPIC)
    return {old: new for old, new in renames.items() if old not in manifest.agents and old not in manifest.tools}


def current(address: str, renames: Mapping[str, str]) -> str:
    found = split_address(address, renames)
    return renames[found[0]] + address.removeprefix(found[0]) if found else address


def in_item(item: Pending, renames: Mapping[str, str]) -> Pending:
    return replace(item, tool=current(item.tool, renames), agent=item.agent and current(item.agent, renames))


async def follow(journal: Journal, manifest: Manifest, runs: Iterable[RunState]) -> None:
    """Give what is still open in the runs its present names."""
    runs = list(runs)
    steps = [step for run in runs for step in run.steps.values() if not step.result]
    going = [run for run in runs if run.agent and not run.finished]
    if renames := await needed(journal, manifest, [*(run.agent for run in going), *(step.tool for step in steps)]):
        for run in going:
            run.agent = run.agent and current(run.agent, renames)
        for step in steps:
            step.tool, step.pending = current(step.tool, renames), step.pending and in_item(step.pending, renames)
