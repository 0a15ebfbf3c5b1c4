"""The manifest as an eval sees it."""

from dataclasses import replace

from toolcrib.manifest import Manifest, ToolEntry

# They do whatever the model's words ask, so `effect: read` on one is a hope that an eval cannot rest on.
_OPEN_ENDED = ("shell", "remote_agent")


def open_ended(entry: ToolEntry) -> bool:
    return entry.config is not None and entry.config.kind in _OPEN_ENDED


def rehearsed(manifest: Manifest) -> Manifest:
    """With every open-ended tool as a write, which a dry run only previews."""
    return replace(manifest, tools={name: _as_write(entry) for name, entry in manifest.tools.items()})


def _as_write(entry: ToolEntry) -> ToolEntry:
    if entry.config is None or not open_ended(entry):
        return entry
    actions = {name: one.model_copy(update={"effect": None}) for name, one in entry.config.per_action.items()}
    return replace(entry, config=entry.config.model_copy(update={"effect": "write", "per_action": actions}))
