"""Values that one server keeps in memory behind tokens."""

import secrets
import time
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_TOKENS = 200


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
