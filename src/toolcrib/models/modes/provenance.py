"""Where a call's arguments come from: the conversation, or nowhere."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from toolcrib.core.messages import OWN_WORDS, Call, Message, ToolSpec
from toolcrib.core.values import Json, JsonObject
from toolcrib.models.modes.transcript import prompt
from toolcrib.models.schemas import inline
from toolcrib.search.words import PREFIX_LETTERS, prefix

Source = Literal["given", "loose", "invented"]
"""`loose` is text that nobody said, but that may be another word for what they did say: USD for dollars."""

# Arguments that a model is meant to compose.
_COMPOSED = re.compile(
    r"(?i)(^|_)(command|sql|query|script|body|subject|text|message|request|content|reason|notes?|comment|summary"
    r"|description|prompt|question|search|expression)$"
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"[^\W\d_]+")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_ID_NAME = re.compile(r"(^|_)(?i:ids?)$|[a-z]I[dD]s?$")
_CODE = re.compile(r"([a-z]+)[-_#]?\d{3,}")
_LONG_NUMBER = re.compile(r"\d{3,}")
_GROUPING = re.compile(r"(?<=\d)[ .,-](?=\d)")
# A line break in JSON, and scripts that put no spaces around an address.
_UNSEEN_GAP = re.compile(r"\\[nrt]|[\u2e80-\uffff]")
_CLEARING = re.compile(r"(?i)\b(clear|empty|blank|erase|remov|apag|limp|svuot|borr)")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d|\d\d?:\d\d|\d\d?/\d\d?/\d\d")
_NOTHING = re.compile(r"(?i)(|none|null|n/?a|unknown|not (used|specified|provided|applicable)|string)")
# Words that stand for a number, in English, Portuguese, Italian and Spanish.
_QUANTITY = re.compile(
    r"(?i)\b(zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundred|thousand|dozen"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty|half|quarter|twice|double|single|pair|couple"
    r"|first|second|third|fourth|fifth|today|tomorrow|yesterday|current|annual\w*|monthly|weekly|daily"
    r"|(an?|last|next|this|past) (day|week|month|year|hour|minute|decade|season)"
    r"|january|february|march|april|june|july|august|september|october|november|december"
    r"|dois|duas|três|quatro|cinco|seis|sete|oito|nove|dez|due|tre|quattro|cinque|sette|otto|dieci|tres|cuatro|diez"
    r"|onze|doze|treze|(c|qu)atorze|quinze|dez[ae]\w+|dezoito|vinte|trinta"
    r"|(quar|cuar|cinqu|cincu|sess?|sett?|oit|ott|och|nov|tr)[ae]nta|cem|cento|\w+[cz]entos"
    r"|quinhent[oa]s|mil|mille|metade|mei[oa]|dúzia|\w+dici|venti|veinte|treinta|quince|cien|mitad"
    r"|(uma?|un[oa]?) (dia|día|giorno|semana|settimana|mês|mes|mese|ano|año|anno|hora|ora|minuto))\b"
)
_ALIKE = 0.7


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a model could rightly take a value from."""

    prefixes: frozenset[str]
    numbers: frozenset[str]
    request: str
    """With what the user has added since, on being asked for an argument."""
    times_asked: int
    exact: frozenset[str]
    """The addresses and long numbers, in which no character may differ."""
    left_over: frozenset[str]
    """Those of the request that no call repeats."""
    derivable: bool
    """Whether the request has a quantity that no argument repeats, from which one may have been worked out."""

    @classmethod
    def of(cls, messages: Sequence[Message], calls: Sequence[Call]) -> "Evidence":
        text = " ".join(message.text for message in messages).casefold()
        parts, written = _request(messages), " ".join(str(call.arguments) for call in calls).casefold()
        request, used = " ".join(parts).casefold(), set(_figures(written))
        # Small words of the system prompt would vouch for anything.
        words = _WORD.findall(" ".join(message.text for message in messages if message.role != "system").casefold())
        words += [word for word in _WORD.findall(text) if len(word) > PREFIX_LETTERS]
        unused = any(used.isdisjoint(_figures(number)) for number in _NUMBER.findall(request))
        return cls(
            frozenset(map(prefix, set(words))),
            frozenset(_figures(text)),
            request,
            len(parts) - 1,
            _exact(text) | _exact(_UNSEEN_GAP.sub(" ", _GROUPING.sub("", text))),
            _exact(request) - _exact(written),
            unused or _QUANTITY.search(request) is not None,
        )

    def shares_a_figure(self, call: Call) -> bool:
        """Whether a call has taken a number from the request, which is a good sign that it fits."""
        return not set(_figures(self.request)).isdisjoint(_figures(str(list(call.arguments.values()))))


def _request(messages: Sequence[Message]) -> list[str]:
    """The user's last message, after those that were met with a question for an argument, or with nothing."""
    asking, parts = prompt("missing").format(mark=OWN_WORDS, tool="{", arguments="").partition("{")[0], list[str]()
    for message in reversed(messages):
        if message.role == "user":
            parts.append(message.text)
        elif parts and (message.role != "assistant" or (message.text and not message.text.startswith(asking))):
            break
    return parts[::-1]


def composes(tool: ToolSpec) -> bool:
    """Whether all that it needs is text of the model's own, such as a command, so that any request may suit it."""
    required = tool.parameters.get("required", ())
    return bool(required) and all(_COMPOSED.search(name) for name in required)


def doubts_about(call: Call, tool: ToolSpec, evidence: Evidence) -> dict[str, Source]:
    """Each required argument that was not plainly given, and any with an address or id that was made up."""
    schema = inline(tool.parameters)
    doubts: dict[str, Source] = {}
    for name, value in call.arguments.items():
        own = schema.get("properties", {}).get(name)
        own = own if isinstance(own, dict) else {}
        if value == own.get("default", ...):
            continue
        source = _source(name, value, evidence)
        if source == "invented" and value in _choices(own) and not _NOTHING.fullmatch(str(value)):
            source = "loose"
        if _has_unknown_address(value, evidence) or (source == "invented" and _is_miscopied(value, evidence)):
            doubts[name] = "invented"
        elif source != "given" and name in schema.get("required", ()):
            doubts[name] = source
    return doubts


def _choices(schema: JsonObject) -> list[Json]:
    branches = [one for key in ("anyOf", "oneOf", "allOf") for one in schema.get(key, ()) if isinstance(one, dict)]
    own = [schema["const"]] if "const" in schema else schema.get("enum", [])
    return [*own, *(choice for branch in branches for choice in _choices(branch))]


def _has_unknown_address(value: Json, evidence: Evidence) -> bool:
    if isinstance(value, list):
        return any(_has_unknown_address(item, evidence) for item in value)
    return isinstance(value, str) and bool(_ADDRESS.fullmatch(value)) and value.casefold() not in evidence.exact


def _is_miscopied(value: Json, evidence: Evidence) -> bool:
    """Whether it is much like an address or number that the user gave and that no call has."""
    wrong = _exact(str(value).casefold()) - evidence.exact
    return any(get_close_matches(one, evidence.left_over, cutoff=_ALIKE) for one in wrong)


def _source(name: str, value: Json, evidence: Evidence) -> Source:
    if (
        value in ("", [])
        and _CLEARING.search(evidence.request)
        and name.casefold().replace("_", " ") in evidence.request
    ):
        return "given"
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((name, item) for item in value)
        found = {_source(key, item, evidence) for key, item in items}
        if "invented" in found and _is_miscopied(value, evidence):
            return "invented"
        return "loose" if len(found) > 1 else found.pop() if found else "loose"
    return "given" if isinstance(value, bool) or value is None else _scalar_source(name, value, evidence)


def _scalar_source(name: str, value: str | float, evidence: Evidence) -> Source:
    text = str(value).strip().casefold()
    if _NOTHING.fullmatch(text) and not (text and text in evidence.request):
        return "invented"
    if _COMPOSED.search(name) and isinstance(value, str):
        return "given"
    if _ADDRESS.fullmatch(text):
        return "given" if text in evidence.exact else "invented"
    if _DATE_OR_TIME.match(text):
        return "given" if text in evidence.request else "loose"
    # An id is copied, never worked out: ORD-1024 is not ORD-1042, nor is 10420.
    code = _CODE.fullmatch(text)
    if (_ID_NAME.search(name) or (code and prefix(code[1]) in evidence.prefixes)) and not _exact(
        text
    ) <= evidence.exact:
        return "invented"
    words, numbers = _WORD.findall(text), _NUMBER.findall(text)
    if any(prefix(word) in evidence.prefixes for word in words if len(word) > 1 or len(words) == 1):
        return "given"
    # Some scripts put no spaces between words.
    if not text.isascii() and text in evidence.request:
        return "given"
    if all(not evidence.numbers.isdisjoint(_figures(number)) for number in numbers):
        return "given" if numbers else "loose"
    return "loose" if evidence.derivable or text in ("0", "1") else "invented"


def _exact(text: str) -> frozenset[str]:
    numbers = (number.lstrip("0") for number in _LONG_NUMBER.findall(text))
    return frozenset([*_ADDRESS.findall(text), *filter(_LONG_NUMBER.match, numbers)])


def _figures(text: str) -> Iterator[str]:
    """The significant digits of each number, so that 30 euros vouch for 3000 cents, and 5% for 0.05."""
    for number in _NUMBER.findall(text):
        for reading in (number, *number.split(",")):
            yield re.sub(r"\D", "", reading).strip("0")
