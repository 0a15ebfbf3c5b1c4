"""Carrying a run's events from the node that makes them to the nodes that show them.

Of a stored event only its place travels, and the reader fetches it from the journal. Live text travels itself,
numbered from the stored event before it, so that a reader gets the start of a reply with no gap, or none of it.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from toolcrib.core.errors import Conflict, Unreachable
from toolcrib.core.events import Event, Listener
from toolcrib.core.values import Json
from toolcrib.journal import Journal
from toolcrib.journal.pubsub import MAX_TEXT_CHARS, PubSub

_POLL_SECONDS = 3
TAKEN_OVER = "Another worker has taken the run over, and its model starts the reply again."


def announcer(news: PubSub, root_id: str) -> Listener:
    places: dict[str, list[int]] = {}

    def announce(event: Event) -> None:
        if event.sequence:
            places[event.run_id] = [event.sequence, 0]
            news.tell(root_id, [event.run_id, event.sequence])
            return
        place, text = places.setdefault(event.run_id, [0, 0]), event.data["text"]
        for start in range(0, len(text) if event.type == "text" else 1, MAX_TEXT_CHARS):
            news.tell(root_id, [event.run_id, *place, event.type, text[start : start + MAX_TEXT_CHARS], event.time])
            place[1] += 1

    return announce


class Follower:
    """Reads one team run until it has ended or waits."""

    def __init__(self, journal: Journal, root_id: str) -> None:
        self.events: list[Event] = []
        self._journal = journal
        self._root_id = root_id
        self._running = True
        self._heard: deque[Json] = deque()
        self._news = asyncio.Event()
        self._untold: deque[Event] = deque()
        self._fetched: dict[str, int] = {}
        self._places: dict[str, list[int]] = {}

    @contextmanager
    def hearing(self, news: PubSub) -> Iterator["Follower"]:
        def hear(item: Json) -> None:
            self._heard.append(item)
            self._news.set()

        with news.reading(self._root_id, hear):
            yield self

    async def fetch(self) -> None:
        """Raises Conflict if the run is gone."""
        # From the last one again, which has moved if a fenced worker's last commit has landed before it.
        found = await self._journal.events(self._root_id, max(len(self.events) - 1, 0))
        if self.events and found[:1] != self.events[-1:]:
            found = await self._journal.events(self._root_id)
        if not found:
            raise Conflict(f"Run {self._root_id} has been deleted.")
        for event in found:
            if event.sequence <= self._fetched.get(event.run_id, 0):
                continue
            self.events.append(event)
            self._untold.append(event)
            self._fetched[event.run_id] = event.sequence
            if event.run_id == self._root_id and event.type.startswith("run."):
                self._running = event.type in ("run.started", "run.resumed")

    def pass_over(self, known: dict[str, int]) -> None:
        """Do not tell each run's events up to the sequence that is `known`."""
        self._untold = deque(event for event in self._untold if event.sequence > known.get(event.run_id, 0))
        self._places = {run_id: [sequence, 0] for run_id, sequence in known.items()}

    async def follow(self, tell: Listener) -> None:
        """It outlasts an outage of the database, as the run does."""
        self._tell_stored(tell)
        while self._running:
            with suppress(Unreachable):
                await self._take_news(tell)
        self._tell_stored(tell)

    async def _take_news(self, tell: Listener) -> None:
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                await self._news.wait()
        except TimeoutError:
            self._heard.append(None)
        self._news.clear()
        while self._heard:
            if (item := self._heard.popleft()) is None:
                await self.fetch()
                self._tell_stored(tell)
                continue
            run_id, sequence, *live = item
            if sequence > self._fetched.get(run_id, 0):
                await self.fetch()
            while self._untold and self._places.get(run_id, [0])[0] < sequence:
                self._tell_next(tell)
            if live and self._places.get(run_id) == [sequence, live[0]]:
                self._places[run_id][1] += 1
                tell(Event(run_id, 0, live[1], {"text": live[2]}, live[3]))

    def _tell_stored(self, tell: Listener) -> None:
        while self._untold:
            self._tell_next(tell)

    def _tell_next(self, tell: Listener) -> None:
        event = self._untold.popleft()
        if event.type == "run.resumed" and self._places.get(event.run_id, [0, 0])[1]:
            tell(Event(event.run_id, 0, "notice", {"text": TAKEN_OVER}, event.time))
        self._places[event.run_id] = [event.sequence, 0]
        tell(event)
