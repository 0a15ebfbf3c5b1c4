"""Writing variables to `.env`, leaving its other lines as they are."""

import codecs
import io
import re
from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path

from dotenv.parser import parse_stream

from toolcrib.core.errors import UsageError
from toolcrib.core.values import JsonObject, map_text
from toolcrib.core.variables import VARIABLE
from toolcrib.editing.disk import content_of, editing, replace_file
from toolcrib.manifest.environment import read_variables


def save_variables(folder: Path, values: Mapping[str, str], *, overwrite: bool = False) -> dict[str, str]:
    """Returns the name that each got: one that holds another value gets a number, unless `overwrite`."""
    with editing(folder):
        names = choose_names(read_variables(folder), values, overwrite=values if overwrite else ())
        write_variables(folder, {names[name]: value for name, value in values.items()})
    return names


def choose_names(
    variables: Mapping[str, str],
    values: Mapping[str, str],
    *,
    overwrite: Collection[str],
    reserved: Collection[str] = (),
) -> dict[str, str]:
    """`reserved` names are unset but in use, so that a value under one would reach another tool."""
    known, names = dict(variables), {}
    for name, value in values.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise UsageError(f'"{name}" cannot name a variable. Use letters, digits and _, and no digit first.')
        if re.search("[\0\ud800-\udfff]", value):
            raise UsageError(f"The value of {name} holds a character that no variable can.")
        for number in count(1):
            names[name] = chosen = name if number == 1 else f"{name}_{number}"
            free = not known.get(chosen) and chosen not in reserved and (number == 1 or chosen not in values)
            if name in overwrite or free or known.get(chosen) == value:
                known[chosen] = value
                break
    return names


def renamed(entry: JsonObject, names: Mapping[str, str]) -> JsonObject:
    """A copy in which each `${NAME}` has the name that it was given."""

    def rename(match: re.Match[str]) -> str:
        old = match["variable"]
        return match[0].replace(old, names[old], 1) if old in names else match[0]

    copy: JsonObject = map_text(entry, lambda text: VARIABLE.sub(rename, text))
    return copy


def write_variables(folder: Path, values: Mapping[str, str]) -> None:
    """The caller holds the lock."""
    if not values:
        return
    content = content_of(folder / ".env")
    text = content.decode("utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    pieces, left = [], dict(values)
    for binding in parse_stream(io.StringIO(text, newline="")):
        written = binding.original.string
        if binding.key and binding.key in values and binding.value != values[binding.key]:
            lead = written[: written.index("=") + 1]
            comment = re.search(r"""[ \t]+#[^'"\r\n]*(?=[\r\n]*\Z)""", written)
            written = f"{lead}{_quoted(values[binding.key])}{comment[0] if comment else ''}{newline}"
        left.pop(binding.key or "", None)
        pieces.append(written)
    if left and pieces and not pieces[-1].endswith("\n"):
        pieces.append(newline)
    pieces += [f"{name}={_quoted(value)}{newline}" for name, value in left.items()]
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    replace_file(folder / ".env", "".join(pieces).encode(encoding), private=True)


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@+=,%-]*", value):
        return value
    escaped = value.replace("\\", "\\\\")
    if not re.search(r"['\r\n]", value):
        return f"'{escaped}'"
    return '"' + escaped.replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n") + '"'
