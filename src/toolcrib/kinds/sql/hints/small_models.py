"""What can be told of a small model's query from the schema alone, and a pattern that holds one to real names.

The parser is imported where it is used, as it is slow to import and a run may not need it.
"""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from toolcrib.core.errors import ToolError
from toolcrib.core.hints import Examples, Filter, Lack, Role
from toolcrib.core.request import Principal
from toolcrib.core.values import JsonObject
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.hints.sample import Sample, Sampler
from toolcrib.kinds.sql.outline import fitting, is_number, table_line
from toolcrib.kinds.sql.schema import Column, Table
from toolcrib.search.words import spaced, stems, words

if TYPE_CHECKING:
    from sqlglot import exp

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


@dataclass(frozen=True, slots=True)
class SqlHints:
    role: Role
    database: Database
    sample: Sample
    sampler: Sampler

    def for_caller(self, principal: Principal) -> "SqlHints":
        return replace(self, sample=self.sampler.known(principal) or self.sample)

    @property
    def is_whole(self) -> bool:
        tables, room = self.sample.schema.tables, self.database.config.max_schema_chars
        return 0 < len(tables) == len(fitting(map(table_line, tables), room))

    @property
    def spare(self) -> bool:
        return self.role == "schema" and self.is_whole

    @property
    def draftable(self) -> bool:
        return self.role == "query" and self.database.config.reads_freely

    @property
    def saves(self) -> bool:
        return self.role == "export"

    @property
    def examples(self) -> Examples:
        return _worked_examples()

    def named_values(self, request: str) -> list[str]:
        return list(map(self.database.secrets.redact, self.sample.named(request)))

    def is_about(self, request: str) -> bool:
        return any(map(self.sample.is_term, words(request))) or bool(self.sample.named(request))

    def filters(self, arguments: JsonObject) -> list[Filter]:
        from toolcrib.kinds.sql.hints.stored_values import compared

        tree = self._tree(arguments)
        return [
            Filter(f"{table.sql}.{column.sql}", value, bool(_key(table, column)))
            for value, _, table, column in (compared(tree, self.sample.schema) if tree else ())
        ]

    def wrong_link(self, arguments: JsonObject) -> str:
        from toolcrib.kinds.sql.hints.joins import wrong_link

        return wrong_link(tree, self.sample.schema) if (tree := self._tree(arguments)) else ""

    def idle_tables(self, arguments: JsonObject) -> list[str]:
        from toolcrib.kinds.sql.hints.joins import idle_tables

        return [table.sql for table in idle_tables(tree, self.sample.schema)] if (tree := self._tree(arguments)) else []

    def sorts_by_id(self, arguments: JsonObject) -> bool:
        from sqlglot import exp

        from toolcrib.kinds.sql.columns import Resolver

        if not (tree := self._tree(arguments)):
            return False
        firsts = [order.expressions[0].this for order in tree.find_all(exp.Order)]
        sorted_by = map(
            Resolver(tree, self.sample.schema).column, [*firsts, *(one.this for one in tree.find_all(exp.Max))]
        )
        return any(stored and _key(*stored) for stored in sorted_by)

    def outputs(self, arguments: JsonObject) -> list[str]:
        from sqlglot import exp

        from toolcrib.kinds.sql.columns import Resolver

        if not (tree := self._tree(arguments)):
            return []
        resolver, origins = Resolver(tree, self.sample.schema), list[str]()
        for output in getattr(tree, "selects", []):
            if output.is_star:
                tables = [table for name, table in resolver.tables().items() if output.text("table") in ("", name)]
                origins += [_key(table, column) or column.sql for table in tables for column in table.columns]
            elif (column := output.find(exp.Column)) and not output.find(exp.Count):
                origins.append((_key(*stored) or column.sql()) if (stored := resolver.column(column)) else "")
            else:
                origins.append(output.sql())
        return origins

    def key_for(self, argument: str) -> str:
        *named, last = spaced(argument).casefold().split() or [""]
        thing = "".join(named if named and last in ("id", "number") else [*named, last])
        for table in self.sample.schema.tables:
            key = table.column(table.primary_key[0].strip('"`')) if len(table.primary_key) == 1 else None
            if key and is_number(key) and not set(stems(thing)).isdisjoint(stems(_joined(table.name))):
                return f"{table.sql}.{key.sql}"
        return ""

    def lack(self, error: str) -> Lack | None:
        from toolcrib.kinds.sql.hints.names import unknown_name

        name, is_table = unknown_name(error.partition(". ")[0])
        tables = self.sample.schema.tables
        known = [_joined(name) for table in tables for name in (table.name, *(one.name for one in table.columns))]
        if len(name) < 3 or get_close_matches(_joined(name), known, n=1, cutoff=0.8):
            return None
        # "phone_number" is lacking even where some column is a number, but "customer_name" is only misspelt.
        return None if all(map(self.sample.is_term, spaced(name).split())) else Lack(name, is_table)

    def patterns(self, errors: str, without: Collection[str]) -> Mapping[str, str]:
        from toolcrib.kinds.sql.hints.names import unknown_name

        unknown = {unknown_name(error.partition(". ")[0])[0].lower() for error in errors.splitlines()} - {""}
        tables = [
            replace(table, columns=tuple(one for one in table.columns if f"{table.sql}.{one.sql}" not in without))
            for table in self.sample.schema.tables
        ]
        fits = sum(len(table.columns) for table in tables) <= _MOST_COLUMNS
        return {"sql": query_pattern(tables, unknown)} if fits and (unknown or without) else {}

    def _tree(self, arguments: JsonObject) -> "exp.Expr | None":
        from toolcrib.kinds.sql.guard import check

        for write in (False, True) if isinstance(sql := arguments.get("sql"), str) else ():
            with suppress(ToolError):
                return check(str(sql), self.database.address.dialect, write=write).tree
        return None


@cache
def _worked_examples() -> Examples:
    texts = tomllib.loads((files("toolcrib.kinds.sql") / "prompts/worked_examples.toml").read_text(encoding="utf-8"))
    return Examples(calls={asked: {"sql": sql} for asked, sql in texts.pop("queries").items()}, **texts)


def _key(table: Table, column: Column) -> str:
    """The key that a column is, or refers to."""
    for key in table.foreign_keys:
        if key.columns == (column.sql,):
            return f"{key.table}.{key.references[0]}"
    return f"{table.sql}.{column.sql}" if table.primary_key == (column.sql,) else ""


def _joined(name: str) -> str:
    return spaced(name).casefold().replace(" ", "")


def query_pattern(schema: Sequence[Table], misplaced: Collection[str]) -> str:
    """For queries that use only real names. A `misplaced` column may be written only after a table or an alias."""
    names = [column.sql for table in schema for column in table.columns if column.name.lower() not in misplaced]
    columns = _any_of(column.sql for table in schema for column in table.columns)
    tables = [rf"{_any_of([t.sql])}(\.(\*|{_any_of(column.sql for column in t.columns)}))?" for t in schema]
    aliased = rf"{_ALIAS}(\.(\*|{columns}))?"
    labels = r"(AS|ORDER BY|HAVING) [A-Za-z_]+"
    word = "|".join([_any_of(_KEYWORDS), *tables, _any_of(names), aliased, labels, r"[0-9]+(\.[0-9]+)?"])
    function = _any_of([*_FUNCTIONS, *map(str.upper, _FUNCTIONS)])
    between = r"[ \n,()*+/<>=!|%-]"
    return rf"^SELECT (({word}){between}|{function}\(|'[^']*'|{between})*({word})?;?$"


def _any_of(texts: Iterable[str]) -> str:
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", word) for word in dict.fromkeys(texts))
    return f"({'|'.join(escaped)})"
