"""The values of pandas, Polars, Arrow and NumPy as plain ones. None of them is imported: a value brings its own."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=256)
def converter_for(cls: type) -> Callable[[Any], Any] | None:
    names = ((str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__)
    return next((_CONVERTERS[name] for name in names if name in _CONVERTERS), None)


def _table(names: list[Any], columns: list[Any]) -> dict[str, Any]:
    """As a SQL result has it. A mapping by label would lose every row and column whose label is repeated."""
    labels = [
        " / ".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name) for name in names
    ]
    return {"columns": labels, "rows": list(zip(*columns, strict=True))}


def _cells(column: Any) -> list[Any]:
    return [None if missing else cell for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)]


def _pandas_frame(frame: Any) -> dict[str, Any]:
    index = frame.index
    only_counts = index.names == [None] and index.dtype.kind in "iu" and index.tolist() == list(range(len(index)))
    levels = [] if only_counts else [index.get_level_values(level) for level in range(index.nlevels)]
    names = ["index" if level.name is None else level.name for level in levels]
    table = _table([*names, *frame.columns], [*map(_cells, levels), *(_cells(column) for _, column in frame.items())])
    return table | {"columns_are": list(frame.columns.names)} if any(frame.columns.names) else table


def _pandas_series(series: Any) -> dict[Any, Any]:
    index = series.index
    if index.names == [None] and index.is_unique and index.inferred_type == "string":
        record = dict(zip(index, _cells(series), strict=True))
        return record if series.name is None else {series.name: record}
    return _pandas_frame(series.to_frame("value" if series.name is None else series.name))


def _polars_frame(frame: Any) -> dict[str, Any]:
    # Python's own datetime has no nanoseconds.
    columns = [
        one.dt.to_string() if getattr(one.dtype, "time_unit", "") == "ns" else one for one in frame.get_columns()
    ]
    return _table(frame.columns, [column.to_list() for column in columns])


def _arrow_table(table: Any) -> dict[str, Any]:
    return _table(table.schema.names, [column.to_pylist() for column in table.columns])


def _numpy(value: Any) -> Any:
    """`tolist` alone would drop the names of fields, and turn a time in nanoseconds into a bare count."""
    if names := value.dtype.names:
        if value.ndim == 1:
            return _table(names, [_numpy(value[name]) for name in names])
        return list(value) if value.ndim else {name: value[name] for name in names}
    if value.dtype.kind in "mM" or value.dtype.char in "gG":
        if value.ndim:
            return list(value)
        return None if str(value) == "NaT" else str(value)
    return value.tolist()


_CONVERTERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("pandas", "DataFrame"): _pandas_frame,
    ("pandas", "Series"): _pandas_series,
    ("pandas", "NaTType"): lambda _: None,
    ("pandas", "NAType"): lambda _: None,
    ("pandas", "Timestamp"): lambda time: time.isoformat(),
    ("pandas", "Timedelta"): lambda span: span.isoformat(),
    ("polars", "DataFrame"): _polars_frame,
    ("polars", "LazyFrame"): lambda plan: plan.collect(),
    ("polars", "Series"): lambda series: series.to_frame(series.name or "value"),
    ("pyarrow", "Table"): _arrow_table,
    ("pyarrow", "RecordBatch"): _arrow_table,
    ("numpy", "ndarray"): _numpy,
    ("numpy", "generic"): _numpy,
}
