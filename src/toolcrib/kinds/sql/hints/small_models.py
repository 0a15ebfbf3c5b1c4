"""What a small model is given to write SQL with: examples, clues to stored values, and the real names."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files

from toolcrib.core.errors import ToolError
from toolcrib.core.messages import ToolHints
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.drivers import Session
from toolcrib.kinds.sql.outline import fitting, is_number, is_text, table_line
from toolcrib.kinds.sql.schema import Column, Schema, Table
from toolcrib.search.words import stems

_SAMPLE_MAX_AGE = 600.0
_MOST_PLACES = 3
_MOST_CLUES = 4
_NAMING = re.compile("name|title", re.IGNORECASE)
SAMPLE_SECONDS = 2.0
_ROWS = 5000
_MOST_CHARS = 60
_MOST_WORDS = 6
_QUESTION_CHARS = 1000
# `US` and `IT` are values only in capitals.
_SHORT = 3
# A clue would tell that a word of the question is somebody's password.
_SECRET = re.compile(r"(?i)passw|pwd|senha|secret(?!ar)|token|api_?key")
_MOST_COLUMNS = 500
_KEYWORDS = (
    "SELECT DISTINCT FROM WHERE GROUP BY HAVING ORDER ASC DESC LIMIT OFFSET JOIN LEFT INNER ON USING AS AND OR NOT IN "
    "IS NULL LIKE BETWEEN EXISTS UNION ALL INTERSECT EXCEPT CASE WHEN THEN ELSE END OVER PARTITION TRUE FALSE INTERVAL "
    "YEAR MONTH DAY CURRENT_DATE REAL INTEGER TEXT DECIMAL"
).split()
_FUNCTIONS = (
    "count sum avg min max round abs coalesce nullif lower upper trim length substr cast date strftime julianday "
    "extract date_trunc to_char date_format now concat group_concat string_agg rank row_number"
).split()
# A free word would let any made-up column through as an alias.
_ALIAS = r"[A-Za-z]{1,2}[0-9]?"
_UNKNOWN = re.compile(r"""(?:no such column: |Unknown column '|column \\?"?(?=[\w.]+\\?"? does not))([\w.]*\w)""")
_OUTPUT_NAMES = ("count", "total", "average")


@dataclass(frozen=True, slots=True)
class Place:
    table: Table
    column: Column
    stored: str


Sample = Mapping[str, Sequence[Place]]
"""By `plain` text."""


class SmallModelHints:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sample: Sample = {}
        self._sampled: tuple[Schema, float] | None = None

    async def for_schema(self) -> ToolHints:
        schema, room = self._database.known_schema, self._database.config.max_schema_chars
        tables = schema.tables if schema else ()
        return ToolHints(spare=0 < len(tables) == len(fitting(map(table_line, tables), room)))

    async def for_query(self) -> ToolHints:
        hints, schema = await self.for_export(), self._database.known_schema
        if not (schema and hints.patterns):
            return hints
        examples = [(question, {"sql": sql}) for question, sql in worked_examples(schema)]
        return replace(hints, examples=examples, clue=self._clue)

    async def for_export(self) -> ToolHints:
        schema = self._database.known_schema
        if not (schema and is_small(schema)):
            return ToolHints()
        return ToolHints(patterns=lambda errors: {"sql": query_pattern(schema, unknown_columns(errors))})

    async def _clue(self, request: str) -> str:
        schema = self._database.known_schema
        if not (schema and self._database.config.reads_freely):
            return ""
        fresh = self._sampled and self._sampled[0] == schema and time.monotonic() < self._sampled[1]
        if not fresh:
            self._sample, self._sampled = {}, (schema, time.monotonic() + _SAMPLE_MAX_AGE)
            with suppress(ToolError):
                self._sample = await self._database.look(lambda one: read_sample(one, schema), 2 * SAMPLE_SECONDS)
        values = named_values(request, schema, self._sample)[:_MOST_CLUES]
        clue = "; ".join(" or ".join(map(_comparison, places[:_MOST_PLACES])) for places in values)
        return self._database.secrets.redact(clue)


def _comparison(place: Place) -> str:
    text = place.stored.replace("'", "''")
    return f"{place.table.sql}.{place.column.sql} = '{text}'"


@lru_cache(maxsize=16)
def worked_examples(schema: Schema) -> tuple[tuple[str, str], ...]:
    """Everyday questions with their queries, over the schema's own tables. One that has no place there is left out."""
    names = next(_related(schema), {})
    for found in (_measured(schema), _grouped(schema)):
        # Each on another table where there is one, so that no table's columns are all that the model has seen.
        choices = list(found)
        names |= next(
            (one for one in choices if not set(one.values()) & set(names.values())), choices[0] if choices else {}
        )
    examples = []
    for question, sql in _shapes():
        if set(re.findall(r"{(\w+)}", sql)) <= names.keys():
            words = {key: in_words(name) for key, name in names.items()}
            plurals = {f"{key}s": word if word.endswith("s") else f"{word}s" for key, word in words.items()}
            examples.append((question.format(**words, **plurals), sql.format(**names)))
    return tuple(examples)


@cache
def _shapes() -> list[list[str]]:
    text = (files("toolcrib.kinds.sql") / "prompts" / "query_shapes.txt").read_text(encoding="utf-8")
    return [shape.splitlines() for shape in text.strip().split("\n\n")]


def _plain(table: Table) -> list[Column]:
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    return [column for column in table.columns if column.sql not in keys and not column.name.lower().endswith("id")]


def _label(table: Table) -> Column | None:
    """The column by which people would name a row."""
    texts = [column for column in _plain(table) if is_text(column)]
    return next((column for column in texts if _NAMING.search(column.name)), texts[0] if texts else None)


def _measured(schema: Schema) -> Iterator[dict[str, str]]:
    for table in sorted(schema.tables, key=lambda table: not any(_NAMING.search(c.name) for c in table.columns)):
        label, numbers = _label(table), [column for column in _plain(table) if is_number(column)]
        if label and numbers:
            yield {"table": table.sql, "label": label.sql, "number": numbers[0].sql}


def _grouped(schema: Schema) -> Iterator[dict[str, str]]:
    for table in schema.tables:
        if kinds := [column for column in _plain(table) if is_text(column) and not _NAMING.search(column.name)]:
            yield {"other": table.sql, "kind": kinds[0].sql}


def _related(schema: Schema) -> Iterator[dict[str, str]]:
    pairs = [
        (child, key, parent, label)
        for child in schema.tables
        for key in child.foreign_keys
        for parent in schema.named(key.table)[:1]
        if len(key.columns) == 1 and parent is not child and (label := _label(parent))
    ]
    for child, key, parent, label in sorted(pairs, key=lambda pair: _label(pair[0]) is None):
        shown = _label(child) or child.columns[0]
        names = {"child": child.sql, "shown": shown.sql, "key": key.columns[0]}
        yield names | {"parent": parent.sql, "title": label.sql, "target": key.references[0]}


def plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def in_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2]))).lower()


def read_sample(session: Session, schema: Schema) -> Sample:
    """From the first rows of each table, for as long as the time lasts. A view may be slow to give even those."""
    sample: dict[str, list[Place]] = {}
    deadline = time.monotonic() + SAMPLE_SECONDS
    for table in schema.tables:
        columns = [column for column in table.columns if is_text(column) and not _SECRET.search(column.name)]
        if table.is_view or not columns or time.monotonic() > deadline:
            continue
        cells = ", ".join(f"substr({column.sql}, 1, {_MOST_CHARS + 1})" for column in columns)
        rows = list(session.run(f"SELECT {cells} FROM {table.sql} LIMIT {_ROWS}").rows)
        for column, values in zip(columns, zip(*rows, strict=True), strict=False):
            for value in dict.fromkeys(values):
                if isinstance(value, str) and len(value) <= _MOST_CHARS and any(map(str.isalpha, value)):
                    sample.setdefault(plain(value), []).append(Place(table, column, value))
    return sample


def named_values(question: str, schema: Schema, sample: Sample) -> list[list[Place]]:
    """For each stored value that the question names, where it is stored."""
    text, found = question[:_QUESTION_CHARS], []
    names = (name for table in schema.tables for name in (table.name, *(column.name for column in table.columns)))
    known = {stem for name in names for word in in_words(name).split() for stem in stems(word)}
    for typed, places in _matches(text, sample):
        marked = re.search(rf"['\"]{re.escape(typed)}|\w\W+{re.escape(typed)}", text) and not typed.islower()
        # A song may be called "Longest", and a column's name may be some row's value.
        ordinary = typed.islower() and not any(place.stored.islower() for place in places)
        if marked or not (ordinary or all(known.intersection(stems(word)) for word in plain(typed).split())):
            found.append(places)
    return found


def _matches(question: str, sample: Sample) -> Iterator[tuple[str, list[Place]]]:
    """Each longest run of the question's words that is a stored value, as typed, with where it is stored."""
    words, start = re.findall(r"\w+", question), 0
    while start < len(words):
        for end in range(min(len(words), start + _MOST_WORDS), start, -1):
            typed = " ".join(words[start:end])
            # A capital that opens the question says nothing.
            if places := [p for p in sample.get(typed.casefold(), ()) if _is_meant(typed, p.stored, first=not start)]:
                yield typed, places
                start = end - 1
                break
        start += 1


def _is_meant(typed: str, stored: str, *, first: bool) -> bool:
    if len(typed) <= _SHORT:
        return len(typed) > 1 and typed == stored.strip() and not (first and typed.istitle())
    return True


def is_small(schema: Schema) -> bool:
    """Whether its names fit in one expression."""
    return 0 < sum(len(table.columns) for table in schema.tables) <= _MOST_COLUMNS


def unknown_columns(errors: str) -> set[str]:
    return {name.rpartition(".")[2].lower() for name in _UNKNOWN.findall(errors)}


def query_pattern(schema: Schema, misplaced: Collection[str]) -> str:
    """For queries that use only real names. A `misplaced` column may be written only after a table or an alias."""
    names = [column for table in schema.tables for column in table.columns]
    bare = _any_of(column.sql for column in names if column.name.lower() not in misplaced)
    columns = _any_of(column.sql for column in names)
    tables = [rf"{_any_of([t.sql])}(\.(\*|{_any_of(column.sql for column in t.columns)}))?" for t in schema.tables]
    aliased = rf"{_ALIAS}(\.(\*|{columns}))?"
    word = "|".join([_any_of([*_KEYWORDS, *_OUTPUT_NAMES]), *tables, bare, aliased, r"[0-9]+(\.[0-9]+)?"])
    function = _any_of([*_FUNCTIONS, *map(str.upper, _FUNCTIONS)])
    between = r"[ \n,()*+/<>=!|%-]"
    return rf"^SELECT (({word}){between}|{function}\(|'[^']*'|{between})*({word})?;?$"


def _any_of(words: Iterable[str]) -> str:
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", word) for word in dict.fromkeys(words))
    return f"({'|'.join(escaped)})"
