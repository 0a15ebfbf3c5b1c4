"""For modes that keep calls in the text: a conversation and its tools retold as text, and the schema of calls."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import groupby, takewhile

from toolcrib.core.messages import Message, ToolSpec
from toolcrib.core.model import Request
from toolcrib.core.values import Json, JsonObject
from toolcrib.models.schemas import for_decoding, for_reading

# Our own tags, and the control tokens of chat templates, with which text could pose as another speaker.
_MARKUP = re.compile(r"<(/?tool[-_](?:request|call|result|response)|\|\w+\|)>", re.IGNORECASE)
_LONGEST_REMINDER = 400
MAX_CALLS = 8


@dataclass(frozen=True, slots=True, eq=False)
class Style:
    """How one mode writes tools, a turn of the model's, and a turn's results."""

    tools: Callable[[Sequence[ToolSpec]], str]
    turn: Callable[[Message], str]
    results: Callable[[Sequence[Message], str], str]
    """Also given what the user last asked, of which a small model needs reminding."""


@cache
def prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()


def inert(text: str) -> str:
    """`text` with nothing in it that would be a call if the model repeated it."""
    return _MARKUP.sub(r"[\1]", text)


def last_results(messages: Sequence[Message]) -> list[Message]:
    """The tool messages with which a history ends, in order."""
    return list(takewhile(lambda message: message.role == "tool", reversed(messages)))[::-1]


def retell(request: Request, style: Style) -> list[Message]:
    """The same history always gives the same text, so that the model's prefix cache holds from step to step."""
    messages = list(request.messages)
    system = messages.pop(0) if messages and messages[0].role == "system" else Message("system")
    retold = [_system(system, tuple(request.tools), style)] if system.text or request.tools else []
    question = ""
    # Many chat templates insist that the speakers alternate.
    for _, group in groupby(messages, key=lambda message: message.role == "assistant"):
        said = tuple(group)
        known = said[-1].memo.get(style)
        # The last message is left out of the key, as holding it in its own memo would be a reference cycle.
        if known is None or known[0] != said[:-1]:
            known = said[-1].memo[style] = said[:-1], _merged(said, style, question)
        retold.append(known[1])
        question = said[-1].text if said[-1].role == "user" else question
    return retold


def _system(system: Message, tools: tuple[ToolSpec, ...], style: Style) -> Message:
    known: tuple[tuple[ToolSpec, ...], Message] | None = system.memo.get(style)
    if known is None or known[0] != tools:
        text = f"{inert(system.text)}\n\n{style.tools(tools) if tools else ''}".strip()
        known = system.memo[style] = tools, Message("system", text)
    return known[1]


def _merged(said: Sequence[Message], style: Style, question: str) -> Message:
    if said[0].role == "assistant":
        return Message("assistant", "\n\n".join(map(style.turn, said)))
    parts: list[str] = []
    reminder = inert(question) if 0 < len(question) <= _LONGEST_REMINDER else "(see above)"
    for are_results, group in groupby(said, key=lambda message: message.role == "tool"):
        messages = list(group)
        parts += [style.results(messages, reminder)] if are_results else [inert(message.text) for message in messages]
    return Message("user", "\n\n".join(parts))


def spaced(value: Json) -> str:
    """JSON with the usual spaces, as models saw it in training."""
    return json.dumps(value, ensure_ascii=False)


def described(tools: Sequence[ToolSpec]) -> list[str]:
    # A small model favours the first tool, and above all one that asks nothing of it.
    ordered = sorted(tools, key=lambda tool: not tool.parameters.get("required"))
    return [inert(spaced({"name": t.name, "description": t.description, **for_reading(t.parameters)})) for t in ordered]


def responses(results: Iterable[str]) -> str:
    return "\n".join(f"<tool_response>{inert(result)}</tool_response>" for result in results)


def calls_schema(tools: Sequence[ToolSpec]) -> JsonObject:
    return list_of({"anyOf": [shape(tool) for tool in tools]}, MAX_CALLS)


def shape(tool: ToolSpec) -> Json:
    # The name comes first, so that the tool is chosen before its arguments.
    if "decoding" not in tool.memo:
        arguments = for_decoding({"type": "object", "properties": {}, **tool.parameters})
        if arguments.get("properties") and arguments.get("additionalProperties") is True:
            # A function that takes `**kwargs` would be given arguments of the model's own invention.
            arguments["additionalProperties"] = False
        tool.memo["decoding"] = object_of(name={"const": tool.name}, arguments=arguments)
    return tool.memo["decoding"]


def object_of(**properties: Json) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(item: JsonObject, most: int) -> JsonObject:
    return {"type": "array", "items": item, "minItems": 1, "maxItems": most}
