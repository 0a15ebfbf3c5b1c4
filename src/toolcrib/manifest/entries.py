"""A manifest once it is read: each entry with its settings, or the reason that it cannot be used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolcrib.core.errors import SettingError
from toolcrib.core.model_settings import ModelConfig
from toolcrib.core.secrets import Secrets
from toolcrib.core.settings import ToolConfig
from toolcrib.core.tools import Kind
from toolcrib.manifest.sections import AgentConfig, Cluster, History, Privacy, WhatsAppWebhook
from toolcrib.manifest.source import line_of


@dataclass(frozen=True, slots=True)
class Place:
    """Where an entry is written."""

    file: str
    what: str
    source: Any = field(default=None, repr=False)
    line: int = 0
    """For a source that is a single value and so has no line of its own."""

    def at(self, *path: str | int) -> str:
        line = line_of(self.source, path) if isinstance(self.source, dict | list) else self.line
        return f"{self.file}:{line}" if line else self.file

    def explain(self, error: SettingError) -> str:
        return f"{self.at(*error.path)}: {self.what}: {error}"


@dataclass(frozen=True, slots=True)
class ToolEntry:
    name: str
    place: Place
    enabled: bool = True
    kind: Kind[Any] | None = None
    config: ToolConfig | None = None
    unavailable: str = ""


@dataclass(frozen=True, slots=True, eq=False)
class ModelEntry:
    name: str
    place: Place
    config: ModelConfig | None = None
    unavailable: str = ""


@dataclass(frozen=True, slots=True)
class AgentEntry:
    config: AgentConfig
    place: Place
    unavailable: str = ""


@dataclass(frozen=True, slots=True)
class WebhookEntry:
    place: Place
    config: WhatsAppWebhook | None = None
    unavailable: str = ""


@dataclass(frozen=True, slots=True)
class Manifest:
    path: Path
    variables: Mapping[str, str] = field(repr=False)
    secrets: Secrets
    models: Mapping[str, tuple[ModelEntry, ...]]
    tools: Mapping[str, ToolEntry]
    agents: Mapping[str, AgentEntry]
    timezone: str | None
    privacy: Privacy
    history: History
    whatsapp: WebhookEntry | None = None
    profile: str | None = None
    """The one that is laid over the entries."""
    cluster: Cluster | None = None
    """None on one machine."""
    declared_secrets: Mapping[str, bool] = field(default_factory=dict)
    """Its `secrets` section."""

    @property
    def source(self) -> dict[str, str]:
        """What decides which systems its tools reach."""
        return {"file": self.path.name, "profile": self.profile or ""}
