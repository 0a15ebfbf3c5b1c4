"""Copying a SQLite journal into an empty PostgreSQL one, whole or not at all."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable
from contextlib import aclosing, closing
from pathlib import Path
from typing import Any

from psycopg import AsyncConnection

from toolcrib.core.errors import ToolcribError, UsageError
from toolcrib.journal.postgres import Postgres, escaped, unescaped
from toolcrib.journal.schema import TABLES
from toolcrib.journal.sqlite import SQLite

# Otherwise one approval could be given in each journal, and its write be made twice.
_FENCE = """CREATE TRIGGER moved BEFORE INSERT ON events WHEN (SELECT created FROM runs WHERE id = NEW.run_id) <= {now}
    BEGIN SELECT RAISE(ABORT, 'this run has been moved to PostgreSQL, and can go on only there'); END"""


async def move(path: Path, url: str) -> dict[str, int]:
    """The rows of each table. The source's runs become read-only."""
    if not path.is_file():
        raise UsageError(f"There is no journal at {path}, so there is nothing to move.")
    async with aclosing(SQLite(path)) as old:
        # Opening it brings it up to date.
        await old.read("SELECT 1")
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as source:
            async with Postgres(url).connection() as target:
                source.execute("BEGIN IMMEDIATE")
                source.execute("DROP TRIGGER IF EXISTS moved")
                source.execute(_FENCE.format(now=time.time()))
                async with target.transaction():
                    await target.execute("SET CONSTRAINTS ALL IMMEDIATE")
                    await _require_empty(target)
                    counts = {table: await _copy(source, target, table) for table in TABLES}
                    # First, so that a crash between the two commits leaves a move to repeat and not two live journals.
                    source.execute("COMMIT")
    except sqlite3.Error as error:
        raise ToolcribError(f"The journal {path} cannot be used: {error}.") from None
    return counts


async def _require_empty(target: AsyncConnection[Any]) -> None:
    await target.execute(f"LOCK TABLE {', '.join(TABLES)}; DELETE FROM workspace")
    for table in TABLES:
        if await (await target.execute(f"SELECT 1 FROM {table} LIMIT 1")).fetchall():
            raise UsageError(
                f'The journal on PostgreSQL is not empty: it has rows in "{table}". Nothing was moved. '
                "Use a new database, and move before any server or worker starts on it."
            )


async def _copy(source: sqlite3.Connection, target: AsyncConnection[Any], table: str) -> int:
    rows, sent, arrived = source.execute(f"SELECT * FROM {table}"), _Tally(), _Tally()
    columns = ", ".join(names := [column[0] for column in rows.description])
    async with target.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
        for row in rows:
            sent.add(row)
            await copy.write_row([escaped(value) for value in row])
    async for row in target.cursor().stream(f"SELECT {columns} FROM {table}"):
        arrived.add(map(unescaped, row))
    if (sent.rows, sent.sum) != (arrived.rows, arrived.sum):
        raise ToolcribError(f'The table "{table}" did not read back as it was written. Nothing was moved.')
    if "position" in names:
        await target.execute(
            f"SELECT setval(pg_get_serial_sequence('{table}', 'position'), max(position)) FROM {table}"
        )
    return sent.rows


class _Tally:
    """A checksum of rows that does not depend on their order."""

    rows = sum = 0

    def add(self, row: Iterable[object]) -> None:
        self.rows += 1
        self.sum += int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest())
