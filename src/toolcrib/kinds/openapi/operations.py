"""What Toolcrib keeps of an OpenAPI document: the same for every version of the standard, and small."""

from dataclasses import dataclass, field
from typing import Literal

from toolcrib.core.values import JsonObject

Place = Literal["path", "query", "header", "cookie", "field", "body"]
BodyKind = Literal["", "json", "form", "multipart", "text", "file"]


@dataclass(frozen=True)
class Input:
    """Where one argument goes. A `field` is a property of the body, and `body` the whole of it."""

    argument: str
    place: Place
    name: str
    required: bool = False
    style: str = "form"
    """One of OpenAPI's styles, `tabDelimited`, `json` for JSON text, or `file` for the names of workspace files."""
    explode: bool = True


@dataclass(frozen=True)
class Operation:
    name: str
    written_id: str
    method: str
    path: str
    tags: list[str]
    unsupported: str = ""
    """Why it cannot be a tool."""
    description: str = ""
    server: str = ""
    """Its own, where that differs from the document's."""
    inputs: list[Input] = field(default_factory=list)
    schemas: JsonObject = field(default_factory=dict)
    """By argument."""
    body: BodyKind = ""
    body_required: bool = False
    media_type: str = ""
    accept: str = ""
    security: list[list[str]] | None = None
    """Alternatives, each the schemes that are sent together. None where the document does not say."""


@dataclass(frozen=True)
class Scheme:
    type: str
    """`bearer`, `basic`, `api_key` or `oauth2`; anything else is a kind that Toolcrib cannot send."""
    name: str = ""
    place: str = ""
    token_url: str = ""
    for_clients: bool = False
    """Whether OAuth2 tokens are given for a client's id and secret alone."""


@dataclass(frozen=True)
class Api:
    title: str
    server: str
    """With its `{variables}` still in place. It may be relative or empty."""
    variables: dict[str, str]
    schemes: dict[str, Scheme]
    operations: list[Operation]
