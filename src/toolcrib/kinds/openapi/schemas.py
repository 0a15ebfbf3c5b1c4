"""From a document's schemas to JSON Schema that is small enough for a model.

Whatever is left out only makes a schema accept more, so that arguments which the service takes are never refused.
"""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from toolcrib.core.values import Json, JsonObject, as_text, dump
from toolcrib.kinds.openapi.document import Unsupported, as_list, as_object, target_of

MAX_CHARACTERS = 8000
"""For the arguments of one operation, unless their bare names and types take more."""
_MAX_ENUM_CHARACTERS = 600
_MAX_REFERENCES = 200
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")


@dataclass(frozen=True, slots=True)
class _Detail:
    depth: int
    words: int
    """Characters for an argument's description."""
    inner_words: int


# Descriptions give way before structure does.
_DETAILS = [(8, 400, 200), (8, 250, 80), (8, 200, 0), (4, 160, 0), (2, 120, 0), (1, 100, 0), (0, 80, 0), (0, 0, 0)]


class _TooLarge(Exception):
    pass


def shorten(written: Json, limit: int) -> str:
    if not isinstance(written, str) or not limit:
        return ""
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)|</?(?:p|br|b|i|a|em|ul|li|code|strong)\b[^>]*>", r"\1", written[: limit * 6])
    if len(text := " ".join(text.split())) <= limit:
        return text
    sentence = text.rfind(". ", limit // 3, limit)
    return text[: sentence + 1] if sentence > 0 else text[: limit - 1].rsplit(" ", 1)[0] + "…"


def fit(document: JsonObject, arguments: JsonObject, required: Container[str]) -> JsonObject:
    """The schema of each argument. The largest give up detail until all fit, and optional ones sooner."""
    versions = {name: _versions(document, schema) for name, schema in arguments.items()}
    chosen = {name: next(versions[name]) for name in arguments}
    sizes = {name: len(dump({name: schema})) for name, schema in chosen.items()}
    while versions and sum(sizes.values()) > MAX_CHARACTERS:
        name = max(versions, key=lambda name: sizes[name] * (1 if name in required else 20))
        if (smaller := next(versions[name], None)) is None:
            del versions[name]
        else:
            chosen[name], sizes[name] = smaller, len(dump({name: smaller}))
    return chosen


def _versions(document: JsonObject, schema: Json) -> Iterator[JsonObject]:
    for detail in _DETAILS:
        with suppress(_TooLarge):
            yield _Converter(document, _Detail(*detail), MAX_CHARACTERS // 20).convert(schema, 0, frozenset())


def flatten(document: JsonObject, schema: Json, followed: set[str] | None = None) -> JsonObject:
    """One level of `schema`, with `$ref` and `allOf` merged in. `followed` gains the references that were used."""
    followed = set() if followed is None else followed
    own = dict(as_object(schema))
    reference, parts = own.pop("$ref", None), as_list(own.pop("allOf", None))
    if isinstance(reference, str) and reference not in followed and len(followed) < _MAX_REFERENCES:
        followed.add(reference)
        with suppress(Unsupported):
            parts = [target_of(document, reference), *parts]
    merged: JsonObject = {}
    for part in [*(flatten(document, part, followed) for part in parts), own]:
        before, after = as_object(merged.get("properties")), as_object(part.get("properties"))
        required = [*as_list(merged.get("required")), *as_list(part.get("required"))]
        merged |= part | {"required": required}
        if before and after:
            merged["properties"] = before | after | {k: {"allOf": [before[k], after[k]]} for k in after if k in before}
            if merged.get("additionalProperties") is False:
                del merged["additionalProperties"]
    return merged


def writable(document: JsonObject, schema: JsonObject) -> tuple[JsonObject, list[str]]:
    """The properties of a flattened schema that a request may hold, and the required ones."""
    properties = as_object(schema.get("properties"))
    read_only = {name for name, inner in properties.items() if flatten(document, inner).get("readOnly") is True}
    required = [name for name in dict.fromkeys(map(as_text, schema["required"])) if name not in read_only]
    return {name: inner for name, inner in properties.items() if name not in read_only}, required


def alternatives(schema: JsonObject) -> list[Json]:
    return as_list(schema.get("oneOf")) or as_list(schema.get("anyOf"))


@dataclass
class _Converter:
    document: JsonObject
    detail: _Detail
    room: int
    """Schemas left to write. It ends an attempt early, since references can multiply without bound."""

    def convert(self, raw: Json, depth: int, inside: frozenset[str], choice: int = 0) -> JsonObject:
        self.room -= 1
        if self.room < 0:
            raise _TooLarge
        followed: set[str] = set()
        schema = flatten(self.document, raw, followed)
        result = _constraints(schema)
        if words := shorten(
            schema.get("description"), self.detail.inner_words if depth or choice else self.detail.words
        ):
            result["description"] = words
        _add_choices(result, schema)
        reference = as_object(raw).get("$ref")
        if not (isinstance(reference, str) and reference in inside):
            inside |= followed
            if depth < self.detail.depth:
                result |= self.members(schema, depth + 1, inside)
            if (options := alternatives(schema)) and choice < min(self.detail.depth, 3):
                # Shortened alternatives may overlap, which `oneOf` would refuse.
                converted = [self.convert(option, depth, inside, choice + 1) for option in options]
                result["anyOf"] = list({dump(option): option for option in converted}.values())
        if schema.get("nullable") is True or schema.get("x-nullable") is True:
            _allow_null(result)
        return result

    def members(self, schema: JsonObject, depth: int, inside: frozenset[str]) -> JsonObject:
        result: JsonObject = {}
        properties, required = writable(self.document, schema)
        if properties:
            result["properties"] = {name: self.convert(inner, depth, inside) for name, inner in properties.items()}
        if required:
            result["required"] = required
        extra = None if "patternProperties" in schema or alternatives(schema) else schema.get("additionalProperties")
        if extra is False and properties:
            result["additionalProperties"] = False
        elif as_object(extra) and len(properties) == len(as_object(schema.get("properties"))):
            result["additionalProperties"] = self.convert(extra, depth, inside)
        if as_object(schema.get("items")) and "prefixItems" not in schema:
            result["items"] = self.convert(schema["items"], depth, inside)
        return result


def _constraints(schema: JsonObject) -> JsonObject:
    written = schema.get("type")
    types = ["null" if name is None else name for name in written] if isinstance(written, list) else [written]
    result: JsonObject = {}
    if types and all(name in _TYPES for name in types):
        result["type"] = types[0] if len(set(types)) == 1 else list(dict.fromkeys(types))
    if "array" in types:
        # Some providers refuse an array that has no `items`.
        result["items"] = {}
    for bound, strict in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if _is_number(schema.get(bound)):
            result[strict if schema.get(strict) is True else bound] = schema[bound]
        if _is_number(schema.get(strict)):
            result[strict] = schema[strict]
    result |= {key: schema[key] for key in _COUNTS if type(schema.get(key)) is int and 0 < schema[key] < 2**53}
    if schema.get("format") in ("date", "date-time", "time", "email", "uri", "uuid"):
        result["format"] = schema["format"]
    if isinstance(pattern := schema.get("pattern"), str) and len(pattern) < 200 and _compiles(pattern):
        result["pattern"] = pattern
    default = schema.get("default")
    if _is_number(default) or isinstance(default, bool) or (isinstance(default, str) and 0 < len(default) < 60):
        result["default"] = default
    return result


def _add_choices(result: JsonObject, schema: JsonObject) -> None:
    choices = [schema["const"]] if "const" in schema else as_list(schema.get("enum"))
    if not choices or any(isinstance(choice, dict | list) for choice in choices):
        return
    if result.get("type") == "string":
        # Authors leave the quotes off `1` and `true`.
        choices = [choice if choice is None else as_text(choice) for choice in choices]
    choices = list({dump(choice): choice for choice in choices}.values())
    if len(dump(choices)) <= _MAX_ENUM_CHARACTERS:
        result["enum"] = choices
    else:
        some = shorten(", ".join(map(as_text, choices[:12])), 160)
        result["description"] = f"{result.get('description', '')} One of {len(choices)} values, such as {some}".strip()
    if None in choices and "type" in result:
        _allow_null(result)


def _allow_null(schema: JsonObject) -> None:
    if "type" in schema and "null" not in (types := as_list(schema["type"]) or [schema["type"]]):
        schema["type"] = [*types, "null"]
    for key, null in (("enum", None), ("anyOf", {"type": "null"})):
        if key in schema and null not in schema[key]:
            schema[key] = [*schema[key], null]


def _is_number(value: Json) -> bool:
    return type(value) in (int, float) and abs(value) < 2**53


@lru_cache(maxsize=1000)
def _compiles(pattern: str) -> bool:
    import jsonschema_rs

    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True
