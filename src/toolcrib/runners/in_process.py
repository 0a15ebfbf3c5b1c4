"""Driving runs in the caller's own process. Any other process on the workspace can take over after a crash."""

import asyncio
import hashlib
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from toolcrib.core.documents import RunSummary
from toolcrib.core.errors import Conflict, ToolcribError, Unreachable
from toolcrib.core.folders import make_state_folder
from toolcrib.engine import decisions
from toolcrib.engine.engine import Engine
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.state import RunState
from toolcrib.journal.store import in_progress
from toolcrib.runners import Decide

_CANCEL_POLL_SECONDS = 0.25
_LOCK_POLL_SECONDS = 0.05


class SessionLocks:
    """One driver for each session, across processes. The system frees the lock of a process that dies."""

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
                await asyncio.sleep(_LOCK_POLL_SECONDS)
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


class InProcessRunner:
    def __init__(self, engine: Engine, locks: SessionLocks) -> None:
        self._engine = engine
        self._journal = engine.journal
        self._locks = locks
        self._driving: dict[str, asyncio.Task[None]] = {}
        self._cancelled: set[str] = set()
        self._watcher: asyncio.Task[None] | None = None

    async def aclose(self, grace: float) -> None:
        """Writes get `grace` seconds to finish. Runs that are still going are left for `resume`."""
        await self._engine.gate.close(grace)
        self._locks.close()
        tasks = [*self._driving.values(), *([self._watcher] if self._watcher else [])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def start(
        self, recorder: Recorder, run: RunState, *, alone: bool, streaming: bool = False, by: str | None = None
    ) -> RunState:
        queued = False

        async def enqueue() -> None:
            nonlocal queued
            queued = True
            recorder.queue()
            # Stored before it waits, so that an accepted prompt is not lost with the process.
            await recorder.commit()
            recorder.show(run, "notice", "Waiting for another run of this session to finish.")

        async with self._locks.hold(run.session_id, enqueue):
            if queued:
                return await self.go_on(recorder, await self._engine.stored(run.id), streaming=streaming, by=by)
            work = self._engine.drive(recorder, run, alone=alone, streaming=streaming, by=by)
            return await self._watched(recorder, run, work)

    async def resume(
        self, recorder: Recorder, run_id: str, session_id: str, *, streaming: bool, first: Decide | None = None
    ) -> RunState:
        async with self.turn_of(session_id):
            run = await self._engine.stored(run_id)
            if first:
                await first(recorder, run)
            return await self.go_on(recorder, run, streaming=streaming)

    async def cancel(self, run_id: str, session_id: str, by: str) -> RunState:
        # Whoever drives it sees the request and lets go of the session.
        await self._journal.request_cancel(run_id)
        self._interrupt(run_id)
        run = await self._engine.stored(run_id)
        # No call of such a run is under way, so it need not wait for another run of its session.
        if run.status != "running" or not run.turns:
            with suppress(Conflict):
                decisions.cancel(recorder := self._engine.recorder(), run, by)
                await recorder.commit()
                return run
        async with self.turn_of(session_id):
            return await self._end_cancelled(self._engine.recorder(), run_id, by)

    async def settle(self, session_id: str | None = None) -> None:
        for session in {run.session_id for run in await self._journal.runs(session_id=session_id, status="running")}:
            with suppress(Conflict):
                await self.exclusively(session, lambda: self._engine.settle(self._engine.recorder(), session))  # noqa: B023

    async def interrupted(self) -> list[RunSummary]:
        await self.settle()
        found = []
        for run in reversed(await self._journal.runs(status="running")):
            with suppress(Conflict):
                # A session that we hold ourselves is held by no other process.
                if not self._locks.held_here(run.session_id):
                    await self.exclusively(run.session_id, _wait)
                if run.id not in self._driving:
                    found.append(run)
        return found

    async def exclusively(self, session_id: str, work: Callable[[], Awaitable[None]]) -> None:
        async def refuse() -> NoReturn:
            raise in_progress(session_id)

        async with self._locks.hold(session_id, refuse):
            await work()

    async def amend(self, run_id: str, session_id: str, change: Callable[[Recorder, RunState], None]) -> None:
        async with self.turn_of(session_id):
            change(recorder := self._engine.recorder(), await self._engine.stored(run_id))
            await recorder.commit()

    def turn_of(self, session_id: str) -> AbstractAsyncContextManager[None]:
        return self._locks.hold(session_id, _wait)

    async def go_on(
        self, recorder: Recorder, run: RunState, *, streaming: bool, by: str | None = None, alone: bool = False
    ) -> RunState:
        """Drive a stored run. The caller has its session's turn."""
        if not run.finished:
            await self._engine.ready_to_go_on(run)
            decisions.hold_lost_writes(recorder, run)
        if run.finished or await self._journal.cancel_requests([run.id]):
            await recorder.commit()
            return await self._end_cancelled(recorder, run.id)
        recorder.note(run, "run.resumed", {})
        await recorder.commit()
        work = self._engine.drive(recorder, run, alone=alone, streaming=streaming, by=by)
        return await self._watched(recorder, run, work)

    async def _watched(self, recorder: Recorder, run: RunState, work: Coroutine[Any, Any, None]) -> RunState:
        task = self._driving[run.id] = asyncio.create_task(work)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await task
        except asyncio.CancelledError:
            if run.id not in self._cancelled:
                raise
            with suppress(Conflict):
                await recorder.commit()
            return await self._end_cancelled(recorder.fresh(), run.id)
        except Conflict:
            stored = (await self._engine.load(run.id)).get(run.id)
            if not (stored and stored.status == "cancelled" and stored.created == run.created):
                raise
            return stored
        finally:
            del self._driving[run.id]
            self._cancelled.discard(run.id)
        return run

    async def _watch(self) -> None:
        while self._driving:
            await asyncio.sleep(_CANCEL_POLL_SECONDS)
            with suppress(Unreachable):
                for run_id in await self._journal.cancel_requests(self._driving):
                    self._interrupt(run_id)

    def _interrupt(self, run_id: str) -> None:
        if run_id in self._driving and run_id not in self._cancelled:
            self._cancelled.add(run_id)
            self._driving[run_id].cancel()

    async def _end_cancelled(self, recorder: Recorder, run_id: str, by: str = "") -> RunState:
        """Changes nothing in a run that has already ended."""
        run = await self._engine.stored(run_id)
        decisions.cancel(recorder, run, by)
        try:
            await recorder.commit()
        except Conflict:
            return await self._end_cancelled(recorder.fresh(), run_id, by)
        return run


async def _wait() -> None:
    pass
