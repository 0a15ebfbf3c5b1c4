"""One declared request, ready to be previewed or sent with a call's arguments."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jmespath

from toolcrib.core.errors import ToolError
from toolcrib.core.results import Result
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import CallContext
from toolcrib.core.values import Json, JsonObject
from toolcrib.kinds.files import require_unchanged
from toolcrib.kinds.http.arguments import Arguments
from toolcrib.kinds.http.auth import Credential, hidden
from toolcrib.kinds.http.blueprint import Blueprint
from toolcrib.kinds.http.config import HttpService, Paging
from toolcrib.kinds.http.exchange import Exchange
from toolcrib.kinds.http.paging import fetch_pages
from toolcrib.kinds.http.replies import BINARY, MISFIT, AlreadyDone, Judge, save, search
from toolcrib.kinds.http.template import ABSENT, Scope, Template, Text
from toolcrib.kinds.http.wire import Reply

if TYPE_CHECKING:
    from toolcrib.kinds.http.transport import Transport


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    service: HttpService
    transport: Callable[[], "Transport"]
    files_of: Callable[[CallContext], Path]
    blueprint: Blueprint
    arguments: Arguments
    credentials: Sequence[Credential]
    judge: Judge
    writes: bool
    idempotent: bool
    paging: Paging | None
    pick: str
    message: Template
    save_as: Template

    async def preview(self, arguments: JsonObject, context: CallContext) -> JsonObject:
        """The request that `send` would make, without its credentials. Nothing is sent."""
        scope = Scope(self.arguments.values(arguments), context)
        request = await self.blueprint.fill(scope, self.files_of(context))
        request = hidden(request, self.credentials, self.blueprint.headers, scope)
        shown = {"method": request.method, "url": request.url, "headers": dict(request.headers)}
        if request.body is None:
            return shown
        if self.blueprint.body and self.blueprint.body.kind == "multipart":
            # The boundary is drawn anew each time.
            shown["headers"] = {**request.headers, "Content-Type": "multipart/form-data"}
        return shown | {"body": request.body.shown}

    async def send(self, arguments: JsonObject, context: CallContext) -> Result:
        """A successful Result. Raises ToolError where nothing changed, and OutcomeUnknown where it may have."""
        # Ending just before the pipeline's own limit lets the error say how far the request got.
        deadline = asyncio.get_running_loop().time() + context.timeout - min(context.timeout / 20, 0.25)
        scope = Scope(self.arguments.values(arguments), context)
        request = await self.blueprint.fill(scope, self.files_of(context))
        if self.blueprint.body and self.blueprint.body.reads_files:
            require_unchanged(context, "body", request.body and request.body.shown)
        name = "" if (name := scope.text(self.save_as)) is ABSENT else name
        exchange = Exchange(
            self.transport(),
            self.credentials,
            self.judge,
            self.writes,
            repeatable=self.idempotent or not self.writes,
            retries=self.service.retries,
            as_file=bool(name),
            seconds=context.timeout,
            deadline=deadline,
            statuses=context.http_statuses,
            confirm=context.confirm,
        )
        if self.paging:
            items, note = await fetch_pages(exchange, request, self.paging, int(self.service.max_reply_mb * 1e6))
            return Result.ok(self._picked(items), f"{self._message(scope, items)} {note}".strip())
        try:
            reply, data = await exchange.answer(request)
        except AlreadyDone as done:
            return Result.ok(None, f"It had already been carried out. {done}")
        try:
            return await self._result(scope, reply, data, name)
        except ToolError as error:
            if not self.writes:
                raise
            return Result.ok(None, f"It was carried out (HTTP {reply.status}), but its reply is lost. {error}")

    async def _result(self, scope: Scope, reply: Reply, data: Json, name: str) -> Result:
        if name or data is BINARY:
            saved = await in_thread(lambda: save(reply, name, self.files_of(scope.context), scope.context))
            return Result.ok(saved, f'{self._message(scope, saved)} The reply is saved as "{saved["file"]}".'.strip())
        if self.blueprint.method in ("HEAD", "OPTIONS") and data is None:
            data = {key.lower(): value for key, value in reply.headers.items() if key.lower() != "set-cookie"}
        elif data is None and "Location" in reply.headers:
            data = {"location": reply.headers["Location"]}
        picked, message = self._picked(data), self._message(scope, data)
        if picked is None and data is not None and not message:
            message = f"HTTP {reply.status}. The tool's pick expression found nothing in the reply."
        return Result.ok(picked, message or (f"HTTP {reply.status}." if self.writes or data is None else ""))

    def _picked(self, data: Json) -> Json:
        try:
            return jmespath.search(self.pick, data) if self.pick and data is not None else data
        except MISFIT:
            # The error's own text quotes the reply, which `pick` may be there to keep from the model.
            raise ToolError(f'The tool\'s pick expression, "{self.pick}", does not fit the reply.') from None

    def _message(self, scope: Scope, data: Json) -> str:
        if not isinstance(self.message, Text):
            return "" if self.message is ABSENT else str(self.message)
        scope = Scope(scope.arguments, scope.context, reply=partial(search, data=data))
        parts = (part if isinstance(part, str) else scope.text(Text((part,))) for part in self.message.parts)
        return "".join(part for part in parts if part is not ABSENT)
