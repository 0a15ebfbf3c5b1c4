"""Routes for programs that have a model of their own and want only the tools."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from toolcrib.core.documents import CallRecord, ToolInfo
from toolcrib.core.request import Origin, Principal, RunRequest
from toolcrib.core.tags import OPEN, ToolRequest, read_requests
from toolcrib.core.values import JsonObject, parse
from toolcrib.server import http
from toolcrib.server.errors import Invalid
from toolcrib.server.http import MAX_PAGE, Offset, PageSize, Strict, caller_of, documented, page_at, reply, service_of

router = APIRouter(prefix="/v1", tags=["Tools"])

_MAX_NAME = 500


class NewCall(Strict):
    tool: str | None = None
    """An entry, an address (`shop.query`) or a name for a model (`shop_query`)."""
    action: str | None = None
    parameters: dict[str, Any] | str | None = None
    """The arguments: an object, or one written as JSON text."""
    text: str | None = Field(None, max_length=5_000_000)
    """In place of the three above: a model's reply that holds one `<tool-request>`."""
    session_id: str | None = None
    client: dict[str, Any] | None = None
    dry_run: bool = False
    """For admin keys: show what would happen, and do nothing."""


@router.get("/tools", **documented())
async def list_tools(
    request: Request,
    format: Literal["plain", "openai", "anthropic"] = "plain",
    search: Annotated[str, Query(max_length=2000, description="Only the tools that best fit this.")] = "",
    limit: PageSize = MAX_PAGE,
    offset: Offset = 0,
) -> Response:
    """A provider's format holds the available tools only, ready to be passed as `tools`."""
    tools = await service_of(request).tools(caller_of(request), search)
    described = [_described(tool, name, format) for tool, name in tools if tool.available or format == "plain"]
    return page_at(request, described, offset, limit)


@router.post("/tool-requests", **documented(CallRecord, NewCall, ["Idempotency-Key", "Toolcrib-Via"]))
async def request_tool(request: Request) -> Response:
    """Call one tool, through the same checks as an agent's call. The call's `status` says how it went."""
    caller_of(request).require("admin", "user")
    body = await http.read_body(request, NewCall)
    wanted = _from_fields(body) if body.text is None else _from_text(body)
    if len(address := f"{wanted.tool}.{wanted.action}" if wanted.action else wanted.tool) > _MAX_NAME:
        raise Invalid(f"A tool's name is at most {_MAX_NAME} characters.")
    asked = RunRequest(
        tool=wanted.tool if wanted.tool.endswith(f".{wanted.action}") else address,
        arguments=wanted.parameters,
        principal=Principal(claimed=body.client or {}),
        origin=Origin("api", http.via_of(request)),
        session=body.session_id,
        dry_run=body.dry_run,
    )
    job = await service_of(request).start(caller_of(request), asked, http.idempotency_key_of(request))
    (record,) = (await job.wait()).calls
    http.answering(request, record)
    return reply(record.to_dict())


def _described(tool: ToolInfo, name: str, form: str) -> JsonObject:
    if form == "plain":
        return {field: getattr(tool, field) for field in ToolInfo.__slots__}
    named = {"name": name, "description": tool.description}
    if form == "openai":
        return {"type": "function", "function": {**named, "parameters": tool.parameters}}
    return {**named, "input_schema": tool.parameters}


def _from_fields(body: NewCall) -> ToolRequest:
    if not (tool := (body.tool or "").strip()):
        raise Invalid(f'"tool" is missing. Give "tool", "action" and "parameters", or "text" that holds a {OPEN}.')
    parameters = body.parameters or {}
    if isinstance(parameters, str):
        try:
            parameters = parse(parameters)
        except ValueError as error:
            raise Invalid(f'"parameters" is not valid JSON: {error}.') from None
    if not isinstance(parameters, dict):
        raise Invalid('"parameters" must be a JSON object.')
    return ToolRequest(tool, (body.action or "").strip(), parameters)


def _from_text(body: NewCall) -> ToolRequest:
    if body.tool or body.action or body.parameters:
        raise Invalid('Give either "text" or "tool", "action" and "parameters", not both.')
    _, requests = read_requests(body.text or "")
    if len(requests) != 1:
        raise Invalid(f'"text" must hold exactly one {OPEN}, and it holds {len(requests)}. Nothing was run.')
    if requests[0].problem:
        raise Invalid(requests[0].problem)
    return requests[0]
