"""A query with its FROM clauses written anew, along foreign keys, from the columns that it uses.

This goes further than mending: it may change how many rows there are, so it is only ever a proposal.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, permutations, product

import sqlglot
from sqlglot import exp

from toolcrib.kinds.sql.joins import Hop, shortest_paths
from toolcrib.kinds.sql.mending import sources
from toolcrib.kinds.sql.readings import readings, same_words
from toolcrib.kinds.sql.schema import Column, Schema, Table

_MOST_READINGS = 6

Home = tuple[Table, Column]


def own_columns(select: exp.Select) -> list[exp.Column]:
    """Without those of its subqueries, and those that name one of its outputs."""
    outputs = {item.alias.lower() for item in select.expressions if item.alias}
    return [
        column
        for column in select.find_all(exp.Column)
        if column.parent_select is select
        and not column.is_star
        and (column.table or column.name.lower() not in outputs or column.find_ancestor(exp.Alias))
    ]


def home(column: exp.Column, schema: Schema) -> Home | None:
    """The column that the database would take it for; None where there is none, or more than one."""
    select = column.parent_select
    while select:
        found = [
            (table, match)
            for alias, table in sources(select, schema).items()
            if table and column.table.lower() in ("", alias) and (match := table.column(column.name))
        ]
        if found:
            return found[0] if len(found) == 1 or column.name.lower() in _shared(select) else None
        select = select.parent_select
    return None


def mismatched_keys(select: exp.Select, schema: Schema) -> bool:
    """Whether it joins on two keys that identify different things, such as an order's id and a customer's."""
    for join in select.args.get("joins") or ():
        for test in join.find_all(exp.EQ):
            ends = [home(side, schema) for side in (test.left, test.right) if isinstance(side, exp.Column)]
            things = [thing for end in ends if end and (thing := _identifies(*end))]
            if len(things) == 2 and things[0] != things[1] and not (_linked(ends) or _named_for(ends)):
                return True
    return False


def rejoined(tree: exp.Expr, schema: Schema, dialect: str) -> Iterator[exp.Expr]:
    """Copies of `tree`: one for each reading of the first SELECT whose tables do not fit its columns."""
    for position, select in enumerate(tree.find_all(exp.Select)):
        if all(home(column, schema) for column in own_columns(select)) and not mismatched_keys(select, schema):
            continue
        for homes, tables in islice(_readings(select, schema), _MOST_READINGS):
            for hops in islice(_connections(schema, tables[:1], tables[1:]), _MOST_READINGS):
                if _inflates(select, homes, hops):
                    continue
                copy = tree.copy()
                _rewrite(list(copy.find_all(exp.Select))[position], homes, tables[0], hops, dialect)
                yield copy
        return


def sole_rejoining(sql: str, schema: Schema, dialect: str) -> str:
    """The rejoined query that keeps every table, where there is just one."""
    with suppress(sqlglot.errors.SqlglotError, RecursionError):
        tree = sqlglot.parse_one(sql, read=dialect)
        whole = {one.sql(dialect) for one in rejoined(tree, schema, dialect) if _tables(tree) <= _tables(one)}
        return whole.pop() if len(whole) == 1 else ""
    return ""


def _tables(tree: exp.Expr) -> set[str]:
    return {table.name.lower() for table in tree.find_all(exp.Table)}


def _inflates(select: exp.Select, homes: list[Home], hops: list[Hop]) -> bool:
    """Whether these joins would put a row into a sum or an average more than once."""
    parents = [(hop.end if hop.to_parent else hop.start).sql for hop in hops]
    return any(
        column.find_ancestor(exp.Sum, exp.Avg) and (table.sql in parents or len(set(parents)) < len(parents))
        for column, (table, _) in zip(_used(select), homes, strict=True)
    )


def _identifies(table: Table, column: Column) -> str:
    parent = next((key.table for key in table.foreign_keys if key.columns == (column.sql,)), "")
    return (parent or (table.sql if table.primary_key == (column.sql,) else "")).lower()


def _linked(ends: list[Home | None]) -> bool:
    names = {(end[0].sql.lower(), end[1].sql.lower()) for end in ends if end}
    return any(
        names == {(end[0].sql.lower(), key.columns[0].lower()), (key.table.lower(), key.references[0].lower())}
        for end in ends
        if end
        for key in end[0].foreign_keys
    )


def _named_for(ends: list[Home | None]) -> bool:
    """As `profiles.user_id` is for `users`, though no foreign key says so."""
    return any(
        same_words(column.name.lower().removesuffix("id"), other.name) and other.primary_key == (key.sql,)
        for (_, column), (other, key) in permutations(filter(None, ends), 2)
    )


def _shared(select: exp.Select) -> set[str]:
    """The names after USING."""
    return {name.name.lower() for join in select.args.get("joins") or () for name in join.args.get("using") or ()}


def _matches_by_value(select: exp.Select, tables: list[Table], schema: Schema) -> bool:
    """Whether it joins on a column that is no key, as in "the same city"."""
    names = _shared(select)
    for test in (test for join in select.args.get("joins") or () for test in join.find_all(exp.Predicate)):
        sides = [side for side in test.find_all(exp.Column) if home(side, schema)]
        if len(sides) > 1 and not isinstance(test, exp.EQ):
            return True
        if len(sides) > 1 and sides[0].name.lower() == sides[1].name.lower():
            names.add(sides[0].name.lower())
    columns = [[(table, column) for table in tables if (column := table.column(name))] for name in names]
    return any(len(found) > 1 and not any(_identifies(*one) for one in found) for found in columns)


def _used(select: exp.Select) -> list[exp.Column]:
    return [column for column in own_columns(select) if column.find_ancestor(exp.Join, exp.Select) is select]


def _readings(select: exp.Select, schema: Schema) -> Iterator[tuple[list[Home], list[Table]]]:
    """A home for each column outside the joins, and the tables to join."""
    written, joins = sources(select, schema), select.args.get("joins") or ()
    tables = [table for table in written.values() if table]
    # An outer join, a table read twice, and a filter within a join all say something that would be lost.
    if not tables or len({table.sql for table in tables}) <= len(joins) or any(join.side for join in joins):
        return
    if any(join.find(exp.Literal, exp.Or, exp.Select) for join in joins) or _matches_by_value(select, tables, schema):
        return
    columns = _used(select)
    # So does a column of the enclosing query, which would become one of its own.
    if any(column.table and column.table.lower() not in written and home(column, schema) for column in columns):
        return
    names = list(dict.fromkeys((column.table.lower(), column.name.lower()) for column in columns))
    for picked in product(*(_homes(qualifier, name, written, schema) for qualifier, name in names)):
        homes = [picked[names.index((column.table.lower(), column.name.lower()))] for column in columns]
        owners = [table for table, _ in homes]
        options = (_distinct([*kept, *owners]) for kept in (tables, tables[:1], []))
        yield from ((homes, option) for option in {len(option): option for option in options if option}.values())


def _distinct(tables: list[Table]) -> list[Table]:
    return list({table.sql: table for table in tables}.values())


def _homes(qualifier: str, name: str, written: dict[str, Table | None], schema: Schema) -> list[Home]:
    tables = [table for table in written.values() if table]
    said = [table for table in schema.tables if table is written.get(qualifier) or same_words(table.name, qualifier)]
    for group in (said, tables):
        if exact := [(table, column) for table in group if (column := table.column(name))]:
            return exact
    found = [(table, column) for table in schema.tables for column in readings(table, name)]
    away = {
        table.sql: 0 if table in tables else min(map(len, shortest_paths(schema, tables, table)), default=99)
        for table, _ in found
    }
    return [one for one in found if away[one[0].sql] == min(away.values())]


def _connections(schema: Schema, joined: list[Table], left: list[Table]) -> Iterator[list[Hop]]:
    """Each way to reach the tables that are left, the nearest first."""
    left = [table for table in left if table not in joined]
    if not left:
        yield []
        return
    reachable = [paths for table in left if (paths := shortest_paths(schema, joined, table))]
    for path in min(reachable, key=lambda paths: len(paths[0]), default=[]):
        for rest in _connections(schema, [*joined, *(hop.end for hop in path)], left):
            yield [*path, *rest]


def _rewrite(select: exp.Select, homes: list[Home], first: Table, hops: list[Hop], dialect: str) -> None:
    for column, (table, found) in zip(_used(select), homes, strict=True):
        column.replace(exp.to_column(f"{table.sql}.{found.sql}" if hops else found.sql, dialect=dialect))
    select.set("joins", None)
    select.from_(first.sql, dialect=dialect, copy=False)
    for hop in hops:
        select.join(hop.end.sql, on=hop.condition(hop.start.sql), dialect=dialect, copy=False)
