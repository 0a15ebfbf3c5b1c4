"""The body of a curl command, in the form that lets arguments be added most safely."""

import json
import re
from decimal import Decimal
from itertools import groupby
from urllib.parse import unquote_plus

from toolcrib.core.classifier import is_secret
from toolcrib.core.values import Json, JsonObject, too_deep
from toolcrib.editing.curl.options import Command
from toolcrib.editing.curl.words import ARGUMENT, END, MARKED, refuse
from toolcrib.editing.drafts import snake_case

FILE = f"{ARGUMENT}file{END}"
_FORM = "application/x-www-form-urlencoded"
_STRING_OR_ARGUMENT = re.compile(rf'"(?:[^"\\]|\\.)*"|{ARGUMENT}(\w+){END}')
_FILE_NOTE = "The file in the command was not read: the tool takes the name of one in files/ as an argument."


def body_settings(command: Command, media_type: str, notes: list[str]) -> JsonObject:
    """`content_type` is among them wherever the request needs one of its own."""
    data, uploads = None if "get" in command.last else command.data, "upload-file" in command.last
    if (data is not None) + bool(command.parts) + uploads > 1:
        raise refuse("it has more than one of --data, --form and --upload-file, which curl refuses too")
    if command.parts:
        return _multipart(command, notes)
    if uploads or command.body_from_file:
        if command.last.get("upload-file") in ("-", ".") or "get" in command.last:
            raise refuse("it takes text from standard input or a file, which is never read. Write the text out")
        notes.append(_FILE_NOTE)
        media_type = media_type or ("" if uploads else _FORM)
        return {"file": FILE, "parameters": {"file": "The name of a file in the files folder."}} | _typed(
            media_type, ""
        )
    if data is None:
        return {}
    if "json" in media_type.lower() or (not media_type and data.lstrip().startswith(("{", "["))):
        if not media_type:
            notes.append("The body is sent as application/json. With no Content-Type, curl would call it a form.")
        return _json_body(data, media_type or "application/json")
    if _FORM in (media_type.lower() or _FORM) and (fields := _form_fields(data)):
        return {"form": _grouped(fields)} | _typed(media_type, _FORM)
    return {"text": data, "content_type": media_type or _FORM}


def _typed(media_type: str, default: str) -> JsonObject:
    return {"content_type": media_type} if media_type not in ("", default) else {}


def is_fixed_name(name: str) -> bool:
    return not MARKED.search(name) and "{{" not in name and "${" not in name and name not in ("$if", "$each")


def _multipart(command: Command, notes: list[str]) -> JsonObject:
    if not all(is_fixed_name(name) for name, _, _ in command.parts):
        raise refuse("the name of a --form field holds a variable or an argument")
    files = {name: snake_case(name) or "file" for name, _, is_file in command.parts if is_file}
    fields = _grouped([(name, value) for name, value, _ in command.parts if name not in files])
    if any(name in files and not is_file for name, _, is_file in command.parts):
        raise refuse("one --form field holds both a file and text")
    notes += [_FILE_NOTE] if files else []
    several = [argument for name, argument in files.items() if sum(name == part[0] for part in command.parts) > 1]
    parts = {
        name: f"{ARGUMENT}{files[name]} | file{END}" if name in files else fields[name] for name, _, _ in command.parts
    }
    lists = {argument: {"type": "array", "items": {"type": "string"}} for argument in several}
    return {"multipart": parts} | ({"parameters": lists} if lists else {})


def _form_fields(data: str) -> list[tuple[str, str]] | None:
    """None where writing the fields out again would not give the same form."""
    pairs = [pair.partition("=") for pair in data.split("&")]
    if re.search(r"%(?![0-9a-fA-F]{2})", data) or not all(name and equals for name, equals, _ in pairs):
        return None
    try:
        fields = [
            (unquote_plus(name, errors="strict"), unquote_plus(value, errors="strict")) for name, _, value in pairs
        ]
    except UnicodeDecodeError:
        return None
    runs = [name for name, _ in groupby(name for name, _ in fields)]
    return fields if len(runs) == len(set(runs)) and all(map(is_fixed_name, runs)) else None


def _grouped(fields: list[tuple[str, str]]) -> JsonObject:
    groups: dict[str, list[str]] = {}
    for name, value in fields:
        groups.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in groups.items()}


def _json_body(data: str, media_type: str) -> JsonObject:
    bare = [match[1] for match in _STRING_OR_ARGUMENT.finditer(data) if match[1]]
    # An argument with no quotes around it stands for a number, or for any other JSON value.
    settings: JsonObject = {"parameters": dict.fromkeys(bare, "any")} if bare else {}
    data = _STRING_OR_ARGUMENT.sub(lambda match: f'"{match[0]}"' if match[1] else match[0], data)
    try:
        if re.search(r"(?i)\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]", data):
            raise ValueError("half of a surrogate pair")
        value = json.loads(
            data, object_pairs_hook=_object, parse_float=_number, parse_int=_number, parse_constant=_number
        )
        if not isinstance(value, dict | list) or too_deep(value, 50):
            raise ValueError("not a body that a manifest can hold")
    except (ValueError, RecursionError):
        text = re.sub(rf'"{ARGUMENT}(\w+){END}"', rf"{ARGUMENT}\1 | json{END}", data)
        return {"text": text, "content_type": media_type} | settings
    return {"body": value} | _typed(media_type, "application/json") | settings


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    # A variable is text, so a credential that is a number can only be hidden in a body that is text.
    numbers = any(type(value) is int and is_secret(str(value), "data", name) for name, value in pairs)
    if numbers or len(dict(pairs)) < len(pairs) or not all(is_fixed_name(name) for name, _ in pairs):
        raise ValueError("it would not be sent as it is written")
    return dict(pairs)


def _number(text: str) -> float:
    number = int(text) if text.lstrip("-").isdigit() else float(text)
    if not (number == 0 or 1e-30 < abs(number) < 1e30) or Decimal(text) != Decimal(repr(number)):
        raise ValueError("it would lose digits")
    return number
