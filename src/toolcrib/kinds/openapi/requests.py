"""One call of an operation as a request of the `http` kind.

Values travel as numbered arguments and the document's text as literals, so neither is ever read as a template.
"""

from dataclasses import dataclass, field

from toolcrib.core.errors import ToolError
from toolcrib.core.values import Json, JsonObject, as_list, as_text
from toolcrib.kinds.http import literal
from toolcrib.kinds.http.messages import header
from toolcrib.kinds.http.template import joined
from toolcrib.kinds.openapi.operations import Input, Operation
from toolcrib.kinds.openapi.reading import PLACEHOLDER

_DELIMITERS = {"form": "comma", "spaceDelimited": "space", "pipeDelimited": "pipe", "tabDelimited": "tab"}


def request_for(
    operation: Operation, arguments: JsonObject, shared_headers: JsonObject
) -> tuple[JsonObject, JsonObject]:
    """The settings of an HttpRequest, which depend only on the shape of `arguments`, and the values to fill in."""
    call = _Call()
    given = [(item, _whole(arguments[item.argument])) for item in operation.inputs if item.argument in arguments]

    _check_exploded(operation, given)

    def placed(place: str) -> list[tuple[Input, Json]]:
        return [(item, value) for item, value in given if item.place == place and value is not None]

    in_path = {item.name: call.in_path(item, value) for item, value in given if item.place == "path"}
    pieces = PLACEHOLDER.split(f"/{operation.path.removeprefix('/')}")
    path = "".join(in_path[piece] if index % 2 else literal(piece) for index, piece in enumerate(pieces))
    headers = {item.name: call.in_header(item, value) for item, value in placed("header")}
    if operation.accept and not header(shared_headers, "Accept"):
        headers["Accept"] = operation.accept
    if cookies := [f"{item.name}={call.in_header(item, value)}" for item, value in placed("cookie")]:
        headers["Cookie"] = "; ".join(filter(None, [header(shared_headers, "Cookie"), *cookies]))
    request = {
        "method": operation.method,
        "url": literal(operation.server) + path,
        "query": {item.name: call.in_query(item, value) for item, value in placed("query")},
        "headers": headers,
    }
    body = [(item, value) for item, value in given if item.place in ("body", "field")]
    if body or operation.body_required:
        request |= call.body(operation, body)
    return request, call.values


def _check_exploded(operation: Operation, given: list[tuple[Input, Json]]) -> None:
    """As the key of an object, another argument would get past its schema and its approval rules."""
    for item, value in given:
        in_pairs = item.place == "query" or (item.place == "field" and operation.body == "form")
        if in_pairs and item.explode and item.style == "form" and isinstance(value, dict):
            for other in operation.inputs:
                if other is not item and other.place == item.place and other.name in value:
                    raise ToolError(f'"{item.argument}" cannot hold the key "{other.name}", a parameter of its own.')


@dataclass
class _Call:
    values: JsonObject = field(default_factory=dict)

    def slot(self, item: Input, value: Json, filter_name: str = "") -> str:
        # The argument's own name keeps the http kind's errors readable, and a dot would mean something there.
        name = item.argument.replace(".", "_")
        name = f"{name}#{len(self.values)}" if name in self.values else name
        self.values[name] = value
        filter_name = "json" if item.style == "json" else filter_name
        return f"{{{{ {name} | {filter_name} }}}}" if filter_name else f"{{{{ {name} }}}}"

    def in_path(self, item: Input, value: Json) -> str:
        if value in (None, "", [], {}):
            raise ToolError(f'"{item.argument}" is part of the URL\'s path, so it cannot be empty.')
        lead, between = {"label": (".", "."), "matrix": (";", ";")}.get(item.style, ("", ","))
        label = f"{literal(item.name)}=" if item.style == "matrix" else ""
        if not item.explode or item.style == "json":
            return f"{lead}{label}{self.slot(item, _flat(value) if item.style != 'json' else value)}"
        if isinstance(value, dict):
            return lead + between.join(f"{self.slot(item, k)}={self.slot(item, v)}" for k, v in value.items())
        return lead + between.join(f"{label}{self.slot(item, one)}" for one in as_list(value))

    def in_query(self, item: Input, value: Json) -> str:
        if item.style == "deepObject":
            return self.slot(item, value, "deep")
        return self.slot(item, value, "explode" if item.explode else _DELIMITERS.get(item.style, "comma"))

    def in_header(self, item: Input, value: Json) -> str:
        if item.explode and item.style != "json" and isinstance(value, dict):
            value = [f"{key}={as_text(inner)}" for key, inner in value.items()]
        return self.slot(item, value)

    def in_part(self, item: Input, value: Json) -> str:
        if item.style == "file":
            return self.slot(item, value, "file")
        if isinstance(value, list) and not item.explode and item.style in _DELIMITERS:
            return self.slot(item, value, _DELIMITERS[item.style])
        # The http kind writes an object as a JSON part by itself.
        return self.slot(Input(item.argument, "field", item.name) if isinstance(value, dict) else item, value)

    def body(self, operation: Operation, given: list[tuple[Input, Json]]) -> JsonObject:
        whole = Input("body", "body", "body")
        is_whole = bool(given) and given[0][0].place == "body"
        typed = {"content_type": literal(operation.media_type)}
        if operation.body == "json":
            return typed | {"body": self.slot(whole, given[0][1] if is_whole else {i.name: v for i, v in given})}
        if operation.body in ("text", "file"):
            return typed | {operation.body: self.slot(*given[0])}
        if is_whole:
            given = [(Input("body", "field", name), value) for name, value in (given[0][1] or {}).items()]
        given = [(item, value) for item, value in given if value is not None]
        if operation.body == "form":
            return typed | {"form": {item.name: self.in_query(item, value) for item, value in given}}
        return {"multipart": {item.name: self.in_part(item, value) for item, value in given}}


def _whole(value: Json) -> Json:
    """JSON Schema takes 7.0 for an integer, and a server that reads `/pets/7.0` does not."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _flat(value: Json) -> Json:
    """An object as a list of its keys and values, so that the commas between them are not encoded."""
    return [joined(part) for pair in value.items() for part in pair] if isinstance(value, dict) else value
