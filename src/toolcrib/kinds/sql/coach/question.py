"""What a question mentions: words, numbers and stored values, and in English the operations that it asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from toolcrib.kinds.sql.coach.values import Place, Sample, named_in, plain
from toolcrib.kinds.sql.outline import stem
from toolcrib.kinds.sql.schema import Column, Schema, Table

_MOST_CHARS = 1000
_ENGLISH = re.compile(r"(?i)\b(the|what|which|who|how|of|is|are|show|list|find|with)\b")
_FOLLOWING = re.compile(r"(?i)^\W*(and|now|only|what about|how about)\b|\b(those|these|them|same|instead)\b")
_FILLERS = frozenset("a all an and are as at be by do each for from has have how in is it of on or the to what".split())
_NUMERALS = "zero one two three four five six seven eight nine ten".split()
OR = r"\bor\b(?! (more|less|equal|above|below|over|under|before|after|not|(few|lat|earli|high|low|great|old|new)er)\b)"
"""Between alternatives, as it is not in "10 or more"."""
_CUES = {
    "count": r"how many|\bnumber of|\bcount(s|ing)?\b",
    "average": r"\baverage|\bmean\b|\bavg\b",
    "extreme": r"\b(?!request|interest|manifest|suggest)\w{3,}est\b|\bbest\b"
    r"|(?<!at )\b(most|least)\b|\bmax|\bmin(imum|imal)?\b|\btop\b",
    "negation": r"\b(not|no|never|without|except|neither|nor|other than|excluding)\b|n't\b",
    "groups": r"\b(each|per|every)\b",
    "either": OR,
    "both": r"\bboth\b",
    "comparison": r"\bthan\b|\b(above|below|over|under|before|after|since|until|between|at least|at most|or more"
    r"|or less|or later|up to|from|exceed\w*|within|last|past)\b|[<>]",
}


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    """In lower case, with one space between words."""
    known: str
    """The same with what was said before it, from which a query may also take values."""
    stems: tuple[str, ...]
    """Of its words in order, without those that are part of a value."""
    numbers: frozenset[float]
    """Those in digits."""
    known_numbers: frozenset[float]
    """With those in words, and those that were said before."""
    values: Sequence[Sequence[Place]]
    """For each stored value that it names, where that is stored."""
    cues: frozenset[str] | None
    """None where it is not in English, or leans on an earlier question, as "And in Canada?" does."""

    def says(self, name: str) -> bool:
        """Whether the words of a name stand in it, side by side."""
        return bool(parts := name_stems(name)) and f" {' '.join(parts)} " in f" {' '.join(self.stems)} "

    def touches(self, table: Table, column: Column) -> bool:
        """Whether it has a word that sets the column apart within its table."""
        return any(own in self.stems or self._abbreviates(own) for own in own_stems(table, column))

    def _abbreviates(self, short: str) -> bool:
        """As `desc` does for description, and `dob` for date of birth."""
        initials = "".join(word[0] for word in self.text.split())
        return len(short) > 2 and (short in initials or any(word.startswith(short) for word in self.stems))


def read_question(text: str, earlier: str, schema: Schema, sample: Sample) -> Question:
    if not _ENGLISH.search(text):
        text = re.sub(r"(?<![\d,])(\d+),(\d\d?)(?!,?\d)", r"\1.\2", text)
    whole, text = f"{earlier} {text}", text[:_MOST_CHARS]
    names = schema_stems(schema)
    values, rest = [], f" {plain(text)} "
    for typed, places in named_in(text, sample):
        words = [stem(word) for word in plain(typed).split()]
        marked = re.search(rf"['\"]{re.escape(typed)}|\w\W+{re.escape(typed)}", text) and not typed.islower()
        # A song may be called "Longest", and a column's name may be some row's value.
        common = set(words) <= names | _FILLERS or (typed.islower() and not any(p.stored.islower() for p in places))
        if marked or not common:
            values.append(places)
            rest = rest.replace(f" {plain(typed)} ", " ", 1)
    spelt = {float(_NUMERALS.index(word)) for word in rest.split() if word in _NUMERALS}
    stems = tuple(stem(word) for word in rest.replace("_", " ").split() if word not in _FILLERS)
    readable = _ENGLISH.search(text) and not (earlier and (names.isdisjoint(stems) or _FOLLOWING.search(text)))
    return Question(
        plain(text),
        plain(whole),
        stems,
        _numbers(text),
        _numbers(whole) | spelt,
        values,
        frozenset(cue for cue, words in _CUES.items() if re.search(words, text.lower())) if readable else None,
    )


def _numbers(text: str) -> frozenset[float]:
    digits = re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", re.sub(r"(?<=\d),(?=\d{3})", "", text))
    return frozenset(map(float, digits))


def in_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2]))).lower()


@lru_cache(maxsize=4096)
def name_stems(name: str) -> tuple[str, ...]:
    return tuple(stem(word) for word in in_words(name).split() if word not in _FILLERS)


def schema_stems(schema: Schema) -> set[str]:
    names = [name for table in schema.tables for name in (table.name, *(column.name for column in table.columns))]
    return {word for name in names for word in name_stems(name)}


def own_stems(table: Table, column: Column) -> set[str]:
    """`name` for `Track.TrackName`."""
    stems = set(name_stems(column.name))
    return stems - set(name_stems(table.name)) or stems
