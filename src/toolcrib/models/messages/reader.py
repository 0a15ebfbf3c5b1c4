"""Anthropic's Messages protocol: reading a reply, whole or streamed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from toolcrib.core.messages import Call
from toolcrib.core.model import Reply
from toolcrib.core.values import JsonObject, dump
from toolcrib.models.calls import read_call
from toolcrib.models.layout import BREAK, Part, Stop, reply_from
from toolcrib.models.reading import Reader
from toolcrib.models.transport import BYTES_A_TOKEN

_STOPS: dict[str, Stop] = {"end_turn": "done", "tool_use": "done", "stop_sequence": "done", "refusal": "refusal"}
# `input_tokens` alone leaves out all that went to or came from the cache.
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_STREAMED = ("text", "thinking", "signature", "partial_json")


@dataclass(slots=True)
class Turn:
    """What the model has said so far. A turn that the server pauses takes several exchanges."""

    parts: list[Part] = field(default_factory=list)
    stop_reason: str = ""
    explanation: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    shown: bool = False


class _Block:
    def __init__(self, start: JsonObject) -> None:
        self.kind = start["type"]
        self.start = start
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)

    def part(self) -> Part:
        added = {key: "".join(pieces) for key, pieces in self.pieces.items()}
        arguments = added.pop("partial_json", "")
        block = self.start | {key: f"{self.start.get(key) or ''}{text}" for key, text in added.items()}
        if self.kind == "text":
            return Part(str(block.get("text") or ""))
        if self.kind == "tool_use":
            call_id, name = str(block.get("id") or ""), str(block.get("name") or "")
            return Part(read_call(call_id, name, arguments or dump(block.get("input"))))
        return Part(None, block | {"input": read_call("", "", arguments).arguments} if arguments else block)


class MessagesReader(Reader):
    def __init__(self, on_text: Callable[[str], None] | None, input_estimate: int, turn: Turn) -> None:
        super().__init__(on_text, input_estimate)
        self._turn = turn
        self._blocks: dict[int, _Block] = {}
        self._speaking: _Block | None = None
        self._usage: dict[str, int] = {}
        self._stop_reason = self._explanation = ""

    def read(self, document: JsonObject, *, whole: bool) -> None:
        kind = None if whole else document["type"]
        if whole:
            for index, block in enumerate(document["content"]):
                self._begin(index, block)
            self._note(document, document)
        elif kind == "message_start":
            self._note({}, document["message"])
        elif kind == "message_delta":
            self._note(document["delta"], document)
        elif kind == "content_block_start":
            self._begin(document["index"], document["content_block"])
        elif kind == "content_block_delta":
            block, delta = self._blocks[document["index"]], document["delta"]
            for key in _STREAMED:
                if delta.get(key):
                    block.pieces[key].append(str(delta[key]))
            self._show(block, delta)

    def finish(self, *, ended: bool) -> Reply | None:
        parts = [block.part() for block in self._blocks.values()]
        calling = any(isinstance(part.content, Call) for part in parts)
        if self._stop_reason in ("", "schema_enforcement_failed") and not calling:
            return None
        stop = _STOPS.get(self._stop_reason, "length")
        if stop != "done":
            # Thinking that was cut off before its signature would get every later request refused.
            parts = [part for part in parts if part.fields.get("type") != "thinking" or part.fields.get("signature")]
        turn = self._turn
        turn.parts += parts
        turn.stop_reason, turn.explanation, turn.shown = self._stop_reason, self._explanation, turn.shown or self.shown
        turn.input_tokens += sum(self._usage.get(key, 0) for key in _INPUT) or self._input_estimate
        turn.output_tokens += self._usage.get("output_tokens") or len(repr(parts)) // BYTES_A_TOKEN
        return reply_from(turn.parts, stop, turn.input_tokens, turn.output_tokens)

    def _begin(self, index: int, start: JsonObject) -> None:
        block = self._blocks[index] = _Block(start)
        self._show(block, start)

    def _note(self, outcome: JsonObject, counted: JsonObject) -> None:
        self._stop_reason = str(outcome.get("stop_reason") or self._stop_reason)
        self._explanation = str((outcome.get("stop_details") or {}).get("explanation") or self._explanation)
        # The counts of a stream are running totals.
        self._usage |= {key: count for key, count in (counted.get("usage") or {}).items() if isinstance(count, int)}

    def _show(self, block: _Block, fields: JsonObject) -> None:
        if self._on_text and block.kind == "text" and fields.get("text"):
            follows = block is not self._speaking and (self.shown or self._turn.shown)
            self._speaking = block
            self._say((BREAK if follows else "") + fields["text"])
