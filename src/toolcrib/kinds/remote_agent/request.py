"""One request on its way to a remote agent, whatever the protocol."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from yarl import URL

from toolcrib.core.errors import OutcomeUnknown, ToolError
from toolcrib.core.values import dump, parse
from toolcrib.kinds.http.messages import Body, Failure, Reply, Request
from toolcrib.kinds.http.transport import Confirm, Transport


class Unfinished(OutcomeUnknown):
    """The remote agent has the request and has not finished with it."""


@dataclass(slots=True)
class RemoteRequest:
    transport: Transport
    headers: Mapping[str, str]
    deadline: float
    text: str
    key: str
    session: str
    via: tuple[str, ...]
    confirm: Confirm | None
    """For the first request that is not a GET. Those after it only ask how the work stands."""

    async def send(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, content: bytes = b""
    ) -> Reply:
        """A 2xx reply. Raises ToolError where the request was refused, and OutcomeUnknown where none can tell."""
        own = {name.lower(): value for name, value in {**(headers or {}), **self.headers}.items()}
        body = Body(content, "application/json", None) if content else None
        request = Request(method, url, {"content-type": "application/json", **own} if body else own, body)
        confirm, self.confirm = (None, self.confirm) if method == "GET" else (self.confirm, None)
        try:
            reply = await self.transport.send(request, self.deadline, writes=method != "GET", confirm=confirm)
        except Failure as failure:
            raise (OutcomeUnknown if failure.maybe_done else ToolError)(str(failure)) from None
        if reply.status < 300:
            return reply
        answered = f"{URL(url).origin()} answered HTTP {reply.status}"
        if reply.status < 400:
            # 303 points at the result of a request that was carried out.
            error = OutcomeUnknown if reply.status == 303 else ToolError
            raise error(f'{answered}, and redirects are not followed. Put the final address in "url".')
        raise (OutcomeUnknown if reply.status >= 500 else ToolError)(f"{answered}: {_error_text(reply)}")

    async def pauses(self, what: str) -> AsyncIterator[None]:
        """Yields whenever it is time to ask again how the work stands."""
        pause = 0.05
        while asyncio.get_running_loop().time() + pause < self.deadline:
            await asyncio.sleep(pause)
            yield
            pause = min(pause * 1.5, 2)
        raise Unfinished(f"The remote agent is still working on it, as {what}. Do not send the request again.")


def _error_text(reply: Reply) -> str:
    text = reply.content.decode(errors="replace")
    try:
        found = parse(text)
    except ValueError:
        return text[:300]
    for key in ("error", "detail", "message"):
        found = found.get(key, found) if isinstance(found, dict) else found
    return (found if isinstance(found, str) else dump(found))[:1000]
