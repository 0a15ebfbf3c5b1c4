"""Getting one request answered: credentials, redirects, and the retries that are safe."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

from toolcrib.core.errors import OutcomeUnknown, ToolcribError
from toolcrib.core.retry import retry_delay
from toolcrib.core.values import Json
from toolcrib.kinds.http.auth import Credential
from toolcrib.kinds.http.replies import AlreadyDone, Judge
from toolcrib.kinds.http.urls import same_origin
from toolcrib.kinds.http.wire import Failure, HttpError, Reply, Request

if TYPE_CHECKING:
    from toolcrib.kinds.http.transport import Transport

_MAX_REDIRECTS = 5


@dataclass(slots=True)
class Exchange:
    """The requests of one call, under one time limit."""

    transport: "Transport"
    credentials: Sequence[Credential]
    judge: Judge
    writes: bool
    repeatable: bool
    retries: int
    as_file: bool
    seconds: float
    deadline: float
    statuses: list[int]
    confirm: Callable[[], Awaitable[None]]
    doubt: str = ""
    """Why an earlier attempt may have carried the write out. No later failure takes that back."""

    @property
    def spare_seconds(self) -> float:
        """What may be spent before the last request. One started too late could only end in doubt."""
        return self.deadline - asyncio.get_running_loop().time() - min(self.seconds / 4, 5)

    async def answer(self, request: Request) -> tuple[Reply, Json]:
        """A successful reply and its data. Raises HttpError, OutcomeUnknown or AlreadyDone."""
        for attempt in count():
            try:
                reply = await self._followed(request)
                return reply, self.judge.data(reply, as_file=self.as_file, writes=self.writes)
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
        passing = failure.passing or bool(self.doubt and reply and reply.status == 409)
        if self.writes and failure.doubtful:
            self.doubt = text
        headers = reply.headers if reply else {}
        delay = retry_delay(headers, attempt)
        if passing and (self.repeatable or not self.doubt):
            if attempt < self.retries and delay <= self.spare_seconds:
                return delay
            text += f" It asks for a wait of {delay:.0f} s." if "Retry-After" in headers and delay >= 1 else ""
        if self.doubt:
            raise OutcomeUnknown(text if failure.doubtful else f"{self.doubt} A later attempt failed too: {text}")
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
                where = self.judge.redact(location.partition("?")[0])[:200] or "nowhere"
                text = f"HTTP {reply.status} redirects to {where}, which is not followed: {why}."
                # These two are how a server says "done, now look here", and also "log in first".
                raise Failure(text, doubtful=reply.status in (302, 303), reply=reply)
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
        reply = await self.transport.send(signed, self.deadline, writes=self.writes, confirm=self.confirm)
        self.statuses.append(reply.status)
        if reply.status == 401 and used and renew:
            for tokens, value in used:
                tokens.reject(value)
            return await self._signed(request, renew=False)
        return reply
