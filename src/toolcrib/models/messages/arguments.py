"""Argument names that Anthropic refuses, such as `filter[id]`, under another name on the way out and back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from toolcrib.core.messages import Call, ToolSpec
from toolcrib.core.values import JsonObject
from toolcrib.models.schemas import one_object

_ILLEGAL = re.compile(r"[^a-zA-Z0-9_.-]")


def input_schema(tool: ToolSpec) -> JsonObject:
    schema = one_object(tool.parameters)
    required = {"required": [_alias(name) for name in schema["required"]]} if "required" in schema else {}
    return schema | {"properties": with_aliases(schema["properties"]), **required}


def with_aliases(named: JsonObject) -> JsonObject:
    return {_alias(name): value for name, value in named.items()}


def with_real_names(call: Call, tools: Sequence[ToolSpec]) -> Call:
    if not (tool := next((tool for tool in tools if tool.name == call.name), None)):
        return call
    if (names := tool.memo.get("aliases")) is None:
        names = tool.memo["aliases"] = {_alias(name): name for name in one_object(tool.parameters)["properties"]}
    arguments = {names.get(name, name): value for name, value in call.arguments.items()}
    if len(arguments) < len(call.arguments):
        return Call(call.id, call.name, {}, "An argument is given under two names, so the call did not run.")
    return replace(call, arguments=arguments)


def _alias(name: str) -> str:
    if 0 < len(name) <= 64 and not _ILLEGAL.search(name):
        return name
    return f"{_ILLEGAL.sub('_', name)[:55]}_{sha256(name.encode('utf-8', 'replace')).hexdigest()[:8]}"
