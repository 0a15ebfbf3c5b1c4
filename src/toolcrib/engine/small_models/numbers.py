"""Numbers in text, whichever of the point and the comma marks the decimals."""

import re
from collections.abc import Iterator

from toolcrib.core.values import Json, scalars

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_LONGEST = 40


def numbers(value: Json) -> list[str]:
    return [number for text in scalars(value) for number in _NUMBER.findall(text) if len(number) <= _LONGEST]


def readings(number: str) -> Iterator[tuple[float, int]]:
    """With how many decimal places each has. 1,234 is one figure in English, and another in Italian."""
    for point, grouping in (".,", ",."):
        if re.fullmatch(r"\d+(\.\d+)?", plain := number.replace(grouping, "").replace(point, ".")):
            yield float(plain), len(plain.partition(".")[2])


def figures(value: Json) -> list[str]:
    """The significant digits of each number, which 30 euros share with 3000 cents, and 5% with 0.05."""
    spellings = ({number, *number.split(",")} for number in numbers(value))
    return [re.sub(r"\D", "", spelling).strip("0") for some in spellings for spelling in some]
