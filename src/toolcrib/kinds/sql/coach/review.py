"""Choosing the best of a draft and its neighbours, before any of them runs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import sqlglot
from sqlglot import exp

from toolcrib.core.errors import ToolError
from toolcrib.core.threads import in_thread
from toolcrib.kinds.sql.coach.edits import neighbours
from toolcrib.kinds.sql.coach.faults import WEIGHTS, faults
from toolcrib.kinds.sql.coach.question import Question
from toolcrib.kinds.sql.coach.values import SAMPLE_SECONDS, Place, Sample, plain
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.mending import mend
from toolcrib.kinds.sql.outline import is_text
from toolcrib.kinds.sql.rejoining import home
from toolcrib.kinds.sql.schema import Schema

_REFUSED = 20
_MOST_EDITS = 3
_MOST_NEIGHBOURS = 24
_MOST_LOOKS = 4


@dataclass(frozen=True, slots=True)
class Review:
    database: Database
    schema: Schema
    sample: Sample
    question: Question

    async def best(self, sql: str) -> tuple[str, int]:
        """A query and the weight of its faults. An edit is taken only where it leaves less."""
        refused = not await self.database.accepts(sql)
        try:
            review = await self._beyond_the_sample(sql)
            weight = await in_thread(lambda: review._weight(sql)) + _REFUSED * refused
            for _ in range(_MOST_EDITS if self.database.config.mend else 0):
                if not (weight and (better := await review._better(sql, weight))):
                    break
                weight, sql = better
        except (sqlglot.errors.SqlglotError, RecursionError):
            return sql, 2 * _REFUSED * refused
        return sql, weight

    async def _beyond_the_sample(self, sql: str) -> "Review":
        """The sample has only the first rows, so a value may be just where the draft looks for it."""
        sample = self.sample
        for place in (await in_thread(lambda: self._unsampled(sql)))[:_MOST_LOOKS]:
            if await self._may_hold(place):
                sample = {**sample, plain(place.stored): [place, *sample[plain(place.stored)]]}
        values = [sample[plain(places[0].stored)] for places in self.question.values]
        return (
            self
            if sample is self.sample
            else replace(self, sample=sample, question=replace(self.question, values=values))
        )

    def _unsampled(self, sql: str) -> list[Place]:
        tests = sqlglot.parse_one(sql, read=self.database.address.dialect).find_all(exp.EQ, exp.NEQ, exp.In)
        compared = (
            Place(*found, value.name)
            for test in tests
            if isinstance(test.this, exp.Column) and (found := home(test.this, self.schema)) and is_text(found[1])
            for value in test.iter_expressions()
            if value.is_string
        )
        return [place for place in compared if place not in self.sample.get(plain(place.stored), [place])]

    async def _may_hold(self, place: Place) -> bool:
        value = exp.Literal.string(place.stored).sql(self.database.address.dialect)
        sql = f"SELECT 1 FROM {place.table.sql} WHERE {place.column.sql} = {value} LIMIT 1"
        with suppress(ToolError):
            return bool(await self.database.look(lambda session: list(session.run(sql).rows), SAMPLE_SECONDS))
        return True

    async def _better(self, sql: str, weight: int) -> tuple[int, str] | None:
        for one in await in_thread(lambda: self._ranked_neighbours(sql, refused=weight >= _REFUSED)):
            if one[0] < weight and await self.database.accepts(one[1]):
                return one
        return None

    def _ranked_neighbours(self, sql: str, *, refused: bool) -> list[tuple[int, str]]:
        dialect = self.database.address.dialect
        trees = neighbours(sqlglot.parse_one(sql, read=dialect), self.question, self.schema, dialect)
        texts = [mend(sql, self.schema, dialect) if refused else None]
        texts += [tree.sql(dialect) for tree in islice(trees, _MOST_NEIGHBOURS)]
        return sorted(((self._weight(text), text) for text in dict.fromkeys(texts) if text), key=lambda one: one[0])

    def _weight(self, sql: str) -> int:
        tree = sqlglot.parse_one(sql, read=self.database.address.dialect)
        return sum(WEIGHTS.get(fault, 1) for fault in faults(tree, self.question, self.schema, self.sample))
