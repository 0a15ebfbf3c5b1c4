"""Holding an INSERT, UPDATE or DELETE to the scope of the table that it changes."""

import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from toolcrib.core.errors import ToolError
from toolcrib.core.results import Result
from toolcrib.kinds.sql.drivers import Rejected, Session
from toolcrib.kinds.sql.schema import Table
from toolcrib.kinds.sql.scope.predicates import comparisons
from toolcrib.kinds.sql.scope.reads import Edits, Reads
from toolcrib.kinds.sql.scope.references import Reference, References
from toolcrib.kinds.sql.scope.rules import PREFIX

# After the table's name and a bracket. To MySQL, an empty list is one of every column.
_NO_COLUMN = ("select", "with", "values", "(", ")")
_UPSERTS = {("do", "update"), ("key", "update")}


@dataclass(frozen=True, slots=True)
class Counts:
    """Queries for numbers of permitted rows, which are asked before and after a write and in its transaction."""

    kept: str = ""
    """Of the changed table. It must grow by exactly the rows that are inserted."""
    inserts: bool = False
    bounded: tuple[str, ...] = ()
    """Of the tables whose conditions read the changed one. None may grow."""

    def around(self, session: Session, write: Callable[[Session], Result]) -> Result:
        def counts() -> list[int]:
            return [sum(row[0] for row in session.run(sql).rows) if sql else 0 for sql in (self.kept, *self.bounded)]

        before, result, after = counts(), write(session), counts()
        added = after[0] - before[0] - (result.data["rows_changed"] if self.kept and self.inserts else 0)
        if added < 0:
            raise ToolError("Refused: it would put a row outside what this client may see. Nothing was changed.")
        if added or any(new > old for old, new in zip(before[1:], after[1:], strict=True)):
            raise ToolError("Refused: it would let this client see more rows. Nothing was changed.")
        return result


class ScopedWrite:
    def __init__(self, found: References, target: Reference, reads: Reads) -> None:
        self._found, self._target, self._reads, self._rules = found, target, reads, reads.rules
        self._tree, self.table = found.statement.tree, reads.table(target)
        self._inserts = isinstance(self._tree, exp.Insert)
        self._alias = target.end + (1 + (found.keyword(target.end + 1) == "as") if target.node.alias else 0)
        """The place of the name by which the statement knows the table."""

    def restrict(self, edits: Edits) -> Counts:
        table, rules = self.table, self._rules
        self._check_form()
        edits.put(self._target.start, self._target.start, f" {table.sql} ")
        for place in range(self._target.start + 1, self._target.end + 1):
            edits.put(place, place, " ")
        if table.sql in rules.hidden:
            self._hide(edits)
        if table.sql in rules.conditions and not self._inserts:
            self._filter(edits)
        counts = self._counts()
        if counts != Counts(inserts=self._inserts) and table.sql in rules.catalogue.irreversible:
            raise ToolError(f"Refused: {table.sql} cannot be changed here, because its engine cannot undo a change.")
        may_conflict = not isinstance(self._tree, exp.Delete) and self._found.keyword(self._found.verb + 1) != "or"
        if may_conflict and table.sql in rules.catalogue.replacing and rules.restricts(table):
            edits.append(self._found.verb, "OR ABORT")
        return counts

    def _check_form(self) -> None:
        found, tree, table = self._found, self._tree, self.table
        if table.is_view:
            raise ToolError(f"Refused: {table.sql} is a view. Change the table that it shows.")
        if self._target.node.args.get("joins") or any(map(tree.args.get, ("from_", "using", "tables"))):
            raise ToolError("Refused: a change may not join tables here. Use a subquery, as in WHERE id IN (SELECT …).")
        readers = [one for one in self._rules.conditions.values() if table.sql in one.tables]
        pairs = {(found.keyword(place - 1), found.keyword(place)) for place in self._outermost()}
        overwrites = "replace" in found.keywords[found.verb : self._target.start] or pairs & _UPSERTS
        if overwrites and (readers or self._rules.restricts(table)):
            raise ToolError("Refused: this could overwrite a row that is not this client's. Use INSERT or UPDATE.")
        for change in tree.expressions if isinstance(tree, exp.Update) else ():
            for name in (change.this or change).find_all(exp.Identifier, exp.Literal):
                if any(_plain(name.name) in map(_plain, one.subquery_words) for one in readers):
                    raise ToolError(
                        f"Refused: {name.name} decides which rows this client may see, so it cannot be set."
                    )

    def _hide(self, edits: Edits) -> None:
        """The changed table has no subquery to stand for it, so each way to reach a hidden column is closed."""
        found, target, alias, shown = self._found, self._target, self._alias, self._rules.columns(self.table)
        hidden = {_plain(column.name) for column in self.table.columns if column not in shown}
        for place, token in enumerate(found.code):
            may_be_name = found.is_name(place) or (token.kind == "string" and found.dialect == "sqlite")
            if may_be_name and _plain(found.name(place)) in hidden:
                raise Rejected(f"no such column: {found.name(place)}")
        names, returning = ", ".join(column.sql for column in shown), self._first("returning")
        for place in self._outermost():
            before = found.keyword(place - 1)
            if place > returning and found.keywords[place] == "*" and before in ("returning", ",", "."):
                edits.put(place - 2 * (before == "."), place, f" {names} ")
        if found.dialect == "postgres":
            self._check_whole_rows({alias, *edits.places, *(table.end for table in [target, *found.tables])})
        lists_columns = found.keyword(alias + 1) == "(" and found.keyword(alias + 2) not in _NO_COLUMN
        if self._inserts and not lists_columns and found.keyword(alias + 1) not in ("set", "default"):
            edits.append(alias, f"({names})")

    def _check_whole_rows(self, harmless: Collection[int]) -> None:
        found, columns = self._found, [[column.name] for column in self._rules.columns(self.table)]
        rows = (found.code[self._alias].name, "old", "new")
        for place, token in enumerate(found.code):
            is_row = found.is_name(place) and token.name in rows and place not in harmless
            if is_row and found.dotted(place)[1:] not in columns:
                raise ToolError(f"Refused: name the columns of {token.name}, and not its whole row.")

    def _filter(self, edits: Edits) -> None:
        """By the key, so that no name in the condition can mean anything else. CASE keeps the order of the tests."""
        table, found = self.table, self._found
        key = [column for column in table.columns if column.sql in table.primary_key]
        if not key:
            raise ToolError(f"Refused: {table.sql} has no primary key, so its rows cannot be changed here.")
        seen = replace(table, columns=tuple(self._rules.columns(table)))
        rows = self._reads.source(table, key, comparisons(self._target.node, seen, found.dialect))
        name = found.code[self._alias].text if self._target.node.alias else table.sql
        own = ", ".join(f"{name}.{column.sql}" for column in key)
        permitted = f"({own}) IN (SELECT * FROM {rows} AS {PREFIX}keys)"
        where, end = self._first("where"), self._first("order", "limit", "returning")
        if where < end:
            edits.append(where, f"{permitted} AND CASE WHEN {permitted} THEN (")
            edits.append(end - 1, ") ELSE false END")
        else:
            edits.append(end - 1, f"WHERE {permitted}")

    def _counts(self) -> Counts:
        def count(table: Table) -> str:
            lock = " FOR UPDATE" * (self._found.dialect == "mysql")
            rows = f"SELECT count(*) AS n FROM {table.sql} WHERE {self._reads.condition(table)}{lock}"
            return (
                f"WITH {PREFIX}rows AS ({rows}) SELECT n FROM {PREFIX}rows" if self._found.dialect == "sqlite" else rows
            )

        rules, table = self._rules, self.table
        is_kept = table.sql in rules.conditions and not isinstance(self._tree, exp.Delete)
        readers = [rules.tables[name] for name, one in rules.conditions.items() if table.sql in one.tables]
        bounded = tuple(count(reader) for reader in readers if not (is_kept and reader is table))
        return Counts(count(table) if is_kept else "", self._inserts, bounded)

    def _outermost(self) -> Iterator[int]:
        place = self._target.end + 1
        while place < len(self._found.code):
            yield place
            place = self._found.closers.get(place, place) + 1

    def _first(self, *keywords: str) -> int:
        """Where the first of these clauses of the write itself begins, or else the end."""
        return next((at for at in self._outermost() if self._found.keywords[at] in keywords), len(self._found.code))


def _plain(name: str) -> str:
    """MySQL may take a column's name with other accents for the same."""
    return "".join(
        letter for letter in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(letter)
    )
