"""A sample of the stored text: the values of columns that have few, and those that a request names."""

import asyncio
import re
import time
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from toolcrib.core.errors import ToolError
from toolcrib.core.request import Principal
from toolcrib.core.values import dump
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.drivers import Session
from toolcrib.kinds.sql.outline import is_text
from toolcrib.kinds.sql.schema import Column, Schema, Table
from toolcrib.search.words import bounded, spaced, stems, words

_MAX_AGE = 600.0
_SECONDS = 2.0
_ROWS = 5000
_OWN_ROWS = 200
_MOST_CELLS = 40
"""For each row that may be read of a table."""
_MOST_CALLERS = 100
_MOST_CHARS = 60
_MOST_WORDS = 8
_FEW = 8
_FEW_CHARS = 150
_MOST_PLACES = 3
_MOST_NAMED = 4
# These would tell that a word of the question is somebody's password.
_SECRET = re.compile(r"(?i)passw|pwd|senha|secret(?!ar)|token|apikey|\b(pin|key|hash|otp|salt|cvv)\b")
# Masking knows a run of digits for an identifier only under its column's name, which a comment loses.
_LISTABLE = re.compile(r"(?!.*(\d\W{0,3}){7})[^\n*@]+")


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    schema: Schema
    """With the values of each column that has few in its comment."""
    places: MutableMapping[str, Sequence[str]]
    """By a value's `_plain` text: where it is stored, as conditions."""
    terms: frozenset[str]
    """The stems of the words in the names of tables and columns."""

    def named(self, request: str) -> list[str]:
        """For each stored value that the request names, where it is stored."""
        return [" or ".join(places[:_MOST_PLACES]) for places in self._matches(bounded(request))][:_MOST_NAMED]

    def is_term(self, word: str) -> bool:
        return not self.terms.isdisjoint(stems(word.casefold()))

    def _matches(self, request: str) -> Iterator[Sequence[str]]:
        """Each longest run of the request's words that is a stored value."""
        typed, start = list(re.finditer(r"\w+", request)), 0
        while start < len(typed):
            for end in range(min(len(typed), start + _MOST_WORDS), start, -1):
                text = request[typed[start].start() : typed[end - 1].end()]
                if (places := self.places.get(_plain(text))) and self._is_meant(text, places, first=not start):
                    yield places
                    start = end - 1
                    break
            start += 1

    def _is_meant(self, text: str, places: Sequence[str], *, first: bool) -> bool:
        """A song may be called "Longest", a column's name may be some row's value, and "IT" is not "it"."""
        telling = [word for word in words(text) if not self.is_term(word)]
        if len(_plain(text).split()) > 1 and telling:
            return True
        signs = telling, any(_literal(text) in place for place in places), not (text.islower() or first)
        return len(text) > 1 and sum(map(bool, signs)) > 1


@dataclass(frozen=True, slots=True)
class _Taken:
    sample: Sample
    basis: object
    """The schema that it is of, or the shared sample that it adds to."""
    until: float

    def holds(self, basis: object) -> bool:
        return self.basis == basis and time.monotonic() < self.until


class Sampler:
    """Rows that are the same for everyone are sampled once. Under a scope, each caller's own are added to them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._shared: _Taken | None = None
        self._own: dict[str, _Taken] = {}
        self._details: list[str] = []
        self._taking = asyncio.Lock()

    @property
    def sample(self) -> Sample | None:
        return self._shared.sample if self._shared else None

    def known(self, principal: Principal) -> Sample | None:
        own = self._own.get(self._key(principal))
        return own.sample if own and own.basis is self.sample else self.sample

    async def current(self, principal: Principal) -> Sample:
        """Raises ToolError where not even the schema can be read."""
        database, schema = self._database, await self._database.schema()
        async with self._taking:
            if not (self._shared and self._shared.holds(schema)):
                self._details = sorted({name for table in schema.tables for name in database.details(table)})
                tables = [table for table in schema.tables if not database.details(table)]
                sample = await self._take(schema, tables, Principal(), _ROWS)
                self._shared = _Taken(sample, schema, time.monotonic() + _MAX_AGE)
            shared = self._shared.sample
        if not (key := self._key(principal)):
            return shared
        if not ((own := self._own.pop(key, None)) and own.holds(shared)):
            tables = [one for one in schema.tables if set() < database.details(one) <= set(principal.verified)]
            sample = await self._take(shared.schema, tables, principal, _OWN_ROWS)
            places = {text: [*found, *shared.places.get(text, ())] for text, found in sample.places.items()}
            sample = replace(sample, places=ChainMap[str, Sequence[str]](dict(places), shared.places))
            own = _Taken(sample, shared, time.monotonic() + _MAX_AGE)
        self._own[key] = own
        if len(self._own) > _MOST_CALLERS:
            del self._own[next(iter(self._own))]
        return own.sample

    def _key(self, principal: Principal) -> str:
        details = {name: principal.verified[name] for name in self._details if name in principal.verified}
        return dump(details) if details else ""

    async def _take(self, schema: Schema, tables: Sequence[Table], principal: Principal, most: int) -> Sample:
        def read(session: Session) -> None:
            values.update(_read(session, tables, partial(database.source, principal=principal), most))

        database, values = self._database, dict[tuple[str, str], list[str]]()
        if database.config.reads_freely and database.config.mend:
            # What was read before the time ran out still holds.
            with suppress(ToolError, TimeoutError):
                async with asyncio.timeout(3 * _SECONDS):
                    await database.look(read, 2 * _SECONDS)
        return await asyncio.to_thread(_sample, schema, dict(values), most)


def _read(
    session: Session, tables: Sequence[Table], source: Callable[[Table], str], most: int
) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """From the first rows of each table, for as long as the time lasts. A view may be slow to give even those."""
    deadline, room = time.monotonic() + _SECONDS, _MOST_CELLS * most
    for table in tables:
        columns = [column for column in table.columns if is_text(column) and not _SECRET.search(spaced(column.name))]
        if columns and not table.is_view and time.monotonic() < deadline and room > 0:
            cells = ", ".join(f"substr({column.sql}, 1, {_MOST_CHARS + 1})" for column in columns)
            rows = list(session.run(f"SELECT {cells} FROM {source(table)} LIMIT {most}").rows)
            room -= len(rows) * len(columns)
            for column, values in zip(columns, zip(*rows, strict=True), strict=False):
                yield (table.sql, column.sql), [value for value in values if isinstance(value, str)]


def _sample(schema: Schema, values: Mapping[tuple[str, str], list[str]], most: int) -> Sample:
    def listed(table: Table, column: Column) -> Column:
        stored = values.get((table.sql, column.sql), [])
        distinct = sorted(set(stored))
        # Values that repeat are categories. The others are people, things or text.
        if not (0 < len(distinct) <= _FEW and 2 * len(distinct) <= len(stored)):
            return column
        text = ", ".join(map(_literal, distinct))
        if len(text) > _FEW_CHARS or not all(len(one) <= _MOST_CHARS and _LISTABLE.fullmatch(one) for one in distinct):
            return column
        return replace(column, comment=f"{text}{', …' * (len(stored) == most)} {column.comment}".strip())

    places: dict[str, list[str]] = {}
    for (table, column), stored in values.items():
        for value in dict.fromkeys(stored):
            if len(value) <= _MOST_CHARS and any(map(str.isalpha, value)):
                places.setdefault(_plain(value), []).append(f"{table}.{column} = {_literal(value)}")
    tables = (replace(one, columns=tuple(listed(one, column) for column in one.columns)) for one in schema.tables)
    names = (name for one in schema.tables for name in (one.name, *(column.name for column in one.columns)))
    terms = frozenset(stem for name in names for word in spaced(name).casefold().split() for stem in stems(word))
    return Sample(replace(schema, tables=tuple(tables)), dict(places), terms)


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _plain(text: str) -> str:
    """Without letter case, accents and punctuation."""
    return " ".join(re.findall(r"\w+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))))
