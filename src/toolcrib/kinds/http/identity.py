"""What two previews have in common when their requests say the same."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import PureWindowsPath
from urllib.parse import parse_qsl

from toolcrib.core.values import Json, JsonObject, as_list, as_text, dump, parse
from toolcrib.kinds.http.messages import header


def identity(preview: JsonObject, *, raw_file: bool = False, json_text: bool = False) -> JsonObject:
    """The order of keys and of differently named parameters means nothing, and 5.0 is 5. A list keeps its order.

    `raw_file` says that the body is a file, whose name is not sent. `json_text` says that the `json` filter is in use.
    """
    address, _, query = preview["url"].partition("?")
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    same = preview | {"url": address, "query": [list(pair) for pair in sorted(pairs, key=lambda pair: pair[0])]}
    body = preview.get("body")
    if header(preview["headers"], "Content-Type") == "multipart/form-data" and isinstance(body, dict):
        same["body"] = {name: [_part(item) for item in as_list(items)] for name, items in body.items()}
    elif raw_file and body:
        same["body"] = body | {"file": ""}
    return dict(_normal(same, json_text))


def filled_in(fields: JsonObject) -> JsonObject:
    """For a service that takes an empty field for one that is left out."""
    return {name: value for name, value in fields.items() if value not in (None, "", [])}


def as_set(names: Iterable[str]) -> list[str]:
    return sorted({name.lower() for name in names})


def _part(shown: Json) -> Json:
    if isinstance(shown, dict) and shown.keys() == {"file", "bytes", "sha256"}:
        return shown | {"file": PureWindowsPath(str(shown["file"]).strip()).name}
    return as_text(_normal(shown, json_text=False))


def _normal(value: Json, json_text: bool) -> Json:
    if isinstance(value, dict):
        return {key: _normal(value[key], json_text) for key in sorted(value)}
    if isinstance(value, list):
        return [_normal(item, json_text) for item in value]
    if json_text and isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return dump(_normal(parse(value), json_text=False))
    return int(value) if isinstance(value, float) and value.is_integer() else value
