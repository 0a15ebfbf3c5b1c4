"""Past runs: the list with its chart, one run's timeline, what its model saw, and the files that it made."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO, get_args
from urllib.parse import quote
from zoneinfo import ZoneInfo

from starlette.responses import Response, StreamingResponse

from toolcrib.console import charts
from toolcrib.console.language import _
from toolcrib.console.request import PageRequest, Routes
from toolcrib.core.documents import RunStatus
from toolcrib.core.errors import NotFound, ToolError, Unavailable, UsageError
from toolcrib.core.folders import folder_of
from toolcrib.core.values import JsonObject
from toolcrib.kinds.files import open_inside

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
    """Only a file that this run made. Outside a user's folder, only while no one else's run has made one so named."""
    name, root, owner = request.text("name"), request.manifest.path.parent.resolve(), request.caller.owner
    top = await request.service.top_run(request.caller, request.text("run"))
    files, gone = (root / "files").resolve(), NotFound(_("This file is not there any more."))
    with request.service.using() as crib:
        events = await crib.events(top.id)
        own = folder_of(files, events[0].data.get("person", ""))
        made = {Path(os.path.normpath(root / file)) for event in events for file in event.data.get("files", ())}
        # By its path, or as the run itself knew it.
        meant = (Path(os.path.normpath(root / name)), own / name.removeprefix("files/"))
        if (path := next((path for path in meant if path in made), None)) is None:
            raise gone
        if owner and (own == files or own not in path.parents) and await crib.owner_of_file(path) != owner:
            raise gone
    try:
        stream = open_inside(next((top for top in (files, root) if top in path.parents), Path(path.anchor)), path)
    except ToolError:
        raise gone from None
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.name, safe='')}"}
    return StreamingResponse(_chunks(stream), headers=headers, media_type="application/octet-stream")


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(1 << 18):
            yield chunk
