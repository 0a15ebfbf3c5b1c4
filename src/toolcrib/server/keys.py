"""From a key to a Caller, under the limits on wrong keys and on each key's rate."""

import hashlib
import hmac
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from toolcrib.core.errors import UsageError
from toolcrib.server.access import Caller
from toolcrib.server.errors import TooMany, Unauthorized
from toolcrib.server.limits import Limits, Rate
from toolcrib.workspace.keys import VARIABLE, Keyring, digest

_UNGUESSABLE_LENGTH = 20


class Keys:
    def __init__(self, ring: Keyring, from_environment: Callable[[], str], limits: Limits) -> None:
        self.ring = ring
        self._from_environment = from_environment
        self._limits = limits
        self._failures = Rate(limits.failures_a_minute)
        self._requests = Rate(limits.requests_a_minute)

    async def authenticate(self, secret: str, address: str = "") -> Caller:
        """Raises Unauthorized, or TooMany once `address` has sent too many wrong keys."""
        if not secret:
            raise Unauthorized(
                'Send a key in the header "Authorization: Bearer KEY". `toolcrib keys create` makes one.'
            )
        wait, admin = self._failures.wait(address), self._from_environment()
        # Behind a proxy everyone has one address, so a guesser locks out only a key that is short enough to guess.
        open_to_it = admin and (not wait or len(admin) >= _UNGUESSABLE_LENGTH)
        if open_to_it and hmac.compare_digest(digest(secret), digest(admin)):
            return self._admin(admin)
        if key := await self.ring.check(secret):
            return Caller.of(key)
        if wait:
            raise TooMany("Too many wrong keys have come from this address. Try again later.", wait)
        self._failures.spend(address)
        raise Unauthorized("The key is wrong or has been revoked.")

    async def current(self, key_id: str) -> Caller | None:
        """The caller with this `key_id`, unless its key has since been revoked or changed."""
        if (admin := self._from_environment()) and (caller := self._admin(admin)).key_id == key_id:
            return caller
        return Caller.of(key) if (key := await self.ring.live(key_id)) else None

    def count_request(self, caller: Caller) -> None:
        """Raises TooMany."""
        if wait := self._requests.wait(caller.name):
            raise TooMany(f"A key may make {self._limits.requests_a_minute:,} requests a minute.", wait)
        self._requests.spend(caller.name)

    async def first_admin_key(self) -> str | None:
        """A new admin key, where the workspace has never had one."""
        keys = await self.ring.all()
        if self._from_environment() or any(key.role == "admin" or key.name.lower() == "admin" for key in keys):
            return None
        # Another server may be starting too, and then it is the one that shows the key.
        with suppress(UsageError):
            return (await self.ring.create("admin", "admin"))[0]
        return None

    def _admin(self, secret: str) -> Caller:
        return Caller(VARIABLE, "admin", key_id=_id_of(secret))


@lru_cache(maxsize=2)
def _id_of(secret: str) -> str:
    """The same on every server, and slow to reverse, since a person may have chosen this key."""
    return "env" + hashlib.pbkdf2_hmac("sha256", secret.encode("utf-8", "replace"), b"toolcrib", 50_000)[:6].hex()
