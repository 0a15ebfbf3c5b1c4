"""When a run gives up, and its account of what it tried."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field

from toolcrib.core.values import canonical, dump
from toolcrib.engine.state import RunState, Step, Turn
from toolcrib.manifest import Limits
from toolcrib.privacy import safe_cut

_IDENTICAL_FAILURES = 3
_ACCOUNT_CALLS = 20


@dataclass(slots=True, eq=False)
class Budget:
    """A run's limits. What a child spends counts against every budget above it."""

    run: RunState
    limits: Limits
    parent: "Budget | None" = None
    asking: int = 0
    """Model requests under way, so that children working in parallel cannot overspend together."""
    _counted: int = 0
    _streaks: Counter[str] = field(default_factory=Counter)
    _identical: Counter[str] = field(default_factory=Counter)

    def reserve(self, steps: int) -> None:
        self.asking += steps
        if self.parent:
            self.parent.reserve(steps)

    def seconds_left(self) -> float:
        left = self.limits.seconds - self.run.seconds - max(time.time() - self.run.last_time, 0)
        return min(left, self.parent.seconds_left()) if self.parent else left

    @property
    def failures(self) -> int:
        """Failed attempts that have not been corrected since."""
        for turn in self.run.turns[self._counted :]:
            self._count(turn)
        self._counted = len(self.run.turns)
        return self._streaks.total()

    def steps_left(self) -> int:
        left = self.limits.steps - self.run.replies - self.asking if self.run.usage.tokens < self.limits.tokens else 0
        return min(left, self.parent.steps_left()) if self.parent else left

    def exhausted(self) -> str:
        """Why the run cannot take another step; empty where it can."""
        if self.seconds_left() <= 0:
            return self.out_of_time()
        if self.failures > self.limits.corrections:
            return f"it still failed after {self.limits.corrections} corrections (limits.corrections)"
        if max(self._identical.values(), default=0) >= _IDENTICAL_FAILURES:
            return f"the same call failed {_IDENTICAL_FAILURES} times in the same way"
        return self._spent("its")

    def out_of_time(self, whose: str = "its") -> str:
        if self.parent and self.parent.seconds_left() <= self.seconds_left():
            return self.parent.out_of_time(f"{self.parent.run.agent}'s")
        return f"it reached {whose} time limit of {self.limits.seconds:g} seconds (limits.seconds)"

    def _spent(self, whose: str) -> str:
        run, limits = self.run, self.limits
        if run.replies + self.asking >= limits.steps:
            return f"it reached {whose} limit of {limits.steps} steps (limits.steps)"
        if run.usage.tokens >= limits.tokens:
            return f"it reached {whose} limit of {limits.tokens:,} tokens (limits.tokens)"
        return self.parent._spent(f"{self.parent.run.agent}'s") if self.parent else ""

    def _count(self, turn: Turn) -> None:
        failed = [step for step in turn.steps if step.result and not step.result.success]
        # Another tool's success corrects nothing: reading the schema does not mend the query.
        for step in turn.steps:
            if step.result and step.result.success:
                del self._streaks[step.tool], self._streaks[""]
        if failed or turn.feedback:
            self._streaks[failed[0].tool if failed and failed[0].started else ""] += 1
        self._identical.update({canonical([s.tool, s.arguments, s.result and s.result.message]) for s in failed})


class ModelClock:
    """The time limit on one model request. It stands still while the model downloads or loads."""

    def __init__(self, seconds: float) -> None:
        self.timeout = asyncio.timeout(seconds)
        self.loading = 0.0
        self._deadline = asyncio.get_running_loop().time() + seconds
        self._since = 0.0

    def set_loading(self, loading: bool) -> None:
        now = asyncio.get_running_loop().time()
        self.loading, self._since = self.loading + (0 if loading else now - self._since), now
        if not self.timeout.expired():
            self.timeout.reschedule(None if loading else self._deadline + self.loading)


def account(run: RunState, why: str) -> str:
    """The text of a run that ends with no answer."""
    lines = [f"I could not finish: {why.rstrip('.')}."]
    if steps := list(run.steps.values()):
        skipped = max(len(steps) - _ACCOUNT_CALLS, 0)
        lines.append(f"What I tried, after {skipped} earlier calls:" if skipped else "What I tried:")
        lines += [f"{number}. {_attempt(step)}" for number, step in enumerate(steps[skipped:], skipped + 1)]
    return "\n".join(lines)


def _attempt(step: Step) -> str:
    outcome = f"{step.result.status}: {step.result.message}".removesuffix(": ") if step.result else "unfinished"
    return f"{step.tool or 'A call'} {_short(dump(step.arguments))} -> {_short(outcome)}"


def _short(text: str) -> str:
    # Masking would not recognise half an identifier.
    return text if len(text) <= 500 else f"{text[: safe_cut(text, 500)]} …"
