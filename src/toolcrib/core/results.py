"""The one shape in which every call ends."""

from dataclasses import dataclass
from typing import Literal

from toolcrib.core.values import Json, JsonObject

Status = Literal["ok", "error", "denied", "pending", "unknown"]


@dataclass(frozen=True, slots=True)
class Result:
    """`data` holds JSON values only."""

    status: Status
    message: str = ""
    data: Json = None

    @classmethod
    def ok(cls, data: Json = None, message: str = "") -> "Result":
        return Result("ok", message, data)

    @classmethod
    def error(cls, message: str, data: Json = None) -> "Result":
        return Result("error", message, data)

    @property
    def success(self) -> bool:
        return self.status == "ok"

    @property
    def file(self) -> str:
        """The name of the file that the call has made, if it gives one."""
        name = self.data.get("file") if self.success and isinstance(self.data, dict) else None
        return name if isinstance(name, str) else ""

    def to_dict(self) -> JsonObject:
        return {"success": self.success, "status": self.status, "message": self.message, "data": self.data}
