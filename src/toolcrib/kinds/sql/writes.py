"""A write as a person is shown it, with the rows that it would change, and held to what was approved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from toolcrib.core.errors import ToolError
from toolcrib.core.results import Result
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import CallContext
from toolcrib.core.values import Json, JsonObject
from toolcrib.kinds.sql.database import Database, rows_in_words
from toolcrib.kinds.sql.drivers import Rejected, Session, TimeLimit
from toolcrib.kinds.sql.drivers.address import Dialect
from toolcrib.kinds.sql.row_counts import Affected, affected
from toolcrib.kinds.sql.tokens import Token, statement_tokens

if TYPE_CHECKING:
    from sqlglot import exp

    from toolcrib.kinds.sql.guard import Statement

Binder = Callable[[str], tuple[str, Sequence[object]]]
"""Gives a text with parameters in the driver's own placeholder style, and their values."""

_DUPLICATE_COLUMN = 1060


@dataclass(frozen=True, slots=True)
class Write:
    database: Database
    statement: "Statement"
    tokens: list[Token]
    """As its author wrote them, which for a fixed query is with `:name` for each parameter."""
    bind: Binder = lambda sql: (sql, ())

    async def preview(self, context: CallContext) -> JsonObject:
        """`rows`, and a `warning` where there is cause."""
        from toolcrib.kinds.sql.hints.names import is_about_a_name

        tree = self.statement.tree
        unbounded = tree.key in ("update", "delete") and not tree.args.get("where")
        warnings = ["There is no WHERE, so this can change every row."] if unbounded else []
        plan, rows = await self._affected(), None
        try:
            if _shadows_a_target(tree):
                raise Rejected("a CTE has the name of a table that it changes")
            rows = await self._count(plan, context)
        except TimeLimit:
            warnings.append("Its rows could not be counted in time.")
        except Rejected as error:
            if plan.is_ceiling and is_about_a_name(str(error)):
                raise await self.database.explained(error, self.statement) from error
            reason = self.database.message(error, self.statement)[:200].rstrip(".")
            warnings.append(f"Its rows cannot be counted beforehand: {reason}.")
        return {"rows": rows, "warning": " ".join(warnings)} if warnings else {"rows": rows}

    async def run(self, context: CallContext) -> Result:
        """Where nobody was asked, nobody relies on the count, and a busy table must not fail the call."""
        sql, values = self.bind("".join(token.text for token in self.tokens))
        approved = context.preview.get("rows") if context.approved and context.preview else None
        if approved is None:
            return await self.database.execute(self.statement, context, sql, values)

        def refusal(count: int, outcome: str) -> ToolError:
            return ToolError(f"It was approved for {rows_in_words(approved)} and now affects {count}, so {outcome}.")

        def check(count: int) -> None:
            # Fewer is no sign of a change: MySQL leaves out rows that had the values, and a trigger may skip some.
            if plan.is_ceiling and count > approved:
                raise refusal(count, "it was rolled back")

        # Counted again first, because not every table can be rolled back.
        if (count := await self._count(plan := await self._affected(), context)) != approved:
            raise refusal(count, "it did not run")
        return await self.database.execute(self.statement, context, sql, values, check)

    async def _affected(self) -> Affected:
        return await in_thread(lambda: affected(self.tokens, self.database.address.dialect))

    async def _count(self, plan: Affected, context: CallContext) -> int:
        def counted(session: Session) -> int:
            if isinstance(plan.rows, int):
                return plan.rows
            try:
                return sum(
                    row[0] for row in session.run(*self.bind(f"SELECT count(*) FROM ({plan.rows}) counted")).rows
                )
            except Exception as error:
                # MySQL takes no subquery with two columns of one name.
                if error.args[:1] != (_DUPLICATE_COLUMN,):
                    raise
                return sum(1 for _ in session.run(*self.bind(plan.rows)).rows)

        # Connects in any case, so that nobody is asked about a database that is down.
        return await self.database.look(counted, context.timeout / 2)


def _shadows_a_target(tree: "exp.Expr") -> bool:
    """The write would change the table, and the count would read the CTE."""
    from sqlglot import exp

    targets = {node.this.name.lower() for node in tree.find_all(exp.Update, exp.Delete, exp.Merge) if node.this}
    return any(cte.alias.lower() in targets for cte in tree.find_all(exp.CTE))


def identity(dialect: Dialect, preview: Json) -> Json:
    """What is sent, without the row count, comments, white space or the letter case of bare words."""
    tokens = (token for token in statement_tokens(preview["sql"], dialect) if not token.blank)
    return [[token.name if token.kind == "word" else token.text for token in tokens], preview.get("values")]
