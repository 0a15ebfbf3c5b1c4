"""The OpenAPI document, and a page that shows it. The page holds nothing of the workspace, and asks for a key."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from toolcrib.core.errors import NotFound
from toolcrib.server.http import reply

router = APIRouter(include_in_schema=False)

_PAGE = Path(__file__).with_name("page")
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"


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
    if name == "page.js":
        return FileResponse(_PAGE / name)
    if name in ("swagger-ui-bundle.js", "swagger-ui.css") and (package := find_spec("fastapi_offline")):
        return FileResponse(Path(package.origin or "").with_name("static") / name)
    raise NotFound("There is no such file.")
