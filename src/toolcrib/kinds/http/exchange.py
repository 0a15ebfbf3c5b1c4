"""The requests of one call: credentials, redirects, the retries that are safe, and further pages."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote

from toolcrib.core.errors import OutcomeUnknown, ToolcribError, ToolError
from toolcrib.core.retry import retry_delay
from toolcrib.core.tools import CallContext
from toolcrib.core.values import Json, as_text, dump
from toolcrib.kinds.http.auth import Credential
from toolcrib.kinds.http.config import Paging
from toolcrib.kinds.http.messages import FORM, Failure, HttpError, Reply, Request
from toolcrib.kinds.http.replies import BINARY, AlreadyDone, ReplyChecker, search
from toolcrib.kinds.http.urls import same_origin, with_pair, with_parameter

if TYPE_CHECKING:
    from toolcrib.kinds.http.transport import Transport

_MAX_REDIRECTS = 5
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_NEXT = re.compile(r'\brel\s*=\s*(?:"(?:[^"]*\s)?next[\s"]|next\b)', re.IGNORECASE)


@dataclass(slots=True)
class Exchange:
    """The requests of one call, under one time limit."""

    transport: "Transport"
    credentials: Sequence[Credential]
    checker: ReplyChecker
    writes: bool
    repeatable: bool
    retries: int
    as_file: bool
    context: CallContext
    deadline: float
    doubt: str = ""
    """Why an earlier attempt may have carried the write out. No later failure takes that back."""

    @property
    def spare_seconds(self) -> float:
        """What may be spent before the last request. One started too late could only end in doubt."""
        return self.deadline - asyncio.get_running_loop().time() - min(self.context.timeout / 4, 5)

    async def answer(self, request: Request) -> tuple[Reply, Json]:
        """A successful reply and its data. Raises HttpError, OutcomeUnknown or AlreadyDone."""
        for attempt in count():
            try:
                reply = await self._followed(request)
                return reply, self.checker.data(reply, as_file=self.as_file, writes=self.writes)
            except Failure as failure:
                if isinstance(failure, AlreadyDone) and self.writes:
                    raise
                await asyncio.sleep(self._delay(failure, attempt))
            except ToolcribError as error:
                if self.doubt:
                    raise OutcomeUnknown(f"{self.doubt} It could not be sent again: {error}") from None
                raise
        raise AssertionError("unreachable")

    def _delay(self, failure: Failure, attempt: int) -> float:
        """How long to wait before the next attempt. Raises where there is to be none."""
        text, reply = str(failure), failure.reply
        # With an idempotency key, 409 says that the earlier attempt is still running.
        transient = failure.transient or bool(self.doubt and reply and reply.status == 409)
        if self.writes and failure.maybe_done:
            self.doubt = text
        headers = reply.headers if reply else {}
        delay = retry_delay(headers, attempt)
        if transient and (self.repeatable or not self.doubt):
            if attempt < self.retries and delay <= self.spare_seconds:
                return delay
            text += f" It asks for a wait of {delay:.0f} s." if "Retry-After" in headers and delay >= 1 else ""
        if self.doubt:
            raise OutcomeUnknown(text if failure.maybe_done else f"{self.doubt} A later attempt failed too: {text}")
        raise HttpError(text, reply.status if reply else None)

    async def _followed(self, request: Request) -> Reply:
        for _ in range(_MAX_REDIRECTS + 1):
            reply = await self._signed(request)
            location = reply.headers.get("Location", "")
            if reply.status not in (301, 302, 303, 307, 308):
                return reply
            target = same_origin(request.url, location) if location else None
            if target is None or (self.writes and reply.status < 307):
                why = "a write is not sent again" if target else "it is another origin"
                # Its query may be a signature that grants access.
                where = self.checker.redact(location.partition("?")[0])[:200] or "nowhere"
                text = f"HTTP {reply.status} redirects to {where}, which is not followed: {why}."
                # These two are how a server says "done, now look here", and also "log in first".
                raise Failure(text, maybe_done=reply.status in (302, 303), reply=reply)
            request = replace(request, url=target)
            if reply.status in (302, 303) and request.method not in ("GET", "HEAD"):
                headers = {name: value for name, value in request.headers.items() if name.lower() != "content-type"}
                request = Request("GET", target, headers)
        raise Failure(f"It was redirected more than {_MAX_REDIRECTS} times.")

    async def _signed(self, request: Request, renew: bool = True) -> Reply:
        signed, used = request, []
        for credential in self.credentials:
            value = await credential.tokens.get(self.deadline) if credential.tokens else credential.value
            signed = credential.added(signed, value)
            used += [(credential.tokens, value)] if credential.tokens else []
        reply = await self.transport.send(signed, self.deadline, writes=self.writes, confirm=self.context.confirm)
        self.context.http_statuses.append(reply.status)
        if reply.status == 401 and used and renew:
            for tokens, value in used:
                tokens.reject(value)
            return await self._signed(request, renew=False)
        return reply


class _Stop(Exception):
    pass


async def fetch_pages(exchange: Exchange, request: Request, paging: Paging, max_bytes: int) -> tuple[list[Json], str]:
    """The items, and a sentence where they are not all."""
    items: list[Json] = []
    position, seen, size = _start(request, paging), set(), 0
    previous: list[Json] = []
    if paging.start is not None:
        request = _with(request, paging, position)
    try:
        for number in range(1, paging.max_pages + 1):
            seen.add((request.url, request.body and request.body.content))
            reply, data, page = await _page(exchange, request, paging, number)
            if page and page == previous:
                raise _Stop(f"page {number} repeats the one before")
            items, previous, size = items + page, page, size + len(reply.content)
            if len(items) > paging.max_items:
                raise _Stop("the limit of items is reached")
            position += len(page) if paging.type == "offset" else 1
            if (following := _next(request, paging, reply, data, page, position)) is None:
                return items, ""
            request = following
            if (request.url, request.body and request.body.content) in seen:
                raise _Stop("the service leads back to a page already read")
            if len(items) == paging.max_items or size > max_bytes or exchange.spare_seconds < 0:
                limit = "items" if len(items) == paging.max_items else "size" if size > max_bytes else "time"
                raise _Stop(f"the limit of {limit} is reached")
        raise _Stop(f"the limit of {paging.max_pages} page{'s' * (paging.max_pages > 1)} is reached")
    except _Stop as reason:
        items = items[: paging.max_items]
        return items, f"These are only the first {len(items)} items, and there may be more: {str(reason).rstrip('.')}."


async def _page(exchange: Exchange, request: Request, paging: Paging, number: int) -> tuple[Reply, Json, list[Json]]:
    try:
        reply, data = await exchange.answer(request)
        page = None if data is BINARY else search(paging.items, data)
        # Services leave an empty list out, but a reply that holds some other list means a wrong setting.
        lists = data.values() if isinstance(data, dict) else [] if data is None else [[data]]
        if page is None and not any(isinstance(value, list) and value for value in lists):
            page = []
        if not isinstance(page, list):
            raise ToolError(f'The reply has no list at "{paging.items}". Check "items" under the tool\'s "paging".')
    except ToolError as error:
        if number == 1:
            raise
        raise _Stop(f"page {number} failed. {error}") from None
    return reply, data, page


def _next(
    request: Request, paging: Paging, reply: Reply, data: Json, page: list[Json], position: int
) -> Request | None:
    if paging.type in ("page", "offset"):
        return _with(request, paging, position) if len(page) >= (paging.size or 1) else None
    links = (url for url, details in _LINK.findall(reply.links) if _NEXT.search(details))
    pointer = search(paging.next, data) if paging.next else next(links, None)
    if not pointer:
        return None
    if paging.type == "cursor":
        return _with(request, paging, pointer)
    if (url := same_origin(reply.url, as_text(pointer))) is None:
        raise _Stop("the next page is at another origin, which is not followed")
    return replace(request, url=url)


def _start(request: Request, paging: Paging) -> int:
    """The first page's number or offset. One that the request sets, from an argument perhaps, comes first."""
    query, body = request.url.partition("?")[2], request.body
    if paging.place == "body" and body:
        own = search(".".join(map(dump, paging.param.split("."))), body.shown)
    else:
        own = dict(parse_qsl(query)).get(paging.param)
    if as_text(own).isdecimal():
        return int(own)
    return paging.start if paging.start is not None else 1 if paging.type == "page" else 0


def _with(request: Request, paging: Paging, value: Json) -> Request:
    encoded, body = quote(as_text(value), safe=""), request.body
    if paging.place == "query" or body is None:
        return replace(request, url=with_parameter(request.url, paging.param, encoded))
    if FORM in body.media_type:
        return replace(
            request, body=replace(body, content=with_pair(body.content.decode(), paging.param, encoded).encode())
        )
    changed = _put(body.shown, paging.param.split("."), value)
    return replace(request, body=replace(body, content=dump(changed).encode(), shown=changed))


def _put(data: Json, keys: list[str], value: Json) -> Json:
    if not keys:
        return value
    fields = data if isinstance(data, dict) else {}
    return {**fields, keys[0]: _put(fields.get(keys[0]), keys[1:], value)}
