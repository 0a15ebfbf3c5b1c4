"""Small values that outlive a process, and that the nodes of a cluster share."""

import time
from contextlib import AbstractAsyncContextManager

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

    async def put(
        self, topic: str, name: str, value: str, seconds: float | None = None, *, durable: bool = False
    ) -> None:
        statement = f"{_INSERT} UPDATE SET value = excluded.value, expires = excluded.expires"
        row = (topic, name, value, seconds and time.time() + seconds)
        await self._database.write([(statement, row)], durable=durable)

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

    def lock(self, topic: str, name: str, seconds: float) -> AbstractAsyncContextManager[None]:
        return self._database.lock(f"{topic} {name}", seconds)
