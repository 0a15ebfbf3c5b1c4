"""Rows under named columns, which a result holds as `{"columns": [...], "rows": [[...]]}`."""

from dataclasses import dataclass, field

from toolcrib.core.values import Json, JsonObject


@dataclass(frozen=True, slots=True)
class Table:
    columns: list[str]
    rows: list[list[Json]]
    """Each has a cell for every column."""
    extra: JsonObject = field(default_factory=dict)
    """Whatever else the result holds, such as `truncated`."""

    @staticmethod
    def of(data: Json) -> "Table | None":
        """The table that a result's data is, if it is one."""
        columns, rows = (data.get("columns"), data.get("rows")) if isinstance(data, dict) else (None, None)
        if not (isinstance(columns, list) and isinstance(rows, list)):
            return None
        if not all(isinstance(row, list) and len(row) == len(columns) for row in rows):
            return None
        extra = {key: value for key, value in data.items() if key not in ("columns", "rows")}
        return Table([str(name) for name in columns], rows, extra)

    def records(self) -> list[JsonObject]:
        """Each row by its columns' names. Of two columns with one name, the last is kept."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_dict(self) -> JsonObject:
        return {"columns": self.columns, "rows": self.rows, **self.extra}
