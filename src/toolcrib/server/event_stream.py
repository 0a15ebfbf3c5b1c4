"""Following a team run: its stored events in order, with live ones in between, whichever process drives it."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from toolcrib.core.events import Event, Listener
from toolcrib.server.errors import Stopping
from toolcrib.server.jobs import Inbox, Job, Jobs

Numbered = tuple[int | None, Event]
"""An event with its position among the team's stored events, from 1. `text` and `notice` have none."""

_POLL_SECONDS = 0.25


async def follow(
    jobs: Jobs,
    run_id: str,
    stored: Callable[[int], Awaitable[list[Event]]],
    after: int,
    quiet_seconds: float,
    job: Job[Any] | None,
    whole_text: bool,
    elsewhere: Callable[[Listener], Awaitable[object]] | None,
) -> AsyncGenerator[Numbered | None]:
    """`stored` reads the journal, without so many events. `elsewhere` tells the events of a run in a cluster.

    `Service.follow` explains the rest.
    """
    with jobs.inbox(run_id) as inbox, _fed(jobs, run_id, inbox, elsewhere) as live:
        place, spoke, missed = _Place(run_id, inbox), time.monotonic(), False
        while not jobs.stopping:
            ours = live()
            news = list(place.live())
            missed |= place.behind
            if place.behind or not ours:
                news += place.stored(await stored(place.position))
                news += place.live()
            for position, event in news:
                if position > after if position else not (whole_text and missed):
                    spoke = time.monotonic()
                    yield position, event
            if place.behind:
                continue
            if not ours:
                # A run that has been deleted has no events left to end it.
                if not place.running or not (news or await stored(place.position - 1)):
                    return
                if job:
                    job.raise_if_broken()
            if time.monotonic() - spoke >= quiet_seconds:
                spoke = time.monotonic()
                yield None
            await inbox.wait(spoke + quiet_seconds - time.monotonic() if ours else _POLL_SECONDS)
    raise Stopping(f"The server is stopping. Run {run_id} is stored, and will go on.")


@contextmanager
def _fed(
    jobs: Jobs, run_id: str, inbox: Inbox, elsewhere: Callable[[Listener], Awaitable[object]] | None
) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether the run's events are still coming into `inbox` by themselves."""
    relay = jobs.relay(run_id, inbox, elsewhere) if elsewhere and not jobs.drives(run_id) else None
    try:
        yield lambda: jobs.drives(run_id) or (relay is not None and not relay.done())
    finally:
        if relay:
            relay.cancel()


class _Place:
    def __init__(self, run_id: str, inbox: Inbox) -> None:
        self.position = 0
        self.running = True
        self.behind = not (inbox.events and (inbox.events[0].run_id, inbox.events[0].sequence) == (run_id, 1))
        """Whether the journal has to be read before any live event can be numbered."""
        self._run_id = run_id
        self._inbox = inbox
        self._sequences: dict[str, int] = {}

    def stored(self, events: Sequence[Event]) -> list[Numbered]:
        """Take in what the journal holds after `position`."""
        numbered = [self._count(event) for event in events]
        unread = self._inbox.events
        # Text that came before an event that has now been read is out of date.
        for _ in range(max((index for index, event in enumerate(unread, 1) if self._seen(event)), default=0)):
            unread.popleft()
        self.behind = self._inbox.overflowed = False
        return numbered

    def live(self) -> Iterator[Numbered]:
        unread = self._inbox.events
        while unread and not self.behind:
            event = unread[0]
            if self._inbox.overflowed or event.sequence > self._sequences.get(event.run_id, 0) + 1:
                self.behind = True
            elif not self._seen(unread.popleft()):
                yield self._count(event) if event.sequence else (None, event)

    def _seen(self, event: Event) -> bool:
        return 0 < event.sequence <= self._sequences.get(event.run_id, 0)

    def _count(self, event: Event) -> Numbered:
        self.position += 1
        self._sequences[event.run_id] = event.sequence
        if event.run_id == self._run_id and event.type.startswith("run."):
            self.running = event.type in ("run.started", "run.resumed")
        return self.position, event
