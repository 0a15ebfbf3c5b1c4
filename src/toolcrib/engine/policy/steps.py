"""The policy's steps, in order: rules, preconditions, origins, caps. They are taken again after an approval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from toolcrib.core.documents import TracedValue
from toolcrib.core.results import Result
from toolcrib.core.tools import CallContext
from toolcrib.core.values import JsonObject
from toolcrib.engine.policy import caps, preconditions
from toolcrib.engine.policy.auto import Review, review
from toolcrib.engine.policy.origins import Origins
from toolcrib.engine.policy.rules import verdict
from toolcrib.engine.registry import Action, Registry
from toolcrib.engine.state import RunState, Step
from toolcrib.journal import Journal

ASKS = "It needs approval."


@dataclass(frozen=True, slots=True)
class Ruling:
    question: str = ""
    """Why a person has to be asked; empty where nobody has."""
    auto: bool = False
    origins: Sequence[TracedValue] = ()
    shares: Sequence[caps.Share] = ()
    breaches: Sequence[caps.Breach] = ()
    """The caps that the call would pass. Only a person who has been told of them can allow that."""


@dataclass(frozen=True, slots=True)
class Policy:
    registry: Registry
    journal: Journal
    _origins: dict[RunState, Origins] = field(default_factory=dict, init=False)

    async def rule(
        self, run: RunState, step: Step, action: Action, arguments: JsonObject, for_checks: Callable[[], CallContext]
    ) -> Ruling | Result:
        """A Result refuses the call."""
        tool, manifest = action.tool, self.registry.manifest
        if (given := verdict(tool, action.rules, arguments)) == "deny":
            return Result("denied", f'The approval policy of "{tool.address}" denies this call.')
        # A write that has begun has passed its checks and its caps, and may itself have changed what they find.
        begun = step.begun_write
        checked = action.require and not begun
        if checked and (refusal := await preconditions.refusal(self.registry, action, arguments, for_checks())):
            return refusal
        if given == "auto":
            if (root := run.root) not in self._origins:
                self._origins[root] = Origins(root, manifest, self.journal)
            found = await review(tool, arguments, run, manifest, self._origins[root])
        else:
            found = Review(ASKS if given == "ask" else "")
        question = tool.always_ask or found.question
        if begun or not (action.caps or action.rules):
            return Ruling(question, given == "auto", found.origins)
        shares = caps.shares(tool, action.caps, () if question or step.approved else action.rules, arguments, run)
        breaches = await caps.breaches(shares, tool, run, step, self.journal.ledger)
        if denials := [breach.message for breach in breaches if breach.share.cap.then == "deny"]:
            return Result("denied", " ".join(["Nothing was run.", *denials]))
        if breaches:
            question = " ".join([*(breach.message for breach in breaches), question.removesuffix(ASKS)]).strip()
        return Ruling(question, given == "auto", found.origins, shares, breaches)
