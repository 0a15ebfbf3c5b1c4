"""What a browser's tokens stand for: who has signed in, and what a link or a form may do once."""

import secrets
import time
from typing import Generic, TypeVar

from toolcrib.server.access import Caller
from toolcrib.server.service import Service
from toolcrib.workspace.keys import digest

T = TypeVar("T")

SESSION_SECONDS = 12 * 3600
_TOPIC = "console"
_MAX_TOKENS = 200


class Sessions:
    """They are in the journal, as digests, so they outlive a restart and every server knows them."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._guests: dict[str, Caller] = {}

    def admit_guest(self, guest: Caller) -> None:
        """A guest has no key to revoke, so their session holds only on a server that has invited them."""
        self._guests[_id_of(guest)] = guest

    async def begin(self, caller: Caller) -> str:
        token = secrets.token_urlsafe(32)
        with self._service.using() as crib:
            await crib.notes.put(_TOPIC, digest(token), _id_of(caller), SESSION_SECONDS)
        return token

    async def caller(self, token: str) -> Caller | None:
        """The key is looked up again at each request."""
        with self._service.using() as crib:
            caller_id = token and await crib.notes.get(_TOPIC, digest(token))
        return (self._guests.get(caller_id) or await self._service.keys.current(caller_id)) if caller_id else None

    async def end(self, token: str) -> None:
        if token:
            with self._service.using() as crib:
                await crib.notes.remove(_TOPIC, digest(token))


def _id_of(caller: Caller) -> str:
    return caller.key_id or f"guest {caller.name}"


class Tokens(Generic[T]):
    """Values behind unguessable tokens that expire. Each owner has a share, so none can crowd out another."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._held: dict[str, tuple[str, float, T]] = {}

    def issue(self, owner: str, value: T) -> str:
        now = time.monotonic()
        surplus = [token for token, held in self._held.items() if held[0] == owner][:-_MAX_TOKENS]
        self._held = {token: held for token, held in self._held.items() if held[1] > now and token not in surplus}
        self._held[token := secrets.token_urlsafe(32)] = (owner, now + self._seconds, value)
        return token

    def get(self, token: str) -> T | None:
        held = self._held.get(token)
        return held[2] if held and held[1] > time.monotonic() else None

    def take(self, token: str) -> T | None:
        value = self.get(token)
        self._held.pop(token, None)
        return value
