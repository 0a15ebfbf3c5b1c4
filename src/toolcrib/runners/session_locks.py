"""One driver for each session, across processes. The system frees the lock of a process that dies."""

import asyncio
import hashlib
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from toolcrib.core.errors import Conflict, ToolcribError
from toolcrib.core.folders import make_state_folder

_POLL_SECONDS = 0.05


class SessionLocks:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, turns are kept only within this process."""
        self._folder = folder
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._closed = False

    def held_here(self, session_id: str) -> bool:
        queue = self._queues.get(session_id)
        return queue is not None and queue.locked()

    def close(self) -> None:
        """Whoever still waits for a turn gives up."""
        self._closed = True

    @asynccontextmanager
    async def hold(self, session_id: str, when_busy: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        """Wait for the session's turn. `when_busy` is called once, before any waiting, and may raise to give up."""
        queue = self._queues.setdefault(session_id, asyncio.Lock())
        # Hashed, since a session id is any text that a caller likes.
        path = f"{self._folder}{os.sep}{hashlib.sha256(session_id.encode()).hexdigest()[:32]}"
        if told := queue.locked():
            await when_busy()
        async with queue:
            if self._folder is None:
                yield
                return
            while (descriptor := self._take(self._folder, path)) is None:
                if not told:
                    told = True
                    await when_busy()
                await asyncio.sleep(_POLL_SECONDS)
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(path)  # noqa: PTH108
                os.close(descriptor)

    def _take(self, folder: Path, path: str) -> int | None:
        if self._closed:
            raise Conflict("The workspace has been closed.")
        try:
            try:
                descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
            except FileNotFoundError:
                make_state_folder(folder.parent)
                folder.mkdir(exist_ok=True)
                descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise ToolcribError(f"The state folder {folder.parent} cannot be written: {error.strerror}.") from None
        # The last holder may have deleted the file between our opening and locking it.
        if _try_lock(descriptor) and os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
        return None


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
