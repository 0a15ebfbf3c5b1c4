"""The OpenAPI document, and a page that shows it. The page holds nothing of the workspace, and asks for a key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from toolcrib.core.errors import NotFound
from toolcrib.server.http import reply

router = APIRouter(include_in_schema=False)

_PAGE = Path(__file__).with_name("page")
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


@router.get("/openapi.json")
async def openapi(request: Request) -> Response:
    document = request.app.openapi()
    components = {**document["components"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    return reply({**document, "components": components, "security": [{"key": []}]})


@router.get("/docs")
async def page() -> Response:
    return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _POLICY})


@router.get("/docs/{name}")
async def asset(name: str) -> Response:
    if name not in ("page.js", "page.css"):
        raise NotFound("There is no such file.")
    return FileResponse(_PAGE / name)
