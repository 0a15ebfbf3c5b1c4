"""Finding every class of identifier in a text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from toolcrib.privacy.checked import CHECKED_FORM, card_end, lettered, national_id_end
from toolcrib.privacy.cues import Cues
from toolcrib.privacy.escapes import unescape, unescape_urls
from toolcrib.privacy.phones import NATIONAL_PHONE, phone_end
from toolcrib.privacy.vocabulary import CLASSES, NO_CUE, Cue, Found

_TWO_DIGITS = re.compile("[0-9][0-9]")
# Where seven or more digits begin. The look-behinds come second so that the search can skip to a first character.
_NUMBER = re.compile(
    r"[0-9+(](?<![0-9A-Za-z][0-9])(?<![0-9][+(])(?<![0-9][.][0-9])(?<!\+0)"
    r"(?=(?:[\s().+/-]{0,3}[0-9]){6})[0-9 ().+/-]{0,24}",
    re.ASCII,
)
_DATE = re.compile(
    r"""\+?(?:(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d
    |[0-3]\d([-/.])[0-3]\d\3\d\d(?![-/]|\.\d)|(?:19|20)\d\d-(?:19|20)\d\d(?![-/]))(?!\d)""",
    re.VERBOSE,
)
# The last of a long list is looked at again, since it may be the area code of what follows.
_SMALL_NUMBERS = re.compile(r"(?!0\d)(?:\d\d? (?=\d\d? )){7,}+")
_AMOUNT = re.compile(r"[1-9]\d{0,2}(?: \d{3}){2,4}[,.]\d\d(?!\d)")
# What could be an identifier though nothing calls it one. Most numbers are ruled out by this alone.
_FORM = re.compile(rf"[+(0]|{CHECKED_FORM}|(?:{NATIONAL_PHONE.pattern})(?!\d)", re.VERBOSE)
_PART_OF_SOMETHING = re.compile(r"(?<=[0-9A-Za-z]-)|(?<=[#$€£])|(?<=[$€£] )|(?<=\d/)")
_IN_ESCAPE = re.compile(r"(?<=%[0-9A-Fa-f]{2}%)2[02]|(?<=[^\W\d]%)2[02]")
_TYPOGRAPHIC = re.compile(r"[\xa0\u2007\u2009\u202f\u2010-\u2015\u2212\u0660-\u0669\u06f0-\u06f9\uff08-\uff19]")
# More than the longest identifier with every character escaped.
_REACH = 2048


def find(text: str, regions: Sequence[str] = ()) -> list[Found]:
    """The identifiers in `text`, in order and without overlap."""
    plain = unescape(text)
    return plain.in_original(scan(plain.text, [region.upper() for region in regions]))


def scan(text: str, regions: Sequence[str], key: str = "") -> list[Found]:
    """Like `find`, for text without JSON escapes. `key` is the name that the text is the value of."""
    found = _scan(text, regions, key)
    if (plain := unescape_urls(text)).marks:
        # Read both ways: '%4012888888881881%' is a card in SQL, and %20bob@example.com starts at the b.
        numbers = [item for item in found if item.kind != "email" and not _IN_ESCAPE.match(text, item.start)]
        return _without_overlap(numbers + plain.in_original(_scan(plain.text, regions, key)))
    return found


def may_hold_any(text: str) -> bool:
    """A quick test that rules out most text: every identifier has an @ or two digits in a row."""
    return "@" in text or "\\u" in text or not text.isascii() or bool(_TWO_DIGITS.search(text))


def safe_cut(text: str, position: int) -> int:
    """The nearest position at or before `position`, and above 0, where a cut splits no identifier."""
    offset = max(0, position - _REACH)
    window, cut = text[offset : position + _REACH], position - offset
    plain = unescape(window)
    # Any run of digits is kept whole, because the column name that makes it a phone may lie outside the window.
    spans = [*plain.in_original(scan(plain.text, ())), *plain.in_original(_digit_runs(plain.text))]
    for _, start, end in sorted(spans, key=lambda span: -span.start):
        if start < cut < end and offset + start > 0:
            cut = start
    # Half an escape would stick to an identifier that follows it.
    escape = re.search(r"\\+(?:u[0-9a-fA-F]{0,3})?\Z", window[max(0, cut - 16) : cut])
    return offset + cut - len(escape[0]) or position if escape else offset + cut


def _digit_runs(text: str) -> list[Found]:
    return [Found("phone", *run.span()) for run in re.finditer(r"(?<!\d)[+(]?\d(?:[ ().-]{0,2}\d){6,16}(?!\d)", text)]


def _scan(text: str, regions: Sequence[str], key: str) -> list[Found]:
    found = list(emails(text))
    if not text.isascii():
        text = _TYPOGRAPHIC.sub(_typed, text)
    if _TWO_DIGITS.search(text):
        cues = Cues(text, key)
        found += lettered(text, cues)
        found += _numbers(text, cues, regions)
    return _without_overlap(found) if len(found) > 1 else found


def _typed(match: re.Match[str]) -> str:
    """The keyboard's character for a special space, dash or digit."""
    if match[0].isdigit():
        return str(int(match[0]))
    plain = unicodedata.normalize("NFKC", match[0])
    return plain if plain.isascii() else "-"


def _numbers(text: str, cues: Cues, regions: Sequence[str]) -> Iterator[Found]:
    position, last_end = 0, -2
    while number := _NUMBER.search(text, position):
        start = number.start()
        if other := _DATE.match(text, start) or _SMALL_NUMBERS.match(text, start):
            position = other.end()
            continue
        position = start + 1
        has_form = regions or _FORM.match(text, start)
        cue = cues.at(start, start + len(number[0].rstrip(" ("))) if has_form or cues.name_any_identifier else NO_CUE
        follows = start == last_end + 1
        if not follows and text[start] not in "+(" and _PART_OF_SOMETHING.match(text, start):
            is_named = cue.direct and cue.kind in CLASSES and not text[start - 2 : start - 1].isdigit()
            if not is_named:
                continue
        if cue.kind not in CLASSES and (amount := _AMOUNT.match(text, start)):
            position = amount.end()
        elif (has_form or cue.kind in CLASSES) and (item := _classify(text, start, cue, regions)):
            position = last_end = item.end
            yield item


def _classify(text: str, start: int, cue: Cue, regions: Sequence[str]) -> Found | None:
    if end := card_end(text, start, cue):
        return Found("card", start, end)
    if end := national_id_end(text, start, cue):
        return Found("national_id", start, end)
    if end := phone_end(text, start, cue, regions):
        return Found("phone", start, end)
    return None


def _without_overlap(found: Iterable[Found]) -> list[Found]:
    """Overlapping finds are joined under the class of the longer, so that no part of either is left out."""
    kept: list[Found] = []
    for item in sorted(found, key=lambda item: item.start):
        if kept and item.start < (last := kept[-1]).end:
            kind = max(last, item, key=lambda one: one.end - one.start).kind
            kept[-1] = Found(kind, last.start, max(last.end, item.end))
        else:
            kept.append(item)
    return kept


# \w leaves out combining marks, which decomposed accents and the scripts of India and Thailand need.
_MARKS = r"\u0300-\u036f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e"
# These scripts put no space between an address and the words around it, so a change of script ends it.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_IMAGE_SCALE = re.compile(r"\dx\.(?:png|jpe?g|gif|webp|avif|svg)")


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The part before the @, reversed, and the part after it. Their wide character ranges are slow to compile."""
    spaced = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}-])"
    # The standard allows quotes, `$`, `|` and more, but a placeholder is restored into SQL and commands.
    local = rf"(?:{spaced}|[_.+]){{1,64}}|[\w.+-]{{1,64}}"
    ending = rf"xn--[a-z0-9-]{{2,59}}|[a-zA-Z]{{2,24}}|(?:(?![\d-]){spaced}){{2,24}}"
    domain = rf"(?:{spaced}{{1,63}}+\.){{1,8}}(?:{ending})|(?:[\w-]{{1,63}}+\.){{1,8}}(?:{ending}|[^\W\d_]{{2,3}})"
    return re.compile(local), re.compile(rf"@({domain})")


def emails(text: str) -> Iterator[Found]:
    if "@" not in text:
        return
    reversed_local, domains = _patterns()
    floor = 0
    for domain in domains.finditer(text):
        at = domain.start()
        local = reversed_local.match(text[max(floor, at - 64) : at][::-1])
        if local and (length := len(local[0].rstrip(".+-") or local[0])) and not _IMAGE_SCALE.fullmatch(domain[1]):
            floor = domain.end()
            yield Found("email", at - length, floor)
