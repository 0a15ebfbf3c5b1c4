"""Where a call's arguments come from: the conversation, or nowhere."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from toolcrib.core.messages import Call, Message, ToolSpec
from toolcrib.core.values import Json, JsonObject
from toolcrib.models.schemas import inline

Source = Literal["given", "loose", "invented"]
"""`loose` is text that nobody said, but that may be another word for what they did say: USD for dollars."""

# Arguments that a model is meant to compose.
_COMPOSED = re.compile(
    r"(?i)(^|_)(command|sql|query|script|body|subject|text|message|request|content|reason|notes?|comment|summary"
    r"|description|prompt|question|search|expression)$"
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"[^\W\d_]+")
_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d|\d\d?:\d\d|\d\d?/\d\d?/\d\d")
_NOTHING = re.compile(r"(?i)(|none|null|n/?a|unknown|not (used|specified|provided|applicable)|string)")
# Words that stand for a number, in English, Portuguese, Italian and Spanish.
_QUANTITY = re.compile(
    r"(?i)\b(zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundred|thousand|dozen"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty|half|quarter|twice|double|single|pair|couple"
    r"|first|second|third|fourth|fifth|today|tomorrow|yesterday|current|annual\w*|monthly|weekly|daily"
    r"|(an?|last|next|this|past) (day|week|month|year|hour|minute|decade|season)"
    r"|january|february|march|april|june|july|august|september|october|november|december"
    r"|dois|duas|três|quatro|cinco|seis|sete|oito|nove|dez|due|tre|quattro|cinque|sette|otto|dieci|tres|cuatro|diez)\b"
)
_STEM = 4
_CODE_CHARS = 4


@dataclass(frozen=True, slots=True)
class Said:
    """All that a model could rightly take a value from."""

    text: str
    stems: frozenset[str]
    numbers: frozenset[str]
    request: str

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Said":
        text = " ".join(message.text for message in messages).casefold()
        request = next((message.text for message in reversed(messages) if message.role == "user"), "")
        # Small words of the system prompt would vouch for anything.
        words = _WORD.findall(" ".join(message.text for message in messages if message.role != "system").casefold())
        words += [word for word in _WORD.findall(text) if len(word) > _STEM]
        return cls(text, frozenset(word[:_STEM] for word in words), frozenset(_figures(text)), request)

    def leaves_a_number(self, calls: Sequence[Call]) -> bool:
        """Whether the request has a quantity that no argument repeats, from which one may have been worked out."""
        used = {figure for call in calls for figure in _figures(str(call.arguments))}
        unused = any(used.isdisjoint(_figures(number)) for number in _NUMBER.findall(self.request))
        return unused or _QUANTITY.search(self.request) is not None


def is_open_ended(tool: ToolSpec) -> bool:
    """Whether a call can be made with no value from the user."""
    return all(_COMPOSED.search(name) for name in tool.parameters.get("required", ()))


def traced(call: Call, tool: ToolSpec, said: Said, *, derivable: bool) -> tuple[Call, dict[str, Source]]:
    """The call without the optional arguments that were made up, and each required one that was not plainly given."""
    schema = inline(tool.parameters)
    kept: JsonObject = {}
    doubts: dict[str, Source] = {}
    for name, value in call.arguments.items():
        own = schema.get("properties", {}).get(name)
        own = own if isinstance(own, dict) else {}
        source = "given" if value == own.get("default", ...) else _source(name, value, said, derivable)
        if name in schema.get("required", ()):
            doubts |= {} if source == "given" else {name: source}
        elif source == "invented" or (source == "loose" and not _may_be_meant(value, own)):
            continue
        kept[name] = value
    return replace(call, arguments=kept), doubts


def _may_be_meant(value: Json, schema: JsonObject) -> bool:
    """Left out, a code, a date or a choice that the user put in other words would be silently ignored."""
    if not isinstance(value, str):
        return True
    return bool(_DATE_OR_TIME.match(value)) or len(value) <= _CODE_CHARS or "enum" in schema


def _source(name: str, value: Json, said: Said, derivable: bool) -> Source:
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((name, item) for item in value)
        found = {_source(key, item, said, derivable) for key, item in items}
        return "loose" if len(found) > 1 else found.pop() if found else "loose"
    if isinstance(value, bool) or value is None:
        return "given"
    text = str(value).strip().casefold()
    if _NOTHING.fullmatch(text) and not (text and text in said.request.casefold()):
        return "invented"
    if _COMPOSED.search(name) and isinstance(value, str):
        return "given"
    if _ADDRESS.fullmatch(text):
        return "given" if text in said.text else "invented"
    if _DATE_OR_TIME.match(text):
        return "given" if text in said.request.casefold() else "loose"
    words, numbers = _WORD.findall(text), _NUMBER.findall(text)
    if any(word[:_STEM] in said.stems for word in words if len(word) > 1 or len(words) == 1):
        return "given"
    if all(not said.numbers.isdisjoint(_figures(number)) for number in numbers):
        return "given" if numbers else "loose"
    return "loose" if derivable or text in ("0", "1") else "invented"


def _figures(text: str) -> Iterator[str]:
    """The significant digits of each number, so that 30 euros vouch for 3000 cents, and 5% for 0.05."""
    for number in _NUMBER.findall(text):
        for reading in (number, *number.split(",")):
            yield re.sub(r"\D", "", reading).strip("0")
