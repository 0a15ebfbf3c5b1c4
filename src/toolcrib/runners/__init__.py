"""Who drives a run, and who takes over when the driver dies."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from toolcrib.core.documents import RunSummary
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.state import RunState

Decide = Callable[[Recorder, RunState], Awaitable[None]]


class Runner(Protocol):
    async def aclose(self, grace: float) -> None: ...

    async def start(
        self, recorder: Recorder, run: RunState, *, alone: bool, streaming: bool = False, by: str | None = None
    ) -> RunState:
        """Take a run, whose first events are noted in `recorder`, to its end or to a person."""

    async def resume(
        self, recorder: Recorder, run_id: str, session_id: str, *, streaming: bool, first: Decide | None = None
    ) -> RunState:
        """The same for a stored run. `first` notes a decision, while nobody is driving it."""

    async def cancel(self, run_id: str, session_id: str, by: str) -> RunState: ...

    async def settle(self, session_id: str | None = None) -> None:
        """Find the runs whose process has died, and hand their open writes to a person."""

    async def interrupted(self) -> list[RunSummary]:
        """The unfinished runs that will not go on unless they are resumed."""

    async def exclusively(self, session_id: str, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` while no run of the session is being driven, or raise Conflict."""

    async def amend(self, run_id: str, session_id: str, change: Callable[[Recorder, RunState], None]) -> None:
        """Add events to a stored run, while nobody is driving it, without going on with it."""
