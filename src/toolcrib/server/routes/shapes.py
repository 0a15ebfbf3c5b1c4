"""What routes share: describing bodies, headers and documents for OpenAPI, and paging a list.

Bodies are read by `wire.read_body` and documents are written as they are, so FastAPI validates neither.
"""

from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict

from toolcrib.core.values import Json, JsonObject
from toolcrib.server.http import reply

MAX_PAGE = 1000
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The header `Link` leads to the next page.")]
Offset = Annotated[int, Query(ge=0)]

_HEADERS = {
    "Idempotency-Key": "Makes a retry safe: the same key and body give the same run.",
    "Last-Event-ID": "The id of the last event that arrived.",
    "Toolcrib-Session": "A stored session, whose history is used in place of the earlier messages.",
    "Toolcrib-Via": "The agents that have forwarded this request, separated by commas.",
}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Problem(BaseModel):
    message: str
    code: str
    type: str
    param: None


class Error(BaseModel):
    error: Problem


def documented(
    returns: Any = None, body: type[BaseModel] | None = None, headers: Sequence[str] = (), also: str = ""
) -> JsonObject:
    """A route's options. `also` is a media type that it can answer in besides JSON."""
    extra: JsonObject = {}
    if body:
        extra["requestBody"] = {"required": True, "content": {"application/json": {"schema": body.model_json_schema()}}}
    if headers:
        extra["parameters"] = [
            {"name": name, "in": "header", "description": _HEADERS[name], "schema": {"type": "string"}}
            for name in headers
        ]
    done: JsonObject = ({"model": returns} if returns else {}) | ({"content": {also: {}}} if also else {})
    responses: dict[int | str, JsonObject] = {200: done, "default": {"model": Error, "description": "An error"}}
    if body and "wait" in body.model_fields:
        responses[202] = {"model": returns, "description": "With `wait: false`, the run so far"}
    return {"responses": responses, "openapi_extra": extra}


def page(request: Request, items: list[Json], more: JsonObject | None) -> Response:
    """`more` holds the query parameters that lead to the next page, where there is one."""
    if more is None:
        return reply(items)
    return reply(
        items, headers={"Link": f'<{request.url.path}?{urlencode({**request.query_params, **more})}>; rel="next"'}
    )


def page_at(request: Request, items: list[Json], offset: int, limit: int) -> Response:
    end = offset + limit
    return page(request, items[offset:end], {"offset": end} if end < len(items) else None)
