"""What the readers of every protocol share: a reply is built up piece by piece, and its text passed on."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from toolcrib.core.model import Reply
from toolcrib.core.values import Json, JsonObject


class Reader(ABC):
    def __init__(self, on_text: Callable[[str], None] | None, input_estimate: int, cap: Json = None) -> None:
        self.shown = False
        """Whether text has been passed on, which a second attempt would repeat."""
        self._on_text = on_text
        self._input_estimate = input_estimate
        self._cap = cap
        self._text: list[str] = []

    @abstractmethod
    def read(self, document: JsonObject, *, whole: bool) -> None:
        """Take one event of a stream, or the whole reply."""

    @abstractmethod
    def finish(self, *, ended: bool) -> Reply | None:
        """`ended` says that the server marked the end. None where too little arrived to be of use."""

    def _say(self, text: str) -> None:
        self._text.append(text)
        if self._on_text:
            self.shown = True
            self._on_text(text)

    def _reaches_cap(self, tokens: int) -> bool:
        return isinstance(self._cap, int) and 0 < self._cap <= tokens
