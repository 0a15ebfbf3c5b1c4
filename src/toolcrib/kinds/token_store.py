"""Where a refresh token is kept once a service has replaced the configured one."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from toolcrib.core.tools import Setup

TOPIC = "oauth"


class TokenStore(Protocol):
    def alone_with(self, topic: str, name: str, seconds: float) -> AbstractAsyncContextManager[None]: ...

    async def get(self, topic: str, name: str) -> str | None: ...

    async def put(self, topic: str, name: str, value: str) -> None: ...


@dataclass(frozen=True, slots=True)
class ClusterSetup(Setup):
    """The workspace as a kind sees it on many machines, where the state folder is only one node's."""

    tokens: TokenStore = field(kw_only=True)


def token_store(setup: Setup) -> TokenStore:
    return setup.tokens if isinstance(setup, ClusterSetup) else _Files(setup.state_folder)


def tokens_in(state_folder: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in (state_folder / TOPIC).glob("[0-9a-f]" * 32)}


@dataclass(frozen=True, slots=True)
class _Files:
    folder: Path

    @asynccontextmanager
    async def alone_with(self, topic: str, name: str, seconds: float) -> AsyncIterator[None]:
        from filelock import AsyncFileLock

        (self.folder / topic).mkdir(0o700, parents=True, exist_ok=True)
        async with AsyncFileLock(self.folder / topic / f"{name}.lock", timeout=seconds):
            yield

    async def get(self, topic: str, name: str) -> str | None:
        return path.read_text() if (path := self.folder / topic / name).exists() else None

    async def put(self, topic: str, name: str, value: str) -> None:
        descriptor, partial = tempfile.mkstemp(dir=self.folder / topic)
        with os.fdopen(descriptor, "w") as stream:
            stream.write(value)
            stream.flush()
            os.fsync(descriptor)
        Path(partial).replace(self.folder / topic / name)
