"""URLs: a fixed origin, a path in which an argument is one segment, and a query."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote, unquote_plus, urlencode, urljoin, urlsplit

from toolcrib.core.errors import SettingError, ToolError
from toolcrib.core.values import Json, as_list, as_text
from toolcrib.kinds.http.config import FIXED_ORIGIN
from toolcrib.kinds.http.template import ABSENT, Exploded, Parser, Scope, Slot, Template, Text, Variable, joined

# Slots are set aside under this mark while the rest of the URL is taken apart. Anywhere else it is encoded.
_MARK = "\0"
_URL = re.compile(r"(?P<origin>[^/?#]*//[^/?#]*)(?P<path>[^?#]*)\??(?P<query>[^#]*)")
_PAST_ORIGIN = re.compile(r"[^/]*//[^/?#]*[/?#]")
_UNSAFE = re.compile(r"%(?![0-9A-Fa-f]{2})|[^\w\-.~!$&'()*+,;=:@/?#\[\]%]", re.ASCII)


@dataclass(frozen=True, slots=True)
class UrlTemplate:
    origin: str
    login: tuple[str, str] | None
    segments: list[Template]
    fixed_query: list[str]
    """Pairs without arguments, kept as they were written since a signature may cover them."""
    query: list[tuple[str, Template]]

    def fill(self, scope: Scope) -> str:
        path = "/".join(_segment(segment, scope) for segment in self.segments)
        query = [*self.fixed_query, encode_pairs(fill_pairs(self.query, scope, self.fixed_query))]
        return f"{self.origin}{path or '/'}?{'&'.join(filter(None, query))}".removesuffix("?")

    @property
    def path_slots(self) -> list[Slot]:
        texts = (segment for segment in self.segments if isinstance(segment, Text))
        return [part for text in texts for part in text.parts if isinstance(part, Slot)]


def parse_url(parser: Parser, base_url: str, url: str, query: Mapping[str, Json]) -> UrlTemplate:
    parts, key = parser.parts(url, ("url",)), "url"
    start = "".join(part if isinstance(part, str) else _MARK for part in parts)
    slots: list[Slot] = []
    if base_url and not re.match(r"\s*https?://", start, re.IGNORECASE):
        key = "base_url"
        text, _, shared = _marked(parser.parts(base_url, (key,)), "", slots).partition("?")
        if parts:
            text = text.rstrip("/") + ("" if start.startswith(("/", "?")) else "/")
        text = _marked(parts, text, slots)
        text += f"{'&' if '?' in text else '?'}{shared}" if shared else ""
    else:
        text = _marked(parts, "", slots)
    found = _URL.match(text)
    if _MARK in (found["origin"] if found else text.partition("/")[0]):
        raise SettingError(FIXED_ORIGIN, key)
    if found is None or (origin := _origin(found["origin"])) is None:
        raise SettingError(f'"{key}" must start with https:// or http:// and a host, as in https://example.com.', key)
    fixed, pairs = [], []
    for pair in filter(None, found["query"].split("&")):
        name, _, value = pair.partition("=")
        if _MARK in name:
            raise SettingError(
                'an argument cannot be the name of a query parameter; use "| explode" in "query".', "url"
            )
        if _MARK in value:
            pairs.append((unquote_plus(name), _unmarked(value, slots, decode=True)))
        elif unquote_plus(name) not in query:
            fixed.append(pair)
    pairs += [(name, parser.value(value, ("query", name))) for name, value in query.items()]
    segments = [_unmarked(part, slots) if _MARK in part else part for part in found["path"].split("/")]
    return UrlTemplate(*origin, segments, fixed, pairs)


def _marked(parts: list[str | Slot], text: str, slots: list[Slot]) -> str:
    for index, part in enumerate(parts):
        if isinstance(part, Slot):
            text += f"{_MARK}{len(slots)}{_MARK}"
            slots.append(part)
        elif isinstance(part, Variable) and _in_login(text, parts[index:]):
            text += quote(part, safe=":")
        elif not isinstance(part, Variable) or not _PAST_ORIGIN.match(text):
            text += requote(part.strip() if isinstance(part, Variable) or len(parts) == 1 else part)
        else:
            # Past the host a variable is a value, though in the path it may span segments, as owner/name does.
            text += quote(part, safe="") if "?" in text else requote(quote(part, safe="/:@!$'()*,;%"))
    return text


def _in_login(before: str, rest: list[str | Slot]) -> bool:
    written = "".join(part for part in rest if isinstance(part, str) and not isinstance(part, Variable))
    return "//" in before and not _PAST_ORIGIN.match(before) and bool(re.match(r"[^/?#]*@", written))


def _unmarked(text: str, slots: list[Slot], decode: bool = False) -> Text:
    pieces = [(index % 2, piece) for index, piece in enumerate(text.split(_MARK)) if piece]
    return Text(tuple(slots[int(p)] if marked else unquote_plus(p) if decode else p for marked, p in pieces))


@lru_cache(maxsize=256)
def _origin(text: str) -> tuple[str, tuple[str, str] | None] | None:
    try:
        url = urlsplit(text)
        host, port = unquote(url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        return None
    if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%-]+", host):
        return None
    host = f"[{host}]" if ":" in host else host
    suffix = "" if port in (None, 443 if url.scheme == "https" else 80) else f":{port}"
    login = None if url.username is None else (unquote(url.username), unquote(url.password or ""))
    return f"{url.scheme}://{host}{suffix}", login


def _segment(template: Template, scope: Scope) -> str:
    if isinstance(template, str):
        return template
    text, name = "", ""
    for part in template.parts:
        if isinstance(part, str):
            text += part
            continue
        name, value = part.name, scope.value(part)
        if value in (ABSENT, None, "", [], {}):
            raise ToolError(f'"{name}" is part of the URL\'s path, so it cannot be empty.')
        text += quote(joined(value), safe="/" if part.has("path") else "," if isinstance(value, list) else "")
    # Encoding would not help: servers read %2E%2E as "go up" too.
    if not {"", ".", ".."}.isdisjoint(text.replace("%2E", ".").split("/")):
        raise ToolError(f'"{name}" is part of the URL\'s path, where "", "." and ".." would lead somewhere else.')
    return text


def fill_pairs(fields: list[tuple[str, Template]], scope: Scope, fixed: list[str]) -> list[tuple[str, str]]:
    """The names and values of a query or a form."""
    pairs: list[tuple[str, str]] = []
    for name, template in fields:
        value = scope.fill(template)
        if isinstance(value, Exploded):
            declared = [*(other for other, _ in fields if other != name), *map(pair_name, fixed)]
            if clash := [key for key in value.fields if _stem(key) in map(_stem, declared)]:
                raise ToolError(f'"{name}" cannot hold the key "{clash[0]}", which the tool sets itself.')
        for key, item in value.fields.items() if isinstance(value, Exploded) else [(name, value)]:
            for one in as_list(item):
                pairs += _flattened(key, one)
    return pairs


def _stem(name: str) -> str:
    return name.partition("[")[0].strip().lower()


def _flattened(name: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}[{key}]", item)
    elif value is not ABSENT and value is not None:
        yield name, as_text(value)


def encode_pairs(pairs: list[tuple[str, str]]) -> str:
    # %20 is a space to every server; + is one only to most.
    return urlencode(pairs, quote_via=quote)


def pair_name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])


def with_pair(query: str, name: str, encoded_value: str) -> str:
    others = [pair for pair in query.split("&") if pair and pair_name(pair) != name]
    return "&".join([*others, f"{quote(name, safe='')}={encoded_value}"])


def with_parameter(url: str, name: str, encoded_value: str) -> str:
    start, _, query = url.partition("?")
    return f"{start}?{with_pair(query, name, encoded_value)}"


def requote(text: str) -> str:
    """Encode what cannot stand in a URL, and leave the rest as it is."""
    return _UNSAFE.sub(lambda match: quote(match[0], safe="", errors="surrogateescape"), text)


def origin_of(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


def same_origin(url: str, link: str) -> str | None:
    """Where `link`, found at `url`, leads; None where that is another origin."""
    try:
        found = _URL.match(urljoin(url, requote(link.strip())))
    except ValueError:
        return None
    if found is None or _origin(found["origin"]) != (origin_of(url), None):
        return None
    return f"{origin_of(url)}{found['path'] or '/'}?{found['query']}".removesuffix("?")
