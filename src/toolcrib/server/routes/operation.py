"""Routes for whoever operates the server."""

from fastapi import APIRouter, Request, Response

from toolcrib.server.http import caller_of, reply, service_of
from toolcrib.server.routes.shapes import documented

router = APIRouter(tags=["Operation"])


@router.get("/healthz", openapi_extra={"security": []})
async def health() -> Response:
    """Needs no key."""
    return reply({"status": "ok"})


@router.get("/v1/status", **documented())
async def status(request: Request) -> Response:
    """When the manifest was loaded, what of it is unavailable, and the `error` of an edit that is not in service."""
    caller_of(request).require("admin")
    service = service_of(request)
    return reply({"version": request.app.version, "manifest": service.status, "runs_active": len(service.jobs)})


@router.post("/v1/reload", **documented())
async def reload(request: Request) -> Response:
    """Put the manifest and `.env` into service now."""
    caller_of(request).require("admin")
    await service_of(request).reload()
    return await status(request)


@router.get("/metrics", **documented(also="text/plain"))
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    caller_of(request).require("admin")
    return Response(request.app.state.metrics.render(), media_type="text/plain; version=0.0.4")
