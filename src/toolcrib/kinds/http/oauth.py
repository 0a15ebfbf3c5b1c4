"""OAuth2 access tokens, fetched once for all the calls that wait for one."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote_plus

from toolcrib.core.errors import ToolcribError
from toolcrib.core.tools import Setup
from toolcrib.core.values import JsonObject, canonical, parse
from toolcrib.kinds.http.bodies import FORM
from toolcrib.kinds.http.config import Auth
from toolcrib.kinds.http.urls import encode_pairs
from toolcrib.kinds.http.wire import Body, Failure, Reply, Request
from toolcrib.kinds.token_store import TOPIC, token_store

_FETCH_SECONDS = 30
_MARGIN_SECONDS = 30
Send = Callable[[Request, float], Awaitable[Reply]]


class Tokens:
    def __init__(self, auth: Auth, setup: Setup, send: Send) -> None:
        self._auth = auth
        self._setup = setup
        self._send = send
        self._token = ""
        self._expires = 0.0
        self._fetch: asyncio.Task[str] | None = None

    async def get(self, deadline: float) -> str:
        """Raises Failure, which is never doubtful: the request that needs the token has not left."""
        if self._token and time.time() < self._expires:
            return self._token
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._rotate() if self._auth.refresh_token else self._fresh())
            self._fetch.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            # A refresh that is abandoned half-way would lose the only valid refresh token.
            async with asyncio.timeout_at(deadline):
                return await asyncio.shield(self._fetch)
        except TimeoutError:
            raise Failure("No OAuth2 access token came in time.") from None

    def reject(self, token: str) -> None:
        if token == self._token:
            self._token = ""

    async def aclose(self) -> None:
        if self._fetch and not self._fetch.done():
            if not self._auth.refresh_token:
                self._fetch.cancel()
            await asyncio.wait([self._fetch])

    async def _fresh(self) -> str:
        return self._take(await self._ask({"grant_type": "client_credentials"}))

    async def _rotate(self) -> str:
        # Named after the configured token, so that putting a new one in .env starts afresh.
        grant = canonical([self._auth.token_url, self._auth.client_id, self._auth.refresh_token])
        store, name = token_store(self._setup), hashlib.sha256(grant.encode()).hexdigest()[:32]
        try:
            # Other entries and processes share the token, and some services revoke one that is used twice.
            async with store.alone_with(TOPIC, name, _FETCH_SECONDS):
                current = await store.get(TOPIC, name) or self._auth.refresh_token
                self._setup.secrets.add(current, "refresh_token")
                answer = await self._ask({"grant_type": "refresh_token", "refresh_token": current})
                if isinstance(rotated := answer.get("refresh_token"), str) and rotated not in ("", current):
                    self._setup.secrets.add(rotated, "refresh_token")
                    await store.put(TOPIC, name, rotated)
        except Failure:
            raise
        except (OSError, ToolcribError) as error:
            raise Failure(f"The OAuth2 refresh token cannot be kept: {str(error).rstrip('.')}.") from None
        return self._take(answer)

    async def _ask(self, grant: dict[str, str]) -> JsonObject:
        auth, headers = self._auth, {"Content-Type": FORM, "Accept": "application/json"}
        form = {**grant, "scope": " ".join(auth.scope), **auth.extra}
        if auth.client_auth == "basic":
            login = base64.b64encode(f"{quote_plus(auth.client_id)}:{quote_plus(auth.client_secret)}".encode()).decode()
            self._setup.secrets.add(login, "client_secret")
            headers["Authorization"] = f"Basic {login}"
        else:
            form |= {"client_id": auth.client_id, "client_secret": auth.client_secret}
        body = Body(encode_pairs([(name, value) for name, value in form.items() if value]).encode(), FORM, None)
        deadline = asyncio.get_running_loop().time() + _FETCH_SECONDS
        try:
            reply = await self._send(Request("POST", auth.token_url, headers, body), deadline)
        except Failure as failure:
            raise Failure(f"No OAuth2 access token: {failure}", passing=failure.passing) from None
        answer: JsonObject = {}
        with suppress(ValueError):
            answer = found if isinstance(found := parse(reply.content.decode()), dict) else {}
        if (
            reply.status < 300
            and isinstance(token := answer.get("access_token"), str)
            and token.isprintable()
            and token
        ):
            return answer
        # Only these fields are quoted, since the others may be tokens.
        words = "".join(f": {answer[key]}" for key in ("error", "error_description") if answer.get(key))
        text = (
            f"No OAuth2 access token: token_url answered HTTP {reply.status}{self._setup.secrets.redact(words)[:400]}"
        )
        expired = auth.refresh_token and answer.get("error") == "invalid_grant"
        advice = " The refresh token has expired or was revoked; a person has to set a new one." if expired else ""
        raise Failure(f"{text.rstrip('.')}.{advice}", passing=reply.status == 429 or reply.status >= 500, reply=reply)

    def _take(self, answer: JsonObject) -> str:
        self._token = str(answer["access_token"])
        self._setup.secrets.add(self._token, "access_token")
        try:
            lifetime = float(answer["expires_in"])
        except (KeyError, TypeError, ValueError):
            lifetime = 3600
        self._expires = time.time() + max(lifetime - _MARGIN_SECONDS, lifetime / 2)
        return self._token
