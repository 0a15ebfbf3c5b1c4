"""The geometry of charts, in percent, so that a template can draw them at any width."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from toolcrib.core.table import Table
from toolcrib.core.values import Json

DAYS = 14
_MAX_BARS = 20
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")
_PERIOD = re.compile(r"(19|20)\d\d(-\d\d){0,2}")
_NO_QUANTITY = re.compile(r"(?i:(^|_)(id|year|zip|phone|code))$|[a-z]Id$")


@dataclass(frozen=True, slots=True)
class Point:
    label: str
    value: Json
    share: float


@dataclass(frozen=True, slots=True)
class Chart:
    shape: Literal["bars", "columns"]
    title: str
    points: list[Point]


@dataclass(frozen=True, slots=True)
class Day:
    date: date
    runs: int
    errors: int


def as_number(value: Json) -> float | None:
    """Exact decimals arrive as text."""
    numeric = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300
    return float(value) if numeric or (isinstance(value, str) and _DECIMAL.fullmatch(value)) else None


def for_table(table: Table) -> Chart | None:
    """One fits where the first column names each row, and a later one holds quantities that are not negative."""
    columns, rows = table.columns, table.rows
    if not 2 <= len(columns) <= 4 or len(rows) < 2:
        return None
    labels = [str(row[0]) for row in rows]
    in_time = all(map(_PERIOD.fullmatch, labels)) and labels == sorted(labels) and len(rows) > 3
    if len(set(labels)) < len(labels) or len(rows) > (100 if in_time else _MAX_BARS):
        return None
    for index in range(len(columns) - 1, 0, -1):
        values = [value for row in rows if (value := as_number(row[index])) is not None and value >= 0]
        if len(values) == len(rows) and (top := max(values)) and not _NO_QUANTITY.search(columns[index]):
            points = [Point(labels[n], rows[n][index], round(100 * value / top, 2)) for n, value in enumerate(values)]
            return Chart("columns" if in_time else "bars", columns[index], points)
    return None


def days_from(first: date, counts: Iterable[tuple[int, str, int]]) -> list[Day]:
    runs, errors = [0] * DAYS, [0] * DAYS
    for day, status, count in counts:
        runs[min(day, DAYS - 1)] += count
        errors[min(day, DAYS - 1)] += count if status in ("failed", "limit") else 0
    return [Day(first + timedelta(day), runs[day], errors[day]) for day in range(DAYS)]


def axis_top(highest: int) -> int:
    """A round, even number at or above it."""
    unit = 10 ** int(math.log10(max(highest, 1)))
    return int(next(step * unit for step in (2, 4, 6, 8, 10) if step * unit >= highest))
