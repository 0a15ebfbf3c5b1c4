"""What a position lies inside: brackets, XML elements and indented blocks."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

_MARK = re.compile(r"[][{}()]|</?([\w:.-]{1,48}+)[^<>]{0,200}+>")
_CLOSING_TAG = re.compile(r"</([\w:.-]{1,48})>")
_OPENERS = {"]": "[", "}": "{", ")": "("}
# A line's indentation, in which the dash of a list item counts, and the key that the line consists of, if it does.
_LINE = re.compile(r"""(?:\n|\A|["\x01](?=[\w-]{1,48}+:\r?\n))([ \t*-]*+)(?:[\w "'\x01.-]{1,48}+(:)[ \r]*+(?=\n))?""")


class Nesting:
    """Text is not parsed, since it may be cut, escaped or of several formats at once."""

    def __init__(self, text: str) -> None:
        self._text = text

    def around(self, position: int) -> Iterator[int]:
        """Innermost first, the places where a container's value starts, so that its name stands just before each."""
        while position := max(
            openers[bisect_right(starts, position) - 1] for starts, openers in (self._brackets, self._blocks)
        ):
            yield position
            position -= self._text[position - 1] == ">"

    @cached_property
    def _brackets(self) -> tuple[list[int], list[int]]:
        starts, openers, stack = [0], [0], [("", 0)]
        elements = set(_CLOSING_TAG.findall(self._text))
        for match in _MARK.finditer(self._text):
            mark, tag = match[0], match[1]
            if tag and (tag not in elements or mark.endswith("/>")):
                continue
            if mark in _OPENERS or mark.startswith("</"):
                # An opener that is never closed, as in ":(", goes with the one before it.
                for depth in range(len(stack) - 1, max(len(stack) - 4, 0), -1):
                    if stack[depth][0] == (tag or _OPENERS[mark]):
                        del stack[depth:]
                        break
            else:
                stack.append((tag, match.end()) if tag else (mark, match.start()))
            starts.append(match.end())
            openers.append(stack[-1][1])
        return starts, openers

    @cached_property
    def _blocks(self) -> tuple[list[int], list[int]]:
        starts, openers, stack = [0], [0], [(-1, 0)]
        for line in _LINE.finditer(self._text) if re.search(r":[ \r]*\n", self._text) else ():
            while stack[-1][0] >= len(line[1]):
                stack.pop()
            starts.append(line.start())
            openers.append(stack[-1][1])
            if line[2]:
                stack.append((len(line[1]), line.end(2)))
        return starts, openers
