"""The arguments of a request: their JSON Schema, and their values once defaults are applied."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from toolcrib.core.errors import SettingError, ToolError, suggest
from toolcrib.core.values import JsonObject, as_list, map_scalars, object_schema
from toolcrib.core.variables import VARIABLE
from toolcrib.kinds.http.template import FILTERS, Slot, with_variables

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_TYPE_NAMES = (*_TYPES.values(), "null", "any")
_SAYS_TYPE = frozenset(["type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref", "properties", "items"])
_REFUSES_NULL = frozenset(["const", "anyOf", "oneOf", "allOf", "not", "$ref"])


@dataclass(frozen=True, slots=True)
class Arguments:
    schema: JsonObject
    slots: Mapping[str, list[Slot]]

    def values(self, given: JsonObject) -> JsonObject:
        """Null counts as left out, except for a required argument."""
        values = {}
        for name, schema in self.schema["properties"].items():
            value = schema.get("default") if given.get(name) is None else given[name]
            if isinstance(value, float) and value.is_integer() and "integer" in as_list(schema.get("type")):
                value = int(value)
            if value is not None or (name in given and name in self.schema["required"]):
                values[name] = value
        return values

    def rule_values(self, given: JsonObject) -> JsonObject:
        """A rule about a phone number has to hold however the number is written."""
        values = self.values(given)
        for name in values:
            for region in {option for slot in self.slots[name] for used, option in slot.filters if used == "e164"}:
                # One that cannot be read is refused later, unless it is a WhatsApp sender's, which goes as it is.
                with suppress(ToolError):
                    values[name] = FILTERS["e164"](values[name], region)
        return values

    def may_be_absent(self, name: str) -> bool:
        return name not in self.schema["required"] and "default" not in self.schema["properties"][name]


def declare(
    slots: Mapping[str, list[Slot]], declared: Mapping[str, JsonObject | str], variables: Mapping[str, str]
) -> Arguments:
    properties, required, definitions = {}, [], {}
    for name in dict.fromkeys([*(name for name in declared if name in slots), *slots]):
        schema = _full_schema(name, declared.get(name, {}), variables)
        definitions.update(schema.pop("$defs", {}))
        stated = schema.pop("required") if isinstance(schema.get("required"), bool) else None
        if stated and "default" in schema:
            raise SettingError(f'"{name}" has a default, so it cannot be required.', "parameters", name)
        if stated is False or "default" in schema:
            schema = _nullable(schema)
        else:
            required.append(name)
        if "description" not in schema and any(slot.has("file") for slot in slots[name]):
            schema["description"] = "The name of a workspace file."
        properties[name] = schema
    whole = object_schema(properties, required)
    return Arguments(whole | {"$defs": definitions} if definitions else whole, slots)


def check_used(declared: Mapping[str, object], used: Mapping[str, object]) -> None:
    for name in declared:
        if name not in used:
            near = suggest(name, used)
            advice = near if near.endswith("?") else f". Write {{{{ {name} }}}} where it is to be sent, or remove it."
            raise SettingError(f'the parameter "{name}" is not used{advice}', "parameters", name)


def _full_schema(name: str, written: JsonObject | str, variables: Mapping[str, str]) -> JsonObject:
    if isinstance(written, str):
        written = {"type" if written in _TYPE_NAMES else "description": written}
    schema: JsonObject = map_scalars(written, lambda v: with_variables(v, variables) if isinstance(v, str) else v)
    # A default that comes from an unset variable is no default.
    if schema.get("default") == "" and VARIABLE.fullmatch(written["default"]):
        del schema["default"]
    if _SAYS_TYPE.isdisjoint(schema):
        schema = {"type": _TYPES.get(type(schema.get("default")), "string"), **schema}
    for word in as_list(schema.get("type", [])):
        if word not in _TYPE_NAMES:
            raise SettingError(
                f'there is no type "{word}"{suggest(str(word), _TYPE_NAMES)}', "parameters", name, "type"
            )
    if schema.get("type") == "any":
        del schema["type"]
    return schema


def _nullable(schema: JsonObject) -> JsonObject:
    """Models write null for an argument that they mean to leave out."""
    if schema.get("default", "") is None:
        del schema["default"]
    if not _REFUSES_NULL.isdisjoint(schema):
        notes: JsonObject = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        options = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
        return {"anyOf": options if {"type": "null"} in options else [*options, {"type": "null"}], **notes}
    if "type" in schema and "null" not in as_list(schema["type"]):
        schema["type"] = [*as_list(schema["type"]), "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
