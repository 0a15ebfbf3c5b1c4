"""The webhook of Meta's WhatsApp Cloud API: its check of the address, and its signed deliveries."""

import asyncio
import hmac
import logging
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from toolcrib.channels.delivery import Channel, Delivery, Incoming
from toolcrib.core.errors import NotFound, Unavailable
from toolcrib.core.values import Json, JsonObject
from toolcrib.manifest import Manifest
from toolcrib.manifest.sections import WhatsAppWebhook
from toolcrib.server.errors import Forbidden, Unauthorized
from toolcrib.server.http import read_json, reply
from toolcrib.server.service import Service

MAX_CHARS = 4096
_PATH = "/webhooks/whatsapp"
# Nobody expects an answer to these.
_SILENT = ("reaction", "system", "request_welcome", "edit", "revoke")
_log = logging.getLogger("toolcrib")


def whatsapp_router(service: Service) -> APIRouter:
    delivery = Delivery(service, Channel("WhatsApp", "phone", MAX_CHARS, _settings))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if (entry := service.workspace.manifest.whatsapp) and entry.unavailable:
            _log.warning("%s: The whatsapp webhook is unavailable: %s.", entry.place.at(), entry.unavailable)
        async with delivery:
            yield

    router = APIRouter(lifespan=lifespan, include_in_schema=False)

    @router.get(_PATH)
    async def verify(request: Request) -> Response:
        asked, token = request.query_params, _settings(service.workspace.manifest).verify_token
        if asked.get("hub.mode") != "subscribe" or not _same(asked.get("hub.verify_token", ""), token):
            raise Forbidden("The verify token is not the one in the manifest.")
        return PlainTextResponse(asked.get("hub.challenge", ""), headers={"X-Content-Type-Options": "nosniff"})

    @router.post(_PATH)
    async def receive(request: Request) -> Response:
        config = _settings(manifest := service.workspace.manifest)
        signature = hmac.digest(config.app_secret.strip().encode(), await request.body(), "sha256").hex()
        if not _same(request.headers.get("x-hub-signature-256", "").lower(), f"sha256={signature}"):
            raise Unauthorized("X-Hub-Signature-256 is missing, or was not made with the app secret.")
        posted, number_id = await read_json(request), _number_id(manifest, config)
        # Any error from here on makes Meta deliver again, and what was stored meanwhile is then dropped.
        for message in _messages(posted, number_id):
            await delivery.accept(message)
        await asyncio.gather(*(delivery.report_failure(*failure) for failure in _failures(posted, number_id)))
        return reply({"received": True})

    return router


def _settings(manifest: Manifest) -> WhatsAppWebhook:
    if (entry := manifest.whatsapp) is None:
        raise NotFound("The manifest declares no whatsapp webhook.")
    if entry.config is None:
        raise Unavailable(f"The whatsapp webhook is unavailable: {entry.unavailable}.")
    return entry.config


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), expected.strip().encode())


def _number_id(manifest: Manifest, config: WhatsAppWebhook) -> str:
    entry = manifest.tools[config.reply_with]
    if entry.unavailable or entry.config is None:
        raise Unavailable(f'The tool "{entry.name}" is unavailable: {entry.unavailable}.')
    return str(entry.config.model_dump(by_alias=True)["with"]["phone_number_id"]).strip()


def _messages(payload: Json, number_id: str) -> list[Incoming]:
    """Oldest first."""
    found = sorted(_items(payload, number_id, "messages"), key=lambda item: str(item.get("timestamp")).zfill(20))
    return [
        Incoming(item["id"], _number(item["from"]), _words(item))
        for item in found
        if re.fullmatch(r"\+?[0-9]{5,15}", _text(item, "from"))
        and item.get("type") not in _SILENT
        and "group_id" not in item
    ]


def _failures(payload: Json, number_id: str) -> Iterator[tuple[str, str]]:
    """The id of each message of ours that was not delivered, and why."""
    for status in _items(payload, number_id, "statuses"):
        if status.get("status") == "failed":
            reasons = (
                f"{error.get('code')}: {_text(error, 'error_data', 'details') or _text(error, 'title')}"
                for error in _objects(status, "errors")
            )
            yield status["id"], " ".join(reasons)


def _items(payload: Json, number_id: str, key: str) -> Iterator[JsonObject]:
    """An app has one webhook for all of its numbers."""
    for entry in _objects(payload, "entry"):
        for change in _objects(entry, "changes"):
            if change.get("field") == "messages" and _text(change, "value", "metadata", "phone_number_id") == number_id:
                yield from (item for item in _objects(change["value"], key) if _text(item, "id"))


def _number(sender: str) -> str:
    """With its plus, without which Meta may put another country code in front."""
    # WhatsApp still writes Mexican mobiles with a 1 after the country code, which is no longer part of the number.
    return "+" + re.sub(r"^521(?=[0-9]{10}$)", "52", sender.removeprefix("+"))


def _words(message: JsonObject) -> str:
    places: list[tuple[str, ...]] = [("text", "body"), ("button", "text")]
    places += [("interactive", reply, "title") for reply in ("button_reply", "list_reply")]
    return next((text for place in places if (text := _text(message, *place).strip())), "")


def _objects(value: Json, key: str) -> list[JsonObject]:
    found = value.get(key) if isinstance(value, dict) else None
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _text(value: Json, *path: str) -> str:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
