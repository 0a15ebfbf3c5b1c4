"""Tools as plain functions with signatures and schemas, for use in other frameworks."""

import inspect
import keyword
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, cast

from toolcrib.core.documents import CallRecord, ToolInfo
from toolcrib.core.tool_names import model_names
from toolcrib.core.values import JsonObject

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class ToolFunction(Protocol):
    """A real function. It returns the result document: `success`, `status`, `message` and `data`."""

    __name__: str
    name: str
    """Legal for every provider."""
    description: str
    parameters: JsonObject

    def __call__(self, *values: Any, **arguments: Any) -> Any: ...


def as_function(
    tool: ToolInfo, call: Callable[[str, JsonObject], Awaitable[CallRecord]], name: str = ""
) -> ToolFunction:
    signature = _signature(tool.parameters)
    optional = {name for name, parameter in signature.parameters.items() if parameter.default is None}

    async def function(*values: Any, **arguments: Any) -> JsonObject:
        arguments = {**signature.bind_partial(*values).arguments, **arguments}
        # Frameworks pass the signature's None for an argument that the model left out.
        record = await call(tool.name, {k: v for k, v in arguments.items() if v is not None or k not in optional})
        return {
            key: value for key, value in record.to_dict().items() if key in ("success", "status", "message", "data")
        }

    function.__name__ = function.__qualname__ = name or model_names([tool.name])[tool.name]
    function.__doc__ = tool.description
    function.__annotations__ = {key: parameter.annotation for key, parameter in signature.parameters.items()}
    vars(function).update(
        __signature__=signature, name=function.__name__, description=tool.description, parameters=tool.parameters
    )
    return cast(ToolFunction, function)


def _signature(schema: JsonObject) -> inspect.Signature:
    required, parameters = schema.get("required", ()), []
    properties = schema.get("properties", {})
    legal = [name for name in properties if name.isidentifier() and not keyword.iskeyword(name)]
    for name in sorted(legal, key=lambda name: name not in required):
        written = properties[name] if isinstance(properties[name], dict) else {}
        hint: Any = _TYPES.get(str(written.get("type")), Any)
        default = inspect.Parameter.empty if name in required else written.get("default")
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(
            inspect.Parameter(name, kind, default=default, annotation=hint | None if default is None else hint)
        )
    if len(legal) < len(properties):
        parameters.append(inspect.Parameter("other_arguments", inspect.Parameter.VAR_KEYWORD, annotation=Any))
    return inspect.Signature(parameters)
