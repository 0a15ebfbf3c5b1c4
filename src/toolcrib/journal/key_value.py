"""Small values that outlive a process, and that the nodes of a cluster share."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from toolcrib.journal.database import Database

_INSERT = "INSERT INTO notes VALUES (?, ?, ?, ?) ON CONFLICT (topic, name) DO"


class KeyValueStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, topic: str, name: str) -> str | None:
        query = "SELECT value FROM notes WHERE topic = ? AND name = ? AND (expires IS NULL OR expires > ?)"
        rows = await self._database.read(query, topic, name, time.time())
        return rows[0][0] if rows else None

    async def under(self, topic: str) -> dict[str, str]:
        query = "SELECT name, value FROM notes WHERE topic = ? AND (expires IS NULL OR expires > ?) ORDER BY expires"
        return {} if self._database.blank else dict(await self._database.read(query, topic, time.time()))

    async def put(self, topic: str, name: str, value: str, seconds: float | None = None) -> None:
        row = (topic, name, value, seconds and time.time() + seconds)
        await self._database.write([(f"{_INSERT} UPDATE SET value = excluded.value, expires = excluded.expires", row)])

    async def first(self, topic: str, name: str, value: str) -> str:
        """Keep `value` unless there is one already, and return the one that is kept."""
        statement = f"{_INSERT} UPDATE SET value = notes.value RETURNING value"
        return str((await self._database.read(statement, topic, name, value, None))[0][0])

    async def expire(self, topic: str, name: str, seconds: float) -> None:
        statement = "UPDATE notes SET expires = ? WHERE topic = ? AND name = ?"
        await self._database.write([(statement, (time.time() + seconds, topic, name))])

    async def remove(self, topic: str, name: str) -> None:
        await self._database.write([("DELETE FROM notes WHERE topic = ? AND name = ?", (topic, name))])

    async def remove_expired(self) -> None:
        await self._database.write([("DELETE FROM notes WHERE expires < ?", (time.time(),))])

    @asynccontextmanager
    async def alone_with(self, topic: str, name: str, seconds: float) -> AsyncIterator[None]:
        """A lock across the cluster, which ends with its connection."""
        from toolcrib.journal.postgres import Postgres

        assert isinstance(self._database, Postgres)
        async with self._database.connection() as connection:
            await connection.execute("SELECT set_config('lock_timeout', %s, false)", [f"{seconds:g}s"])
            await connection.execute("SELECT pg_advisory_lock(2, hashtext(%s))", [f"{topic} {name}"])
            yield
