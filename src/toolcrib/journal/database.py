"""What the journal needs of a database. Its SQL is the same for SQLite and PostgreSQL, with `?` or `?1` for values."""

from collections.abc import Awaitable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol

Statement = tuple[str, Sequence[object]]


class Taken(Exception):
    """A unique value is in use, or the run that a row belongs to is gone."""

    def __init__(self, *, maybe_by_us: bool = False) -> None:
        self.maybe_by_us = maybe_by_us
        """The write was sent again, after an attempt whose outcome is unknown."""


class Refused(Exception):
    """A statement put NULL where none may be, which is how one says that its condition does not hold."""


class Database(Protocol):
    shared: bool
    """Whether it is PostgreSQL, where writers run side by side."""

    @property
    def blank(self) -> bool:
        """Whether it does not exist yet, so that reading would create it."""

    def read(self, query: str, *values: object) -> Awaitable[list[Any]]: ...

    def write(self, statements: Sequence[Statement], *, durable: bool = False) -> Awaitable[None]:
        """All or nothing, whether or not anyone still waits. A second go must change nothing or raise Taken."""

    def lock(self, name: str, seconds: float) -> AbstractAsyncContextManager[None]:
        """A lock across processes, which ends with the one that holds it. It is waited for at most `seconds`."""

    async def scrub(self) -> None:
        """Leave as little of deleted text behind as the database allows."""

    async def aclose(self) -> None: ...


def database_at(place: Path | str) -> Database:
    """A SQLite file, or a PostgreSQL URL. Nothing is opened until it is used."""
    if isinstance(place, Path):
        from toolcrib.journal.sqlite import SQLite

        return SQLite(place)
    from toolcrib.journal.postgres import Postgres

    return Postgres(place)
