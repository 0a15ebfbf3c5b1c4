"""Preconditions: reads that have to pass before a call may ask or run."""

import re
from dataclasses import replace

from toolcrib.core.decoding import decode
from toolcrib.core.errors import Disabled, NotFound, SettingError, ToolcribError, ToolError, Unreachable
from toolcrib.core.results import Result
from toolcrib.core.settings import PLACEHOLDER, Precondition
from toolcrib.core.table import Table
from toolcrib.core.tools import CallContext, Tool
from toolcrib.core.values import Json, JsonObject, map_text, scalars
from toolcrib.engine.execution import execute
from toolcrib.engine.policy.rules import verdict
from toolcrib.engine.registry import Action, Registry

_WORDS = dict.fromkeys(("true", "yes", "ok"), True) | dict.fromkeys(("", "false", "no", "none", "null"), False)


async def checker(registry: Registry, condition: Precondition, tool: Tool) -> tuple[Action, JsonObject]:
    """The read and its arguments, still with their placeholders. Raises SettingError where it cannot do the job."""
    try:
        check = await registry.action(condition.check)
    except (NotFound, Disabled) as error:
        raise SettingError(f'"require": {error}', "require") from None
    takes, given = check.tool.parameters.get("properties", {}), condition.arguments
    if given is None:
        given = {name: f"{{{{ {name} }}}}" for name in takes if name in tool.parameters.get("properties", {})}
    if check.tool.effect != "read":
        why = 'is a write. Name a read, or give it "effect: read" if it changes nothing'
    elif missing := [name for name in check.tool.parameters.get("required", ()) if name not in given]:
        why = f'needs the argument "{missing[0]}". Give it under "with"'
    elif unknown := [name for name in given if name not in takes]:
        why = f'has no argument "{unknown[0]}"'
    elif check.tool.steerable and any(map(PLACEHOLDER.fullmatch, scalars(given))):
        why = "would run whatever the model gives it. Use a fixed query, a request or a function"
    else:
        return check, given
    raise SettingError(f'"require" names "{condition.check}", which {why}.', "require")


async def refusal(registry: Registry, action: Action, arguments: JsonObject, context: CallContext) -> Result | None:
    """`context` has verified details only. A check that cannot be made refuses the call too."""
    for condition in action.require:
        try:
            passed = _passes(await _answer(registry, condition, action.tool, arguments, context), condition.field)
        except Unreachable:
            raise
        except ToolcribError as error:
            why = f'Nothing was run: the check "{condition.check}" could not be made. {error} {condition.message}'
            return Result.error(why.strip())
        if not passed:
            return Result(
                "denied", condition.message or f'Nothing was run: the check "{condition.check}" did not pass.'
            )
    return None


async def _answer(
    registry: Registry, condition: Precondition, tool: Tool, arguments: JsonObject, context: CallContext
) -> Json:
    check, template = await checker(registry, condition, tool)
    schemas = tool.parameters.get("properties", {}).items()
    values = {name: schema.get("default") for name, schema in schemas if isinstance(schema, dict)} | arguments
    given = _filled(template, values, context)
    # A copy, so that the check cannot change the call that it is about.
    given = map_text({name: value for name, value in given.items() if value is not None}, str)
    if (problems := check.problems(given)) and (given := decode(check.validator, given)) is None:
        raise ToolError(problems)
    if verdict(check.tool, check.rules, given) == "deny" or check.tool.always_ask:
        raise ToolError("Its approval policy does not let it run.")
    result = await execute(check.tool, given, replace(context, timeout=check.tool.timeout))
    if not result.success:
        raise ToolError(result.message)
    return result.data


def _filled(template: Json, arguments: JsonObject, context: CallContext) -> Json:
    if isinstance(template, dict):
        return {name: _filled(inner, arguments, context) for name, inner in template.items()}
    if isinstance(template, list):
        return [_filled(inner, arguments, context) for inner in template]
    if not (found := isinstance(template, str) and PLACEHOLDER.fullmatch(template)):
        return template
    is_detail = found[1].startswith("client.")
    first, *path = found[1].removeprefix("client.").split(".")
    value = (context.client if is_detail else arguments).get(first)
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if is_detail and value in (None, ""):
        raise ToolError(f'It needs the verified client detail "{first}", and this run has none.')
    return value


def _passes(data: Json, field: str | None) -> bool:
    """A count of 0 is a row too, and {"eligible": false} an object. So something has to be there, and no no."""
    if table := Table.of(data):
        # A stored row may well have empty columns.
        rows = (zip(table.columns, row, strict=True) for row in table.rows)
        data = [{name: cell for name, cell in row if cell not in (None, "")} for row in rows]
    if isinstance(data, list):
        return bool(data) and all(_passes(item, field) for item in data)
    if field:
        name, _, rest = field.partition(".")
        return isinstance(data, dict) and _passes(data.get(name), rest)
    if isinstance(data, dict):
        return bool(data) and "error" not in data and all(_says(value) is not False for value in data.values())
    return _says(data) is True


def _says(value: Json) -> bool | None:
    """None for what is neither a yes nor a no. SQL gives false as 0, and a decimal as text."""
    if isinstance(value, str):
        return float(value) > 0 if re.fullmatch(r"-?\d+(\.\d+)?", value) else _WORDS.get(value.strip().casefold())
    return value > 0 if isinstance(value, int | float) else None if value else False
