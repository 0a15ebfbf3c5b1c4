"""Expectations that no call of a tool could meet, by the tool's schema."""

from collections.abc import Iterator, Sequence

from toolcrib.core.errors import suggest
from toolcrib.core.values import Json, JsonObject
from toolcrib.evals.matching import MATCHERS, is_matcher


def impossible(owner: str, name: str, expected: Json, schemas: Sequence[JsonObject]) -> Iterator[str]:
    """Why an object of any of `schemas`, which is called `owner`, cannot have `expected` under `name`."""
    known = [key for schema in schemas for key in schema.get("properties", {})]
    shapes = [schema["properties"][name] for schema in schemas if name in schema.get("properties", {})]
    if shapes:
        yield from _misfits(f"{owner}.{name}", expected, [form for shape in shapes for form in _objects(shape)])
    elif not any(schema.get("additionalProperties", not schema.get("properties")) for schema in schemas):
        yield f'"{owner}" has no argument "{name}"{suggest(name, known)}'


def _misfits(owner: str, expected: Json, objects: list[JsonObject]) -> Iterator[str]:
    if is_matcher(expected):
        yield from _misfits(owner, expected.get("one_of"), objects)
    elif isinstance(expected, list):
        for item in expected:
            yield from _misfits(owner, item, objects)
    elif isinstance(expected, dict) and not objects:
        word = next((key for key in expected if key not in MATCHERS), "{}")
        yield f'there is no matcher "{word}"{suggest(word, MATCHERS)}'
    elif isinstance(expected, dict):
        # Inside an argument, JSON Schema allows other keys unless it says otherwise, and real APIs take them.
        schemas = [{"additionalProperties": True, **schema} for schema in objects]
        for name, item in expected.items():
            yield from impossible(owner, name, item, schemas)


def _objects(shape: Json) -> Iterator[JsonObject]:
    """The forms in which the value, or an item of it, may be an object. An empty one allows anything."""
    if not isinstance(shape, dict):
        yield {}
    elif options := shape.get("anyOf") or shape.get("oneOf"):
        for option in options:
            yield from _objects(option)
    else:
        kinds = shape.get("type", "string" if "enum" in shape else "object")
        kinds = kinds if isinstance(kinds, list) else [kinds]
        if "object" in kinds:
            yield shape
        if "array" in kinds:
            yield from _objects(shape.get("items"))
