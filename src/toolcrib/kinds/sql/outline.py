"""A schema in few tokens: one line a table, and of a large schema only the tables that fit a question."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from toolcrib.kinds.sql.schema import Column, Schema, Table
from toolcrib.search.bm25 import Bm25
from toolcrib.search.words import words

T = TypeVar("T")

_MAX_COLUMNS = 40
_MAX_COMMENT = 200
_NAME_WEIGHT = 4
_SHORT_TYPES = {
    r"(n?(var)?char|character|(tiny|medium|long)?text|clob)\b[^\[]*": "text",
    r"(tiny|small|medium|big)?int(eger)?\b[^\[]*": "int",
    r"(numeric|decimal)\b[^\[]*": "decimal",
    r"timestamp(\(\d\))? with time zone": "timestamptz",
    r"timestamp(\(\d\))? without time zone": "timestamp",
    r"double precision": "double",
}


def outline(schema: Schema, question: str, room: int) -> tuple[list[str], list[Table]]:
    """Lines of at most `room` characters in all, and the tables that they leave out, likeliest first."""
    # A schema that fits reads the same for every question, so that a provider can cache the prompt.
    lines = fitting((table_line(table) for table in schema.tables), room)
    if len(lines) == len(schema.tables):
        return lines, []
    matching = search(schema, question)
    joined = [table for match in matching[:3] for table in _neighbours(schema, match)[:4]]
    ranked = list({table.sql: table for table in (*matching[:3], *joined, *matching, *schema.tables)}.values())
    lines = fitting((table_line(table, question) for table in ranked), room * 3 // 4)
    return lines, ranked[len(lines) :]


def fitting(lines: Iterable[str], room: int) -> list[str]:
    taken = []
    for line in lines:
        if (room := room - len(line) - 2) < 0:
            break
        taken.append(line)
    return taken


def search(schema: Schema, text: str) -> list[Table]:
    """The tables that share words with `text`, best first. Rare words and those of a table's name count most."""
    found = [schema.tables[at] for at in _table_index(schema).ranking(words(text))]
    # Part of a name, or a name that is also a stop word.
    named = [table for table in schema.tables if text.strip().lower() in table.name.lower()]
    return list({table.sql: table for table in (*found, *named)}.values())


def most_alike(question: str, items: Sequence[T], text: Callable[[T], str]) -> list[T]:
    """All of them, best first."""
    found = Bm25([words(text(item)) for item in items]).ranking(words(question)) if items else []
    return [items[at] for at in dict.fromkeys([*found, *range(len(items))])]


def table_line(table: Table, question: str | None = None) -> str:
    """Given a question, a very wide table keeps its keys and the columns that fit the question best."""
    notes = {table.primary_key[0]: " PRIMARY KEY"} if len(table.primary_key) == 1 else {}
    ends = [f"PRIMARY KEY ({', '.join(table.primary_key)})"] if len(table.primary_key) > 1 else []
    for key in table.foreign_keys:
        if len(key.columns) == 1:
            notes[key.columns[0]] = f"{notes.get(key.columns[0], '')} REFERENCES {key.table}({key.references[0]})"
        else:
            ends.append(f"FOREIGN KEY ({', '.join(key.columns)}) REFERENCES {key.table}({', '.join(key.references)})")
    columns: Sequence[Column] = table.columns
    if question is not None and len(columns) > _MAX_COLUMNS:
        ends.append(f"and {len(columns) - _MAX_COLUMNS} more columns")
        columns = sorted(most_alike(question, columns, _column_text), key=lambda column: column.sql not in notes)
        columns = columns[:_MAX_COLUMNS]
    parts = [
        f"{column.sql} {_short_type(column.type)}".rstrip() + notes.get(column.sql, "") + _remark(column.comment)
        for column in columns
    ]
    return f"{table.sql} ({', '.join(parts + ends)}){' view' if table.is_view else ''}{_remark(table.comment)}"


def is_text(column: Column) -> bool:
    return _short_type(column.type) in ("text", "")


def is_number(column: Column) -> bool:
    return _short_type(column.type).startswith(("int", "decimal", "real", "double", "float", "number"))


def _neighbours(schema: Schema, table: Table) -> list[Table]:
    parents = {key.table for key in table.foreign_keys}
    children = [other for other in schema.tables if any(key.table == table.sql for key in other.foreign_keys)]
    return [other for other in schema.tables if other.sql in parents] + children


def _remark(comment: str) -> str:
    return f" /* {' '.join(comment.split())[:_MAX_COMMENT]} */" if comment else ""


@lru_cache(maxsize=1024)
def _short_type(declared: str) -> str:
    for pattern, short in _SHORT_TYPES.items():
        if match := re.match(pattern, declared, re.IGNORECASE):
            return short + declared[match.end() :]
    if "'" not in declared:
        return declared.lower()
    return declared if len(declared) <= 200 else f"{declared[:200].rpartition(',')[0]},…)"


@lru_cache(maxsize=16)
def _table_index(schema: Schema) -> Bm25:
    def terms(table: Table) -> list[str]:
        # Once each, or a word that many columns repeat would outweigh the name.
        rest = words(f"{table.sql} {table.comment}") + [word for c in table.columns for word in words(_column_text(c))]
        return words(table.name) * _NAME_WEIGHT + list(dict.fromkeys(rest))

    return Bm25(list(map(terms, schema.tables)))


def _column_text(column: Column) -> str:
    return f"{column.name} {column.comment}"
