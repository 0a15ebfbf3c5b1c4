"""Stubs, which answer in place of tools in an eval's dry run. The policy still decides on each call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from toolcrib.core.results import Result
from toolcrib.core.tools import CallContext, Tool
from toolcrib.core.values import JsonObject
from toolcrib.engine.pipeline import Pipeline
from toolcrib.engine.registry import Action, Registry
from toolcrib.engine.state import RunState, Step
from toolcrib.manifest import Manifest

Stub = Callable[[JsonObject], Result]


@dataclass(frozen=True, slots=True)
class _Answer:
    stub: Stub

    async def __call__(self, arguments: JsonObject, _: CallContext) -> Result:
        return self.stub(arguments)


class StubbedRegistry(Registry):
    """None of its tools can write, whatever a run asks for."""

    def __init__(self, manifest: Manifest, stubs: Mapping[str, Stub]) -> None:
        super().__init__(manifest)
        self._stubs = stubs

    async def actions(self, address: str) -> list[Action]:
        return [replace(action, tool=self._stubbed(action.tool)) for action in await super().actions(address)]

    def _stubbed(self, tool: Tool) -> Tool:
        if stub := self._stubs.get(tool.address):
            # A preview may ask the real service too.
            return replace(tool, run=_Answer(stub), preview=None, identity=None, addressed=False)
        return replace(tool, run=partial(_dry, tool))


async def _dry(tool: Tool, arguments: JsonObject, context: CallContext) -> Result:
    if tool.effect == "write":
        return Result.error("Nothing was done: a write with no stub does not run in an eval.")
    return await tool.run(arguments, replace(context, dry_run=True))


class StubbedPipeline(Pipeline):
    """A stubbed write takes the path of a real one, so that it waits where it asks and counts where it is made."""

    async def run(self, run: RunState, step: Step, action: Action, **options: Any) -> None:
        if not (action.tool.effect == "write" and isinstance(action.tool.run, _Answer)):
            await super().run(run, step, action, **options)
            return
        # A write runs alone, so no other call sees the change.
        request, run.request = run.request, replace(run.request, dry_run=False)
        try:
            await super().run(run, step, action, **options)
        finally:
            run.request = request
