"""Carrying a new name to whatever refers to the old one: the rest of the manifest, and the file of cases."""

import copy
import os
from collections.abc import Container, Iterator
from pathlib import Path

from toolcrib.core.errors import ManifestError, UsageError
from toolcrib.core.values import Json, JsonObject, dump, parse
from toolcrib.editing.disk import content_of, editing, replace_file
from toolcrib.editing.manifest import rewritten
from toolcrib.manifest.references import split_address
from toolcrib.manifest.source import read_source


def agents_in(document: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """Each agent, and what each profile lays over one."""
    yield from ((str(agent.get("name")), agent) for agent in document.get("agents") or ())
    for profile in (document.get("profiles") or {}).values():
        yield from (profile.get("agents") or {}).items()


def names_in(document: JsonObject) -> set[str]:
    return {str(entry.get("name")) for section in ("tools", "agents") for entry in document.get(section) or ()}


def moved(address: Json, old: str, new: str, names: Container[str]) -> Json:
    """`old` is an entry, or the address of one action. `names` are the entries before the change."""
    entry = split_address(str(address), names)
    return new + str(address).removeprefix(old) if old in (str(address), entry and entry[0]) else address


def rename_in_manifest(document: JsonObject, section: str, old: str, new: str) -> None:
    names = names_in(document)
    for _name, agent in agents_in(document):
        if isinstance(tools := agent.get("tools"), list):
            agent["tools"] = [moved(address, old, new, names) for address in tools]
        elif tools:
            agent["tools"] = moved(tools, old, new, names)
    for profile in (document.get("profiles") or {}).values():
        if old in profile.get(section, {}):
            profile[section][new] = profile[section].pop(old)
    hook, key = (document.get("webhooks") or {}).get("whatsapp") or {}, "agent" if section == "agents" else "reply_with"
    if hook.get(key) == old:
        hook[key] = new
    if declared := document.get("secrets"):
        # A name with no dot is a variable's or a field's.
        document["secrets"] = {moved(k, old, new, names) if k != old else k: v for k, v in declared.items()}


def rename_in_cases(path: Path, old: str, new: str, names: Container[str]) -> None:
    from toolcrib.evals.cases import read_cases

    def call(expected: Json) -> Json:
        if isinstance(expected, list):
            return [call(one) for one in expected]
        return (
            expected | {"tool": call(expected["tool"])}
            if isinstance(expected, dict)
            else moved(expected, old, new, names)
        )

    with editing(path.parent):
        content = content_of(path)
        try:
            read_cases(path)
        except ManifestError:
            # There is no such file, or `toolcrib eval` will say what is wrong with it.
            return
        before = parse(dump(read_source(path, str(path)) or {}))
        after = copy.deepcopy(before)
        for case in after.get("cases") or ():
            case |= {key: call(case[key]) for key in ("agent", "calls", "never") if case.get(key)}
        if after == before:
            return
        if not os.access(path, os.W_OK):
            raise UsageError(f'{path} is read-only, so it still names "{old}".')
        replace_file(path, rewritten(path, content, before, after, read_cases))
