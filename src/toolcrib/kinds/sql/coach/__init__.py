"""What a small model is given to write SQL with: examples, clues to stored values, and a review of its drafts."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from toolcrib.core.errors import ToolError
from toolcrib.core.messages import Coaching
from toolcrib.core.values import JsonObject
from toolcrib.kinds.sql.coach.question import read_question
from toolcrib.kinds.sql.coach.shapes import worked_examples
from toolcrib.kinds.sql.coach.values import SAMPLE_SECONDS, Place, Sample, read_sample
from toolcrib.kinds.sql.coach.vocabulary import is_small, query_pattern, unknown_columns
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.outline import fitting, table_line
from toolcrib.kinds.sql.schema import Schema

_SAMPLE_MAX_AGE = 600.0
_MOST_PLACES = 3
_MOST_CLUES = 4


class Coach:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sample: Sample = {}
        self._sampled: tuple[Schema, float] | None = None

    async def for_schema(self) -> Coaching:
        schema, room = self._database.known_schema, self._database.config.max_schema_chars
        tables = schema.tables if schema else ()
        return Coaching(spare=0 < len(tables) == len(fitting(map(table_line, tables), room)))

    async def for_query(self) -> Coaching:
        coaching, schema = self._for("query"), self._database.known_schema
        if not (schema and coaching.review):
            return coaching
        examples = [(question, {"sql": sql}) for question, sql in worked_examples(schema)]
        return replace(coaching, examples=examples, clue=self._clue)

    async def for_export(self) -> Coaching:
        return self._for("export")

    def _for(self, action: str) -> Coaching:
        schema = self._database.known_schema
        if not (schema and is_small(schema)):
            return Coaching()
        return Coaching(
            patterns=lambda errors: {"sql": query_pattern(schema, unknown_columns(errors))},
            review=partial(self._review, action),
        )

    async def _clue(self, request: str) -> str:
        schema, sample = await self._knowledge("query")
        values = read_question(request, "", schema, sample).values[:_MOST_CLUES]
        clue = "; ".join(" or ".join(map(_comparison, places[:_MOST_PLACES])) for places in values)
        return self._database.secrets.redact(clue)

    async def _review(self, action: str, arguments: JsonObject, request: str, earlier: str) -> tuple[JsonObject, int]:
        from toolcrib.kinds.sql.coach.review import Review

        sql = arguments.get("sql")
        # Anything else goes to the guard as it is, so that the model hears why it was refused.
        if not (isinstance(sql, str) and sql.lstrip().upper().startswith(("SELECT", "WITH"))):
            return arguments, 0
        schema, sample = await self._knowledge(action)
        request = request.replace(str(arguments.get("filename", "")), "")
        sql, weight = await Review(
            self._database, schema, sample, read_question(request, earlier, schema, sample)
        ).best(sql)
        return arguments | {"sql": sql}, weight

    async def _knowledge(self, action: str) -> tuple[Schema, Sample]:
        schema = self._database.known_schema
        assert schema
        if not self._may_read(action):
            return schema, {}
        fresh = self._sampled and self._sampled[0] == schema and time.monotonic() < self._sampled[1]
        if not fresh:
            self._sample, self._sampled = {}, (schema, time.monotonic() + _SAMPLE_MAX_AGE)
            with suppress(ToolError):
                self._sample = await self._database.look(lambda one: read_sample(one, schema), 2 * SAMPLE_SECONDS)
        return schema, self._sample

    def _may_read(self, action: str) -> bool:
        """Where a query needs a person's consent, so would a look at the rows."""
        config = self._database.config
        settings = [config, *filter(None, map(config.per_action.get, ("query", action)))]
        return all(one.enabled and one.approval in (None, "allow") and one.effect != "write" for one in settings)


def _comparison(place: Place) -> str:
    text = place.stored.replace("'", "''")
    return f"{place.table.sql}.{place.column.sql} = '{text}'"
