"""Finding out who a run's client is, with the read tool that its agent names as `identify`."""

import time
from dataclasses import replace

from toolcrib.core.errors import NotFound, SettingError, ToolcribError, ToolError, Unreachable
from toolcrib.core.request import Principal
from toolcrib.core.table import Table
from toolcrib.core.values import Json, JsonObject, dump
from toolcrib.engine.client_secrets import withhold
from toolcrib.engine.pipeline import Pipeline
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.registry import Action, Registry
from toolcrib.engine.state import RunState

MAX_ROW_CHARS = 20_000


class _Unrecorded(Recorder):
    """For a call that is no step of its run: neither a model nor a stranger is to see what it returns."""

    async def commit(self) -> None:
        pass


async def identifier(registry: Registry, address: str) -> Action:
    """Raises SettingError for a tool that cannot do the job, and Unavailable or ManifestError as the registry does."""
    try:
        action = await registry.action(address)
    except NotFound as error:
        raise SettingError(f'"identify": {error}', "identify") from None
    tool = action.tool
    if tool.effect != "read":
        why = 'is a write. Name a read, or give it "effect: read" if it changes nothing'
    elif required := tool.parameters.get("required"):
        why = (
            f'needs the argument "{required[0]}", and it is called with none. Take the value from the client\'s '
            'details: with "from_client" in a query, {{ client.NAME }} in a request, or context.client in Python'
        )
    elif tool.always_ask or any(rule.then in ("ask", "deny") and not rule.when for rule in action.rules):
        why = 'asks or is denied, and it has to run unasked. Give it "approval: allow"'
    else:
        return action
    raise SettingError(f'"identify" names "{address}", which {why}.', "identify")


async def identify(pipeline: Pipeline, run: RunState, address: str) -> None:
    """Note `client.identified`, once for a run, with the `details` that were found or the `problem`."""
    if run.identified_by or any(above.identified_by == address for above in run.lineage()):
        return
    # The journal may yet refuse the run its session.
    await pipeline.recorder.commit()
    began = time.monotonic()
    try:
        found: JsonObject = {"details": await _look_up(pipeline, await identifier(pipeline.registry, address), run)}
    except Unreachable:
        raise
    except ToolcribError as error:
        found = {"problem": pipeline.manifest.secrets.redact(str(error))}
    seconds = round(time.monotonic() - began, 4)
    pipeline.recorder.note(run, "client.identified", {"tool": address, **found, "seconds": seconds})


async def _look_up(pipeline: Pipeline, action: Action, run: RunState) -> JsonObject:
    """The details that the tool adds. Raises ToolError where it adds none."""
    principal = replace(run.request.principal, claimed={})
    if not principal.verified:
        claimed = ", ".join(run.request.principal.claimed)
        hint = f" The request only claims: {claimed}. Its key needs --client or --trust-client." if claimed else ""
        raise ToolError(f"The run has no verified client details.{hint}")
    recorder, address = _Unrecorded(pipeline.recorder.journal), action.tool.address
    aside = recorder.start(run.id, replace(run.request, principal=principal).to_event())
    aside.withheld = run.root.withheld
    call = {"id": "identify", "name": address, "tool": address, "arguments": {}}
    recorder.note(aside, "call.requested", {"calls": [call]})
    (step,) = aside.steps.values()
    await type(pipeline)(recorder, pipeline.registry).run(aside, step, action)
    if step.result is None:
        raise ToolError("It needs approval, and it has to run unasked.")
    if not step.result.success:
        raise ToolError(step.result.message or "It failed.")
    row = {name: value for name, value in _only_row(step.result.data).items() if value is not None}
    if not row:
        raise ToolError("It found no row.")
    if len(dump(row)) > MAX_ROW_CHARS:
        raise ToolError(f"Its row is longer than {MAX_ROW_CHARS:,} characters. Return only what the agent needs.")
    stored = withhold(Principal(verified=row), pipeline.manifest)[0].verified
    if secret := next((name for name, value in row.items() if stored.get(name) != value), None):
        raise ToolError(
            f'Its "{secret}" holds a secret, and the row would be stored. Leave it out, or if it is no secret, '
            f'put "client.{secret}: false" under "secrets" in the manifest.'
        )
    return {name: value for name, value in row.items() if name not in principal.verified}


def _only_row(data: Json) -> JsonObject:
    """Empty where there is none."""
    rows = data if isinstance(data, list) else [data] if data else []
    if table := Table.of(data):
        if len(set(table.columns)) < len(table.columns):
            raise ToolError("Two of its columns have the same name. Give each its own, with AS.")
        rows = table.records()
    if len(rows) > 1 or (table and table.extra.get("truncated")):
        raise ToolError("It found several rows, and it has to find one.")
    if not isinstance(row := rows[0] if rows else {}, dict):
        raise ToolError('It has to return a row or an object, such as {"customer_id": 7}.')
    if row.get("dry_run") is True and "preview" in row:
        raise ToolError("It was only previewed, since this is a dry run.")
    return row
