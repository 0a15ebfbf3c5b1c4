"""Secrets among a run's client details. Tools get them from memory; the journal and models get markers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from toolcrib.core.classifier import is_secret, may_be_secret
from toolcrib.core.errors import ToolError, UsageError
from toolcrib.core.events import Event
from toolcrib.core.request import Principal
from toolcrib.core.secrets import Secrets
from toolcrib.core.values import Json, JsonObject, dump
from toolcrib.manifest import Manifest

MAX_SECRETS = 20
MAX_SECRET_CHARS = 20_000
MAX_RUNS = 10_000
_LOST = (
    'The client detail "{name}" holds a secret, so it was not stored, and only the process that took the request '
    "had it. This run has gone on in another process, or after a restart. Make the request again. To have the "
    'detail stored, as a cluster needs, the operator can put "client.{name}: false" under "secrets" in the manifest.'
)


@dataclass(frozen=True, slots=True, repr=False)
class Withheld:
    principal: Principal
    """As it was given."""
    secrets: Secrets
    """Those of its details that only their name gives away."""


class ClientSecrets:
    """What has been withheld from the journal, until its run ends."""

    def __init__(self) -> None:
        # Also by the time of its start, since a request that is refused may have asked for another run's id.
        self._runs: dict[str, dict[float, Withheld]] = {}

    def keep(self, run_id: str, created: float, withheld: Withheld) -> None:
        self._runs.setdefault(run_id, {})[created] = withheld
        # A run that another process ends is never heard of here.
        if len(self._runs) > MAX_RUNS:
            del self._runs[next(iter(self._runs))]

    def get(self, run_id: str, created: float) -> Withheld | None:
        return self._runs.get(run_id, {}).get(created)

    def forget_finished(self, event: Event) -> None:
        if event.type == "run.finished":
            self._runs.pop(event.run_id, None)


def withhold(principal: Principal, manifest: Manifest) -> tuple[Principal, Withheld | None]:
    """The principal as it may be stored, and what that lacks."""
    if not (principal.verified or principal.claimed):
        return principal, None
    declared = {name.casefold(): is_hidden for name, is_hidden in manifest.declared_secrets.items()}

    def ruling(name: str) -> bool | None:
        return declared.get(f"client.{name}".casefold())

    details = [*principal.verified.items(), *principal.claimed.items()]
    own = _secrets_of([item for item in details if ruling(item[0]) is not False], {n for n, _ in details if ruling(n)})
    secrets = manifest.secrets.joined(own)

    def stored(given: Mapping[str, Json]) -> JsonObject:
        public = {name: value for name, value in given.items() if ruling(name) is False}
        rest: JsonObject = secrets.redact_value({name: value for name, value in given.items() if name not in public})
        return {**rest, **manifest.secrets.redact_added(public)}

    storable = replace(principal, verified=stored(principal.verified), claimed=stored(principal.claimed))
    return storable, None if storable == principal else Withheld(principal, own)


def secret_details(details: JsonObject) -> list[str]:
    """The names of those that hold a secret, where there is no manifest to ask."""
    secrets = _secrets_of(list(details.items()), set())
    return [name for name, value in details.items() if secrets.redact_value(value) != value]


def _secrets_of(details: list[tuple[str, Json]], declared: set[str]) -> Secrets:
    found = [one for name, value in details for one in _named_secrets(name, value, name in declared)]
    if len(found) > MAX_SECRETS or sum(len(str(value)) for _, value in found) > MAX_SECRET_CHARS:
        raise UsageError(f"Client details can hold {MAX_SECRETS} secrets, of {MAX_SECRET_CHARS:,} characters in all.")
    secrets = Secrets()
    for name, value in found:
        label = f"client.{name}" if name.isidentifier() and len(name) <= 40 else "client"
        if isinstance(value, int):
            secrets.add_number(value, label)
        else:
            secrets.add(value, label)
            # A service echoes "Bearer abc" without its scheme.
            secrets.add(value.partition(" ")[2] if name.lower().endswith("authorization") else "", label)
    return secrets


def _named_secrets(name: str, value: Json, declared: bool) -> Iterator[tuple[str, str | int]]:
    if isinstance(value, dict):
        for key, item in value.items():
            # As in {"token": {"value": "abc"}}.
            yield from _named_secrets(name if key == "value" else key, item, declared)
    elif isinstance(value, list):
        for item in value:
            yield from _named_secrets(name, item, declared)
    # A random look is not enough here: most details are ids.
    elif type(value) in (str, int) and (declared or (may_be_secret(name) and is_secret(str(value), "data", name))):
        yield name, value


def for_tools(stored: Principal, withheld: Withheld | None) -> tuple[Principal, Mapping[str, Json]]:
    """The principal and its details. Reading a secret that this process does not have raises ToolError."""
    principal = stored
    if withheld:
        # Since the request came, `identify` may have added verified details and dropped the claimed ones.
        given = withheld.principal
        claimed = given.claimed if stored.claimed else {}
        principal = replace(stored, verified={**stored.verified, **given.verified}, claimed=claimed)
    if withheld or not _is_lost(principal.details):
        return principal, principal.details
    guarded = replace(stored, verified=_Guarded(stored.verified), claimed=_Guarded(stored.claimed))
    return guarded, _Guarded(stored.details)


def _is_lost(value: Json) -> bool:
    return bool(value) and any(marker in dump(value) for marker in ("[secret:", "[secret]"))


@dataclass(frozen=True, slots=True, eq=False)
class _Guarded(Mapping[str, Json]):
    stored: Mapping[str, Json]

    def __getitem__(self, name: str) -> Json:
        if _is_lost(value := self.stored[name]):
            raise ToolError(_LOST.format(name=name))
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)
