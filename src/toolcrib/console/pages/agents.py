"""The agents, the diagram of who calls whom, and an agent's form."""

import copy
import re

from starlette.responses import Response

from toolcrib.console import diagram
from toolcrib.console.forms import saving
from toolcrib.console.forms.fields import Field, Problems, apply, missing
from toolcrib.console.forms.tool import entry_in, stamp_of
from toolcrib.console.language import _
from toolcrib.console.rendering import url
from toolcrib.console.request import PageRequest, Routes
from toolcrib.core.errors import ManifestError, UsageError
from toolcrib.core.values import JsonObject
from toolcrib.editing.kinds import check_model_name
from toolcrib.manifest import Manifest

routes = Routes("admin")


def _fields(manifest: Manifest) -> list[Field]:
    models = _("A name from the manifest ({names}), or provider:model.", names=", ".join(manifest.models) or "default")
    return [
        Field("name", _("Name"), "code", example="support", required=True),
        Field("description", _("Purpose"), "text", _("Other agents read this to decide when to ask it.")),
        Field("instructions", _("Instructions"), "prose", _("How it should work, in your own words.")),
        Field("model", _("Model"), "list", models, "default", width="half"),
        Field("limits.steps", _("Most steps in a run"), "number", example="20", width="half"),
    ]


@routes.on("GET", "/agents")
async def listing(request: PageRequest) -> Response:
    manifest = request.manifest
    return await request.page(
        "agents.html", agents=manifest.agents, diagram=diagram.draw(manifest), redact=manifest.secrets.redact
    )


@routes.on("GET", "/agents/edit")
async def edit(request: PageRequest) -> Response:
    return await _editor(request, request.text("name"))


@routes.on("POST", "/agents/save")
async def save(request: PageRequest) -> Response:
    original, manifest = request.text("original"), request.manifest
    before = entry_in(await request.console.document(), "agents", original) if original else {}
    entry, fields = copy.deepcopy(before), _fields(manifest)
    problems = apply(fields, request.typed, entry)
    problems = missing(fields, entry) | problems
    if entry.get("model") != before.get("model") and "model" in entry:
        problems |= _model_problems(entry["model"], manifest)
        entry["model"] = entry["model"][0] if len(entry["model"]) == 1 else entry["model"]
    if entry.get("name") in manifest.tools:
        problems["name"] = _("This name is taken.")
    if problems:
        raise Problems(problems)
    had, chosen = saving.addresses_of(before), [str(address) for address in request.form.getlist("member")]
    if set(chosen) != set(had):
        entry["tools"] = [address for address in dict.fromkeys([*had, *chosen]) if address in chosen]

    def change(document: JsonObject, _names: object) -> None:
        saving.put_entry(document, "agents", original, request.text("replace") or request.text("stamp"), entry)

    try:
        await saving.save(request, change, renames=[(original, str(entry["name"]))])
    except ManifestError as error:
        words = str(error).replace(str(request.service.path), request.service.path.name)
        for one in fields:
            if found := re.search(rf'"{re.escape(one.name)}" in agent ".*?": (.)(.*)', words):
                raise Problems({one.name: found[1].upper() + found[2]}) from None
        raise Problems({next((one.name for one in fields if f'"{one.name}" in agent' in words), ""): words}) from None
    name = str(entry["name"])
    return request.in_place(await _editor(request, name, saved=True), url("/agents/edit", name=name))


@routes.on("POST", "/agents/delete")
async def delete(request: PageRequest) -> Response:
    name, stamp = request.text("original"), request.text("stamp")
    await saving.save(request, lambda document, _names: saving.remove_entry(document, "agents", name, stamp))
    return request.go("/agents")


def _model_problems(names: list[str], manifest: Manifest) -> dict[str, str]:
    try:
        for name in set(names) - {"default", *manifest.models}:
            check_model_name(name)
    except UsageError as error:
        return {"model": str(error)}
    return {}


async def _editor(request: PageRequest, name: str, saved: bool = False) -> Response:
    manifest = request.manifest
    entry = entry_in(await request.console.document(), "agents", name) if name else {}
    chosen = saving.addresses_of(entry)
    tools = dict.fromkeys([*(address for address in chosen if address not in manifest.agents), *manifest.tools])
    team = [other for other in manifest.agents if other in chosen or not _reaches(manifest, other, name)]
    members: JsonObject = {"tools": list(tools), "team": team, "chosen": set(chosen)}
    return await request.page(
        "agent.html",
        original=name,
        entry=entry,
        stamp=stamp_of(entry),
        fields=_fields(manifest),
        saved=saved,
        **members,
    )


def _reaches(manifest: Manifest, start: str, goal: str) -> bool:
    """Such an agent cannot join the team of `goal`, since that would close a circle."""
    seen, left = set(), [start]
    while left:
        if (name := left.pop()) not in seen and name in manifest.agents:
            seen.add(name)
            left += manifest.agents[name].config.tools
    return goal in seen
