"""Text as search terms, for English, Portuguese and Italian at once. All stemming is done here."""

import re
import threading
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

MAX_CHARACTERS = 2000
PREFIX_LETTERS = 4

_ACCENT = re.compile("[\u0300-\u036f]")
_CAMEL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W_]{1,64}")
# "e-mail" is also written "email", and "wi-fi" "wifi".
_HYPHENATED = re.compile(r"\b([^\W\d_]{1,2})-([^\W\d_]{2,62})")
# The Portuguese stemmer leaves these plurals apart from their singulars, and needs the accents of "ação".
_PORTUGUESE_ENDINGS = (("oes", "ao"), ("aes", "ao"), ("ais", "al"), ("eis", "el"), ("ns", "m"), ("acao", "ação"))
_stemming = threading.Lock()


def bounded(text: str) -> str:
    """Both ends of a long text: a request stands before or after what was pasted in with it."""
    half = MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:half]} {text[-half:]}"


def spaced(name: str) -> str:
    return " ".join(_WORD.findall(_CAMEL.sub(" ", name)))


def words(text: str) -> list[str]:
    """In lower case, without accents or stop words. `GitHub` gives `github`, `git` and `hub`."""
    text = _HYPHENATED.sub(r"\1\2 \g<0>", _unaccented(text))
    found = []
    for word in _WORD.findall(text):
        found.append(word)
        if not word.islower() and len(parts := _CAMEL.split(word)) > 1:
            found += parts
    stop_words, shouted = _stop_words(), text.isupper()
    return [
        word.casefold() for word in found if word.casefold() not in stop_words or (_abbreviation(word) and not shouted)
    ]


def phrase(text: str) -> list[str]:
    """The whole text as one term, for a question such as "Who am I?" that has only stop words."""
    found = _WORD.findall(_unaccented(text).casefold())
    return ["_".join(found[:10])] if len(found) > 1 else []


def condensed(text: str) -> str:
    """Without its stop words, and otherwise as it was written."""
    stop_words = _stop_words()
    pieces = ((piece, piece.strip(".,;:?!")) for piece in bounded(text).split())
    return " ".join(piece for piece, word in pieces if word.casefold() not in stop_words or _abbreviation(word))


def in_english(text: str) -> bool | None:
    """By its stop words. None where they leave it open."""
    signs = [_stop_words().get(word) for word in _WORD.findall(_unaccented(text).casefold())]
    english, foreign = signs.count(True), signs.count(False)
    if not foreign:
        return True if english else None
    return None if english > foreign else False


@lru_cache(maxsize=20_000)
def stems(word: str) -> tuple[str, ...]:
    """The word's stem in each language. A short text does not show its language, and catalogues mix them."""
    portuguese = word
    for ending, replacement in _PORTUGUESE_ENDINGS:
        if portuguese.endswith(ending):
            portuguese = portuguese.removesuffix(ending) + replacement
    forms = {"english": word, "portuguese": portuguese, "italian": word}
    # A stemmer keeps state while it works.
    with _stemming:
        return tuple(dict.fromkeys(_stemmer(language).stemWord(form) for language, form in forms.items()))


def prefix(word: str) -> str:
    """Joins what stems miss: compounds, abbreviations, late typos, and kindred words of two languages."""
    return word[:PREFIX_LETTERS] if word.isascii() else _unaccented(word[:PREFIX_LETTERS])


def prefixes(*texts: str) -> set[str]:
    return {prefix(word) for text in texts for word in words(text)}


def _abbreviation(word: str) -> bool:
    # "IT" and "US" are not "it" and "us".
    return len(word) > 1 and word.isupper()


def _unaccented(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFKD", bounded(text)))


@cache
def _stemmer(language: str) -> Any:
    from Stemmer import Stemmer

    return Stemmer(language, 0)


@cache
def _stop_words() -> dict[str, bool | None]:
    """Each with whether it is English; None where it may be."""
    text = files(__package__).joinpath("stop_words.txt").read_text(encoding="utf-8")
    sections = zip(re.split("# English|# Portuguese", text), (None, True, False), strict=True)
    return {word: is_english for section, is_english in sections for word in re.sub("#.*", "", section).split()}
