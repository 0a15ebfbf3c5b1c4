"""The `openapi` kind: each operation of a document as an action, sent by the `http` kind."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from toolcrib.core.errors import SettingError, Unavailable, UsageError
from toolcrib.core.results import Result
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import CallContext, Kind, Setup, Tool
from toolcrib.core.values import JsonObject
from toolcrib.kinds.http import Auth, Endpoint, HttpRequest, Service, literal
from toolcrib.kinds.http.identity import identity
from toolcrib.kinds.http.messages import header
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
    every = [*credentials.values(), *([config.auth] if isinstance(config.auth, Auth) else config.auth or [])]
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
    return [_Action(config, service, op, for_operation(op, config, credentials)).tool(fixed) for op in operations]


@dataclass(frozen=True, slots=True)
class _Action:
    config: OpenApiConfig
    service: Service
    operation: Operation
    auth: list[Auth]

    def setting(self, key: str, default: Any) -> Any:
        layers = (self.config.per_action.get(self.operation.name), self.config)
        return next((value for layer in layers if (value := getattr(layer, key, None)) is not None), default)

    def tool(self, fixed: set[tuple[str, str]]) -> Tool:
        operation = self.operation
        effect = self.setting("effect", "read" if operation.method in ("GET", "HEAD", "OPTIONS") else "write")
        idempotent = self.setting("idempotent", effect == "write" and bool(self.config.idempotency_header))

        @lru_cache(maxsize=64)
        def endpoint(shape: str) -> Endpoint:
            request = HttpRequest(**json.loads(shape), auth=self.auth)
            return self.service.endpoint(request, effect=effect, idempotent=idempotent)

        async def run(arguments: JsonObject, context: CallContext) -> Result:
            request, values = request_for(operation, arguments, self.config.headers)
            return await endpoint(json.dumps(request)).send(values, context)

        async def preview(arguments: JsonObject, context: CallContext) -> JsonObject:
            request, values = request_for(operation, arguments, self.config.headers)
            return await endpoint(json.dumps(request)).preview(values, context)

        offered = [item for item in operation.inputs if _key(item) not in fixed]
        schema = {
            "type": "object",
            "properties": {item.argument: operation.schemas[item.argument] for item in offered},
            "required": [item.argument for item in offered if item.required],
            "additionalProperties": False,
        }
        description = f"{self.config.description} {operation.description}".strip()
        tool = Tool(self.config.name, operation.name, description, schema, run, effect, idempotent)
        return replace(tool, preview=preview, identity=identity, addressed=True)


def _key(item: Input) -> tuple[str, str]:
    return item.place, item.name.lower() if item.place == "header" else item.name


KIND = Kind(OpenApiConfig, build)
