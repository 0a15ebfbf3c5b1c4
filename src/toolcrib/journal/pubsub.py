"""Telling other nodes what is happening in a run, over LISTEN and NOTIFY. Any item can be lost; none is stored.

Items go out in batches, apart from the commits that they tell of: PostgreSQL lets only one transaction that
notifies commit at a time.
"""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from toolcrib.core.errors import ToolcribError
from toolcrib.core.values import Json
from toolcrib.journal.database import Statement
from toolcrib.journal.postgres import Postgres

MAX_TEXT_CHARS = 250
"""What fits an item in the worst case, beside two run ids. PostgreSQL takes 8,000 bytes at once."""

_BATCH_BYTES = 7_900
_PAUSE_SECONDS = 0.02
_MAX_UNSENT = 20_000
Reader = Callable[[Json], None]


class PubSub:
    def __init__(self, database: Postgres) -> None:
        self._database = database
        self._unsent: list[str] = []
        self._readers: dict[str, list[Reader]] = {}
        self._sending: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None
        self._tried = asyncio.Event()

    async def aclose(self) -> None:
        if self._listening:
            self._listening.cancel()
        if tasks := [task for task in (self._listening, self._sending) if task]:
            await asyncio.wait(tasks, timeout=1)
        if self._sending:
            self._sending.cancel()

    def tell(self, topic: str, item: Json) -> None:
        text = json.dumps([topic, item], separators=(",", ":"))
        if len(self._unsent) < _MAX_UNSENT and len(text) < _BATCH_BYTES:
            self._unsent.append(text)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    async def listen(self) -> None:
        """Return once items that are told from now on will be heard, or the first attempt at that has failed."""
        self._listening = self._listening or asyncio.create_task(self._listen())
        await self._tried.wait()

    @contextmanager
    def reading(self, topic: str, reader: Reader) -> Iterator[None]:
        """`reader` gets None where items may have been missed."""
        self._readers.setdefault(topic, []).append(reader)
        try:
            yield
        finally:
            self._readers[topic].remove(reader)
            if not self._readers[topic]:
                del self._readers[topic]

    async def _send(self) -> None:
        while self._unsent:
            items, self._unsent = self._unsent, []
            statements: list[Statement] = [("SELECT pg_notify('toolcrib', ?)", (one,)) for one in _batches(items)]
            with suppress(ToolcribError):
                await self._database.write(statements)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _listen(self) -> None:
        while True:
            with suppress(ToolcribError):
                async with self._database.connection() as connection:
                    await connection.execute("LISTEN toolcrib")
                    for reader in [one for some in self._readers.values() for one in some if self._tried.is_set()]:
                        reader(None)
                    self._tried.set()
                    async for notice in connection.notifies():
                        for topic, item in json.loads(notice.payload):
                            for reader in self._readers.get(topic, ()):
                                reader(item)
            self._tried.set()
            await asyncio.sleep(0.5)


def _batches(items: list[str]) -> Iterator[str]:
    start = size = 0
    for index, item in enumerate(items):
        if (size := size + len(item) + 1) > _BATCH_BYTES:
            yield f"[{','.join(items[start:index])}]"
            start, size = index, len(item) + 1
    yield f"[{','.join(items[start:])}]"
