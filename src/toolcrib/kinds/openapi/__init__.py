"""The `openapi` kind: each operation of a document as an action, sent by the `http` kind."""

import json
from dataclasses import replace
from functools import lru_cache

from toolcrib.core.errors import SettingError, Unavailable, UsageError
from toolcrib.core.results import Result
from toolcrib.core.settings import Effect
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import CallContext, Kind, Setup, Tool
from toolcrib.core.values import JsonObject, object_schema
from toolcrib.kinds.http import Auth, Endpoint, HttpRequest, Service, literal
from toolcrib.kinds.http.config import auth_list
from toolcrib.kinds.http.identity import identity
from toolcrib.kinds.http.messages import READS, header
from toolcrib.kinds.http.service import targets_of
from toolcrib.kinds.http.template import with_variables
from toolcrib.kinds.http.urls import pair_name
from toolcrib.kinds.openapi.config import OpenApiConfig, by_scheme, for_operation, select, server_of
from toolcrib.kinds.openapi.operations import Input, Operation
from toolcrib.kinds.openapi.reading import load_api
from toolcrib.kinds.openapi.requests import request_for


async def build(config: OpenApiConfig, setup: Setup) -> list[Tool]:
    path = setup.root / config.spec
    if not path.is_file():
        raise Unavailable(f'its document "{config.spec}" is missing')
    try:
        api = await in_thread(lambda: load_api(path, setup.state_folder))
    except UsageError as error:
        raise SettingError(str(error), "spec") from None
    if not config.base_url:
        config = config.model_copy(update={"base_url": literal(server_of(api, config.server_variables))})
    base_url = with_variables(config.base_url, setup.variables)
    credentials = by_scheme(config, api, base_url, setup.variables)
    service = Service(config, setup)
    # Requests are put together on first use. This one shows the entry's own mistakes now.
    every = [*credentials.values(), *auth_list(config.auth)]
    for name in service.endpoint(HttpRequest(url="/", auth=every)).arguments.slots:
        raise SettingError(f'the arguments come from the document, so "{{{{ {name} }}}}" cannot be one.')
    # What the entry sends by itself is not the model's to give.
    fixed = {("header", name.lower()) for name in config.headers} | {("query", name) for name in config.query}
    keys = [(auth.place, auth.name) for auth in every] + [(s.place, s.name) for s in api.schemes.values()]
    fixed |= {(place, name.lower() if place == "header" else name) for place, name in keys}
    fixed |= {("query", pair_name(pair)) for pair in base_url.partition("?")[2].split("&")}
    cookies = with_variables(str(header(config.headers, "Cookie")), setup.variables)
    fixed |= {("cookie", pair.partition("=")[0].strip()) for pair in cookies.split(";")}
    fixed |= {("header", "authorization"), ("header", "cookie"), ("header", config.idempotency_header.lower())}
    operations = [op for op in select(api, config.tags, config.operations, base_url) if not op.unsupported]
    return [_tool(config, service, op, for_operation(op, config, credentials), fixed) for op in operations]


def _tool(
    config: OpenApiConfig, service: Service, operation: Operation, auth: list[Auth], fixed: set[tuple[str, str]]
) -> Tool:
    effect: Effect = config.setting_of(operation.name, "effect") or ("read" if operation.method in READS else "write")
    if (idempotent := config.setting_of(operation.name, "idempotent")) is None:
        idempotent = effect == "write" and bool(config.idempotency_header)

    @lru_cache(maxsize=64)
    def endpoint(shape: str) -> Endpoint:
        return service.endpoint(HttpRequest(**json.loads(shape), auth=auth), effect=effect, idempotent=idempotent)

    async def run(arguments: JsonObject, context: CallContext) -> Result:
        request, values = request_for(operation, arguments, config.headers)
        return await endpoint(json.dumps(request)).send(values, context)

    async def preview(arguments: JsonObject, context: CallContext) -> JsonObject:
        request, values = request_for(operation, arguments, config.headers)
        return await endpoint(json.dumps(request)).preview(values, context)

    offered = [item for item in operation.inputs if _key(item) not in fixed]
    properties = {item.argument: operation.schemas[item.argument] for item in offered}
    schema = object_schema(properties, [item.argument for item in offered if item.required])
    description = f"{config.description} {operation.description}".strip()
    tool = Tool(config.name, operation.name, description, schema, run, effect, idempotent)
    tool = replace(tool, targets=targets_of(schema, effect == "write"), deletes=operation.method == "DELETE")
    return replace(tool, preview=preview, identity=identity, addressed=True)


def _key(item: Input) -> tuple[str, str]:
    return item.place, item.name.lower() if item.place == "header" else item.name


KIND = Kind(OpenApiConfig, build)
