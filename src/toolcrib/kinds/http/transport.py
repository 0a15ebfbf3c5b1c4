"""One attempt on the network, which never repeats itself and tells apart "not sent" from "no answer"."""

import asyncio
import io
import ssl
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from toolcrib.core.proxies import proxy_for
from toolcrib.kinds.http.messages import Failure, Reply, Request
from toolcrib.kinds.http.urls import origin_of

Confirm = Callable[[], Awaitable[None]]

_confirm: ContextVar[Confirm | None] = ContextVar("confirm", default=None)
_CONNECT_SECONDS = 10.0
_NOT_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


class _Dropped(aiohttp.ClientError):
    pass


class _Connector(aiohttp.TCPConnector):
    """Has a write confirmed after connecting, which can take long, and before a byte of it is written."""

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        try:
            if confirm := _confirm.get():
                await confirm()
        except BaseException:
            connection.close()
            raise
        return connection


class Transport:
    def __init__(self, tls: ssl.SSLContext | None, max_bytes: int) -> None:
        self._tls = tls
        self._max_bytes = max_bytes
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._proxies: dict[str, str | None] = {}

    async def aclose(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def send(self, request: Request, deadline: float, *, writes: bool, confirm: Confirm | None = None) -> Reply:
        """Raises Failure, or what `confirm` raises. `deadline` is on the event loop's clock."""
        origin, left = origin_of(request.url), deadline - asyncio.get_running_loop().time()
        if left <= 0:
            raise Failure(f"No time was left to call {origin}.")
        url = URL(request.url, encoded=True)
        if origin not in self._proxies:
            self._proxies[origin] = proxy_for(url)
        # Connecting gives up first, so that a host that is down is known not to have been reached.
        connecting = aiohttp.ClientTimeout(connect=min(_CONNECT_SECONDS, left * 0.8), ceil_threshold=float("inf"))
        token = _confirm.set(confirm)
        try:
            async with (
                asyncio.timeout_at(deadline),
                self._session(writes).request(
                    request.method,
                    url,
                    headers=request.headers,
                    data=_payload(request.body.content) if request.body else None,
                    skip_auto_headers=() if request.body else ("Content-Type",),
                    allow_redirects=False,
                    proxy=self._proxies[origin],
                    timeout=connecting,
                ) as response,
            ):
                return await self._read(request, response)
        except _NOT_SENT as error:
            transient = not isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL)
            raise Failure(f"{origin} cannot be reached: {_reason(error)}.", transient=transient) from None
        except TimeoutError:
            raise Failure(f"{origin} timed out: no whole reply came in {left:.1f} s.", maybe_done=True) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            text = f"The connection to {origin} broke before a whole reply came: {_reason(error)}."
            raise Failure(text, maybe_done=True, transient=True) from None
        finally:
            _confirm.reset(token)

    def _session(self, writes: bool) -> aiohttp.ClientSession:
        if writes not in self._sessions:
            # A write gets a new connection. On a pooled one that the server had just closed, it would fail in a
            # way that looks the same as a crash after the work was done.
            self._sessions[writes] = aiohttp.ClientSession(
                connector=_Connector(limit=0, force_close=writes, ssl=self._tls or True),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "toolcrib"},
                middlewares=(_no_retry,) if writes else (),
                max_field_size=65_536,
            )
        return self._sessions[writes]

    async def _read(self, request: Request, response: aiohttp.ClientResponse) -> Reply:
        chunks, size = [], 0
        async for chunk in response.content.iter_any():
            chunks.append(chunk)
            if (size := size + len(chunk)) > self._max_bytes:
                limit = f"{self._max_bytes / 1e6:g} MB"
                text = (
                    f"The reply (HTTP {response.status}) is larger than {limit}. Ask for less, or raise max_reply_mb."
                )
                raise Failure(text, maybe_done=True)
        headers, disposition = response.headers, response.content_disposition
        media_type = response.content_type if "Content-Type" in headers else ""
        filename = disposition.filename if disposition else None
        links = ", ".join(headers.getall("Link", ()))
        return Reply(
            request.url, response.status, headers, b"".join(chunks), media_type, response.charset, filename, links
        )


def _payload(content: bytes) -> bytes | io.BytesIO:
    """aiohttp writes bytes in one piece, which for a large upload would hold up the event loop."""
    return content if len(content) < 1 << 20 else io.BytesIO(content)


async def _no_retry(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """After these errors aiohttp would send a GET, PUT or DELETE a second time."""
    try:
        return await send(request)
    except _NOT_SENT:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _Dropped(_reason(error)) from None


def _reason(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        problem = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its certificate is not trusted ({problem}). For a private authority, set ca_file"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return "the connection was refused" if refused else error.os_error.strerror or type(error.os_error).__name__
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "it accepts no connection"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    # The text of some errors holds the whole URL or a proxy's password, and of others half a reply.
    if isinstance(error, aiohttp.ClientResponseError | aiohttp.InvalidURL):
        return "the reply is not HTTP" if isinstance(error, aiohttp.ClientResponseError) else "the address is not valid"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.http.HttpProcessingError):
        return "its body is incomplete or damaged"
    return str(error) if isinstance(error, _Dropped) else "the server closed it"
