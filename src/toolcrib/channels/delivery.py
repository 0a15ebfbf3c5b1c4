"""What every channel needs: each message stored once, and each answer sent once, across restarts and servers.

A reply is a call whose run id is derived from what it answers, so it cannot be sent twice. The journal is the only
record of what is still owed, and so a restart loses nothing.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from toolcrib.core.documents import Run, timestamp
from toolcrib.core.errors import Conflict, NotFound, ToolcribError
from toolcrib.core.events import Listener
from toolcrib.core.request import Origin, Part, Principal, RunRequest
from toolcrib.manifest import Manifest
from toolcrib.manifest.sections import WhatsAppWebhook as Settings
from toolcrib.server.access import Caller
from toolcrib.server.errors import KeyReused, Stopping, TooMany
from toolcrib.server.service import Service
from toolcrib.workspace import Workspace

_ANSWER = "_reply"
_RETRY_SECONDS = 30
_OVERLAP_SECONDS = 120
_REPORT_SECONDS = 4
_log = logging.getLogger("toolcrib")


@dataclass(frozen=True, slots=True)
class Channel:
    title: str
    """In lower case, it begins the names of the channel's sessions and of its owner."""
    address: str
    """The client detail that a sender's id is, such as `phone`."""
    max_chars: int
    settings: Callable[[Manifest], Settings]
    """Of which `agent`, `reply_with` and the `on_` texts are read here."""


@dataclass(frozen=True, slots=True)
class Incoming:
    id: str
    sender: str
    text: str
    """Empty for a picture, a voice note and the like."""


def split(text: str, max_chars: int) -> Iterator[str]:
    """At a paragraph, line, sentence or word where there is one. An emoji counts twice, as it does in UTF-16."""
    while text := text.strip():
        head = text[:max_chars].encode("utf-16-le", "replace")[: max_chars * 2].decode("utf-16-le", "ignore")
        end = len(head)
        if end < len(text):
            breaks = (head.rfind(mark) + 1 for mark in ("\n\n", "\n", ". ", " "))
            end = next((place for place in breaks if place > end // 2), end)
        yield text[:end].rstrip()
        text = text[end:]


class Delivery:
    """Use it as `async with delivery`, for as long as the service is open."""

    def __init__(self, service: Service, channel: Channel) -> None:
        self._service = service
        self._channel = channel
        self._name = channel.title.lower()
        self._owner = f"{self._name}:webhook"
        self._itself = Caller(self._owner, "admin")
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def __aenter__(self) -> None:
        await self._catch_up()
        if cluster := self._service.workspace.manifest.cluster:
            self._tasks["standing by"] = asyncio.create_task(self._stand_by(cluster.takeover_seconds))

    async def __aexit__(self, *_: object) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def accept(self, message: Incoming) -> None:
        """Returns once the message is stored, or is found to have been."""
        service, config, sender = self._service, self._settings, message.sender
        caller = Caller(self._owner, "user", frozenset([config.agent]), client=self._client(sender), sender=sender)
        session = f"{self._name}:{sender}"
        if message.text:
            asked = RunRequest(agent=config.agent, prompt=(Part(message.text),), origin=Origin(self._name))
            # KeyReused is a redelivery too, after the manifest has named another agent.
            with suppress(KeyReused):
                try:
                    job = await service.start(caller, replace(asked, session=session), message.id)
                except NotFound:
                    # Whoever began that session could read the customer's history in it, or write one for them.
                    job = await service.start(caller, asked, message.id)
                    text = "Run %s has no history: a key has begun the session of its %s sender."
                    _log.error(text, job.run_id, self._channel.title)
                self._attend(job.run_id)
        elif config.on_unsupported.strip():
            service.jobs.admit(caller)
            run_id = f"run_{hashlib.sha256(message.id.encode()).hexdigest()[:32]}_unsupported"
            await self._send(run_id, session, sender, config.on_unsupported)

    async def report_failure(self, message_id: str, reason: str) -> None:
        """A message of ours has not reached its reader."""
        try:
            async with asyncio.timeout(_REPORT_SECONDS):
                # The status can overtake the reply to the request that sent the message.
                for pause in (0, 0.25, 1):
                    await asyncio.sleep(pause)
                    with self._service.using() as crib:
                        if await crib.report_delivery(message_id, "failed", reason):
                            _log.warning("%s could not deliver a message: %s", self._channel.title, reason)
                            return
        except TimeoutError:
            raise TooMany("The session of that message is busy. Deliver its status again later.") from None

    @property
    def _settings(self) -> Settings:
        return self._channel.settings(self._service.workspace.manifest)

    def _client(self, sender: str) -> dict[str, str]:
        return {"channel": self._name, "id": sender, self._channel.address: sender}

    async def _stand_by(self, seconds: float) -> None:
        """In a cluster, where a server that dies may never start again, keep taking on what others have left."""
        since = time.time()
        while True:
            await asyncio.sleep(seconds)
            now = time.time()
            try:
                # With room for clocks that differ, and for a commit that waited out a restart of the database.
                await self._catch_up(timestamp(since - _OVERLAP_SECONDS))
                since = now
            except ToolcribError as error:
                _log.warning("Unanswered %s messages cannot be looked for: %s", self._channel.title, error)

    async def _catch_up(self, since: str = "") -> None:
        """Take on what another process has left unanswered, of the runs that began after `since`."""
        answered: set[str] = set()
        owed, before = [], None
        with self._service.using() as crib:
            # Newest first, so an answer is met before its question.
            while page := await crib.runs(owner=self._owner, limit=1000, before=before):
                before = page[-1].id
                for run in (run for run in page if run.created >= since):
                    if run.agent is None:
                        answered.add(run.id)
                    if run.status in ("running", "waiting") or (run.agent and run.id + _ANSWER not in answered):
                        owed.append(run.id)
                    answered.discard(run.id + _ANSWER)
                if page[-1].created < since:
                    break
        for run_id in reversed(owed):
            self._attend(run_id)

    def _attend(self, run_id: str) -> None:
        """See to it that the run's customer gets its answer, whenever and in whichever process the run ends."""
        if run_id not in self._tasks:
            self._tasks[run_id] = asyncio.create_task(self._keep_answering(run_id))
            self._tasks[run_id].add_done_callback(lambda _: self._tasks.pop(run_id))

    async def _send(self, run_id: str, session: str, sender: str, text: str) -> None:
        """Returns once the call is stored. The approval covers this call alone, never one that the agent makes."""
        title = self._channel.title
        request = RunRequest(
            tool=f"{self._settings.reply_with}.send",
            arguments={"to": sender, "text": text},
            principal=Principal(self._owner, verified=self._client(sender)),
            origin=Origin(self._name),
            session=session,
            approved_by=self._owner,
            run_id=run_id,
            # Two replies may have the same words, and neither repeats the other.
            fingerprint=run_id,
        )

        async def work(crib: Workspace, tell: Listener) -> Run:
            (call,) = (run := await crib.submit(request, tell)).calls
            if not call.success:
                _log.error("A %s reply has the status %s. See: toolcrib runs %s", title, call.status, run_id)
            return run

        try:
            await self._service.drive(self._itself, run_id, work)
        except Conflict:
            _log.debug("The %s reply %s is stored already.", title, run_id)

    async def _keep_answering(self, run_id: str) -> None:
        while True:
            try:
                await self._answer(run_id)
                return
            except Stopping:
                return
            except ToolcribError as error:
                _log.error("Run %s cannot be answered on %s yet: %s", run_id, self._channel.title, error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _at_rest(self, run_id: str, *, past_waiting: bool = False) -> Run | None:
        """None where the run has been deleted."""
        with suppress(NotFound):
            # The server's own sweep passes over an interrupted run whose session is busy, as ours are at a start.
            await self._service.resume(self._itself, run_id)
            return await self._service.outcome(self._itself, run_id, past_waiting=past_waiting)
        return None

    async def _answer(self, run_id: str) -> None:
        if (run := await self._at_rest(run_id)) is None:
            return
        if run.agent is None:
            await self._see_through(run_id)
            return
        with self._service.using() as crib:
            sender = (await crib.events(run_id))[0].data["client"]["id"]
        if run.status in ("running", "waiting"):
            await self._say(f"{run_id}_wait", run.session_id, sender, self._settings.on_waiting)
            run = await self._at_rest(run_id, past_waiting=True)
        # The customer withdrew the request in a later message, and that one was answered.
        if run and run.cause != "withdrawn":
            await self._say(run_id + _ANSWER, run.session_id, sender, _for_the_customer(run, self._settings))

    async def _say(self, run_id: str, session: str, sender: str, text: str) -> None:
        """The last part gets `run_id` itself, which so marks the whole as said."""
        parts = list(split(text, self._channel.max_chars))
        for number, part in enumerate(parts, 1):
            part_id = run_id if number == len(parts) else f"{run_id}_{number}"
            await self._send(part_id, session, sender, part)
            await self._see_through(part_id)

    async def _see_through(self, reply_id: str) -> None:
        """Wait for a stored reply to go out. One whose outcome is unknown is left to a person."""
        reply = await self._at_rest(reply_id)
        with self._service.using() as crib:
            # One that was stored and not yet started when its process died has lost its approval.
            for item in reply.pending if reply else ():
                if item.reason == "approval":
                    with suppress(Conflict):
                        await crib.decide(item.id, "approve", by=self._owner)


def _for_the_customer(run: Run, config: Settings) -> str:
    """The text of a run that has not completed is an account of errors, written for the operator."""
    return run.text if run.status == "completed" and run.text.strip() else config.on_failure
