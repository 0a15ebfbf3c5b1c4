"""What both forms of the constrained mode share: how tools and results are written, and the schema of calls."""

import json
from collections.abc import Iterable, Sequence

from toolcrib.core.messages import ToolSpec
from toolcrib.core.values import Json, JsonObject
from toolcrib.models.modes.transcript import inert
from toolcrib.models.schemas import for_decoding, for_reading

MAX_CALLS = 8


def spaced(value: Json) -> str:
    """JSON with the usual spaces, as models saw it in training."""
    return json.dumps(value, ensure_ascii=False)


def described(tools: Sequence[ToolSpec]) -> list[str]:
    # A small model leans to the first tool, and above all to one that asks nothing of it.
    ordered = sorted(tools, key=lambda tool: not tool.parameters.get("required"))
    return [inert(spaced({"name": t.name, "description": t.description, **for_reading(t.parameters)})) for t in ordered]


def responses(results: Iterable[str]) -> str:
    return "\n".join(f"<tool_response>{inert(result)}</tool_response>" for result in results)


def calls_schema(tools: Sequence[ToolSpec]) -> JsonObject:
    return list_of({"anyOf": [shape(tool) for tool in tools]}, MAX_CALLS)


def shape(tool: ToolSpec) -> Json:
    # The name comes first, so that the tool is chosen before its arguments.
    if "decoding" not in tool.memo:
        arguments = for_decoding({"type": "object", "properties": {}, **tool.parameters})
        if arguments.get("properties") and arguments.get("additionalProperties") is True:
            # A function that takes `**kwargs` would be given arguments of the model's own invention.
            arguments["additionalProperties"] = False
        tool.memo["decoding"] = object_of(name={"const": tool.name}, arguments=arguments)
    return tool.memo["decoding"]


def object_of(**properties: Json) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(item: JsonObject, most: int) -> JsonObject:
    return {"type": "array", "items": item, "minItems": 1, "maxItems": most}
