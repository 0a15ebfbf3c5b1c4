"""A declared request with its body, parsed once and filled for each call."""

import hashlib
import html
import mimetypes
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from toolcrib.core.errors import SettingError, ToolError
from toolcrib.core.threads import in_thread
from toolcrib.core.values import Json, JsonObject, as_text, dump, parse
from toolcrib.kinds.files import open_file
from toolcrib.kinds.http.config import HttpRequest, HttpService
from toolcrib.kinds.http.messages import CONTROL, FORM, HEADER_NAME, Body, Request, with_headers
from toolcrib.kinds.http.template import ABSENT, Files, Parser, Scope, Slot, Template, Text, joined, with_variables
from toolcrib.kinds.http.urls import UrlTemplate, encode_pairs, fill_pairs, parse_url

MAX_UPLOAD_BYTES = 100_000_000
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_GRAPHQL = re.compile(r"\s*((query|mutation|subscription)\b[^{]*)?\{\s*\w+\s*[({:]")
_MEDIA_TYPES = {
    "body": "application/json",
    "form": FORM,
    "multipart": "",
    "text": "text/plain; charset=utf-8",
    "file": "",
}


@dataclass(frozen=True, slots=True)
class BodyTemplate:
    kind: str
    template: Template
    media_type: str

    @property
    def reads_files(self) -> bool:
        return self.kind in ("multipart", "file")

    def fill(self, scope: Scope, folder: Path) -> Body | None:
        if self.kind == "form":
            pairs = fill_pairs(list(self.template.items()), scope, [])
            return Body(encode_pairs(pairs).encode(), self.media_type, _grouped(pairs))
        if self.kind == "multipart":
            return _multipart(self.template, scope, folder)
        if self.kind == "body":
            value = scope.fill(self.template)
            if value is ABSENT and isinstance(self.template, dict | list):
                value = type(self.template)()
            return None if value is ABSENT else Body(dump(value).encode(), self.media_type, value)
        if self.kind == "file":
            name = scope.text(self.template)
            return None if name is ABSENT else _file(folder, name, scope, MAX_UPLOAD_BYTES, self.media_type)
        text = scope.text(self.template, _escaping(self.template, self.media_type))
        if text is ABSENT and isinstance(self.template, Text):
            text = "".join(part for part in self.template.parts if isinstance(part, str))
        return None if text is ABSENT else Body(text.encode(), self.media_type, text)


def parse_body(parser: Parser, request: HttpRequest, media_type: str) -> BodyTemplate | None:
    kinds = [kind for kind in _MEDIA_TYPES if getattr(request, kind) is not None]
    if not kinds:
        return None
    if len(kinds) > 1:
        raise SettingError(f'a request has one body, so keep either "{kinds[0]}" or "{kinds[1]}".', kinds[1])
    kind, written = kinds[0], getattr(request, kinds[0])
    if "method" not in request.model_fields_set:
        raise SettingError(f'a request with "{kind}" needs a "method", such as POST.', kind)
    if kind == "body" and isinstance(written, str) and not re.fullmatch(r"\{\{[^{}]*\}\}", written):
        written = _json_text(written)
    if kind == "body" and FORM in media_type:
        raise SettingError('"body" is sent as JSON. For a form, call it "form".', kind)
    template = parser.value(written, (kind,))
    if kind in ("form", "multipart") and not isinstance(template, dict):
        raise SettingError(f'"$if" and "$each" go inside a field of "{kind}".', kind)
    if kind == "text" and ("json" in media_type or _JSON.match(written)):
        _check_quoted(template, 'the JSON. Use "body", or add "| json".', kind)
    advice = 'the GraphQL query. Put it under "variables", or add "| json" and leave out the quotes around it.'
    if kind == "text" and "graphql" in media_type:
        _check_quoted(template, advice, kind)
    if (
        kind == "body"
        and isinstance(written, dict)
        and _GRAPHQL.match(str(written.get("query")))
        and isinstance(template, dict)
    ):
        _check_quoted(template["query"], advice, kind, "query")
    return BodyTemplate(kind, template, media_type or _MEDIA_TYPES[kind])


def _check_quoted(template: Template, advice: str, *path: str) -> None:
    for part in template.parts if isinstance(template, Text) and len(template.parts) > 1 else ():
        if isinstance(part, Slot) and not part.has("json"):
            raise SettingError(f'"{part.name}" could break out of {advice}', *path)


def _json_text(text: str) -> Json:
    try:
        return parse(text)
    except ValueError as error:
        advice = 'Put each placeholder in quotes, where it keeps its type, or use "text" for a raw body.'
        raise SettingError(f'"body" is text that is not JSON ({error}). {advice}', "body") from None


def _escaping(template: Template, media_type: str) -> Callable[[Json], str]:
    if isinstance(template, Text) and len(template.parts) > 1:
        if "xml" in media_type:
            # A parser would turn a bare CR into LF, and in an attribute all three into spaces.
            return lambda value: re.sub(r"[\t\n\r]", lambda match: f"&#{ord(match[0])};", html.escape(as_text(value)))
        if "html" in media_type:
            return lambda value: html.escape(as_text(value))
        if FORM in media_type:
            return lambda value: quote(as_text(value), safe="")
    return as_text


def _file(folder: Path, name: str, scope: Scope, room: int, media_type: str = "") -> Body:
    with open_file(folder, name, scope.context) as stream:
        content = stream.read(room + 1)
    if len(content) > room:
        raise ToolError(f'With "{name}" the upload is larger than {MAX_UPLOAD_BYTES // 1_000_000} MB.')
    guessed, packed = mimetypes.guess_type(name.strip())
    media_type = media_type or (None if packed else guessed) or "application/octet-stream"
    return Body(
        content, media_type, {"file": name, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    )


def _multipart(fields: JsonObject, scope: Scope, folder: Path) -> Body:
    boundary, room = secrets.token_hex(16), MAX_UPLOAD_BYTES
    chunks: list[bytes] = []
    shown: list[tuple[str, Json]] = []

    def add(name: str, part: Body, filename: str = "") -> None:
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(name)}"'
        head += f'; filename="{_quoted(filename)}"' if filename else ""
        head += f"\r\nContent-Type: {part.media_type}" if part.media_type else ""
        chunks.extend([f"{head}\r\n\r\n".encode(), part.content, b"\r\n"])
        shown.append((name, part.shown))

    for name, template in fields.items():
        value = scope.fill(template)
        for item in value.names if isinstance(value, Files) else value if isinstance(value, list) else [value]:
            if isinstance(value, Files):
                add(name, part := _file(folder, item, scope, room), PureWindowsPath(item.strip()).name)
                room -= len(part.content)
            elif item is not ABSENT and item is not None:
                add(name, Body(as_text(item).encode(), "application/json" if isinstance(item, dict) else "", item))
    content = b"".join([*chunks, f"--{boundary}--\r\n".encode()])
    return Body(content, f"multipart/form-data; boundary={boundary}", _grouped(shown))


def _quoted(name: str) -> str:
    return name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")


def _grouped(pairs: list[tuple[str, Json]]) -> JsonObject:
    groups: dict[str, list[Json]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in groups.items()}


@dataclass(frozen=True, slots=True)
class RequestTemplate:
    method: str
    url: UrlTemplate
    headers: dict[str, Template]
    body: BodyTemplate | None

    async def fill(self, scope: Scope, folder: Path) -> Request:
        if self.body and self.body.reads_files:
            return await in_thread(lambda: self._fill(scope, folder))
        return self._fill(scope, folder)

    def _fill(self, scope: Scope, folder: Path) -> Request:
        headers = {}
        for name, template in self.headers.items():
            if (text := header_text(name, template, scope)) is not ABSENT:
                if CONTROL.search(text):
                    raise ToolError(f'The header "{name}" cannot hold a line break or another control character.')
                headers[name] = text
        try:
            url, body = self.url.fill(scope), self.body.fill(scope, folder) if self.body else None
            "".join(headers.values()).encode()
        except UnicodeEncodeError:
            raise ToolError("An argument holds half of a surrogate pair, which is not text.") from None
        if body and ((self.body and self.body.kind == "multipart") or "content-type" not in map(str.lower, headers)):
            headers = with_headers(headers, {"Content-Type": body.media_type})
        return Request(self.method, url, headers, body)


def header_text(name: str, template: Template, scope: Scope) -> Json:
    return scope.text(template, (lambda value: quote(joined(value), safe="")) if name.lower() == "cookie" else joined)


def parse_request(
    parser: Parser, service: HttpService, request: HttpRequest, idempotency_header: str
) -> RequestTemplate:
    url = parse_url(parser, service.base_url, request.url, service.query | request.query)
    written = with_headers(service.headers, request.headers)
    if idempotency_header:
        written = with_headers(written, {idempotency_header: "{{ call.idempotency_key }}"})
    if request.content_type:
        written = with_headers(written, {"Content-Type": request.content_type})
    headers = {name: _header(parser, name, value) for name, value in written.items()}
    media_type = next((str(value) for name, value in written.items() if name.lower() == "content-type"), "")
    body = parse_body(parser, request, with_variables(media_type, parser.variables).lower())
    if body and body.kind == "form" and not request.content_type and "json" in media_type:
        # The entry's Content-Type is meant for its JSON actions.
        headers = with_headers(headers, {"Content-Type": FORM})
    return RequestTemplate(request.method, url, headers, body)


def _header(parser: Parser, name: str, value: object) -> Template:
    if not HEADER_NAME.fullmatch(name):
        raise SettingError(f'"{name[:40]}" cannot be the name of a header.', "headers", name)
    if name.lower() in ("content-length", "transfer-encoding"):
        raise SettingError(f'"{name}" is worked out from the body; remove it.', "headers", name)
    template = parser.value(value, ("headers", name))
    if name.lower() == "host" and not isinstance(template, str):
        raise SettingError("an argument cannot stand in the Host header.", "headers", name)
    if isinstance(template, Text) and isinstance(last := template.parts[-1], str):
        return Text((*template.parts[:-1], last.rstrip()))
    # A token that was read from a file often ends in a line break.
    return template.strip() if isinstance(template, str) else template
