"""A small model's answer to a result: whether the result supports it, and the result itself where that says it best."""

import re
from collections.abc import Sequence
from contextlib import suppress

from toolcrib.core.messages import OWN_WORDS, Message
from toolcrib.core.table import Table
from toolcrib.core.values import Json, JsonObject, dump, parse
from toolcrib.models.modes.transcript import last_results, prompt, spaced

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# A capital inside a sentence.
_NAME = re.compile(r"[a-z,;] ['\"]?([A-Z][\w-]{2,})")
_QUOTED = re.compile(r"""(?<!\w)(["'])(\w[^"']*?)\.?\1(?!\w)""")
_SMALL_COUNT = 10
_SHOWN_CHARS = 2000
# Asked to retype more lines than these, a small model takes minutes, and drops or changes some.
_FEW_LINES = 3


def _read(result: Message) -> tuple[JsonObject, Table | None]:
    """A result's document, which is empty where it was cut, and its table if it has one."""
    with suppress(ValueError):
        if isinstance(document := parse(result.text), dict):
            return document, Table.of(document.get("data"))
    return {}, None


def is_grounded(answer: str, messages: Sequence[Message]) -> bool:
    """Whether each name and figure in an answer stands somewhere in the conversation."""
    known = " ".join(message.text + str([call.arguments for call in message.calls]) for message in messages).casefold()
    figures = {float(number) for number in _NUMBER.findall(known)}
    # A small whole number may count or number the rows, unless the result is itself one figure.
    small = -1 if _is_one_figure(messages[-1]) else _SMALL_COUNT
    for number in _NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3})", "", answer)):
        places, value = len(number.partition(".")[2]), float(number)
        if (places or value > small) and value not in figures and all(abs(f - value) >= 10**-places for f in figures):
            return False
    whole = {answer.strip('".')}
    names = [*_NAME.findall(answer), *(quoted for _, quoted in _QUOTED.findall(answer) if quoted not in whole)]
    return all(name.casefold().rstrip("s") in known for name in names)


def _is_one_figure(result: Message) -> bool:
    match _read(result)[1]:
        case Table(rows=[[int() | float()]]):
            return True
    return False


def briefly(result: Message) -> str:
    """As a small model reads it best: a short table with each value beside its column's name."""
    document, table = _read(result)
    short = table and document.get("status") == "ok" and 0 < len(table.rows) <= _FEW_LINES
    if not (table and short and len(set(table.columns)) == len(table.columns)):
        return result.text
    records = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    return f"{spaced(records)} {document.get('message', '')}".strip()


def is_receipt(result: Message) -> bool:
    """Whether a result says in words what was done, and holds no rows or text to answer from."""
    document, table = _read(result)
    said = document.get("message")
    return bool(said) and not table and _laid_out(result)[0] in ("", said) and len(result.text) <= _SHOWN_CHARS


def advice_on_nothing(result: Message) -> str | None:
    """What a tool says of a table with no rows, or why it counted none. None for any other result."""
    document, table = _read(result)
    advice = str(document.get("message", ""))
    return advice if table and (not table.rows or (advice and table.rows in ([[0]], [[None]]))) else None


def listing(result: Message, *, alone: bool) -> str:
    """A result that needs no retelling: many rows or lines, or none, or `alone` another agent's answer."""
    match _read(result)[0]:
        case {"data": {"answer": str(answer), **rest}} if alone and not rest:
            return answer
    if (advice := advice_on_nothing(result)) is not None:
        return prompt("nothing").format(mark=OWN_WORDS, advice=advice).strip()
    text, lines = _laid_out(result)
    return prompt("result").format(mark=OWN_WORDS, result=text) if lines > _FEW_LINES else ""


def with_result(answer: str, messages: Sequence[Message]) -> str:
    """The answer, and after it the result if it may not tell that truly. `messages` end with the result."""
    text, lines = _laid_out(messages[-1])
    # "The file was read" tells the user nothing.
    news = _words(text) - _words(" ".join(message.text for message in messages if message.role == "user"))
    if is_grounded(answer, messages) and not (lines and news and news.isdisjoint(_words(answer))):
        return answer
    shown = "\n\n".join(map(_shown, last_results(messages)))
    return f"{answer}\n\n{prompt('result').format(mark=OWN_WORDS, result=shown)}"


def _shown(result: Message) -> str:
    return _laid_out(result)[0] or (result.text if len(result.text) <= _SHOWN_CHARS else "too long to repeat.")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}|\d+", re.sub(r"(?<=\d),(?=\d{3})", "", text).casefold()))


def _laid_out(result: Message) -> tuple[str, int]:
    """With how many rows or lines it has. Empty for what is neither a table nor text."""
    document, table = _read(result)
    if table:
        return f"{_markdown(table)}\n\n{document.get('message', '')}".strip(), len(table.rows)
    match document.get("data"):
        case str(text) | {"stdout": str(text)} | {"answer": str(text)}:
            return text.strip(), len(text.strip().splitlines())
        case {"file": str()} if document.get("message"):
            return document["message"], 1
    return "", 0


def _markdown(table: Table) -> str:
    def cell(value: Json) -> str:
        text = "" if value is None else value if isinstance(value, str) else dump(value)
        return " ".join(text.split()).replace("|", "\\|")

    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
