"""Answering customers. A reply is a call whose run id is derived from what it answers, so it cannot be sent twice.

The journal is the only record of what is still owed, and so a restart loses nothing.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress

from toolcrib.core.documents import Run, timestamp
from toolcrib.core.errors import Conflict, NotFound, ToolcribError, Unavailable
from toolcrib.core.events import Listener
from toolcrib.core.request import Origin, Principal, RunRequest
from toolcrib.manifest.sections import WhatsAppWebhook
from toolcrib.server.access import Caller
from toolcrib.server.errors import Stopping
from toolcrib.server.service import Service
from toolcrib.workspace import Workspace

OWNER = "whatsapp:webhook"
MAX_CHARS = 4096
_ITSELF = Caller(OWNER, "admin")
_ANSWER = "_reply"
_RETRY_SECONDS = 30
_OVERLAP_SECONDS = 120
_log = logging.getLogger("toolcrib")


def settings(service: Service) -> WhatsAppWebhook:
    if (entry := service.workspace.manifest.whatsapp) is None:
        raise NotFound("The manifest declares no whatsapp webhook.")
    if entry.config is None:
        raise Unavailable(f"The whatsapp webhook is unavailable: {entry.unavailable}.")
    return entry.config


def session_of(sender: str) -> str:
    return f"whatsapp:{sender}"


def client_of(sender: str) -> dict[str, str]:
    return {"channel": "whatsapp", "id": sender, "phone": sender}


def split(text: str) -> Iterator[str]:
    """At a paragraph, line, sentence or word where there is one. An emoji counts twice, as it does in UTF-16."""
    while text := text.strip():
        head = text[:MAX_CHARS].encode("utf-16-le", "replace")[: MAX_CHARS * 2].decode("utf-16-le", "ignore")
        end = len(head)
        if end < len(text):
            breaks = (head.rfind(mark) + 1 for mark in ("\n\n", "\n", ". ", " "))
            end = next((place for place in breaks if place > end // 2), end)
        yield text[:end].rstrip()
        text = text[end:]


class Replies:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def aclose(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def stand_by(self, seconds: float) -> None:
        """In a cluster, where a server that dies may never start again, keep taking on what others have left."""
        since = time.time()
        while True:
            await asyncio.sleep(seconds)
            now = time.time()
            try:
                # With room for clocks that differ, and for a commit that waited out a restart of the database.
                await self.catch_up(timestamp(since - _OVERLAP_SECONDS))
                since = now
            except ToolcribError as error:
                _log.warning("Unanswered WhatsApp messages cannot be looked for: %s", error)

    async def catch_up(self, since: str = "") -> None:
        """Take on what another process has left unanswered, of the runs that began after `since`."""
        answered: set[str] = set()
        owed, before = [], None
        with self._service.using() as crib:
            # Newest first, so an answer is met before its question.
            while page := await crib.runs(owner=OWNER, limit=1000, before=before):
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
            self.attend(run_id)

    def attend(self, run_id: str) -> None:
        """See to it that the run's customer gets its answer, whenever and in whichever process the run ends."""
        if run_id not in self._tasks:
            self._tasks[run_id] = asyncio.create_task(self._attend(run_id))
            self._tasks[run_id].add_done_callback(lambda _: self._tasks.pop(run_id))

    async def send(self, run_id: str, session: str, sender: str, text: str) -> None:
        """Returns once the call is stored. The approval covers this call alone, never one that the agent makes."""
        request = RunRequest(
            tool=f"{settings(self._service).reply_with}.send",
            arguments={"to": sender, "text": text},
            principal=Principal(OWNER, verified=client_of(sender)),
            origin=Origin("whatsapp"),
            session=session,
            approved_by=OWNER,
            run_id=run_id,
            # Two replies may have the same words, and neither repeats the other.
            fingerprint=run_id,
        )

        async def work(crib: Workspace, tell: Listener) -> Run:
            (call,) = (run := await crib.submit(request, tell)).calls
            if not call.success:
                _log.error("A WhatsApp reply has the status %s. See: toolcrib runs %s", call.status, run_id)
            return run

        try:
            await self._service.drive(_ITSELF, run_id, work)
        except Conflict:
            _log.debug("The WhatsApp reply %s is stored already.", run_id)

    async def _attend(self, run_id: str) -> None:
        while True:
            try:
                await self._answer(run_id)
                return
            except Stopping:
                return
            except ToolcribError as error:
                _log.error("Run %s cannot be answered on WhatsApp yet: %s", run_id, error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _at_rest(self, run_id: str, *, past_waiting: bool = False) -> Run | None:
        """None where the run has been deleted."""
        with suppress(NotFound):
            # The server's own sweep passes over an interrupted run whose session is busy, as ours are at a start.
            await self._service.resume(_ITSELF, run_id)
            return await self._service.outcome(_ITSELF, run_id, past_waiting=past_waiting)
        return None

    async def _answer(self, run_id: str) -> None:
        if (run := await self._at_rest(run_id)) is None:
            return
        if run.agent is None:
            await self._see_through(run_id)
            return
        with self._service.using() as crib:
            sender = (await crib.events(run_id))[0].data["client"]["phone"]
        if run.status in ("running", "waiting"):
            await self._say(f"{run_id}_wait", run.session_id, sender, settings(self._service).on_waiting)
            run = await self._at_rest(run_id, past_waiting=True)
        # The customer withdrew the request in a later message, and that one was answered.
        if run and run.cause != "withdrawn":
            await self._say(run_id + _ANSWER, run.session_id, sender, _for_the_customer(run, settings(self._service)))

    async def _say(self, run_id: str, session: str, sender: str, text: str) -> None:
        """The last part gets `run_id` itself, which so marks the whole as said."""
        parts = list(split(text))
        for number, part in enumerate(parts, 1):
            part_id = run_id if number == len(parts) else f"{run_id}_{number}"
            await self.send(part_id, session, sender, part)
            await self._see_through(part_id)

    async def _see_through(self, reply_id: str) -> None:
        """Wait for a stored reply to go out. One whose outcome is unknown is left to a person."""
        reply = await self._at_rest(reply_id)
        with self._service.using() as crib:
            # One that was stored and not yet started when its process died has lost its approval.
            for item in reply.pending if reply else ():
                if item.reason == "approval":
                    with suppress(Conflict):
                        await crib.decide(item.id, "approve", by=OWNER)


def _for_the_customer(run: Run, config: WhatsAppWebhook) -> str:
    """The text of a run that has not completed is an account of errors, written for the operator."""
    return run.text if run.status == "completed" and run.text.strip() else config.on_failure
