"""The journal's database on PostgreSQL, for many machines.

A write travels as one message that is its own transaction, so a process that is paused or cut off holds no lock.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg import AsyncClientCursor, AsyncConnection, errors
from psycopg.conninfo import conninfo_to_dict

from toolcrib.core.errors import ToolcribError, Unreachable, UsageError
from toolcrib.journal.database import Refused, Statement, Taken
from toolcrib.journal.schema import MIGRATIONS, POSTGRES, Backfill, steps_after

_CONNECTIONS = 8
_PATIENCE_SECONDS = 30
_DEFAULTS = {
    "application_name": "toolcrib",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 25_000,
}
# Another machine acts on what it reads, so no commit may be taken back by a crash.
_SESSION = """SET search_path = toolcrib; SET idle_in_transaction_session_timeout = '30s'; SET extra_float_digits = 3;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""


class Postgres:
    shared = True
    blank = False

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except (psycopg.Error, UnicodeError):
            # The driver's own words quote the URL.
            raise UsageError("The journal's URL is not like postgresql://user:password@host/database.") from None
        self._idle: list[AsyncConnection[Any]] = []
        self._room = asyncio.Semaphore(_CONNECTIONS)
        self._abandoned: set[asyncio.Task[Any]] = set()
        self._migrated = False
        self._closed = False

    async def aclose(self) -> None:
        self._closed = True
        if self._abandoned:
            await asyncio.wait(self._abandoned)
        await self._drop_idle()

    async def read(self, query: str, *values: object) -> list[Any]:
        rows = await self._send([(query, values)])
        return [tuple(map(unescaped, row)) for row in rows]

    async def write(self, statements: Sequence[Statement], *, durable: bool = False) -> None:
        await self._send(statements)

    async def scrub(self) -> None:
        """PostgreSQL frees deleted rows when it next vacuums."""

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[AsyncConnection[Any]]:
        """One of the caller's own, for what lasts: a lock, a subscription or a long transaction."""
        try:
            connection = await self._connect()
            try:
                yield connection
            finally:
                await connection.close()
        except psycopg.Error as error:
            raise self._explain(error) from None

    @asynccontextmanager
    async def lock(self, name: str, seconds: float) -> AsyncIterator[None]:
        async with self.connection() as connection:
            await connection.execute("SELECT set_config('lock_timeout', %s, false)", [f"{seconds:g}s"])
            await connection.execute("SELECT pg_advisory_lock(2, hashtext(%s))", [name])
            yield

    async def _send(self, statements: Sequence[Statement]) -> list[Any]:
        task = asyncio.create_task(self._insist(statements, list(self._abandoned)))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._abandoned.add(task)
            task.add_done_callback(self._forget)
            raise

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._abandoned.discard(task)
        if not task.cancelled():
            task.exception()

    async def _insist(self, statements: Sequence[Statement], after: list[asyncio.Task[Any]]) -> list[Any]:
        """Ride out a restart or a failover. A database that has never answered gets one try."""
        deadline, again = time.monotonic() + _PATIENCE_SECONDS, False
        # Whoever gave up waiting for a write expects what it does next to come after it.
        if after:
            await asyncio.wait(after)
        while True:
            try:
                return await self._attempt(statements)
            except (errors.UniqueViolation, errors.ForeignKeyViolation):
                raise Taken(maybe_by_us=again) from None
            except errors.NotNullViolation:
                raise Refused from None
            except psycopg.Error as error:
                if not (self._migrated and _passing(error)) or self._closed or time.monotonic() > deadline:
                    raise self._explain(error) from None
            await self._drop_idle()
            await asyncio.sleep(0.25 if again else 0)
            again = True

    async def _attempt(self, statements: Sequence[Statement]) -> list[Any]:
        async with self._room:
            connection = self._idle.pop() if self._idle else await self._connect()
            cursor = AsyncClientCursor(connection)
            try:
                await cursor.execute(";".join(cursor.mogrify(*_bound(*statement)) for statement in statements))
                return await cursor.fetchall() if cursor.rownumber is not None else []
            finally:
                if self._closed or connection.closed:
                    await connection.close()
                else:
                    self._idle.append(connection)

    async def _connect(self) -> AsyncConnection[Any]:
        try:
            connection = await AsyncConnection.connect(autocommit=True, prepare_threshold=None, **self._settings)
        except UnicodeError:
            raise UsageError("The host in the journal's URL is not a valid name. Check cluster.journal.") from None
        try:
            await connection.execute(_SESSION)
            if not self._migrated:
                await _migrate(connection)
                self._migrated = True
        except BaseException:
            await connection.close()
            raise
        return connection

    async def _drop_idle(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    def _explain(self, error: psycopg.Error) -> ToolcribError:
        said = (error.diag.message_primary or str(error)).partition("\n")[0].rpartition("failed: ")[2].rstrip(".")
        host, port, name = (self._settings.get(key) for key in ("host", "port", "dbname"))
        where = f"{host or 'localhost'}:{port or 5432}/{name or ''}"
        if _passing(error):
            advice = "Check cluster.journal, and that the server is running."
            return Unreachable(f"The journal on PostgreSQL at {where} cannot be reached: {said}. {advice}")
        return ToolcribError(f"The journal on PostgreSQL at {where} cannot be used: {said}.")


def escaped(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL. JSON has neither it nor U+0001 in the raw, so events are stored unchanged."""
    if isinstance(value, str) and ("\0" in value or "\1" in value):
        return value.replace("\1", "\1b").replace("\0", "\1a")
    return value


def unescaped(value: Any) -> Any:
    if isinstance(value, str) and "\1" in value:
        return value.replace("\1a", "\0").replace("\1b", "\1")
    return value


def _passing(error: psycopg.Error) -> bool:
    """A lost connection, a deadlock, a server that is starting or stopping, or one that has become a standby."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "40", "57P", "25006"))


def _bound(text: str, values: Sequence[object]) -> tuple[str, list[Any]]:
    query, order = _translated(text)
    return query, [escaped(values[index]) for index in order]


@lru_cache(maxsize=256)
def _translated(text: str) -> tuple[str, list[int]]:
    unnumbered = count()
    order = [int(number) - 1 if number else next(unnumbered) for number in re.findall(r"\?(\d*)", text)]
    return re.sub(r"\?\d*", "%s", text), order


async def _migrate(connection: AsyncConnection[Any]) -> None:
    async def first(query: str) -> Any:
        return (await (await connection.execute(query)).fetchall())[0][0]

    async def owed() -> list[str | Backfill]:
        exists = await first("SELECT count(*) FROM pg_tables WHERE (schemaname, tablename) = ('toolcrib', 'format')")
        return steps_after(await first("SELECT max(version) FROM toolcrib.format") if exists else 0, POSTGRES)

    if not await owed():
        return
    if (encoding := await first("SHOW server_encoding")) != "UTF8":
        raise ToolcribError(f"The journal's database has the encoding {encoding}. Create it with ENCODING 'UTF8'.")
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(0, hashtext('toolcrib'))")
        # Read again under the lock: another node may have just done it.
        if steps := await owed():
            await connection.execute("CREATE SCHEMA IF NOT EXISTS toolcrib")
            await connection.execute("CREATE TABLE IF NOT EXISTS format (version INTEGER NOT NULL)")
            for step in steps:
                await (connection.execute(step) if isinstance(step, str) else _backfill(connection, step))
            await connection.execute("INSERT INTO format VALUES (%s)", [len(MIGRATIONS)])


async def _backfill(connection: AsyncConnection[Any], step: Backfill) -> None:
    writer = AsyncClientCursor(connection)
    async with connection.cursor("backfill") as rows:
        await rows.execute(step.query)
        while batch := await rows.fetchmany(200):
            statements = [one for row in batch for one in step.statements(tuple(map(unescaped, row)))]
            await writer.execute(";".join(writer.mogrify(*_bound(*statement)) for statement in statements))
