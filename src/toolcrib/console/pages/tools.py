"""The list of tools, with search and an on/off switch."""

import asyncio
from dataclasses import dataclass

from starlette.responses import Response

from toolcrib.console.forms.saving import save
from toolcrib.console.forms.tool import entry_in, require_no_code
from toolcrib.console.language import _
from toolcrib.console.request import PageRequest, Routes
from toolcrib.core.documents import ToolInfo
from toolcrib.core.errors import ManifestError, Unavailable, UsageError
from toolcrib.core.values import JsonObject
from toolcrib.editing.kinds import runs_code
from toolcrib.manifest import ToolEntry
from toolcrib.manifest.load import kind_of
from toolcrib.manifest.references import split_address

routes = Routes("admin")
_PAGE = 50
_TIMEOUT_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    kind: str
    label: str
    description: str
    enabled: bool
    locked: bool
    actions: list[ToolInfo]
    reason: str
    """Why it is unavailable."""
    agents: list[str]


@routes.on("GET", "/tools")
async def listing(request: PageRequest) -> Response:
    search, start = request.text("q"), int(text) if (text := request.text("start")[:9]).isdecimal() else 0
    entries, words = request.manifest.tools.values(), search.casefold().split()
    found = [entry for entry in entries if all(map(_words_of(entry).__contains__, words))]
    found.sort(key=lambda entry: not all(word in entry.name.casefold() for word in words))
    rows = await _rows(request, found[start : start + _PAGE])
    counts = {"total": len(entries), "found": len(found), "start": start, "size": _PAGE}
    return await request.page("tools.html", rows=rows, search=search, **counts)


@routes.on("POST", "/tools/switch")
async def switch(request: PageRequest) -> Response:
    name, wanted = request.text("name"), request.text("on") == "true"

    def change(document: JsonObject, _names: object) -> None:
        require_no_code(entry := entry_in(document, "tools", name), request.manifest)
        if wanted:
            entry.pop("enabled", None)
        else:
            entry["enabled"] = False

    await save(request, change)
    (row,) = await _rows(request, [request.manifest.tools[name]])
    if row.enabled != wanted:
        raise UsageError(_("It is saved, but the profile {name} overrides it.", name=request.manifest.profile))
    return request.fragment("parts/tool_row.html", row=row)


def _words_of(entry: ToolEntry) -> str:
    source = entry.place.source
    parts = [source.get(key, "") for key in ("description", "triggers", "preset", "action")]
    return " ".join(map(str, [entry.name, kind_of(source), *parts, *(source.get("actions") or ())])).casefold()


async def _rows(request: PageRequest, entries: list[ToolEntry]) -> list[Row]:
    manifest = request.manifest
    users: dict[str, dict[str, None]] = {}
    for name, agent in manifest.agents.items():
        for parts in filter(None, (split_address(address, manifest.tools) for address in agent.config.tools)):
            users.setdefault(parts[0], {})[name] = None

    async def row(entry: ToolEntry) -> Row:
        actions, reason, source = [], "", entry.place.source
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                actions = await request.service.actions(request.caller, entry.name) if entry.enabled else []
        except (Unavailable, ManifestError) as error:
            reason = str(error).removeprefix(f'The tool "{entry.name}" is unavailable: ')
        except TimeoutError:
            reason = _("Its server has not answered yet.")
        names = ", ".join(action.name.removeprefix(f"{entry.name}.") for action in actions[:30])
        about = str(source.get("description") or (actions[0].description if len(actions) == 1 else names))
        kind, locked = kind_of(source), runs_code(source, manifest.path.parent)
        shown = str(source.get("preset", kind)), manifest.secrets.redact(about)[:300]
        return Row(entry.name, kind, *shown, entry.enabled, locked, actions, reason, list(users.get(entry.name, ())))

    return await asyncio.gather(*map(row, entries))
