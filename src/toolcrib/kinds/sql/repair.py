"""Running a model's query with a second chance: mended where it has one mending, and always shown as it ran."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from toolcrib.core.errors import ToolError
from toolcrib.core.results import Result
from toolcrib.core.threads import in_thread
from toolcrib.kinds.sql.database import Database, UnknownName

if TYPE_CHECKING:
    from toolcrib.kinds.sql.guard import Statement
    from toolcrib.kinds.sql.stored_values import Finding

# The look scans a table, and is not worth a long wait.
_LOOK_SECONDS = 2.0


async def run_mended(database: Database, sql: str, run: Callable[["Statement"], Awaitable[Result]]) -> Result:
    from toolcrib.kinds.sql.mending import mend

    statement, notices = await database.check(sql), []
    try:
        result = await run(statement)
    except UnknownName as unknown:
        if not _may_mend(database):
            raise
        schema, text = await database.schema(), statement.text
        if not (mended := await in_thread(lambda: mend(text, schema, database.address.dialect))):
            if proposal := await _proposal(database, text):
                raise UnknownName(f"{unknown} With the joins that its columns need, it would be: {proposal}") from None
            raise
        try:
            statement = await database.check(mended)
            result = await run(statement)
        except ToolError as error:
            raise ToolError(f"Read as: {mended}\n{error}") from error
        notices.append("Names were mended to fit the database.")
    advice = []
    if _found_nothing(result) and any(token.kind == "string" for token in statement.tokens):
        with suppress(ToolError):
            finding = await _look_again(database, statement.text)
            advice = finding.advice
            if finding.mended and _may_mend(database):
                second = await database.check(finding.mended)
                statement, result = second, await run(second)
                notices += finding.changes
            elif finding.mended:
                advice.append(f"With the stored spelling it would be: {finding.mended}")
    data = {"sql": statement.text, **result.data} if notices else result.data
    return Result.ok(data, " ".join(filter(None, [*notices, result.message, *advice])))


def _may_mend(database: Database) -> bool:
    """Approval rules have judged the text as it was written, and a mended one could be what they forbid."""
    config = database.config
    settings = [config, *filter(None, map(config.per_action.get, ("query", "export")))]
    return config.mend and not any(
        rule.when for one in settings if isinstance(one.approval, list) for rule in one.approval
    )


async def _proposal(database: Database, sql: str) -> str:
    from toolcrib.kinds.sql.rejoining import sole_rejoining

    schema = await database.schema()
    proposal = await in_thread(lambda: sole_rejoining(sql, schema, database.address.dialect))
    return proposal if proposal and await database.accepts(proposal) else ""


def _found_nothing(result: Result) -> bool:
    rows = result.data.get("rows")
    return rows == [] or (rows is not None and len(rows) == 1 and all(cell in (0, None) for cell in rows[0]))


async def _look_again(database: Database, sql: str) -> "Finding":
    from toolcrib.kinds.sql.stored_values import second_look

    schema, dialect = await database.schema(), database.address.dialect
    return await database.look(lambda session: second_look(session, sql, schema, dialect), _LOOK_SECONDS)
