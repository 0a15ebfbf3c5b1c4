"""Past runs: the list with its chart, one run's timeline, what its model saw, and the files that it made."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, get_args
from urllib.parse import quote
from zoneinfo import ZoneInfo

from starlette.responses import Response, StreamingResponse

from toolcrib.console import charts
from toolcrib.console.language import _
from toolcrib.console.timeline import timeline_of
from toolcrib.console.visits import Routes, Visit
from toolcrib.core.documents import RunStatus
from toolcrib.core.errors import ManifestError, NotFound, ToolError, UsageError
from toolcrib.core.folders import folder_of
from toolcrib.core.values import JsonObject
from toolcrib.kinds.files import open_inside

routes = Routes("admin", "approver")
_PAGE = 50


@routes.on("GET", "/runs")
async def listing(visit: Visit) -> Response:
    filters: JsonObject = {name: visit.text(name).strip() or None for name in ("agent", "status", "owner")}
    runs = await visit.service.runs(visit.caller, limit=_PAGE + 1, before=visit.text("before") or None, **filters)
    now = datetime.now(ZoneInfo(zone) if (zone := visit.manifest.timezone) else None)
    first = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(charts.DAYS - 1)
    with visit.service.using() as crib:
        days = charts.days_from(first.date(), await crib.daily_counts(first.timestamp(), **filters))
    return await visit.page(
        "runs.html",
        runs=runs[:_PAGE],
        more=len(runs) > _PAGE,
        paged=bool(visit.text("before")),
        filters=filters,
        days=days,
        top=charts.axis_top(max(day.runs for day in days)),
        agents=list(visit.manifest.agents),
        statuses=get_args(RunStatus),
    )


@routes.on("GET", "/runs/{run}")
async def one(visit: Visit) -> Response:
    return await visit.page("run.html", timeline=await timeline_of(visit.service, visit.caller, visit.text("run")))


@routes.on("POST", "/runs/{run}/cancel", "admin")
async def cancel(visit: Visit) -> Response:
    return visit.go(f"/runs/{(await visit.service.cancel(visit.caller, visit.text('run'))).id}")


@routes.on("POST", "/runs/{run}/case", "admin")
async def keep_as_case(visit: Visit) -> Response:
    from toolcrib.evals import plan, save_case

    visit.console.require_one_machine()
    run = await visit.service.get_run(visit.caller, visit.text("run"))
    with visit.service.using() as crib, TemporaryDirectory() as folder:
        # A try can use a tool that is not saved or not granted, and one such case would stop every `toolcrib eval`.
        await save_case(crib, run, alone := Path(folder) / "case.yaml")
        try:
            await plan(crib, [alone], triggers=False)
        except ManifestError as error:
            reason = str(error).splitlines()[0].partition('": ')[2]
            advice = _("This case could not be run, so it was not saved. Save the tool and give it to the agent first.")
            raise UsageError(f"{advice}\n{reason[:1].upper()}{reason[1:]}") from None
        return visit.fragment("parts/case_saved.html", name=await save_case(crib, run))


@routes.on("GET", "/runs/{run}/transcript")
async def transcript(visit: Visit) -> Response:
    with visit.service.using() as crib:
        return visit.fragment("parts/transcript.html", messages=await crib.transcript(visit.text("run")))


@routes.on("GET", "/runs/{run}/file", "admin", "approver", "user")
async def download(visit: Visit) -> Response:
    """Only a file that this run made. Outside a user's folder, only while no one else's run has made one so named."""
    name, root, owner = visit.text("name"), visit.manifest.path.parent.resolve(), visit.caller.owner
    top = await visit.service.top_run(visit.caller, visit.text("run"))
    files, gone = (root / "files").resolve(), NotFound(_("This file is not there any more."))
    with visit.service.using() as crib:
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
