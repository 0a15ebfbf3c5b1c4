"""Letting the writes that are under way finish before a process stops, while no new one starts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class WriteGate:
    def __init__(self) -> None:
        self._closed = False
        self._inside = 0
        self._empty = asyncio.Event()

    @asynccontextmanager
    async def passage(self) -> AsyncIterator[None]:
        if self._closed:
            # Its run is about to be interrupted, and will start the write when it is resumed.
            await asyncio.Event().wait()
        self._inside += 1
        self._empty.clear()
        try:
            yield
        finally:
            self._inside -= 1
            if not self._inside:
                self._empty.set()

    async def close(self, seconds: float) -> None:
        self._closed = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._inside:
                    await self._empty.wait()
