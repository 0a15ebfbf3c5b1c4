"""The verdict `auto`: a call runs unasked where its targets, links and personal data all have a trusted origin."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from toolcrib.core.documents import TracedKind, TracedValue
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import Tool
from toolcrib.core.values import Json, JsonObject, keys, scalars
from toolcrib.engine.policy.links import links
from toolcrib.engine.policy.matching import key, stands_in
from toolcrib.engine.policy.origins import Origins, Source, from_a_model, texts
from toolcrib.engine.state import RunState
from toolcrib.manifest import Manifest
from toolcrib.privacy import find

_UNTRUSTED: dict[TracedKind, str] = {
    "target": "A target has no trusted origin.",
    "link": "It would send a link that the user did not give.",
    "personal": "It would send personal data that the user did not give.",
}
_ADDRESS = re.compile(r"\s*(?:[a-z][a-z\d+.-]{0,30}://|www\.)", re.IGNORECASE)
_LONG_TEXT = 10_000


@dataclass(frozen=True, slots=True)
class Review:
    question: str = ""
    """Why a person has to be asked; empty where nobody has."""
    origins: Sequence[TracedValue] = ()


async def review(tool: Tool, arguments: JsonObject, run: RunState, manifest: Manifest, origins: Origins) -> Review:
    targets = dict.fromkeys(_targets(tool, arguments))
    if tool.effect == "read" and not (targets and run.agent):
        return Review()
    reasons = list(_whatever_the_origins(tool, bool(targets))) if tool.effect == "write" else []
    if not run.agent and not from_a_model(run.request):
        # The arguments of a direct call are the caller's own words.
        return Review(" ".join(reasons))
    sources: dict[tuple[TracedKind, str, str], Source | None] = {}
    for name, value in targets:
        source = _declared(tool, manifest, name, value) or await origins.trusted(value, run)
        sources["target", name, value] = source or (await origins.made(value) if name == tool.files_argument else None)
    checked = {key(value) for _, value in targets}
    for name, given in arguments.items():
        text = "\n".join(one for one in (*texts(given), *keys(given)) if key(one) not in checked)
        for value, kind in (await _carried(text, manifest, origins)).items():
            if key(value) not in checked:
                source = _declared(tool, manifest, name, value) or await origins.supplied(value, run)
                sources[kind, name, value] = source
    untrusted = [(kind, value) for (kind, _, value), source in sources.items() if not source]
    reasons += dict.fromkeys(_UNTRUSTED[kind] for kind, _ in untrusted)
    seen = origins.first_seen((value for _, value in untrusted), run) if untrusted else {}
    traced: list[TracedValue] = []
    for (kind, name, value), trusted in sources.items():
        source = trusted or seen[value]
        traced.append(
            TracedValue(
                argument=name, value=value, kind=kind, trusted=bool(trusted), origin=source.origin, tool=source.tool
            )
        )
    return Review(" ".join(reasons), traced)


def _whatever_the_origins(tool: Tool, has_targets: bool) -> Iterator[str]:
    if tool.deletes:
        yield "It deletes, so it needs approval."
    elif tool.targets is None:
        yield "Its targets are not known, so it needs approval."
    elif tool.targets and not has_targets:
        # As in the rules, an argument that is left out can mean "all".
        yield "It names no target, so it needs approval."


def _targets(tool: Tool, arguments: JsonObject) -> Iterator[tuple[str, str]]:
    """Each with the name of its argument. A read also goes wherever it is given a web address for."""
    if tool.targets is None:
        for name, given in arguments.items():
            yield from ((name, text) for text in scalars(given) if _ADDRESS.match(text))
        return
    values = tool.target_values(arguments) if tool.target_values else arguments
    for name in tool.targets:
        schema = tool.parameters.get("properties", {}).get(name)
        given = schema.get("default") if values.get(name) is None and isinstance(schema, dict) else values.get(name)
        yield from ((name, text) for text in texts(given))
        if inner := list(keys(given)):
            # In {"ana": "editor"} the key is the target, unless the schema has fixed it.
            fixed = set(keys(tool.parameters))
            yield from ((name, text) for text in inner if text not in fixed)


def _declared(tool: Tool, manifest: Manifest, name: str, value: str) -> Source | None:
    """The tool's own description will not do: an MCP server or an OpenAPI document may have written it."""
    entry, schema = manifest.tools.get(tool.name), tool.parameters.get("properties", {}).get(name)
    described = entry and entry.config and stands_in(value, entry.config.description)
    return Source("manifest") if described or value in _choices(schema) else None


def _choices(schema: Json) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from texts([schema.get(keyword) for keyword in ("default", "const", "enum")])
        for inner in (schema.get("items"), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from _choices(inner)


async def _carried(text: str, manifest: Manifest, origins: Origins) -> dict[str, TracedKind]:
    """The links and the personal data in outgoing text."""

    def search(regions: Sequence[str]) -> dict[str, TracedKind]:
        found: dict[str, TracedKind] = dict.fromkeys(links(text), "link")
        return found | {text[start:end]: "personal" for _, start, end in find(text, regions)}

    regions = manifest.privacy.regions
    found = await in_thread(partial(search, regions)) if len(text) > _LONG_TEXT else search(regions)
    return found | dict.fromkeys(await origins.masked_numbers(text), "personal")
