"""A model is a wire protocol, which carries messages, times a calling mode, which gets calls out of them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from toolcrib.core.model import Reply, Request
from toolcrib.core.values import JsonObject

CALL_TAG = "<tool_call>"


class Wire(Protocol):
    async def send(self, request: Request, schema: JsonObject | None = None) -> Reply:
        """One exchange, with the text as the model wrote it. `schema` holds that text to a JSON Schema."""

    async def aclose(self) -> None: ...


@runtime_checkable
class Runtime(Wire, Protocol):
    """Our own runtime, which takes any grammar and shows the odds of each token."""

    async def call_probability(self, request: Request) -> float:
        """The probability that the reply would begin with CALL_TAG."""

    async def write(self, request: Request, calls: JsonObject | None, *, words: bool) -> Reply:
        """CALL_TAG and a list that fits the schema `calls`, or `words`: an answer, held to the request's schema."""


Mode = Callable[[Wire, Request], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class WiredModel:
    name: str
    trusted: bool
    context_tokens: int
    wire: Wire
    mode: Mode

    @property
    def embedded(self) -> bool:
        return isinstance(self.wire, Runtime)

    async def complete(self, request: Request) -> Reply:
        return await self.mode(self.wire, request)

    async def aclose(self) -> None:
        await self.wire.aclose()
