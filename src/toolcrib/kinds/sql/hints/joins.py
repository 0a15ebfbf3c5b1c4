"""What the foreign keys say of a query's joins: one that pairs the wrong keys, and a table that adds nothing."""

from collections import Counter
from collections.abc import Iterator

from sqlglot import exp

from toolcrib.kinds.sql.columns import Resolver
from toolcrib.kinds.sql.hints.names import shortest_paths
from toolcrib.kinds.sql.schema import Column, Schema, Table

Stored = tuple[Table, Column]


def wrong_link(tree: exp.Expr, schema: Schema) -> str:
    """The error for matching the ids of one thing with those of another. That runs, and gives rows by chance."""
    for _, first, second in _links(tree, Resolver(tree, schema)):
        keys = [_identifies(schema, *side) for side in (first, second)]
        if all(keys) and keys[0] != keys[1] and (paths := shortest_paths(schema, [first[0]], second[0])):
            named = " and ".join(f"{table.sql}.{column.sql}" for table, column in (first, second))
            links = " and ".join(hop.condition(hop.start.sql) for hop in paths[0])
            return f"Nothing was run: {named} are the ids of different things. The tables are linked by {links}."
    return ""


def idle_tables(tree: exp.Expr, schema: Schema) -> list[Table]:
    """Those that are joined to one other table, and of which nothing else is used."""
    if any(star.parent.key != "count" or tree.find(exp.Group) for star in tree.find_all(exp.Star) if star.parent):
        return []
    resolver = Resolver(tree, schema)
    joined = {table for test, *sides in _links(tree, resolver) for table, _ in sides if isinstance(test, exp.EQ)}
    uses = Counter(stored[0] for column in tree.find_all(exp.Column) if (stored := resolver.column(column)))
    return [table for table in schema.tables if table in joined and uses[table] == 1]


def _links(tree: exp.Expr, resolver: Resolver) -> Iterator[tuple[exp.Expr, Stored, Stored]]:
    for test in tree.find_all(exp.EQ, exp.In):
        other = test.args.get("query") or test.args.get("expression")
        if isinstance(other, exp.Subquery) and len(other.selects) == 1:
            other = other.selects[0]
        if other and (first := resolver.column(test.this)) and (second := resolver.column(other)):
            yield test, first, second


def _identifies(schema: Schema, table: Table, column: Column) -> str:
    """The key that a column is, or leads to. Empty where it is none."""
    name, is_key = column.sql, table.primary_key == (column.sql,)
    # Keys may refer to each other in a circle.
    for _ in schema.tables:
        key = next((key for key in table.foreign_keys if key.columns == (name,)), None)
        if not (key and (parents := schema.named(key.table))):
            return f"{table.sql}.{name}".lower() if is_key else ""
        table, name, is_key = parents[0], key.references[0], True
    return ""
