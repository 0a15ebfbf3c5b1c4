"""A request that is ready to send, the reply to it, and the ways in which an attempt fails."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from toolcrib.core.errors import ToolError
from toolcrib.core.values import Json

READS = ("GET", "HEAD", "OPTIONS")
FORM = "application/x-www-form-urlencoded"
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class Body:
    content: bytes
    media_type: str
    shown: Json
    """As a person is shown it; for a JSON body, the value itself."""


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: str
    """Encoded already, and sent as it is."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Body | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    status: int
    headers: Mapping[str, str]
    content: bytes
    media_type: str
    """Empty where the server names none."""
    charset: str | None
    filename: str | None
    links: str
    """Every Link header, joined."""


class Failure(Exception):
    """One attempt failed. `maybe_done`: it may have been carried out. `transient`: another attempt may do better."""

    def __init__(
        self, text: str, *, maybe_done: bool = False, transient: bool = False, reply: Reply | None = None
    ) -> None:
        super().__init__(text)
        self.maybe_done = maybe_done
        self.transient = transient
        self.reply = reply


class HttpError(ToolError):
    """The request changed nothing. `status` is None where no reply came."""

    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


def with_headers(headers: Mapping[str, Json], over: Mapping[str, Json]) -> dict[str, Json]:
    replaced = {name.lower() for name in over}
    return {**{name: value for name, value in headers.items() if name.lower() not in replaced}, **over}


def header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name.lower()), "")
