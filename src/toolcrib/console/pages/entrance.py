"""Signing in and out, and what needs no session."""

from starlette.responses import Response

from toolcrib.console.language import _
from toolcrib.console.rendering import assets
from toolcrib.console.sessions import SESSION_SECONDS
from toolcrib.console.visits import Route, Routes, Visit
from toolcrib.core.errors import NotFound
from toolcrib.server.access import Caller
from toolcrib.server.errors import TooMany, Unauthorized

routes = Routes()
_FIRST_PAGE = {"admin": "/tools", "approver": "/inbox", "user": "/chat"}
# Windows takes media types from its registry, where these are often wrong.
_MEDIA = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml", "woff2": "font/woff2"}


@routes.on("GET", "")
@routes.on("GET", "/")
async def home(visit: Visit) -> Response:
    return visit.go(_FIRST_PAGE[visit.signed_in.role] if visit.signed_in else "/sign-in")


async def no_page(visit: Visit) -> Response:
    raise NotFound(_("There is no such page."))


HOME = Route("GET", "/", (), home)
NO_PAGE = Route("GET", "", (), no_page)


@routes.on("GET", "/static/{name:path}")
async def static(visit: Visit) -> Response:
    if (content := assets().get(name := visit.text("name"))) is None:
        return await no_page(visit)
    media = _MEDIA.get(name.rpartition(".")[2], "text/plain")
    return Response(content, media_type=media, headers={"Cache-Control": "max-age=31536000, immutable"})


@routes.on("GET", "/sign-in")
async def sign_in_form(visit: Visit) -> Response:
    if caller := visit.console.invitations.take(visit.text("invitation")):
        return await _admitted(visit, caller)
    if visit.signed_in:
        return await home(visit)
    problem = _("That link has been used or has expired.") if visit.text("invitation") else ""
    return await visit.page("sign_in.html", next=visit.text("next"), problem=problem)


@routes.on("POST", "/sign-in")
async def sign_in(visit: Visit) -> Response:
    address = visit.request.client.host if visit.request.client else ""
    try:
        caller = await visit.service.keys.authenticate(str(visit.form.get("key", "")).strip(), address)
    except Unauthorized:
        status, problem = 401, _("That key is wrong or has been revoked.")
    except TooMany:
        status, problem = 429, _("Too many wrong keys. Try again in a minute.")
    else:
        return await _admitted(visit, caller)
    return await visit.page("sign_in.html", status, next=visit.text("next"), problem=problem)


@routes.on("POST", "/sign-out")
async def sign_out(visit: Visit) -> Response:
    await visit.console.sessions.end(visit.cookie("session"))
    visit.set_cookie(response := visit.go("/sign-in"), "session", "", 0)
    return response


async def _admitted(visit: Visit, caller: Caller) -> Response:
    await visit.console.sessions.end(visit.cookie("session"))
    # `go` puts the console's own path in front, so this cannot lead to another site.
    wanted = visit.text("next")
    response = visit.go(wanted if wanted.startswith("/") and ".." not in wanted else "/")
    visit.set_cookie(response, "session", await visit.console.sessions.begin(caller), SESSION_SECONDS)
    return response
