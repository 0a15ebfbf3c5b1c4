"""Putting real values back into a call's arguments."""

import re
from collections.abc import Iterator

from toolcrib.core.messages import Call
from toolcrib.core.model import Request
from toolcrib.core.values import Json, JsonObject, dump
from toolcrib.privacy.mangled import attempts, decoded, likeliest
from toolcrib.privacy.placeholders import EXACT, Restorer

_INTEGER = re.compile(r"[1-9][0-9]{0,30}")


class _Mangled(Exception):
    pass


def restore_call(call: Call, shown: Request, restorer: Restorer) -> Call:
    """Only an exact placeholder is restored. `shown` is the masked request that the call answers."""
    parameters = next((tool.parameters for tool in shown.tools if tool.name == call.name), {})
    given: list[str] = []

    def restore(value: Json, path: tuple[str | int, ...]) -> Json:
        if isinstance(value, dict):
            return {(name := text(key)): restore(item, (*path, name)) for key, item in value.items()}
        if isinstance(value, list):
            return [restore(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        real = text(value)
        return int(real) if real != value and _INTEGER.fullmatch(real) and _wants_number(parameters, path) else real

    def text(value: str) -> str:
        if len(value) < 6:
            return value
        for attempt in dict.fromkeys(attempts(decoded(EXACT.sub(" ", value)), restorer.placeholders.codes)):
            # What the model was given in this very spelling is data, such as an id `card_1a2b3c`.
            given[:] = given or [decoded(EXACT.sub(" ", _given(shown)))]
            if attempt not in given[0]:
                raise _Mangled(attempt)
        return EXACT.sub(real, value)

    def real(match: re.Match[str]) -> str:
        if (value := restorer.known(match)) is None:
            raise _Mangled(match[0])
        return value

    try:
        return Call(call.id, call.name, restore(call.arguments, ()), restorer.text(call.problem))
    except _Mangled as mangled:
        return Call(call.id, call.name, {}, restorer.text(_refusal(str(mangled), shown)))


def _given(shown: Request) -> str:
    messages = [message.text for message in shown.messages if message.role != "assistant"]
    return "\n".join([*messages, *(tool.description + dump(tool.parameters) for tool in shown.tools)])


def _refusal(attempt: str, shown: Request) -> str:
    """Like all that is stored, this gets real values. The model reads it with their placeholders."""
    names = dict.fromkeys(f"{match['label']}_{match['code']}" for match in EXACT.finditer(_given(shown)))
    choices = " or ".join(f"<{name}>" for name in likeliest(attempt, names))
    advice = f"If you mean {choices} then write it exactly so, with nothing escaped or encoded. " if choices else ""
    return (
        f"Nothing was run: the arguments hold a placeholder that is misspelled or stands for no value. {advice}"
        "If the value is not in the conversation, look it up or ask for it."
    )


def _wants_number(root: JsonObject, path: tuple[str | int, ...]) -> bool:
    schemas = list(_branches(root, root, set()))
    for step in path:
        seen: set[int] = set()
        schemas = [branch for schema in schemas for branch in _branches(_child(schema, step), root, seen)]
    types: list[Json] = []
    for schema in schemas:
        declared = schema.get("type")
        types += declared if isinstance(declared, list) else [declared]
        types += ["integer" for choice in [*schema.get("enum", ()), schema.get("const")] if isinstance(choice, int)]
    return "string" not in types and ("integer" in types or "number" in types)


def _child(schema: JsonObject, step: str | int) -> Json:
    if isinstance(step, str):
        return schema.get("properties", {}).get(step, schema.get("additionalProperties"))
    leading = schema.get("prefixItems", ())
    return leading[step] if step < len(leading) else schema.get("items")


def _branches(schema: Json, root: JsonObject, seen: set[int]) -> Iterator[JsonObject]:
    """The schema, and those that it refers to or combines."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    if str(reference := schema.get("$ref")).startswith("#"):
        target: Json = root
        for part in str(reference).split("/")[1:]:
            target = target.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        yield from _branches(target, root, seen)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for branch in schema.get(keyword, ()):
            yield from _branches(branch, root, seen)
