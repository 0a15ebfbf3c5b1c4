"""Work that belongs to the server and not to a connection, and the readers of its live events."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from toolcrib.core.errors import ToolcribError
from toolcrib.core.events import Event, Listener
from toolcrib.server.access import Caller
from toolcrib.server.errors import Stopping, TooMany
from toolcrib.server.limits import Limits

T = TypeVar("T")

MAX_UNREAD = 2_000
_FIRST_READER_SECONDS = 5
_log = logging.getLogger("toolcrib")


class Job(Generic[T]):
    """A run being driven. It goes on whether or not anyone waits for it."""

    def __init__(self, run_id: str, outcome: Callable[[], Awaitable[T]], task: asyncio.Task[T] | None = None) -> None:
        self.run_id = run_id
        self._task = task
        self._outcome = outcome

    async def wait(self) -> T:
        """Its document, once it has ended or waits for a person. Cancelling this does not cancel the run."""
        return await self._outcome()

    def raise_if_broken(self) -> None:
        if self._task and self._task.done() and not self._task.cancelled():
            self._task.result()


class Inbox:
    """The live events that one reader has yet to take. One that falls behind loses them, and reads the journal."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.overflowed = False
        self._news = asyncio.Event()

    def put(self, event: Event) -> None:
        if len(self.events) >= MAX_UNREAD:
            self.events.clear()
            self.overflowed = True
        self.events.append(event)
        self.wake()

    def wake(self) -> None:
        self._news.set()

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()


class Jobs:
    def __init__(self, limits: Limits) -> None:
        self.stopping = False
        self._limits = limits
        self._tasks: set[asyncio.Task[object]] = set()
        self._by_run: Counter[str] = Counter()
        self._by_user: Counter[str] = Counter()
        self._inboxes: dict[str, set[Inbox]] = {}
        self._unclaimed: dict[str, Inbox] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    def drives(self, run_id: str) -> bool:
        return run_id in self._by_run

    def relay(self, run_id: str, inbox: Inbox, source: Callable[[Listener], Awaitable[object]]) -> asyncio.Task[None]:
        """Feed one reader from a run that another node has started."""

        def tell(event: Event) -> None:
            if not self.drives(run_id):
                inbox.put(event)

        async def feed() -> None:
            # The reader then turns to the journal, and meets the error there if it lasts.
            with suppress(ToolcribError):
                await source(tell)
            inbox.wake()

        return asyncio.create_task(feed())

    def admit(self, caller: Caller) -> None:
        """Raises TooMany."""
        if len(self._tasks) >= self._limits.runs:
            raise TooMany(f"The server is at its limit of {self._limits.runs:,} runs at once.")
        if caller.owner and self._by_user[caller.owner] >= self._limits.runs_a_user:
            raise TooMany(f"A user key may have {self._limits.runs_a_user:,} runs at once.")

    async def start(self, run_id: str, work: Callable[[Listener], Awaitable[T]], user: str | None = None) -> Job[T]:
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
            for inbox in self._inboxes.get(run_id, ()):
                inbox.put(event)

        async def drive() -> T:
            return await work(tell)

        def ended(task: asyncio.Task[T]) -> None:
            self._forget(task, run_id, user or "")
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

        self._tasks.add(task := asyncio.create_task(drive()))
        self._by_run[run_id] += 1
        self._by_user[user or ""] += 1
        task.add_done_callback(ended)
        await began.wait()
        if not stored:
            await outcome()
        return Job(run_id, outcome, task)

    @contextmanager
    def inbox(self, run_id: str) -> Iterator[Inbox]:
        inbox = self._unclaimed.pop(run_id, None) or self._subscribe(run_id)
        try:
            yield inbox
        finally:
            self._unsubscribe(run_id, inbox)

    def expect_reader(self, run_id: str) -> None:
        """Keep a new run's live events for a moment, so that its first reader misses no text."""

        def give_up() -> None:
            if inbox := self._unclaimed.pop(run_id, None):
                self._unsubscribe(run_id, inbox)

        give_up()
        self._unclaimed[run_id] = self._subscribe(run_id)
        asyncio.get_running_loop().call_later(_FIRST_READER_SECONDS, give_up)

    def _subscribe(self, run_id: str) -> Inbox:
        self._inboxes.setdefault(run_id, set()).add(inbox := Inbox())
        return inbox

    def _unsubscribe(self, run_id: str, inbox: Inbox) -> None:
        self._inboxes[run_id].discard(inbox)
        if not self._inboxes[run_id]:
            del self._inboxes[run_id]

    def _forget(self, task: asyncio.Task[object], run_id: str, user: str) -> None:
        self._tasks.discard(task)
        _count_down(self._by_run, run_id)
        _count_down(self._by_user, user)
        for inbox in self._inboxes.get(run_id, ()):
            inbox.wake()

    def stop_accepting(self) -> None:
        self.stopping = True
        for readers in self._inboxes.values():
            for inbox in readers:
                inbox.wake()

    async def interrupt(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _count_down(counts: Counter[str], name: str) -> None:
    counts[name] -= 1
    if not counts[name]:
        del counts[name]
