"""A regular expression for queries that use only real names, to which a small model's second attempt is held."""

import re
from collections.abc import Collection, Iterable

from toolcrib.kinds.sql.schema import Schema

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


def is_small(schema: Schema) -> bool:
    """Whether its names fit in one expression."""
    return 0 < sum(len(table.columns) for table in schema.tables) <= _MOST_COLUMNS


def unknown_columns(errors: str) -> set[str]:
    return {name.rpartition(".")[2].lower() for name in _UNKNOWN.findall(errors)}


def query_pattern(schema: Schema, misplaced: Collection[str]) -> str:
    """A `misplaced` column has been looked for in the wrong table, and may be written only after a table or alias."""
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
