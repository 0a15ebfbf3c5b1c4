"""What waits for a person, and their decisions."""

from typing import cast, get_args

from starlette.responses import Response

from toolcrib.console.language import _
from toolcrib.console.request import PageRequest, Routes
from toolcrib.core.documents import Decision
from toolcrib.core.errors import UsageError

routes = Routes("admin", "approver")
_SHOWN = 50


@routes.on("GET", "/inbox")
async def inbox(request: PageRequest) -> Response:
    # A write that may have left matters more than one that has not.
    items = sorted(await request.service.pending(request.caller), key=lambda item: item.reason == "approval")
    shown = [(item, await request.service.top_run(request.caller, item.run_id)) for item in items[:_SHOWN]]
    return await request.page("inbox.html", items=shown, more=len(items) - len(shown))


@routes.on("GET", "/inbox/count")
async def count(request: PageRequest) -> Response:
    return request.fragment("parts/count.html", waiting=len(await request.service.pending(request.caller)))


@routes.on("POST", "/inbox/{pending}")
async def decide(request: PageRequest) -> Response:
    service, caller, decision = request.service, request.caller, request.text("decision")
    if decision not in get_args(Decision):
        raise UsageError(_("This form did not come from the console, or is out of date. Reload the page."))
    job = await service.decide(
        caller,
        request.text("pending"),
        cast(Decision, decision),
        reason=request.text("reason").strip(),
        stream_text=True,
    )
    if request.text("in_chat"):
        response = request.fragment("parts/turn.html", timeline=await request.timeline(job.run_id))
    else:
        response = request.fragment(
            "parts/decided.html", decision=decision, run_id=job.run_id, tool=request.text("tool")
        )
    response.headers["HX-Trigger"] = "recount"
    return response
