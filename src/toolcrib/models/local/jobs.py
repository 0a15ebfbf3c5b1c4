"""What the embedded model's process is asked, and what its runtimes give back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from toolcrib.core.values import JsonObject


@dataclass(frozen=True, slots=True)
class Job:
    messages: list[JsonObject]
    """As chat templates take them."""
    context: int
    max_tokens: int
    """With 0, the prompt is only read, for a request that is yet to come."""
    temperature: float = 0
    tools: list[JsonObject] = field(default_factory=list)
    """Those that the model is shown."""
    calls: dict[str, JsonObject] = field(default_factory=dict)
    """Those that it may call, each with the schema of its arguments."""
    most_calls: int = 1
    words: bool | Sequence[str] | JsonObject = True
    """Whether it may answer, the only answers that it may give, or the schema of its answer."""


@dataclass(frozen=True, slots=True)
class Piece:
    text: str = ""
    read: int = 0
    cached: int = 0
    written: int = 0
    progress: float | None = None
    """How much of a long prompt has been read."""
    ended: bool = False
    """The reply is whole."""


class TooLong(Exception):
    pass


class Runtime(Protocol):
    def generate(self, prompt: str, grammar: str, job: Job) -> Iterator[Piece]:
        """Go on from `prompt`, within a Lark `grammar` if there is one. Dropping the iterator stops it."""

    def is_full(self) -> bool:
        """Whether the process has to be replaced, to get memory back."""
