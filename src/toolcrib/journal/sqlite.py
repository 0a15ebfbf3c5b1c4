"""One SQLite connection on a thread of its own, committing whatever has queued up in one transaction."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from toolcrib.core.errors import ToolcribError
from toolcrib.core.folders import make_state_folder
from toolcrib.core.threads import in_thread
from toolcrib.journal.database import Refused, Statement, Taken
from toolcrib.journal.schema import MIGRATIONS, SQLITE, Backfill, steps_after

T = TypeVar("T")
Access = Literal["read", "write", "durable"]
"""A `write` survives the death of the process. A `durable` one is synced, and survives that of the machine."""

_BUSY_SECONDS = 30
_CONSTRAINTS: dict[str, type[Exception]] = {"SQLITE_CONSTRAINT_UNIQUE": Taken, "SQLITE_CONSTRAINT_NOTNULL": Refused}


@dataclass(slots=True)
class _Job:
    work: Callable[[sqlite3.Connection], Any]
    access: Access
    future: asyncio.Future[Any]
    value: Any = None
    error: Exception | None = None


class SQLite:
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._gathered: list[_Job] = []
        self._thread: threading.Thread | None = None
        self._connection: sqlite3.Connection | None = None
        self._syncing = False

    @property
    def blank(self) -> bool:
        return self._connection is None and not self.path.exists()

    def read(self, query: str, *values: object) -> asyncio.Future[list[Any]]:
        return self._submit(lambda connection: connection.execute(query, values).fetchall(), "read")

    def write(self, statements: Sequence[Statement], *, durable: bool = False) -> asyncio.Future[None]:
        def work(connection: sqlite3.Connection) -> None:
            for statement, values in statements:
                connection.execute(statement, values)

        return self._submit(work, "durable" if durable else "write")

    @asynccontextmanager
    async def lock(self, name: str, seconds: float) -> AsyncIterator[None]:
        from filelock import AsyncFileLock

        make_state_folder(self.path.parent)
        async with AsyncFileLock(self.path.with_name("locks") / f"{name}.lock", timeout=seconds):
            yield

    async def scrub(self) -> None:
        """Empty the write-ahead log, where deleted text would otherwise linger."""

        def checkpoint() -> None:
            with closing(sqlite3.connect(self.path)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

        await in_thread(checkpoint)

    def _submit(self, work: Callable[[sqlite3.Connection], T], access: Access) -> asyncio.Future[T]:
        """Jobs run in the order of submission, each all or nothing, whether or not anyone still waits."""
        loop = asyncio.get_running_loop()
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, args=(loop,), name="toolcrib-journal", daemon=True)
            self._thread.start()
        future: asyncio.Future[T] = loop.create_future()
        if not self._gathered:
            # Waking the thread for each job would have it fight the loop for the GIL, and commit in smaller groups.
            loop.call_soon(self._hand_over)
        self._gathered.append(_Job(work, access, future))
        return future

    def _hand_over(self) -> None:
        jobs, self._gathered = self._gathered, []
        for job in jobs:
            self._jobs.put(job)

    async def aclose(self) -> None:
        if thread := self._thread:
            self._hand_over()
            self._jobs.put(None)
            await asyncio.to_thread(thread.join)
            self._thread = None
        # A job that came in behind the stop marker would otherwise never be answered.
        self._hand_over()
        while not self._jobs.empty():
            if (late := self._jobs.get()) and not late.future.done():
                late.future.set_exception(ToolcribError("The workspace has been closed."))

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        stopping = False
        while not stopping:
            taken = [self._jobs.get()]
            while not self._jobs.empty():
                taken.append(self._jobs.get())
            jobs = [job for job in taken if job]
            stopping = len(jobs) < len(taken)
            try:
                self._transact(jobs)
            except Exception as error:
                for job in jobs:
                    job.error = self._explain(error)
            with suppress(RuntimeError):  # The loop has closed, and nobody is left to tell.
                loop.call_soon_threadsafe(_deliver, jobs)
        if self._connection:
            self._connection.close()
            self._connection = None

    def _transact(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        connection = self._connection = self._connection or self._connect()
        access = {job.access for job in jobs}
        if ("durable" in access) != self._syncing:
            self._syncing = not self._syncing
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._syncing else 'NORMAL'}")
        connection.execute("BEGIN" if access == {"read"} else "BEGIN IMMEDIATE")
        try:
            with connection:
                for job in jobs:
                    job.value = job.work(connection)
        except Exception:
            if len(jobs) == 1:
                raise
            # Failures are rare, so jobs share a transaction with no savepoints and are redone singly after one.
            for job in jobs:
                try:
                    self._transact([job])
                except Exception as error:
                    job.error = self._explain(error)

    def _connect(self) -> sqlite3.Connection:
        make_state_folder(self.path.parent)
        if not self.path.exists():
            _create(self.path)
        # Before SQLite opens it, which would delete the write-ahead log and begin afresh.
        if not self.path.stat().st_size:
            raise ToolcribError(
                f"The journal {self.path} is empty, so the record of what was sent and approved is lost. "
                "Restore it from a backup, or delete the file to start afresh."
            )
        connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "fullfsync = ON"):
            connection.execute(f"PRAGMA {pragma}")
        self._syncing = True
        _migrate(connection)
        _take_in_tokens(connection, self.path.with_name("oauth"))
        return connection

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, sqlite3.IntegrityError) and (kind := _CONSTRAINTS.get(error.sqlite_errorname)):
            return kind()
        if isinstance(error, sqlite3.Error | OSError):
            return ToolcribError(f"The journal {self.path} cannot be used: {error}.")
        return error


def _create(path: Path) -> None:
    """The file appears whole or not at all, so that an empty one can only be a journal that has been lost."""
    from filelock import FileLock

    with FileLock(f"{path}.lock"):
        if path.exists():
            return
        (draft := Path(f"{path}.new")).unlink(missing_ok=True)
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.execute("PRAGMA journal_mode = MEMORY")
            _migrate(connection)
            connection.execute("PRAGMA journal_mode = WAL")
        # SQLite would play the log of a deleted journal into the new one.
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        draft.replace(path)


def _migrate(connection: sqlite3.Connection) -> None:
    def owed() -> list[str | Backfill]:
        return steps_after(connection.execute("PRAGMA user_version").fetchone()[0], SQLITE)

    if owed():
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            # Read again under the write lock: another process may have just done it.
            for step in owed():
                if isinstance(step, str):
                    connection.execute(step)
                    continue
                for row in connection.execute(step.query):
                    for statement, values in step.statements(row):
                        connection.execute(statement, values)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _take_in_tokens(connection: sqlite3.Connection, folder: Path) -> None:
    """Format 1 kept each rotated refresh token in a file, which is deleted only once the journal has synced it."""
    for path in folder.glob("[0-9a-f]" * 32):
        # Another process may be doing the same, and may have rotated the token again since.
        with suppress(FileNotFoundError):
            connection.execute(
                "INSERT OR IGNORE INTO notes VALUES ('oauth', ?, ?, NULL)", (path.name, path.read_text())
            )
            path.unlink()


def _deliver(jobs: list[_Job]) -> None:
    for job in jobs:
        if job.future.cancelled():
            continue
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.value)
