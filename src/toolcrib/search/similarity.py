"""Whether a request is like one of a few example questions."""

import math
from collections.abc import Sequence
from functools import lru_cache

from toolcrib.search.words import stems, words

Stems = frozenset[tuple[str, ...]]

_LEAST_LIKENESS = 0.25
# One word in common is often chance ("write a poem", "write a query"), unless there is hardly another.
_LEAST_FOR_ONE_WORD = 0.7


def closest(query: str, groups: Sequence[Sequence[str]]) -> int | None:
    """The position of the group with the example that is most like the query, or None where none is like it."""
    asked = _stems(query)
    scores = [max((_likeness(asked, _example(text)) for text in group), default=0.0) for group in groups]
    return scores.index(max(scores)) if any(scores) else None


def _likeness(asked: Stems, example: Stems) -> float:
    """The cosine of two sets of words; 0 where it is too little."""
    shared = min(_found(asked, example), _found(example, asked))
    likeness = shared / math.sqrt(len(asked) * len(example) or 1)
    return likeness if likeness >= (_LEAST_LIKENESS if shared > 1 else _LEAST_FOR_ONE_WORD) else 0.0


def _found(sought: Stems, among: Stems) -> int:
    present = set[str]().union(*among)
    return sum(not present.isdisjoint(forms) for forms in sought)


def _stems(text: str) -> Stems:
    return frozenset(stems(word) for word in words(text) if not word.isdigit())


_example = lru_cache(maxsize=2000)(_stems)
