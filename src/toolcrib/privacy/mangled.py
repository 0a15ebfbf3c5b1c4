"""Telling a placeholder that a model has misspelled or made up from ordinary text."""

import html
import re
import unicodedata
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from urllib.parse import unquote

from toolcrib.privacy.placeholders import LABELS

_LABEL = "|".join(LABELS.values())
_BRACKETED = re.compile(
    rf"[<\u2039\xab\u27e8\u3008]\s*(?P<label>{_LABEL})(?P<rest>[^<>=]{{0,24}}?)[>\u203a\xbb\u27e9\u3009]", re.IGNORECASE
)
_BARE = re.compile(
    rf"(?:(?<![a-z])|(?=(?-i:[A-Z])))(?P<label>{_LABEL})(?P<gap>[\W_]{{0,3}})(?P<code>[0-9a-z]{{3,16}})(?![0-9a-z])",
    re.IGNORECASE,
)
_OTHER_LABEL = re.compile(r"<[A-Z][A-Z_-]{1,24}_(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6}>")
_HEX = re.compile(r"(?<![0-9a-z])[0-9a-f]{6,12}(?![0-9a-z])", re.IGNORECASE)
_MIXED_HEX = re.compile(r"(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{5,8}")
_INVISIBLE = re.compile(r"[\\\u200b-\u200d\u2060\ufeff\xad]")
_ANY_LABEL = re.compile(_LABEL, re.IGNORECASE)


def decoded(text: str) -> str:
    """With every escape undone that a model may have applied."""
    text = re.sub(r"\\+(?:u00|x)(3[ceCE]|5[fF])", r"%\1", text)
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", html.unescape(html.unescape(unquote(unquote(text))))))


def attempts(text: str, codes: Collection[str]) -> Iterator[str]:
    """The pieces of decoded text that are meant as placeholders. `codes` are those that have been issued."""
    if _ANY_LABEL.search(text):
        closes = "</" in text
        for match in _BRACKETED.finditer(text):
            if _is_code(match) and not (closes and f"</{match[0][1:]}" in text):
                yield match[0]
        for match in _BARE.finditer(text):
            code = match["code"].lower()
            as_issued = match["label"].isupper() and "_" in match["gap"] and re.fullmatch("[0-9a-f]{6,}", code)
            cut = (match["label"].isupper() or not code.isdigit()) and _HEX.fullmatch(code.ljust(6, "0"))
            is_near = code in codes or (cut and any(_is_near(code, one) for one in codes))
            is_joined = match["gap"] in ("_", "-") or (match["label"].isupper() and "#" not in match["gap"])
            if as_issued or is_near or (is_joined and _MIXED_HEX.fullmatch(code)):
                yield match[0]
    yield from _OTHER_LABEL.findall(text)
    for match in _HEX.finditer(text) if codes else ():
        # Six digits by themselves are more likely an id than a code that has lost all else.
        if match[0].lower() in codes and (
            not match[0].isdigit() or text[match.start() - 1 : match.start()] in ("<", "_")
        ):
            yield match[0]


def _is_code(match: re.Match[str]) -> bool:
    """False for markup and usage notes, such as `<phone_number>`, `<textarea>` and `<email>`."""
    code = re.sub(r"[\W_]", "", match["rest"])
    if re.fullmatch(r"(?i)[0-9a-f]{4,}|x{3,}|[0-9a-f]{6,}(?:digits|formatted)", code):
        return True
    if not match["label"].isupper():
        return bool(re.fullmatch(r"[_-](?:[0-9a-f]*\d[0-9a-f]*|(?=.*\d)\w{6})", match["rest"]))
    return not code.isalpha() or len(code) < 4 or match[0] == match.string.strip() or not code.isupper()


def _is_near(code: str, issued: str) -> bool:
    return issued.startswith(code) or (len(code) == len(issued) and sum(map(str.__ne__, code, issued)) == 1)


def likeliest(attempt: str, names: Collection[str]) -> list[str]:
    """Of the placeholders `names`, which have no brackets, those that `attempt` may stand for."""
    plain = re.sub(r"[\W_]", "", attempt).lower()
    if exact := [name for name in names if name.partition("_")[2] in plain]:
        return exact
    alike = {name.replace("_", "").lower(): name for name in names if name.partition("_")[0].lower() in plain}
    close = get_close_matches(plain, alike, cutoff=0.8) or get_close_matches(plain, alike, cutoff=0)
    return [alike[one] for one in close]
