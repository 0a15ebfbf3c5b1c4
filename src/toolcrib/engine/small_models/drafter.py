"""Asking a small model for drafts, refusing some and choosing one. Each of the three is an event."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolcrib.core.documents import Doubt
from toolcrib.core.hints import Hints
from toolcrib.core.messages import Message
from toolcrib.core.model import Allowed, Request
from toolcrib.core.results import Result
from toolcrib.core.tools import Tool
from toolcrib.core.values import JsonObject
from toolcrib.engine.conversation import Conversation, Shape
from toolcrib.engine.limits import Budget
from toolcrib.engine.registry import Action
from toolcrib.engine.small_models.origins import Sources
from toolcrib.engine.small_models.view import Ask, shaped
from toolcrib.engine.small_models.wording import say
from toolcrib.engine.state import RunState, Step, Turn
from toolcrib.engine.team import Agent, reads_only
from toolcrib.search.words import bounded

_STEPS_TO_FINISH = 2
"""Kept back from further drafts: for an answer, and that of a delegating agent."""


class TurnOver(Exception):
    """A large model has taken the turn, or a limit has ended it."""


@dataclass(eq=False)
class Drafter:
    """For one turn."""

    talk: Conversation
    budget: Budget
    reply: Callable[[Shape, JsonObject], Awaitable[None]]
    """Asks the model, and records what it says with the further data."""
    run_calls: Callable[[Sequence[Step]], Awaitable[None]]
    waiting: JsonObject | None = None
    """The write that has been put off for this turn's reads, as `Turn.needed_by`."""

    @property
    def run(self) -> RunState:
        return self.talk.run

    @cached_property
    def request(self) -> str:
        return bounded(self.run.prompt.text)

    @cached_property
    def hints(self) -> dict[str, Hints]:
        return self.talk.agent.hints(self.run.request.principal)

    @cached_property
    def queries(self) -> list[str]:
        return [name for name, hints in self.hints.items() if hints.draftable]

    @cached_property
    def experts(self) -> list[str]:
        agent = self.talk.agent
        return [name for name, address in agent.addresses.items() if isinstance(agent.members[address], Agent)]

    @cached_property
    def general(self) -> list[str]:
        members = ((name, self.talk.agent.members[address]) for name, address in self.talk.agent.addresses.items())
        return [name for name, member in members if isinstance(member, Action) and member.tool.general]

    @cached_property
    def made(self) -> list[Step]:
        """The calls of the turns before."""
        return [step for turn in self.run.turns for step in turn.steps]

    @cached_property
    def sources(self) -> Sources:
        runs = [*self.talk.drive.earlier, *reversed([*self.run.lineage()])]
        system = self.run.view["system"] if self.run.view else ""
        return Sources(system, self.talk.agent.config.instructions, runs, self.hints)

    @property
    def has_room(self) -> bool:
        return self.budget.steps_left() > _STEPS_TO_FINISH

    def tool(self, step: Step) -> Tool | None:
        return member.tool if isinstance(member := self.talk.member(step.tool), Action) else None

    def writes(self, address: str) -> bool:
        return (member := self.talk.member(address)) is not None and not reads_only(member)

    def repeats(self, step: Step) -> bool:
        """Whether the run has made this very call, with no write since that could have changed what it reads."""
        for made in reversed(self.made):
            if (made.tool, made.call.arguments) == (step.tool, step.call.arguments):
                return True
            if self.writes(made.tool) and not self.writes(step.tool):
                break
        return False

    def shape(self, request: Request, ask: Ask) -> Request:
        return shaped(request, ask, self.run, self.hints, delegates=bool(self.experts))

    async def draft(self, ask: Ask) -> Turn:
        if self.budget.steps_left() <= 0:
            raise TurnOver
        return await self.take(lambda request: self.shape(request, ask), {})

    async def check(self, ask: Ask) -> str:
        """The answer to a short question about the request. It is no step, as it cannot make a run longer."""
        return (await self.take(lambda request: self.shape(request, ask), {"check": True})).message.text

    async def label(self, prompt: str, *labels: str) -> str:
        """What the model makes of the request alone. `prompt` is a task, and then examples with their answers."""
        task, *examples = say(prompt).splitlines()
        turns = enumerate([*examples, self.request])
        alone = [Message("system", task), *(Message("assistant" if at % 2 else "user", text) for at, text in turns)]
        return await self.check(Ask(Allowed((), labels or True), alone=alone))

    async def take(self, shape: Shape, more: JsonObject) -> Turn:
        count = len(self.run.drafts)
        await self.reply(shape, more)
        if len(self.run.drafts) == count:
            raise TurnOver
        return self.run.drafts[-1]

    def refuse(self, steps: Sequence[Step], why: str) -> None:
        for step in steps:
            self.talk.drive.pipeline.finish(self.run, step, Result.error(why))

    def choose(self, draft: Turn, doubt: Doubt | None = None, note: str = "") -> None:
        number, waiting = self.run.drafts.index(draft) + 1, draft.steps and self.waiting
        data = {"draft": number, "doubt": doubt, "note": note, "needed_by": waiting}
        self.talk.drive.recorder.note(self.run, "draft.chosen", {key: value for key, value in data.items() if value})

    async def decline(self, doubt: Doubt, detail: str = "", tool: str = "") -> None:
        """The model says it, in the user's language, and the note says it whatever the model has made of that."""
        detail = self.talk.drive.manifest.secrets.redact(detail)
        request = say("request", request=self.request) if self.run.turns else ""
        note = f"{request}\n{say(f'decline.{doubt}', detail=detail, tool=tool)}".strip()
        # A server may ignore what is allowed, and its call is then not taken.
        if not (draft := await self.draft(Ask(Allowed(()), note, streamed=True))).steps:
            self.choose(draft, doubt, say(f"note.{doubt}", detail=detail, tool=tool))
