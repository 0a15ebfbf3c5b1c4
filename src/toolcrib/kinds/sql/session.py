"""One connection, opened for one call: what every database's driver has to provide."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from toolcrib.kinds.sql.schema import Schema

CONNECT_SECONDS = 10
BATCH_ROWS = 1000
MOST_WARNINGS = 5


@dataclass(frozen=True, slots=True)
class Rows:
    columns: list[str]
    rows: Iterator[Sequence[Any]]
    """Fetched as it is read."""


class Session(Protocol):
    """Inside a transaction that is read-only unless it was opened to write, and that only `commit` keeps.

    Since no connection serves two calls, none is stale, and no setting, lock or failure passes to the next call.
    """

    def run(self, sql: str, values: Sequence[object] = (), batch: int = BATCH_ROWS) -> Rows:
        """Run a single statement."""

    def changed(self) -> int:
        """How many rows the statement changed, once its own rows have been read."""

    def warnings(self) -> Collection[str]:
        """What the database has remarked on the statement. Rows that are still unread are given up."""

    def commit(self) -> None: ...

    def rolled_back(self) -> bool:
        """Undo the transaction, and say whether the database confirmed that nothing of it is left."""

    def schema(self) -> Schema: ...

    def interrupt(self) -> None:
        """Stop the running statement on the server. Called from another thread."""

    def close(self) -> None:
        """Disconnect without reading the rows that remain."""
