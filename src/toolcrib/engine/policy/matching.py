"""When a value counts as given: only as a whole, and with no look-alike letter."""

import re
import string

# Unicode's own folding would make straße.de of strasse.de, and a k of the Kelvin sign.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_WEB = re.compile(r"(?P<scheme>https?://)?(?P<host>[\w-]+(?:\.[\w-]+)+(?::\d+)?)(?P<rest>[/?#]\S*)?", re.IGNORECASE)
_PHONE_OR_IBAN = re.compile(r"(?:[+0]|[a-z]{2}\d\d)(?:[ ().-]{0,2}[a-z\d]){6,32}", re.IGNORECASE | re.ASCII)
# Thai, Chinese and Japanese have no spaces between words.
_UNSPACED = r"\u0e00-\u0e7f\u3001-\u30ff\u4e00-\u9fff\uff01-\uff1f"
_BEFORE = rf"""(?<![^\s"<(\[{{“«,;{_UNSPACED}])['\u2018*`#@$€£]{{0,3}}\Z"""
_AFTER = rf"""(?:['\u2019]s)?[€$£]?['\u2019*`.:!?]{{0,4}}(?![^\s">)\]}}”»,;{_UNSPACED}])"""


def spellings(value: str) -> list[str]:
    """The value, then the other ways to write that very value, each in the form that `key` gives."""
    own, found = key(value), _WEB.fullmatch(value)
    if not found:
        return [own]
    host, rest = found["host"].translate(_LOWER), found["rest"] or ""
    # An address that was given as https is not to be fetched in the clear.
    schemes = ("", "http://") if own.startswith("http://") else ("", "http://", "https://")
    ends = ("", "/") if rest in ("", "/") else (rest,)
    return list(dict.fromkeys([own, *(f"{scheme}{host}{end}" for scheme in schemes for end in ends)]))


def key(value: str) -> str:
    """Without letter case, except in a path, and without the spacing of a phone number or an IBAN."""
    if _is_spaced_number(value):
        return re.sub(r"[ ().-]", "", value).lower()
    head, path = _at_path(value.removeprefix("#"))
    return head.translate(_LOWER) + path


def stands_in(value: str, text: str) -> bool:
    """As a whole, and not as a part of a longer word, number, address or link."""
    if not text or not any(map(str.isalnum, value)):
        return False
    if _is_spaced_number(value):
        pattern = "(?ai:" + "[ ().-]{0,2}".join(map(re.escape, key(value))) + ")"
    elif amount := re.fullmatch(r"([1-9]\d*|0)(?:\.(\d{1,2}))?", value):
        # Two places at most: 1.000 and 1,500 may be thousands.
        cents = (amount[2] or "").ljust(2, "0")
        pattern = f"{amount[1]}(?:[.,]{cents[0]}{cents[1]}{'?' * (cents[1] == '0')}){'?' * (cents == '00')}"
    else:
        ways = sorted(spellings(value), key=len, reverse=True)
        # A pattern is slow to make and to search for, and most values are not there at all.
        if ways[-1].lower() not in text.lower():
            return False
        pattern = "|".join(f"(?ai:{re.escape(head)}){re.escape(path)}" for head, path in map(_at_path, ways))
    # One group of "020 7946 0958" or of "1,250" is not a number that anyone gave.
    gap = "," if any(map(str.isalpha, value)) else "[ ,]"
    first = rf"(?<!\d{gap})" if value[0].isdigit() else ""
    last = rf"(?!{gap}\d)" if value[-1].isdigit() else ""
    return any(
        re.compile(_BEFORE).search(text, max(found.start() - 3, 0), found.start())
        and re.compile(_AFTER).match(text, found.end())
        for found in re.finditer(f"{first}(?:{pattern}){last}", text)
    )


def _is_spaced_number(value: str) -> bool:
    return _PHONE_OR_IBAN.fullmatch(value) is not None and 2 * sum(map(str.isdigit, value)) > len(value)


def _at_path(value: str) -> tuple[str, str]:
    found = re.search(r"(?<![:/])/|\?", value)
    return (value[: found.start()], value[found.start() :]) if found else (value, "")
