"""Whether the ids, addresses and amounts in a call come from the conversation or from a result."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

from toolcrib.core.hints import Hints
from toolcrib.core.tools import Tool
from toolcrib.core.values import Json, JsonObject
from toolcrib.engine.state import RunState, Step
from toolcrib.search.words import spaced

NO_BLANKS = r"^[^\[{<]*$"

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_BLANK = re.compile(r"(?<![\w$\]])(?:\[[^\W\d][\w' -]+\](?!\()|\{\{?\s*[^\W\d][\w .-]*\})|\A<[^<>@]+>\Z")

Kind = Literal["miscopied", "exact", "blank", "derived"]
"""An id or an address has to be copied. A blank is left to be filled in. An amount or a date may be worked out."""
_WORST_FIRST: tuple[Kind, ...] = ("miscopied", "exact", "blank", "derived")


@dataclass(frozen=True, slots=True)
class Unknown:
    """An argument whose value comes from nowhere."""

    name: str
    described: str
    kind: Kind
    required: bool
    key: str
    """The stored key that it takes, where that is known."""


class Sources:
    """All that a value may rightly come from. A small model's own words are not among it, nor an agent's request."""

    def __init__(self, system: str, runs: Sequence[RunState], hints: Mapping[str, Hints]) -> None:
        self._system, self._hints = system.casefold(), hints
        steps = (step for run in runs for turn in run.turns for step in turn.steps)
        self._steps = [step for step in steps if step.result and step.result.success]
        said = [run.prompt.text for run in runs if not run.parent] + [*scalars(runs[-1].request.principal.details)]
        answers = (turn.message.text for run in runs if not run.drafts for turn in run.turns)
        self._said = "\n".join([*said, *answers]).casefold()

    @cached_property
    def _seen(self) -> str:
        found = (text for step in self._steps if step.result for text in scalars(step.result.to_dict()))
        return "\n".join([self._said, *found]).casefold()

    def said(self, value: str) -> bool:
        return _stands_in(value, self._said)

    def has_id(self, value: str) -> bool:
        """A small number stands in any system prompt, in the date at least."""
        return _stands_in(value, self._seen) or (len(value) > 2 and _stands_in(value, self._system))

    def unknowns(self, arguments: JsonObject, tool: Tool) -> Iterator[Unknown]:
        for name, value in arguments.items():
            own = tool.parameters.get("properties", {}).get(name)
            documented = "\n".join([tool.description, *scalars(own)]).casefold()
            key = next(filter(None, (hints.key_for(name) for hints in self._hints.values())), "")
            kinds = {self._kind(name, text, key, documented) for text in scalars(value) if text}
            if "exact" in kinds and any(map(self._is_miscopied, scalars(value))):
                kinds.add("miscopied")
            if kind := next((kind for kind in _WORST_FIRST if kind in kinds), None):
                about = own.get("description", "").partition(". ")[0].rstrip(".") if isinstance(own, dict) else ""
                described = f'"{name}" ({about})' if about else f'"{name}"'
                yield Unknown(name, described, kind, name in tool.parameters.get("required", ()), key)

    def _kind(self, name: str, text: str, key: str, documented: str) -> Kind | None:
        parts, one_word = spaced(name).casefold().split(), " " not in text.strip()
        # Another system may know the record by a code, such as ORD-1042.
        if key and (text.isdigit() or not (one_word and figures(text) and text[0].isalpha() and self.has_id(text))):
            return None if self._is_key(text, key) else "exact"
        if not all(map(self.has_id, _ADDRESS.findall(text))):
            return "exact"
        if not all(map(self.has_id, _BLANK.findall(text))):
            return "blank" if " " in _BLANK.sub("", text) else "exact"
        if self.has_id(text) or (one_word and not text.isdigit() and _stands_in(text, documented)):
            return None
        # An id, or a placeholder such as `last_order_id` for the argument `order`.
        if parts[-1:] in (["id"], ["ids"]) or (
            "_" in text and one_word and {*parts} <= {*spaced(text).lower().split()}
        ):
            return "exact"
        stated = figures(text) & self._figures or text == "1" or _stands_in(text, documented)
        return "derived" if one_word and figures(text) and not stated else None

    @cached_property
    def _figures(self) -> set[str]:
        return figures(self._seen)

    def _is_miscopied(self, text: str) -> bool:
        """Leaving such an argument out would lose what the user did give."""
        given = [*_ADDRESS.findall(self._said), *re.findall(r"[\w-]*\d{3}[\w-]*", self._said)]
        return not self.has_id(text) and bool(get_close_matches(text.casefold()[:200], given[:200], n=1, cutoff=0.8))

    def _is_key(self, text: str, key: str) -> bool:
        """A customer's id is no order's, though both stand in a result."""

        def gave(step: Step) -> bool:
            hints = self._hints.get(step.call.name)
            fits = hints is None or key in hints.outputs(step.arguments)
            return bool(fits and step.result and text in scalars(step.result.data))

        return (text.isdigit() and self.said(text)) or any(map(gave, self._steps))


def scalars(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalars(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def figures(value: Json) -> set[str]:
    """The significant digits of each number, so that 30 euros vouch for 3000 cents, and 5% for 0.05."""
    numbers = (number for text in scalars(value) for number in _NUMBER.findall(text))
    return {re.sub(r"\D", "", reading).strip("0") for number in numbers for reading in (number, *number.split(","))}


def _stands_in(value: str, text: str) -> bool:
    """As a whole, and not as a part of a longer word, number, date or address. Some scripts have no spaces."""
    before, after = r"(?<![a-z\d_])(?<![a-z\d][.@-])", r"(?![a-z\d_]|[.@-][a-z\d])"
    return (value := value.casefold()) in text and re.search(f"{before}{re.escape(value)}{after}", text) is not None
