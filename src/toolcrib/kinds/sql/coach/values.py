"""A sample of the short texts that a database holds, by which a name in a question is traced to its column."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from toolcrib.kinds.sql.outline import is_text, stem
from toolcrib.kinds.sql.schema import Column, Schema, Table
from toolcrib.kinds.sql.session import Session

SAMPLE_SECONDS = 2.0
_ROWS = 5000
_MOST_CHARS = 60
_MOST_WORDS = 6
_QUESTION_CHARS = 1000
# `US` and `IT` are values only in capitals.
_SHORT = 3
# A clue would tell that a word of the question is somebody's password.
_SECRET = re.compile(r"(?i)passw|pwd|senha|secret(?!ar)|token|api_?key")


@dataclass(frozen=True, slots=True)
class Place:
    table: Table
    column: Column
    stored: str


Sample = Mapping[str, Sequence[Place]]
"""By `plain` text."""


def plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def in_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2]))).lower()


def read_sample(session: Session, schema: Schema) -> Sample:
    """From the first rows of each table, for as long as the time lasts. A view may be slow to give even those."""
    sample: dict[str, list[Place]] = {}
    deadline = time.monotonic() + SAMPLE_SECONDS
    for table in schema.tables:
        columns = [column for column in table.columns if is_text(column) and not _SECRET.search(column.name)]
        if table.is_view or not columns or time.monotonic() > deadline:
            continue
        cells = ", ".join(f"substr({column.sql}, 1, {_MOST_CHARS + 1})" for column in columns)
        rows = list(session.run(f"SELECT {cells} FROM {table.sql} LIMIT {_ROWS}").rows)
        for column, values in zip(columns, zip(*rows, strict=True), strict=False):
            for value in dict.fromkeys(values):
                if isinstance(value, str) and len(value) <= _MOST_CHARS and any(map(str.isalpha, value)):
                    sample.setdefault(plain(value), []).append(Place(table, column, value))
    return sample


def named_values(question: str, schema: Schema, sample: Sample) -> list[list[Place]]:
    """For each stored value that the question names, where it is stored."""
    text, found = question[:_QUESTION_CHARS], []
    names = (name for table in schema.tables for name in (table.name, *(column.name for column in table.columns)))
    stems = {stem(word) for name in names for word in in_words(name).split()}
    for typed, places in _matches(text, sample):
        marked = re.search(rf"['\"]{re.escape(typed)}|\w\W+{re.escape(typed)}", text) and not typed.islower()
        # A song may be called "Longest", and a column's name may be some row's value.
        ordinary = typed.islower() and not any(place.stored.islower() for place in places)
        if marked or not (ordinary or stems.issuperset(map(stem, plain(typed).split()))):
            found.append(places)
    return found


def _matches(question: str, sample: Sample) -> Iterator[tuple[str, list[Place]]]:
    """Each longest run of the question's words that is a stored value, as typed, with where it is stored."""
    words, start = re.findall(r"\w+", question), 0
    while start < len(words):
        for end in range(min(len(words), start + _MOST_WORDS), start, -1):
            typed = " ".join(words[start:end])
            # A capital that opens the question says nothing.
            if places := [p for p in sample.get(typed.casefold(), ()) if _is_meant(typed, p.stored, first=not start)]:
                yield typed, places
                start = end - 1
                break
        start += 1


def _is_meant(typed: str, stored: str, *, first: bool) -> bool:
    if len(typed) <= _SHORT:
        return len(typed) > 1 and typed == stored.strip() and not (first and typed.istitle())
    return True
