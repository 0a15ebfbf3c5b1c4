"""The order of a reply's reasoning, text and calls, kept as its state so that the turn can be put together again.

The state holds no text and no arguments. They come from the message, where identifiers have been masked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from toolcrib.core.messages import Call, Message
from toolcrib.core.model import Reply, Stop
from toolcrib.core.usage import Usage
from toolcrib.core.values import JsonObject
from toolcrib.models.calls import cut_off

BREAK = "\n\n"


@dataclass(frozen=True, slots=True)
class Part:
    """Text, a call, or with None an opaque item, which is all in `fields`."""

    content: str | Call | None
    fields: JsonObject = field(default_factory=dict)


def reply_from(parts: Sequence[Part], stop: Stop, usage: Usage) -> Reply:
    parts = [part for part in parts if part.content != ""]
    text = BREAK.join(part.content for part in parts if isinstance(part.content, str))
    calls = tuple(part.content for part in parts if isinstance(part.content, Call))
    if stop != "done":
        calls = cut_off(calls) if stop == "length" else ()
    state = None
    if stop != "refusal" and any(part.fields for part in parts):
        # The modes strip the text, and a signature can cover the white space too.
        margins = [text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]]
        state = {"parts": [_slot(part) for part in parts], "margins": margins}
    return Reply(text, calls, stop, state=state, **usage.counts())


def parts_of(message: Message) -> list[Part]:
    """An assistant message in the order in which it was written, with no blank text and no reasoning left dangling."""
    state = message.state or {}
    slots = state.get("parts", ())
    # Calls go by position, because the engine may have replaced their ids.
    texts, calls = _texts(message.text, state), iter(message.calls)
    parts = []
    for slot in slots:
        source: Iterator[str | Call] = texts if slot["kind"] == "text" else calls
        parts.append(Part(None if slot["kind"] == "opaque" else next(source, ""), slot["fields"]))
    parts += [*map(Part, texts), *map(Part, calls)]
    parts = [part for part in parts if not isinstance(part.content, str) or part.content.strip()]
    while parts and parts[-1].content is None:
        parts.pop()
    return parts


def _slot(part: Part) -> JsonObject:
    if isinstance(part.content, str):
        return {"kind": "text", "length": len(part.content), "fields": part.fields}
    return {"kind": "call" if part.content else "opaque", "fields": part.fields}


def _texts(text: str, state: JsonObject) -> Iterator[str]:
    """The text in its original pieces, or in one where it has changed."""
    before, after = state.get("margins", ("", ""))
    rest, pieces = f"{before}{text.strip()}{after}", []
    written = rest
    for slot in state.get("parts", ()):
        if slot["kind"] == "text":
            pieces.append(rest[: slot["length"]])
            rest = rest[slot["length"] + len(BREAK) :]
    return iter(pieces if pieces and BREAK.join(pieces) == written else [text])
