"""What a result with no rows says of the values that were asked for. The statement itself is left as it is."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from toolcrib.core.errors import ToolError
from toolcrib.core.results import Result
from toolcrib.core.table import Table
from toolcrib.core.tools import CallContext
from toolcrib.core.values import JsonObject
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.drivers import Session

if TYPE_CHECKING:
    from toolcrib.kinds.sql.hints.stored_values import Miss

Finds = Callable[[JsonObject], Awaitable[bool]]
"""Whether a fixed query would find a row if these parameters were changed."""

# The look scans a table, and is not worth a long wait.
_LOOK_SECONDS = 2.0


def found_nothing(result: Result) -> bool:
    if (count := result.data.get("rows_changed", result.data.get("row_count"))) is not None:
        return bool(count == 0)
    table = Table.of(result.data)
    return table is not None and len(table.rows) <= 1 and all(cell in (0, None) for row in table.rows for cell in row)


async def with_stored_values(
    database: Database,
    sql: str,
    result: Result,
    context: CallContext,
    given: Mapping[str, str] | None = None,
    finds: Finds | None = None,
) -> Result:
    """For a fixed query, `given` has the model's arguments."""
    if not (database.config.mend and found_nothing(result)):
        return result
    from toolcrib.kinds.sql.hints.stored_values import misses

    def look(session: Session) -> None:
        source = partial(database.source, principal=context.request.principal)
        seen.extend(misses(session, sql, schema, dialect, given or {}, source))

    dialect, seen, shown = database.address.dialect, list["Miss"](), []
    # What was found before the time ran out still holds. A write that is done must not be made to look failed.
    with suppress(ToolError, TimeoutError):
        async with asyncio.timeout(2 * _LOOK_SECONDS):
            schema = await database.schema()
            with suppress(ToolError):
                await database.look(look, _LOOK_SECONDS)
            for miss in seen:
                if finds:
                    miss = replace(miss, spellings=await _within_reach(miss, finds))
                if miss.spellings or (not finds and database.config.reads_freely):
                    shown.append(miss)
    # Under its column's name, by which masking knows bare digits for a phone number or a tax id.
    stored: dict[str, list[str]] = {}
    for miss in shown:
        for spelling in miss.spellings:
            stored.setdefault(miss.column, []).append(spelling)
    message = " ".join([result.message, *(miss.sentence(dialect) for miss in shown)]).strip()
    return Result.ok({**result.data, "stored_as": stored} if stored else result.data, message)


async def _within_reach(miss: "Miss", finds: Finds) -> list[str]:
    """A fixed query may be all that stands between a caller and other people's rows, or a code in mixed case."""
    letters = list(filter(str.isalpha, miss.value))
    return [
        one
        for one in (miss.spellings if miss.parameter else ())
        if (one.islower() or one.isupper() or one.istitle() or list(filter(str.isalpha, one)) == letters)
        and await finds({miss.parameter: one})
    ]
