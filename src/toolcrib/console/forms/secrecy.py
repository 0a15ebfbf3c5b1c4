"""The form's control that says which values of an entry are secrets. Only a box that was clicked is written down."""

from collections.abc import Mapping
from dataclasses import dataclass

from toolcrib.core.secrets import MIN_LENGTH
from toolcrib.core.values import JsonObject
from toolcrib.manifest.secret_rules import Declared, settings_in, values_in


@dataclass(frozen=True, slots=True)
class Box:
    label: str
    """`${VARIABLE}`, or the name of a header or field."""
    key: str
    """In the manifest's `secrets`."""
    ticked: bool


def boxes_for(entry: JsonObject, variables: Mapping[str, str], declared: Declared) -> list[Box]:
    """One for each variable, and for each header or field whose value is written out."""
    boxes: dict[str, Box] = {}
    for setting in settings_in(entry):
        for one in values_in(setting, variables, declared):
            if one.variable or one.secret or (one.place != "setting" and len(one.text) >= MIN_LENGTH):
                label = f"${{{one.variable}}}" if one.variable else one.name
                ticked = one.secret or (label in boxes and boxes[label].ticked)
                boxes[label] = Box(label, one.variable or f"{setting.entry}.{one.name}", ticked)
    return list(boxes.values())


def clicked(boxes: list[Box], typed: Mapping[str, str]) -> dict[str, bool]:
    """The page says how it showed each box, since the guess may have changed with what was typed after that."""
    states = ((box, typed.get(f"shown:{box.label}"), f"hide:{box.label}" in typed) for box in boxes)
    return {box.key: ticked for box, shown, ticked in states if shown is not None and ticked != bool(shown)}


def declare(document: JsonObject, choices: Declared) -> None:
    if choices:
        changed = {key.casefold() for key in choices}
        kept = (document.get("secrets") or {}).items()
        document["secrets"] = {k: v for k, v in kept if k in choices or k.casefold() not in changed} | dict(choices)
