"""What an editor has to know of an entry as it is written: its kind, whether that runs code, and its arguments."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolcrib.core.errors import SettingError, Unavailable
from toolcrib.core.settings import ConsoleAccess, ToolConfig
from toolcrib.core.tools import Kind
from toolcrib.core.values import JsonObject
from toolcrib.kinds import load_kind, plugin_names
from toolcrib.kinds.http.template import Parser
from toolcrib.kinds.preset import find_preset, list_presets
from toolcrib.manifest import model_from_text
from toolcrib.manifest.entries import Place
from toolcrib.manifest.load import kind_of
from toolcrib.models import check_model

_TEMPLATES = "base_url url query headers body form multipart text file message save_as".split()


def kind_for(entry: JsonObject) -> Kind[Any]:
    return load_kind(kind_of(entry))


def access_to(entry: JsonObject, root: Path) -> ConsoleAccess:
    """Any kind may run code, so an entry is only for viewing unless its config class says otherwise."""
    try:
        kind = kind_for(entry)
        if kind_of(entry) == "preset":
            inner = {"kind": "http", **find_preset(str(entry.get("preset")), root).tool}
            if kind_of(inner) == "preset" or access_to(inner, root) == "view":
                return "view"
    except (SettingError, Unavailable):
        return "view"
    # What a class says does not hold for its subclasses, nor for another package's kind that borrows it.
    is_borrowed = is_built_in(kind.config) and not is_built_in(kind.build)
    access: ConsoleAccess = vars(kind.config).get("console_access", "view")
    is_safe = access in ("edit", "create") and not is_borrowed and kind.config.code_fields.isdisjoint(entry)
    return access if is_safe else "view"


def runs_code(entry: JsonObject, root: Path) -> bool:
    return access_to(entry, root) == "view"


def is_built_in(thing: object) -> bool:
    return getattr(thing, "__module__", "").startswith("toolcrib.")


def services(root: Path) -> list[tuple[str, str, JsonObject]]:
    """The title, description and bare entry of each built-in preset, and of other packages' kinds that can be added."""
    found = [(one.title, one.description, {"name": name, "preset": name}) for name, one in list_presets().items()]
    for name in plugin_names():
        try:
            if access_to(entry := {"name": name, "kind": name}, root) == "create":
                config: type[ToolConfig] = kind_for(entry).config
                summary = (config.__doc__ or "").strip().partition("\n\n")[0]
                found.append((config.model_config.get("title") or name, summary, entry))
        except Exception:
            # No manifest names it yet, so a package that breaks on import must not keep other tools from being added.
            logging.getLogger(__name__).exception('The kind "%s" cannot be loaded.', name)
    return found


def placeholders_in(entry: JsonObject) -> list[str]:
    """The names of the arguments that a single `http` request uses."""
    parser = Parser({})
    for key in _TEMPLATES:
        # Building the tool reports it, with the key.
        with suppress(SettingError):
            parser.value(entry.get(key), (key,))
    return list(parser.arguments)


def check_model_name(name: str) -> None:
    """Raises SettingError unless it is `provider:model`, of a provider that there is."""
    if config := model_from_text(name, Place("", name)).config:
        check_model(config)
