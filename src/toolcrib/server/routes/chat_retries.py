"""Chat clients send a request again by themselves when it fails, with no idempotency key. It gets its first run.

A note in the journal names each run whose answer is undelivered, so this holds across restarts and servers. Asking
the same thing twice on purpose still runs twice.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.requests import Request

from toolcrib.core.documents import Run
from toolcrib.core.errors import NotFound
from toolcrib.server.http import caller_of, service_of
from toolcrib.server.jobs import Job
from toolcrib.workspace.keys import digest

_KEPT_SECONDS = 60
_ORPHAN_SECONDS = 3600


async def run_once(request: Request, start: Callable[[], Awaitable[Job[Run]]]) -> Run:
    service, caller = service_of(request), caller_of(request)
    headers = map(request.headers.get, ("toolcrib-session", "idempotency-key", "toolcrib-via"))
    topic = f"chat {digest(repr((caller.name, *headers, hashlib.sha256(await request.body()).digest())))}"
    # A proxy can keep the first connection open, but OpenAI's own clients say when they are trying again.
    is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
    with service.using() as crib:
        earlier = [run_id for run_id, state in (await crib.notes.under(topic)).items() if state == "left" or is_retry]
        for run_id in reversed(earlier):
            # It may have been deleted since.
            with suppress(NotFound):
                job = await service.resume(caller, run_id)
                break
        else:
            job = await start()
        await crib.notes.put(topic, job.run_id, "awaited", _ORPHAN_SECONDS)
        # With the body read, the only message left to come is that the client has gone.
        answer, gone = asyncio.create_task(job.wait()), asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
            if not gone.done():
                run = answer.result()
                await crib.notes.remove(topic, job.run_id)
                return run
            await crib.notes.put(topic, job.run_id, "left", _ORPHAN_SECONDS)
            run = await answer
            await crib.notes.expire(topic, job.run_id, _KEPT_SECONDS)
            return run
        finally:
            answer.cancel()
            gone.cancel()
