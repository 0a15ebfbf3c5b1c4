"""OpenAI's Responses protocol: reading a reply, whole or streamed."""

from collections.abc import Callable

from toolcrib.core.messages import Call
from toolcrib.core.model import Reply
from toolcrib.core.values import Json, JsonObject, dump
from toolcrib.models.calls import read_call
from toolcrib.models.layout import BREAK, Part, Stop, reply_from
from toolcrib.models.reading import Reader
from toolcrib.models.transport import BYTES_A_TOKEN


class ResponsesReader(Reader):
    def __init__(self, on_text: Callable[[str], None] | None, input_estimate: int, cap: Json) -> None:
        super().__init__(on_text, input_estimate, cap)
        self._new_message = False
        self._begun: list[Part] = []
        self._items: list[JsonObject] = []
        self._reply: Reply | None = None

    def read(self, document: JsonObject, *, whole: bool) -> None:
        kind = None if whole else document["type"]
        if whole:
            self._conclude(document, document["output"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = {"status": kind.removeprefix("response."), **document["response"]}
            self._conclude(response, response.get("output") or self._items)
        elif kind == "response.output_item.done":
            self._items.append(document["item"])
        elif kind == "response.output_item.added":
            item, self._new_message = document["item"], True
            if item["type"] == "function_call":
                self._begun.append(Part(Call(str(item.get("call_id") or ""), str(item.get("name") or ""), {})))
        elif kind in ("response.output_text.delta", "response.refusal.delta") and document["delta"]:
            text = (BREAK if self._new_message and self._text else "") + document["delta"]
            self._new_message = False
            self._say(text)

    def finish(self, *, ended: bool) -> Reply | None:
        if self._reply or not self._begun:
            return self._reply
        text = "".join(self._text)
        return reply_from([Part(text), *self._begun], "length", self._input_estimate, len(text) // BYTES_A_TOKEN + 1)

    def _conclude(self, response: JsonObject, items: list[JsonObject]) -> None:
        status = response.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            return
        usage = response.get("usage") or {}
        tokens_out = int(usage.get("output_tokens") or 0)
        stop: Stop = "done"
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter" or any(map(_refuses, items)):
            stop = "refusal"
        # llama.cpp reports a reply that its cap cut short as completed.
        elif "incomplete" in (status, *(item.get("status") for item in items)) or self._reaches_cap(tokens_out):
            stop = "length"
        # An item's id ties it to the reasoning before it, and is refused without that.
        kept = ("id", "phase") if any(map(_replayable, items)) else ("phase",)
        parts = [
            _part(item, kept) for item in items if item["type"] in ("message", "function_call") or _replayable(item)
        ]
        tokens_in = int(usage.get("input_tokens") or self._input_estimate)
        self._reply = reply_from(parts, stop, tokens_in, tokens_out or len(dump(items)) // BYTES_A_TOKEN)


def _refuses(item: JsonObject) -> bool:
    return item["type"] == "message" and any(piece["type"] == "refusal" for piece in item["content"])


def _replayable(item: JsonObject) -> bool:
    """Reasoning that is only an id points to something that the provider has not stored."""
    return item["type"] == "reasoning" and bool(item.get("encrypted_content") or item.get("content"))


def _part(item: JsonObject, kept: tuple[str, ...]) -> Part:
    fields = {key: item[key] for key in kept if item.get(key)}
    if item["type"] == "message":
        return Part("".join(piece.get("text") or piece.get("refusal") or "" for piece in item["content"]), fields)
    if item["type"] == "function_call":
        arguments = item["arguments"] if isinstance(item["arguments"], str) else dump(item["arguments"])
        return Part(read_call(str(item.get("call_id") or ""), str(item.get("name") or ""), arguments), fields)
    return Part(None, item)
