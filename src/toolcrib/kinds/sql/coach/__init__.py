"""What a small model is given to write SQL with: examples, clues to stored values, and the real names."""

import time
from contextlib import suppress
from dataclasses import replace

from toolcrib.core.errors import ToolError
from toolcrib.core.messages import Coaching
from toolcrib.kinds.sql.coach.shapes import worked_examples
from toolcrib.kinds.sql.coach.values import SAMPLE_SECONDS, Place, Sample, named_values, read_sample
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
        coaching, schema = await self.for_export(), self._database.known_schema
        if not (schema and coaching.patterns):
            return coaching
        examples = [(question, {"sql": sql}) for question, sql in worked_examples(schema)]
        return replace(coaching, examples=examples, clue=self._clue)

    async def for_export(self) -> Coaching:
        schema = self._database.known_schema
        if not (schema and is_small(schema)):
            return Coaching()
        return Coaching(patterns=lambda errors: {"sql": query_pattern(schema, unknown_columns(errors))})

    async def _clue(self, request: str) -> str:
        schema = self._database.known_schema
        if not (schema and self._database.config.reads_freely):
            return ""
        fresh = self._sampled and self._sampled[0] == schema and time.monotonic() < self._sampled[1]
        if not fresh:
            self._sample, self._sampled = {}, (schema, time.monotonic() + _SAMPLE_MAX_AGE)
            with suppress(ToolError):
                self._sample = await self._database.look(lambda one: read_sample(one, schema), 2 * SAMPLE_SECONDS)
        values = named_values(request, schema, self._sample)[:_MOST_CLUES]
        clue = "; ".join(" or ".join(map(_comparison, places[:_MOST_PLACES])) for places in values)
        return self._database.secrets.redact(clue)


def _comparison(place: Place) -> str:
    text = place.stored.replace("'", "''")
    return f"{place.table.sql}.{place.column.sql} = '{text}'"
