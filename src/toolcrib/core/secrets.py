"""The secrets of a workspace, and their removal from text in each form that they are commonly echoed in."""

import base64
import html
import json
import re
from urllib.parse import quote, quote_plus

from toolcrib.core.values import Json, dump, map_text, too_deep

# Anything shorter occurs in ordinary data so often that hiding it would corrupt results, and reveal it by context.
MIN_LENGTH = 4
# A secret below this length is hidden only where it stands as a word of its own.
_WORD_LENGTH = 8


class Secrets:
    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._escaped: tuple[object, list[str]] = (self._labels, [])
        """The labels that it was made from, and each of their forms as it stands inside a JSON string."""
        self._pattern: re.Pattern[str] | None = None

    def add(self, value: str, name: str = "") -> None:
        """Hide `value` from now on, as `[secret:NAME]`."""
        value = value.strip()
        if len(value) < MIN_LENGTH or value in self._labels:
            return
        label = f"[secret:{name}]" if name else "[secret]"
        labels = dict.fromkeys(_forms(value), label) | self._labels
        # Labels match themselves, so redacting twice changes nothing.
        self._labels = labels | {label: label}
        self._pattern = None

    def redact(self, text: str) -> str:
        """`text` with no secret in it, and with no lone surrogate, so that it can be stored and sent."""
        if not text.isascii():
            text = text.encode("utf-8", "replace").decode()
        labels = self._labels
        # Substring search is many times faster than the alternation, and nearly all text is clean.
        for form in labels:
            if form in text:
                return self._compiled().sub(lambda match: self._labels[match[0]], text)
        return text

    def split_stream(self, text: str) -> tuple[str, str]:
        """Text that is still being written: what can be shown, redacted, and an end that may start a secret."""
        end = len(text)
        for form in self._labels:
            start = text.find(form[0], max(len(text) - len(form), 0), end)
            while start >= 0 and not form.startswith(text[start:]):
                start = text.find(form[0], start + 1, end)
            end = end if start < 0 else start
        # The cut must not fall inside another secret.
        for match in self._compiled().finditer(text) if end < len(text) else ():
            end = match.start() if match.start() < end < match.end() else end
        return self.redact(text[:end]), text[end:]

    def has_label(self, text: str) -> bool:
        return "[secret" in text and any(label in text for label in set(self._labels.values()))

    def redact_value(self, value: Json) -> Json:
        return map_text(value, self.redact)

    def redact_data(self, value: Json) -> tuple[Json, str]:
        """A redacted copy, and that as JSON. Raises RecursionError, TypeError or ValueError where it is not JSON.

        One search of the text shows most data to be clean, which is far quicker than a search of each string in it.
        """
        text, labels, (source, forms) = dump(value), self._labels, self._escaped
        if source is not labels:
            self._escaped = labels, (forms := [dump(form)[1:-1] for form in labels])
        if _encodable(text) and not any(form in text for form in forms):
            copy = json.loads(text)
            # Deeper data takes the long way, which also finds out whether Python's stack can bear it.
            if not too_deep(copy):
                return copy, text
        copy = self.redact_value(value)
        return copy, dump(copy)

    def _compiled(self) -> re.Pattern[str]:
        if (pattern := self._pattern) is None:
            pattern = self._pattern = re.compile(
                "|".join(
                    re.escape(form) if len(form) >= _WORD_LENGTH else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
                    for form in sorted(self._labels, key=len, reverse=True)
                )
            )
        return pattern


def _encodable(text: str) -> bool:
    return text.isascii() or text == text.encode("utf-8", "replace").decode()


def _forms(value: str) -> set[str]:
    raw = value.encode("utf-8", "replace")
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw), quote(raw, safe="/:@!$'()*,;?")}
    escaped = json.dumps(value)[1:-1]
    forms = {value, escaped, escaped.replace("/", "\\/"), repr(value)[1:-1], html.escape(value), *encoded}
    forms |= {re.sub(r"%[0-9A-F]{2}", lambda match: match[0].lower(), form) for form in encoded}
    forms.add(quote(quote(raw, safe=""), safe=""))
    if len(value) >= _WORD_LENGTH:
        # Inside a longer base64 text, as in Basic auth, the secret starts at one of three alignments.
        for shift in range(3):
            text = base64.b64encode(bytes(shift) + raw).decode()
            middle = text[(shift * 8 + 5) // 6 : (shift + len(raw)) * 8 // 6]
            forms |= {middle, middle.replace("+", "-").replace("/", "_")}
    return forms
