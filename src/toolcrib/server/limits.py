"""How much the server takes on, and the counting behind its limits on rate."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass

_MAX_TRACKED = 100_000
_OPEN_FILES = 10_240


@dataclass(frozen=True, slots=True)
class Limits:
    body_bytes: int = 10_000_000
    requests_a_minute: int = 12_000
    """For each key."""
    failures_a_minute: int = 60
    """Wrong keys from one address."""
    runs: int = 1_000
    """Runs and calls being driven at once. One that waits for a person does not count."""
    runs_a_user: int = 250
    """The same for one user key, so that it cannot take the whole server."""
    grace_seconds: float = 60
    """What writes under way get in order to finish when the server stops."""
    keep_alive_seconds: float = 15
    """The longest silence on an event stream."""


class Rate:
    """A token bucket for each name, which holds one minute's worth."""

    def __init__(self, a_minute: int) -> None:
        self._cost = 60 / a_minute
        self._full_at: dict[str, float] = {}

    def wait(self, name: str) -> float:
        """Seconds until `name` may go; 0 if it may now."""
        now = time.monotonic()
        return max(self._full_at.get(name, now) - now - (60 - self._cost), 0)

    def spend(self, name: str) -> None:
        self._full_at[name] = max(self._full_at.pop(name, 0), time.monotonic()) + self._cost
        if len(self._full_at) > _MAX_TRACKED:
            del self._full_at[next(iter(self._full_at))]


def allow_many_files() -> None:
    """A run holds a connection, a lock and a model's connection, and the usual allowance is 1,024 or 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
