"""The webhook's two routes: Meta's check of the address, and its signed deliveries."""

import asyncio
import hashlib
import hmac
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from toolcrib.core.errors import NotFound, Unavailable
from toolcrib.core.request import Origin, Part, RunRequest
from toolcrib.manifest.sections import WhatsAppWebhook
from toolcrib.server.access import Caller
from toolcrib.server.errors import Forbidden, KeyReused, TooMany, Unauthorized
from toolcrib.server.http import read_json, reply
from toolcrib.server.protocols.whatsapp import payload
from toolcrib.server.protocols.whatsapp.replies import OWNER, Replies, client_of, session_of, settings
from toolcrib.server.service import Service

_PATH = "/webhooks/whatsapp"
_REPORT_SECONDS = 4
_log = logging.getLogger("toolcrib")


def whatsapp_router(service: Service) -> APIRouter:
    replies = Replies(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if (entry := service.workspace.manifest.whatsapp) and entry.unavailable:
            _log.warning("%s: The whatsapp webhook is unavailable: %s.", entry.place.at(), entry.unavailable)
        await replies.catch_up()
        cluster = service.workspace.manifest.cluster
        standing_by = asyncio.create_task(replies.stand_by(cluster.takeover_seconds)) if cluster else None
        yield
        if standing_by:
            standing_by.cancel()
        await replies.aclose()

    router = APIRouter(lifespan=lifespan, include_in_schema=False)

    @router.get(_PATH)
    async def verify(request: Request) -> Response:
        asked, token = request.query_params, settings(service).verify_token
        if asked.get("hub.mode") != "subscribe" or not _same(asked.get("hub.verify_token", ""), token):
            raise Forbidden("The verify token is not the one in the manifest.")
        return PlainTextResponse(asked.get("hub.challenge", ""), headers={"X-Content-Type-Options": "nosniff"})

    @router.post(_PATH)
    async def deliver(request: Request) -> Response:
        config = settings(service)
        signature = hmac.digest(config.app_secret.strip().encode(), await request.body(), "sha256").hex()
        if not _same(request.headers.get("x-hub-signature-256", "").lower(), f"sha256={signature}"):
            raise Unauthorized("X-Hub-Signature-256 is missing, or was not made with the app secret.")
        posted, number_id = await read_json(request), _number_id(service, config)
        # Any error from here on makes Meta deliver again, and what was stored meanwhile is then dropped.
        for message in payload.messages(posted, number_id):
            await _accept(service, replies, config, message)
        await asyncio.gather(*(_report(service, *failure) for failure in payload.failures(posted, number_id)))
        return reply({"received": True})

    return router


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), expected.strip().encode())


def _number_id(service: Service, config: WhatsAppWebhook) -> str:
    entry = service.workspace.manifest.tools[config.reply_with]
    if entry.unavailable or entry.config is None:
        raise Unavailable(f'The tool "{entry.name}" is unavailable: {entry.unavailable}.')
    return str(entry.config.model_dump(by_alias=True)["with"]["phone_number_id"]).strip()


async def _accept(service: Service, replies: Replies, config: WhatsAppWebhook, message: payload.Incoming) -> None:
    """Returns once the message is stored, or is found to have been."""
    caller = Caller(OWNER, "user", frozenset([config.agent]), client=client_of(message.sender), sender=message.sender)
    if message.text:
        asked = RunRequest(agent=config.agent, prompt=(Part(message.text),), origin=Origin("whatsapp"))
        # KeyReused is a redelivery too, after the manifest has named another agent.
        with suppress(KeyReused):
            try:
                job = await service.start(caller, replace(asked, session=session_of(message.sender)), message.id)
            except NotFound:
                # Whoever began that session could read the customer's history in it, or write one for them.
                job = await service.start(caller, asked, message.id)
                _log.error("Run %s has no history: a key has begun the session of its WhatsApp sender.", job.run_id)
            replies.attend(job.run_id)
    elif config.on_unsupported.strip():
        service.jobs.admit(caller)
        run_id = f"run_{hashlib.sha256(message.id.encode()).hexdigest()[:32]}_unsupported"
        await replies.send(run_id, session_of(message.sender), message.sender, config.on_unsupported)


async def _report(service: Service, message_id: str, reason: str) -> None:
    try:
        async with asyncio.timeout(_REPORT_SECONDS):
            # The status can overtake the reply to the request that sent the message.
            for pause in (0, 0.25, 1):
                await asyncio.sleep(pause)
                with service.using() as crib:
                    if await crib.report_delivery(message_id, "failed", reason):
                        _log.warning("WhatsApp could not deliver a message: %s", reason)
                        return
    except TimeoutError:
        raise TooMany("The session of that message is busy. Deliver its status again later.") from None
