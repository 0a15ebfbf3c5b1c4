"""The `http` kind: requests declared in the manifest.

A sibling kind makes a Service from an HttpService, and from that either whole tools or single endpoints:

    service = Service(HttpService(base_url="${site}", auth=...), setup, {"site": config.site})
    tools = service.tools(config, {"search": HttpAction(url="/search", query={"q": "{{ q }}"})})
    result = await service.endpoint(HttpRequest(url="/issues/{{ key }}")).send({"key": "A-1"}, context)

Text from elsewhere goes in as a variable, or through `literal`, so that it is not read as a template.
"""

from toolcrib.core.tools import Kind, Setup, Tool
from toolcrib.kinds.http.config import Auth, Errors, HttpAction, HttpConfig, HttpRequest, HttpService, Paging
from toolcrib.kinds.http.messages import HttpError
from toolcrib.kinds.http.service import Endpoint, Service
from toolcrib.kinds.http.template import literal

__all__ = [
    "KIND",
    "Auth",
    "Endpoint",
    "Errors",
    "HttpAction",
    "HttpConfig",
    "HttpError",
    "HttpRequest",
    "HttpService",
    "Paging",
    "Service",
    "literal",
]


async def _build(config: HttpConfig, setup: Setup) -> list[Tool]:
    service = Service(config, setup)
    if config.actions:
        return service.tools(config, config.actions)
    return [service.tool(config, config.action or config.method.lower(), config)]


KIND = Kind(HttpConfig, _build)
