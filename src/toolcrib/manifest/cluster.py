"""Reading the `cluster` section. A mistake in it never leads to a quiet return to one machine."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from toolcrib.core.errors import ManifestError, SettingError, suggest
from toolcrib.manifest.entries import Place, ToolEntry
from toolcrib.manifest.environment import read_variables
from toolcrib.manifest.sections import Cluster
from toolcrib.manifest.source import Table, overlay, read_source
from toolcrib.manifest.validation import validate

_URL = re.compile(r"postgres(?:ql)?://(?:[^/@?#\s]*@)?[^@\s]*")
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}")


def cluster_in(source: Table, label: str, variables: Mapping[str, str], profile: str | None) -> Cluster | None:
    """None where both addresses are empty. Raises ManifestError."""
    profiles = source.get("profiles") or Table()
    raw = _section(source, label)
    for name, changes in profiles.items() if isinstance(profiles, Table) else ():
        if isinstance(changes, Table) and (own := _section(changes, label)):
            # A mistake in the production profile should show before production.
            validate(Cluster, own, Place(label, "cluster", own), variables)
            raw = overlay(raw, own) if name == profile else raw
    if not raw:
        return None
    place = Place(label, "cluster", raw)
    cluster, unavailable = validate(Cluster, raw, place, variables)
    if cluster is None or unavailable:
        raise ManifestError(f"{place.at()}: cluster: {unavailable}.")
    if not (cluster.journal or cluster.temporal):
        return None
    try:
        _check(cluster)
    except SettingError as error:
        raise ManifestError(place.explain(error)) from None
    return cluster


def read_cluster(path: Path, profile: str | None) -> Cluster | None:
    """The section by itself, for what has to work while the rest of the manifest is broken."""
    try:
        source = read_source(path, str(path))
        if not isinstance(source, Table):
            return None
        variables = read_variables(path.parent)
    except ManifestError:
        if re.search(rb"""\bcluster["']?\s*:""", path.read_bytes()):
            raise
        return None
    profile = profile or variables.get("TOOLCRIB_PROFILE")
    if profile and isinstance(profiles := source.get("profiles") or Table(), Table) and profile not in profiles:
        raise ManifestError(f'{path}: there is no profile "{profile}"{suggest(profile, profiles)}')
    return cluster_in(source, str(path), variables, profile)


def tools_in_the_journal(cluster: Cluster, tools: Mapping[str, ToolEntry]) -> list[str]:
    problem = SettingError("this is the database of cluster.journal, which no tool may read. Give each its own.", "url")
    journal = _database(cluster.journal)
    return [
        entry.place.explain(problem)
        for entry in tools.values()
        if journal and _database(str(getattr(entry.config, "url", ""))) == journal
    ]


def _database(url: str) -> tuple[object, ...] | None:
    try:
        parts = urlsplit(url)
        host = "localhost" if parts.hostname in (None, "127.0.0.1", "::1") else parts.hostname
        return (host, parts.port or 5432, parts.path) if parts.scheme.startswith("postgres") else None
    except ValueError:
        return None


def _section(holder: Table, label: str) -> Table:
    if not isinstance(section := holder.get("cluster") or Table(), Table):
        raise ManifestError(f'{label}:{holder.lines["cluster"]}: "cluster" takes the keys "journal" and "temporal".')
    return section


def _check(cluster: Cluster) -> None:
    for given, lacking in (("journal", "temporal"), ("temporal", "journal")):
        if not getattr(cluster, lacking):
            raise SettingError(f'"{given}" is set and "{lacking}" is not. Set both, or neither for one machine.', given)
    if not _URL.fullmatch(cluster.journal):
        advice = "Write @ / ? # and spaces in the password as %40 %2F %3F %23 and %20."
        raise SettingError(f'"journal" is not like postgresql://user:password@host/database. {advice}', "journal")
    if not _ADDRESS.fullmatch(cluster.temporal):
        raise SettingError('"temporal" is not host:port, such as localhost:7233.', "temporal")
    if bool(cluster.certificate_file) != bool(cluster.key_file):
        raise SettingError('"certificate_file" and "key_file" go together.')
