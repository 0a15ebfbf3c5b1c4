"""The way from some tables to another, along foreign keys."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from toolcrib.kinds.sql.schema import Schema, Table

_MAX_HOPS = 3
_MAX_PATHS = 200


@dataclass(frozen=True, slots=True)
class Hop:
    start: Table
    end: Table
    columns: tuple[tuple[str, str], ...]

    def condition(self, start: str) -> str:
        """`start` is what the query calls that table."""
        return " AND ".join(f"{start}.{own} = {self.end.sql}.{other}" for own, other in self.columns)


def shortest_paths(schema: Schema, starts: Collection[Table], goal: Table) -> list[list[Hop]]:
    seen = {table.sql for table in starts}
    paths = [[hop] for table in starts for hop in _hops(schema, table)]
    for _ in range(_MAX_HOPS):
        paths = [path for path in paths if path[-1].end.sql not in seen][:_MAX_PATHS]
        if arrived := [path for path in paths if path[-1].end.sql == goal.sql]:
            return arrived
        seen |= {path[-1].end.sql for path in paths}
        paths = [[*path, hop] for path in paths for hop in _hops(schema, path[-1].end)]
    return []


def join_text(path: list[Hop], first: str) -> str:
    return " ".join(
        f"JOIN {hop.end.sql} ON {hop.condition(hop.start.sql if n else first)}" for n, hop in enumerate(path)
    )


def _hops(schema: Schema, table: Table) -> Iterator[Hop]:
    for key in table.foreign_keys:
        for parent in schema.named(key.table)[:1]:
            yield Hop(table, parent, tuple(zip(key.columns, key.references, strict=True)))
    for child in schema.tables:
        for key in child.foreign_keys:
            if key.table.lower() == table.sql.lower():
                yield Hop(table, child, tuple(zip(key.references, key.columns, strict=True)))
