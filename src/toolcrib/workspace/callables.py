"""Tools as plain functions with signatures and schemas, for use in other frameworks."""

import inspect
import keyword
from collections.abc import Awaitable, Callable
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, Protocol, cast

from pydantic import WithJsonSchema

from toolcrib.core.documents import CallRecord, ToolInfo
from toolcrib.core.results import Result
from toolcrib.core.tool_names import model_names
from toolcrib.core.values import JsonObject
from toolcrib.models.schemas import inline

_OTHERS = "other_arguments"
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class ToolFunction(Protocol):
    """A real function. It returns `success`, `status`, `message` and `data`, and `pending_id` if the call waits."""

    __name__: str
    name: str
    """Legal for every provider."""
    description: str
    parameters: JsonObject

    def __call__(self, *values: Any, **arguments: Any) -> Any: ...

    def as_langchain(self) -> Any:
        """A LangChain tool with the schema as it is, whatever its arguments are called."""

    def as_pydantic_ai(self) -> Any:
        """A `pydantic_ai.Tool` with the schema as it is."""


def as_function(
    tool: ToolInfo, call: Callable[[str, JsonObject], Awaitable[CallRecord]], name: str = ""
) -> ToolFunction:
    schema = inline(tool.parameters)
    signature = _signature(schema)
    optional = {name for name, parameter in signature.parameters.items() if parameter.default is None}

    async def function(*values: Any, **arguments: Any) -> JsonObject:
        arguments = {**signature.bind_partial(*values).arguments, **arguments}
        if _OTHERS not in schema.get("properties", ()):
            arguments |= arguments.pop(_OTHERS, None) or {}
        # Frameworks pass the signature's None for an argument that the model left out.
        record = await call(tool.name, {k: v for k, v in arguments.items() if v is not None or k not in optional})
        return Result.to_dict(record) | ({"pending_id": record.pending.id} if record.pending else {})

    function.__name__ = function.__qualname__ = name or model_names([tool.name])[tool.name]
    function.__doc__ = tool.description or tool.name
    function.__annotations__ = {key: parameter.annotation for key, parameter in signature.parameters.items()}
    vars(function).update(
        __signature__=signature, name=function.__name__, description=tool.description, parameters=tool.parameters
    )
    return with_adapters(function)


def with_adapters(function: Any) -> ToolFunction:
    vars(function).update(as_langchain=partial(_langchain, function), as_pydantic_ai=partial(_pydantic_ai, function))
    return cast(ToolFunction, function)


def _langchain(function: ToolFunction) -> Any:
    from langchain_core.runnables.config import run_in_executor
    from langchain_core.tools import BaseTool

    is_async = inspect.iscoroutinefunction(function)

    # Not StructuredTool, which keeps arguments named `config` or `callbacks` for itself.
    class ToolcribTool(BaseTool):
        def _run(self, /, **arguments: Any) -> Any:
            if is_async:
                raise TypeError(
                    f"{self.name} is async. Use ainvoke, or take it from ToolRegistry or BlockingWorkspace."
                )
            return function(**arguments)

        async def _arun(self, /, **arguments: Any) -> Any:
            return await (function(**arguments) if is_async else run_in_executor(None, partial(function, **arguments)))

    return ToolcribTool(name=function.name, description=function.description, args_schema=function.parameters)


def _pydantic_ai(function: ToolFunction) -> Any:
    from pydantic_ai import Tool

    return Tool.from_schema(function, function.name, function.description, function.parameters)


def _signature(schema: JsonObject) -> inspect.Signature:
    required, parameters = schema.get("required", ()), []
    properties = schema.get("properties", {})
    legal = [name for name in properties if name.isidentifier() and not keyword.iskeyword(name)]
    for name in sorted(legal, key=lambda name: name not in required):
        written = properties[name] if isinstance(properties[name], dict) else {}
        default = inspect.Parameter.empty if name in required else written.get("default")
        kind, hint = inspect.Parameter.POSITIONAL_OR_KEYWORD, _hint(written, nullable=default is None)
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=hint))
    # One object, and not `**kwargs`, which LangChain leaves out of the schema and drops from a call.
    others, more = [name for name in properties if name not in legal], schema.get("additionalProperties", False)
    if (others or more) and _OTHERS not in legal:
        inner = {
            "type": "object",
            "properties": {name: properties[name] for name in others},
            "additionalProperties": more,
        }
        inner |= {"required": [name for name in others if name in required], "description": "Further arguments."}
        default = inspect.Parameter.empty if inner["required"] else None
        hint = _hint(inner, nullable=default is None)
        parameters.append(inspect.Parameter(_OTHERS, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint))
    return inspect.Signature(parameters)


def _hint(schema: JsonObject, *, nullable: bool) -> Any:
    """Frameworks build a schema from the signature with Pydantic, which takes ours whole from the annotation."""
    types = schema.get("type", ())
    known = [_TYPES.get(name, type(None)) for name in ([types] if isinstance(types, str) else types)]
    hint = reduce(or_, [*known, *([None] if nullable else [])]) if known else Any
    plain = schema.keys() <= {"type", "default"} and len(known) == 1
    return hint if plain else Annotated[hint, WithJsonSchema(schema)]
