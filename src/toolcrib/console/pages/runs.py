"""Past runs: the list with its chart, one run's timeline, what its model saw, and the files that it made."""

from datetime import datetime, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from starlette.responses import Response

from toolcrib.console import charts
from toolcrib.console.language import _
from toolcrib.console.request import PageRequest, Routes
from toolcrib.core.documents import RunStatus
from toolcrib.core.errors import NotFound, Unavailable, UsageError
from toolcrib.core.values import JsonObject
from toolcrib.server.http import attachment

routes = Routes("admin", "approver")
_PAGE = 50


@routes.on("GET", "/runs")
async def listing(request: PageRequest) -> Response:
    filters: JsonObject = {name: request.text(name).strip() or None for name in ("agent", "status", "owner")}
    runs = await request.service.runs(request.caller, limit=_PAGE + 1, before=request.text("before") or None, **filters)
    now = datetime.now(ZoneInfo(zone) if (zone := request.manifest.timezone) else None)
    first = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(charts.DAYS - 1)
    counts = await request.service.daily_counts(request.caller, first.timestamp(), **filters)
    days = charts.days_from(first.date(), counts)
    return await request.page(
        "runs.html",
        runs=runs[:_PAGE],
        more=len(runs) > _PAGE,
        paged=bool(request.text("before")),
        filters=filters,
        days=days,
        top=charts.axis_top(max(day.runs for day in days)),
        agents=list(request.manifest.agents),
        statuses=get_args(RunStatus),
    )


@routes.on("GET", "/runs/{run}")
async def one(request: PageRequest) -> Response:
    return await request.page("run.html", timeline=await request.timeline())


@routes.on("POST", "/runs/{run}/cancel", "admin")
async def cancel(request: PageRequest) -> Response:
    return request.go(f"/runs/{(await request.service.cancel(request.caller, request.text('run'))).id}")


@routes.on("POST", "/runs/{run}/case", "admin")
async def keep_as_case(request: PageRequest) -> Response:
    request.console.require_one_machine()
    try:
        name = await request.service.save_case(request.caller, request.text("run"))
    except Unavailable as error:
        reason = str(error)
        advice = _("This case could not be run, so it was not saved. Save the tool and give it to the agent first.")
        raise UsageError(f"{advice}\n{reason[:1].upper()}{reason[1:]}") from None
    return request.fragment("parts/case_saved.html", name=name)


@routes.on("GET", "/runs/{run}/transcript")
async def transcript(request: PageRequest) -> Response:
    messages = await request.service.transcript(request.caller, request.text("run"))
    return request.fragment("parts/transcript.html", messages=messages)


@routes.on("GET", "/runs/{run}/file", "admin", "approver", "user")
async def download(request: PageRequest) -> Response:
    name = request.text("name")
    try:
        file = await request.service.open_file(request.caller, name, request.text("run"), made_by_run=True)
    except NotFound:
        raise NotFound(_("This file is not there any more.")) from None
    return attachment(file, name)
