"""Tool kinds. Built-in and third-party ones register alike, by entry point, and are imported on first use."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from toolcrib.core.errors import SettingError, Unavailable, suggest
from toolcrib.core.tools import Kind


@cache
def _registered() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="toolcrib.kinds")}


def kind_names() -> list[str]:
    return sorted(_registered())


def plugin_names() -> list[str]:
    """The kinds of other packages."""
    return [name for name in kind_names() if not _registered()[name].module.startswith("toolcrib.")]


def load_kind(name: str) -> Kind[Any]:
    if name not in _registered():
        raise SettingError(f'unknown kind "{name}"{suggest(name, _registered())}', "kind")
    try:
        kind: Kind[Any] = _registered()[name].load()
    except ImportError as error:
        raise Unavailable(f'the kind "{name}" cannot be imported: {error}') from error
    return kind
