"""Finding a value again where nothing around it says what it is."""

import re
from collections.abc import Iterator

from toolcrib.privacy.classes import Found

# Values are looked up by the seven characters from their first digit, so the cost does not grow with their number.
_ANCHOR = re.compile(r'[0-9](?=([^,":]{6}))')


def anchors(text: str) -> set[str]:
    return {match[0] + match[1] for match in _ANCHOR.finditer(text)}


class Known:
    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}
        self._places: dict[str, list[tuple[int, int]]] = {}
        """By anchor, the length of each value that has it and its offset in that value, longest first."""
        self._passed: set[str] = set()

    def add(self, kind: str, value: str) -> bool:
        """Remember a value, and say whether text that was searched earlier may hold it."""
        # An e-mail address is found in any surroundings.
        if kind == "email" or value in self.kinds or not (match := _ANCHOR.search(value)):
            return False
        self.kinds[value] = kind
        anchor, first = match[0] + match[1], not self._places
        self._places[anchor] = sorted({*self._places.get(anchor, ()), (len(value), match.start())}, reverse=True)
        return first or anchor in self._passed

    def may_hold(self, anchors: set[str]) -> bool:
        """Whether a text with these anchors needs a search."""
        if not self._places:
            return False
        self._passed |= anchors
        return not self._places.keys().isdisjoint(anchors)

    def search(self, text: str, start: int, end: int) -> Iterator[Found]:
        for match in _ANCHOR.finditer(text, start, end):
            anchor = match[0] + match[1]
            for length, offset in self._places.get(anchor, ()):
                begin = match.start() - offset
                if start <= begin <= end - length and (kind := self.kinds.get(text[begin : begin + length])):
                    start = begin + length
                    yield Found(kind, begin, start)
                    break
            if match.start() >= start:
                self._passed.add(anchor)
