"""Work that belongs to the server and not to a connection: it goes on whether or not anyone waits for it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from toolcrib.core.errors import ToolcribError
from toolcrib.core.events import Event, Listener
from toolcrib.server.access import Caller
from toolcrib.server.errors import Stopping, TooMany
from toolcrib.server.limits import Limits

T = TypeVar("T")

_log = logging.getLogger("toolcrib")


@dataclass(frozen=True)
class Job(Generic[T]):
    run_id: str
    wait: Callable[[], Coroutine[Any, Any, T]]
    """Gives its document, once it has ended or waits for a person. Cancelling this does not cancel the run."""
    task: asyncio.Task[T] | None = None

    @property
    def error(self) -> BaseException | None:
        """What has broken it off."""
        return self.task.exception() if self.task and self.task.done() and not self.task.cancelled() else None


class Jobs:
    def __init__(self, limits: Limits) -> None:
        self.stopping = False
        self._limits = limits
        self._tasks: set[asyncio.Task[object]] = set()
        self._by_run: Counter[str] = Counter()
        self._by_user: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._tasks)

    def drives(self, run_id: str) -> bool:
        return run_id in self._by_run

    def admit(self, caller: Caller) -> None:
        """Raises TooMany."""
        if len(self._tasks) >= self._limits.runs:
            raise TooMany(f"The server is at its limit of {self._limits.runs:,} runs at once.")
        if caller.owner and self._by_user[caller.owner] >= self._limits.runs_a_user:
            raise TooMany(f"A user key may have {self._limits.runs_a_user:,} runs at once.")

    async def start(
        self, run_id: str, work: Callable[[Listener], Coroutine[Any, Any, T]], user: str | None = None
    ) -> Job[T]:
        """Return once `work` has stored something, or raise what kept it from doing so."""
        if self.stopping:
            raise Stopping("The server is stopping, and starts nothing new. Try again once it is back.")
        began = asyncio.Event()
        stored = False

        def tell(event: Event) -> None:
            nonlocal stored
            if event.sequence and not stored:
                stored = True
                began.set()

        def ended(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            _count_down(self._by_run, run_id)
            _count_down(self._by_user, user or "")
            began.set()
            if not task.cancelled() and (error := task.exception()) and stored:
                trace = None if isinstance(error, ToolcribError) else error
                _log.error("Run %s was interrupted: %s", run_id, error, exc_info=trace)

        async def outcome() -> T:
            if not task.done():
                await asyncio.wait([task])
            if task.cancelled():
                fate = f"Run {run_id} is stored, and will go on." if stored else "Nothing was started."
                raise Stopping(f"The server is stopping. {fate}")
            return task.result()

        self._tasks.add(task := asyncio.create_task(work(tell)))
        self._by_run[run_id] += 1
        self._by_user[user or ""] += 1
        task.add_done_callback(ended)
        await began.wait()
        if not stored:
            await outcome()
        return Job(run_id, outcome, task)

    async def interrupt(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _count_down(counts: Counter[str], name: str) -> None:
    counts[name] -= 1
    if not counts[name]:
        del counts[name]
