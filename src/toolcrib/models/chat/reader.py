"""The Chat Completions protocol: reading a reply, whole or streamed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from toolcrib.core.model import Reply
from toolcrib.core.values import Json, JsonObject, dump
from toolcrib.models.calls import cut_off, read_call
from toolcrib.models.reading import Reader
from toolcrib.models.transport import BYTES_A_TOKEN

_UNFINISHED = ("error", "abort", "insufficient_system_resource")


@dataclass(slots=True)
class _Draft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: JsonObject = field(default_factory=dict)

    def is_followed_by(self, call_id: str, name: str) -> bool:
        """Gemini streams each call whole, all under one index and at times with no id."""
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id
        return bool(self.arguments) and not read_call("", name, "".join(self.arguments)).problem


class ChatReader(Reader):
    def __init__(self, on_text: Callable[[str], None] | None, input_estimate: int, cap: Json) -> None:
        super().__init__(on_text, input_estimate, cap)
        self._reasoning: list[str] = []
        self._details: list[Json] = []
        self._drafts: list[_Draft] = []
        self._by_index: dict[object, _Draft] = {}
        self._finish = ""
        self._refused = False
        self._tokens_in = self._tokens_out = 0

    def read(self, document: JsonObject, *, whole: bool) -> None:
        if usage := document.get("usage") or document.get("x_groq", {}).get("usage"):
            self._tokens_in = int(usage.get("prompt_tokens") or 0)
            self._tokens_out = int(usage.get("completion_tokens") or 0)
        if not whole and not document.get("choices"):
            return
        choice = document["choices"][0]
        self._finish = choice.get("finish_reason") or self._finish
        part = choice.get("message" if whole else "delta") or {}
        if isinstance(reasoning := part.get("reasoning_content"), str):
            self._reasoning.append(reasoning)
        self._details += part.get("reasoning_details") or ()
        for position, fragment in enumerate(part.get("tool_calls") or ()):
            self._add_fragment(position if whole else fragment.get("index"), fragment)
        self._refused = self._refused or bool(part.get("refusal"))
        if text := _text(part.get("content") or part.get("refusal") or ""):
            self._say(text)

    def finish(self, *, ended: bool) -> Reply | None:
        broken = self._finish in _UNFINISHED or not (ended or self._finish)
        if broken and not self._drafts:
            return None
        text = "".join(self._text)
        arguments = ["".join(draft.arguments) for draft in self._drafts]
        calls = tuple(read_call(draft.id, draft.name, raw) for draft, raw in zip(self._drafts, arguments, strict=True))
        stop: Literal["done", "length", "refusal"] = "done"
        if self._refused or self._finish == "content_filter":
            stop, calls = "refusal", ()
        # vLLM reports calls that its cap cut short as finished.
        elif broken or self._finish == "length" or (calls and self._reaches_cap(self._tokens_out)):
            stop, calls = "length", cut_off(calls)
        return Reply(
            text,
            calls,
            stop,
            self._tokens_in or self._input_estimate,
            self._tokens_out or sum(map(len, (text, *arguments, *self._reasoning))) // BYTES_A_TOKEN + 1,
            self._state() if calls else None,
        )

    def _add_fragment(self, index: object, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        draft = self._by_index.get(index)
        if draft is None or draft.is_followed_by(call_id, name):
            draft = self._by_index[index] = _Draft()
            self._drafts.append(draft)
        draft.id, draft.name = draft.id or call_id, draft.name or name
        if (arguments := function.get("arguments")) not in (None, ""):
            draft.arguments.append(arguments if isinstance(arguments, str) else dump(arguments))
        if extra := fragment.get("extra_content"):
            draft.extra = {"extra_content": extra}

    def _state(self) -> JsonObject | None:
        turn: JsonObject = {"reasoning_content": "".join(self._reasoning)} if self._reasoning else {}
        if self._details:
            turn["reasoning_details"] = self._details
        extras = [draft.extra for draft in self._drafts]
        return {"turn": turn, "calls": extras} if turn or any(extras) else None


def _text(content: Json) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")
