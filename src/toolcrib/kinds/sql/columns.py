"""What the names in a statement stand for: which table a column is in, and in SQLite, whether it is one at all."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from toolcrib.kinds.sql.guard import Statement
from toolcrib.kinds.sql.schema import Column, Schema, Table, unquoted

Sources = dict[str, Table | None]
"""What one query reads, by the names that it uses. None for a CTE, a subquery, or a table that is not listed."""

_STATEMENTS = (exp.Select, exp.Insert, exp.Update, exp.Delete, exp.Merge)


class Resolver:
    def __init__(self, tree: exp.Expr, schema: Schema) -> None:
        self._tree, self._schema = tree, schema
        self._scopes: dict[int, Scope] = {}
        self._known: dict[int, Sources] = {}
        with suppress(SqlglotError, RecursionError):
            self._scopes = {id(scope.expression): scope for scope in traverse_scope(tree)}

    def tables(self) -> dict[str, Table]:
        """All that the statement uses, at any depth."""
        every = (self._sources(statement) for statement in self._tree.find_all(*_STATEMENTS))
        return {name: table for sources in every for name, table in sources.items() if table}

    def searched(self, column: exp.Column) -> Iterator[Sources]:
        """Where the database looks for a column: in its own query, and then in each one around that."""
        statement, prefix = column.find_ancestor(*_STATEMENTS), column.table.lower()
        while statement:
            sources = self._sources(statement)
            meant = [name for name in sources if prefix in ("", unquoted(name).lower().rpartition(".")[2])]
            if meant:
                yield {name: sources[name] for name in meant}
            statement = statement.find_ancestor(*_STATEMENTS)

    def column(self, node: exp.Expr) -> tuple[Table, Column] | None:
        """The stored column that `node` names, where that is certain."""
        for sources in self.searched(node) if isinstance(node, exp.Column) else ():
            found = [(table, column) for table in sources.values() if table and (column := table.column(node.name))]
            if found or None in sources.values():
                return found[0] if len(found) == 1 else None
        return None

    def _sources(self, statement: exp.Expr) -> Sources:
        if (known := self._known.get(id(statement))) is not None:
            return known
        # sqlglot gives a scope to each query, and none to a write itself.
        scope = self._scopes.get(id(statement)) or Scope(statement)
        sources: Sources = dict.fromkeys(derived.alias for derived in scope.derived_tables)
        for node in scope.tables:
            is_cte = isinstance(scope.sources.get(node.alias_or_name), Scope)
            tables = () if is_cte else self._schema.named(".".join(part.name for part in node.parts))
            for table in [*tables] or [None]:
                sources[node.alias or (table.sql if table else node.name)] = table
        return self._known.setdefault(id(statement), sources)


def strict_text(statement: Statement, columns: Collection[str]) -> str:
    """With backticks on each name that is meant as a column. SQLite reads an unknown one in double quotes as text."""
    names = {
        node.name.lower()
        for node in statement.tree.find_all(exp.Column)
        if not node.table and node.this.args.get("quoted") and _meant_as_column(node, columns)
    }
    return "".join(
        f"`{token.text[1:-1]}`" if token.text[0] == '"' and token.name in names else token.text
        for token in statement.tokens
    )


def _meant_as_column(column: exp.Column, columns: Collection[str]) -> bool:
    def resembles_one() -> bool:
        return bool(get_close_matches(column.name.lower(), columns, n=1, cutoff=0.8))

    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren | exp.Collate | exp.Lower | exp.Upper):
        node = node.parent
    parent, first = node.parent, node.arg_key == "this"
    like_a_name = bool(re.fullmatch(r"[^\W\d]\w*( \w+)*", column.name)) and column.name.lower() != "now"
    if isinstance(parent, exp.Predicate):
        in_join = isinstance(node.find_ancestor(exp.Join, exp.Select), exp.Join)
        return first or (in_join and resembles_one())
    if isinstance(parent, exp.Tuple):
        return False
    if isinstance(parent, exp.If | exp.Case):
        return isinstance(parent, exp.Case) if first else bool(node.find_ancestor(exp.Sum, exp.Avg)) or resembles_one()
    if isinstance(parent, exp.DPipe):
        return like_a_name
    if isinstance(parent, exp.Func) and not isinstance(parent, exp.Connector):
        if first:
            return like_a_name or isinstance(parent, exp.AggFunc) or resembles_one()
        return like_a_name and resembles_one()
    return True
