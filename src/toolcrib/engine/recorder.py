"""Writing a team run's events: into its state at once, to the journal in order, and then to whoever listens."""

import asyncio
import logging
import time

from toolcrib.core.events import Event, EventType, Listener
from toolcrib.core.results import Result
from toolcrib.core.values import JsonObject
from toolcrib.engine.state import RunState, Step, begin
from toolcrib.journal import Journal
from toolcrib.journal.store import moved_on

_log = logging.getLogger("toolcrib")


class Recorder:
    def __init__(self, journal: Journal, *listeners: Listener | None) -> None:
        self.journal = journal
        self._listeners = [listener for listener in listeners if listener]
        self._unwritten: list[Event] = []
        self._durable = False
        self._turn = asyncio.Lock()
        self._failure: Exception | None = None
        self._unconfirmed: list[Event] = []

    def fresh(self, *more: Listener) -> "Recorder":
        """For a state that has been read again: the same listeners, and nothing noted."""
        return Recorder(self.journal, *self._listeners, *more)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def start(self, run_id: str, data: JsonObject, parent: RunState | None = None) -> RunState:
        event = Event(run_id, 1, "run.started", data, time.time())
        self._unwritten.append(event)
        return begin(event, parent)

    def queue(self) -> None:
        """Mark the run that has just been noted as one that has to wait for its turn."""
        self._unwritten[0].data["queued"] = True

    def note(self, run: RunState, kind: EventType, data: JsonObject, *, durable: bool = False) -> None:
        """Add an event. It reaches the journal with the next commit."""
        event = Event(run.id, run.sequence + 1, kind, data, time.time())
        run.apply(event)
        self._unwritten.append(event)
        self._durable |= durable

    def finish_call(self, run: RunState, step: Step, result: Result, **more: object) -> None:
        data = {"status": result.status, "message": result.message, "data": result.data}
        data |= dict(zip(("signature", "sends"), step.marks, strict=False))
        self.note(run, "call.finished", {"step": step.key, "tool": step.tool, **data, **more})

    async def commit(self) -> None:
        """Return once every event noted so far is in the journal."""
        async with self._turn:
            # After a lost race, later events would fit the sequence again and fork the run.
            if self._failure:
                raise self._failure
            try:
                if self._unconfirmed:
                    await self._confirm()
                if self._unwritten:
                    events, durable = self._unwritten, self._durable
                    self._unconfirmed, self._unwritten, self._durable = events, [], False
                    await self.journal.append(events, durable=durable)
                    self._stored()
            except Exception as error:
                self._failure = error
                raise

    async def _confirm(self) -> None:
        """A commit that was cancelled went on by itself, and may have lost a race with nobody there to hear of it."""
        if not await self.journal.holds(last := self._unconfirmed[-1]):
            raise moved_on(last.run_id)
        self._stored()

    def _stored(self) -> None:
        events, self._unconfirmed = self._unconfirmed, []
        for event in events if self._listeners else ():
            self.tell(event)

    def show(self, run: RunState, kind: EventType, text: str) -> None:
        """Tell the listener something that is not stored."""
        self.tell(Event(run.id, 0, kind, {"text": text}, time.time()))

    def tell(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:
                _log.exception("An event listener failed; the run goes on.")
