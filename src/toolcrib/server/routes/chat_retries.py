"""Chat clients send a request again by themselves when it times out, with no idempotency key. It gets its first run."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from starlette.requests import Request

from toolcrib.core.documents import Run
from toolcrib.core.errors import NotFound
from toolcrib.server.jobs import Job
from toolcrib.server.wire import caller_of, service_of
from toolcrib.workspace.keys import digest

if TYPE_CHECKING:
    from toolcrib.journal.notes import Notes

_KEPT_SECONDS = 60
_ORPHAN_SECONDS = 3600
_CHECK_SECONDS = 0.2


@dataclass(slots=True, eq=False)
class _Attempt:
    job: Job[Run]
    request: Request | None
    """None once the run has ended with nobody there to get its answer."""

    async def given_up(self) -> bool:
        return self.request is None or await self.request.is_disconnected()


class Unanswered:
    """Only a run whose answer has not been delivered is shared, so asking the same thing twice still runs twice."""

    def __init__(self) -> None:
        self._attempts: dict[object, list[_Attempt]] = {}

    async def run(self, request: Request, start: Callable[[], Awaitable[Job[Run]]]) -> Run:
        headers = map(request.headers.get, ("toolcrib-session", "idempotency-key", "toolcrib-via"))
        key = (caller_of(request).name, *headers, hashlib.sha256(await request.body()).digest())
        with service_of(request).using() as crib:
            if crib.cluster:
                return await _on_any_server(crib.cluster.notes, f"chat {digest(repr(key))}", request, start)
        attempt = _Attempt(await self._earlier(key, request) or await start(), request)
        self._attempts.setdefault(key, []).append(attempt)
        try:
            return await attempt.job.wait()
        finally:
            if await attempt.given_up():
                attempt.request = None
                asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._forget, key, attempt)
            else:
                self._forget(key, attempt)

    async def _earlier(self, key: object, request: Request) -> Job[Run] | None:
        attempts = list(self._attempts.get(key, ()))
        found = [attempt for attempt in attempts if await attempt.given_up()]
        if not found and _is_retry(request):
            found = attempts
        if not found:
            return None
        self._forget(key, found[0])
        return found[0].job

    def _forget(self, key: object, attempt: _Attempt) -> None:
        if others := [other for other in self._attempts.pop(key, ()) if other is not attempt]:
            self._attempts[key] = others


def _is_retry(request: Request) -> bool:
    """A proxy can keep the first connection open, but OpenAI's own clients say when they are trying again."""
    return request.headers.get("x-stainless-retry-count", "0") != "0"


async def _on_any_server(notes: "Notes", topic: str, request: Request, start: Callable[[], Awaitable[Job[Run]]]) -> Run:
    """The same through the journal, where a note names each run of this request whose answer is undelivered."""
    earlier = [run_id for run_id, state in (await notes.under(topic)).items() if state == "left" or _is_retry(request)]
    for run_id in reversed(earlier):
        # It may have been deleted since.
        with suppress(NotFound):
            job = await service_of(request).resume(caller_of(request), run_id)
            break
    else:
        job = await start()
    await notes.put(topic, job.run_id, "awaited", _ORPHAN_SECONDS)
    answer = asyncio.create_task(job.wait())
    try:
        while not await request.is_disconnected():
            if answer.done():
                run = answer.result()
                await notes.remove(topic, job.run_id)
                return run
            await asyncio.wait([answer], timeout=_CHECK_SECONDS)
        await notes.put(topic, job.run_id, "left", _ORPHAN_SECONDS)
        run = await answer
        await notes.expire(topic, job.run_id, _KEPT_SECONDS)
        return run
    finally:
        answer.cancel()
