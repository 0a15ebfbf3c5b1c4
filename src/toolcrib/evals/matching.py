"""Whether a value is what a case expects: exactly, as a subset, or by a matcher such as {contains: text}."""

import re
import unicodedata

from toolcrib.core.values import Json, as_list, as_text, parse

MATCHERS = ("equals", "contains", "regex", "one_of", "min", "max", "absent")

_POSITIONAL = re.compile(r"[$^]|\\[AZbB]|\(\?[!<=]")
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def is_matcher(expected: Json) -> bool:
    return isinstance(expected, dict) and bool(expected) and all(key in MATCHERS for key in expected)


def literal(value: Json) -> Json:
    """The expectation that `value` meets, even where it looks like a matcher."""
    if is_matcher(value):
        return {"equals": value}
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    return [literal(item) for item in value] if isinstance(value, list) else value


def check_matchers(expected: Json) -> None:
    """Raises ValueError for a matcher that cannot be used."""
    if is_matcher(expected):
        for name, operand in expected.items():
            _check_operand(name, operand)
        if "min" in expected and "max" in expected and expected["min"] > expected["max"]:
            raise ValueError('"min" is above "max", so no number fits')
    elif isinstance(expected, dict | list):
        for item in expected.values() if isinstance(expected, dict) else expected:
            check_matchers(item)


def check_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a valid regular expression: {error}") from None
    if "\b" in pattern:
        raise ValueError("in double quotes \\b is a backspace, so put the pattern in single quotes")
    if re.search(pattern, "") and not _POSITIONAL.search(pattern):
        raise ValueError("the pattern matches every text, since all of it is optional")
    return pattern


def check_part(part: Json) -> Json:
    """For text that is looked for. YAML has by now turned 12.50 into 12.5, and True into true."""
    if isinstance(part, bool | float):
        raise ValueError("put it in quotes, so that it is looked for as you wrote it")
    return part


def matches(expected: Json, actual: Json, *, forbidden: bool = False) -> bool:
    """A value that was left out is None. What is `forbidden` is found in any letter case, and in any item of a list."""
    if isinstance(actual, list) and (forbidden or len(actual) == 1) and not _about_the_whole(expected):
        if isinstance(expected, list) and forbidden and expected:
            return all(matches(item, actual, forbidden=True) for item in expected)
        if any(matches(expected, item, forbidden=forbidden) for item in actual):
            return True
    if is_matcher(expected):
        return all(_holds(name, operand, actual, forbidden) for name, operand in expected.items())
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            matches(item, actual.get(key), forbidden=forbidden) for key, item in expected.items()
        )
    if isinstance(expected, list):
        # Many a tool takes one recipient or a list of them.
        items = actual if isinstance(actual, list) else [actual]
        return len(items) == len(expected) and all(
            matches(one, item, forbidden=forbidden) for one, item in zip(expected, items, strict=True)
        )
    if isinstance(expected, str) and isinstance(actual, str):
        return _plain(expected).strip() == _plain(actual).strip() if forbidden else expected == actual
    return _same(_unquoted(expected), _unquoted(actual))


def contains(text: str, part: str) -> bool:
    # A YAML block ends in a line break that nobody means.
    return _plain(part.strip("\n")) in _plain(text)


def _plain(text: str) -> str:
    """Without the differences that a reader does not see as such."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text.casefold())).translate(_QUOTES)


def _about_the_whole(expected: Json) -> bool:
    return expected is None or (is_matcher(expected) and ("equals" in expected or "absent" in expected))


def _unquoted(value: Json) -> Json:
    """YAML reads `order: 12` as a number where the tool may take text, and people quote what it takes as a number."""
    is_scalar = isinstance(value, str) and (value in ("true", "false") or _NUMERAL.fullmatch(value))
    return parse(value) if is_scalar else value


def _same(one: Json, other: Json) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _holds(name: str, operand: Json, actual: Json, forbidden: bool) -> bool:
    if name == "absent":
        return bool(operand == (actual is None))
    if name == "equals":
        return _same(operand, actual)
    if actual is None:
        return False
    if name == "one_of":
        return any(matches(option, actual, forbidden=forbidden) for option in operand)
    if name == "contains":
        return all(contains(as_text(actual), as_text(part)) for part in as_list(operand))
    if name == "regex":
        return re.search(operand, as_text(actual)) is not None
    try:
        return bool(float(as_text(actual)) >= operand if name == "min" else float(as_text(actual)) <= operand)
    except ValueError:
        return False


def _check_operand(name: str, operand: Json) -> None:
    if name in ("min", "max") and not _is_number(operand):
        raise ValueError(f'"{name}" takes a number')
    if name == "absent" and not isinstance(operand, bool):
        raise ValueError('"absent" takes true or false')
    if name == "contains" and not (as_list(operand) and all(check_part(p) not in ("", None) for p in as_list(operand))):
        raise ValueError('"contains" takes text, or a list of texts')
    if name == "regex":
        if not isinstance(operand, str):
            raise ValueError('"regex" takes text, so put it in quotes')
        check_regex(operand)
    if name == "one_of":
        if not (isinstance(operand, list) and operand):
            raise ValueError('"one_of" takes a list of values')
        check_matchers(operand)


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
