"""Choosing the best of a draft and its neighbours, before any of them runs."""

from dataclasses import dataclass
from itertools import islice

import sqlglot

from toolcrib.core.threads import in_thread
from toolcrib.kinds.sql.coach.edits import neighbours
from toolcrib.kinds.sql.coach.faults import WEIGHTS, faults
from toolcrib.kinds.sql.coach.question import Question
from toolcrib.kinds.sql.coach.values import Sample
from toolcrib.kinds.sql.database import Database
from toolcrib.kinds.sql.mending import mend
from toolcrib.kinds.sql.schema import Schema

_REFUSED = 20
_MOST_EDITS = 3
_MOST_NEIGHBOURS = 24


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
            weight = await in_thread(lambda: self._weight(sql)) + _REFUSED * refused
            for _ in range(_MOST_EDITS if self.database.config.mend else 0):
                if not (weight and (better := await self._better(sql, weight))):
                    break
                weight, sql = better
        except (sqlglot.errors.SqlglotError, RecursionError):
            return sql, 2 * _REFUSED * refused
        return sql, weight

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
