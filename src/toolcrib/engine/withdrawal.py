"""The tool with which a model takes back a call that waits for approval, when its user changes their mind."""

from collections.abc import Awaitable, Callable, Sequence

from toolcrib.core.documents import Pending
from toolcrib.core.errors import ToolError
from toolcrib.core.results import Result
from toolcrib.core.tools import CallContext, Tool
from toolcrib.core.values import JsonObject
from toolcrib.engine.prompts import prompt
from toolcrib.engine.registry import Action

WITHDRAW = "withdraw_request"


def withdrawal(items: Sequence[Pending], withdraw: Callable[[Pending], Awaitable[bool]]) -> Action:
    """It counts as a read, since it sends nothing and needs nobody's approval."""
    by_id = {item.id: item for item in items}

    async def run(arguments: JsonObject, _: CallContext) -> Result:
        if not await withdraw(by_id[arguments["id"]]):
            raise ToolError("It has already been decided, so it cannot be withdrawn.")
        return Result.ok(message="It is withdrawn, and will not run.")

    description = prompt("withdraw", waiting=", ".join(f"{item.id} ({item.tool})" for item in items))
    properties = {"id": {"type": "string", "enum": list(by_id)}}
    parameters = {"type": "object", "properties": properties, "required": ["id"], "additionalProperties": False}
    return Action(Tool(WITHDRAW, None, description, parameters, run, "read"))
