"""The verdict that the rules under `approval` give a call."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from toolcrib.core.arguments import compile_schema
from toolcrib.core.errors import SettingError, suggest
from toolcrib.core.settings import ApprovalRule, Verdict
from toolcrib.core.tools import Tool
from toolcrib.core.values import Json, JsonObject, canonical, dump, parse

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_KEYWORDS = (
    *_BOUNDS,
    *"type enum const pattern minLength maxLength minItems maxItems items contains not anyOf allOf oneOf".split(),
    *"properties required additionalProperties multipleOf".split(),
)
_LONGEST_PATTERN_MATCH = 1000
_STRICTEST_FIRST = ("deny", "ask", "auto", "allow")
_PERMITS = ("auto", "allow")


def verdict(tool: Tool, rules: Sequence[ApprovalRule], arguments: JsonObject) -> Verdict:
    """The strictest rule that matches decides. A rule with no conditions is the default, but `deny` always wins."""
    values = tool.rule_values(arguments) if tool.rule_values and any(rule.when for rule in rules) else arguments
    matched = {rule.then for rule in rules if rule.when and _matches(rule, values, tool, rule.then in _PERMITS)}
    default = _default(tool, rules)
    ruling = default if default == "deny" or not matched else min(matched, key=_STRICTEST_FIRST.index)
    # Beside `allow`, an `auto` rule is a restriction, and so is read as broadly as one.
    if ruling == "allow" and any(r.when and r.then == "auto" and _matches(r, values, tool, False) for r in rules):
        return "auto"
    return ruling


def maxima(tool: Tool, rules: Sequence[ApprovalRule], arguments: JsonObject) -> dict[str, float]:
    """The most that the rules which let this call through allow, for each argument that they all bound."""
    if not rules or _default(tool, rules) in _PERMITS:
        return {}
    values = tool.rule_values(arguments) if tool.rule_values else arguments
    matched = (rule for rule in rules if rule.when and rule.then in _PERMITS and _matches(rule, values, tool, True))
    return _loosest([_maxima({"properties": rule.when}, "") if rule.total else {} for rule in matched])


def _maxima(condition: Json, path: str) -> dict[str, float]:
    if isinstance(condition, list):
        return _loosest([_maxima(option, path) for option in condition])
    if not isinstance(condition, dict):
        return {}
    parts = [{path: condition[key]} for key in ("maximum", "exclusiveMaximum") if key in condition]
    parts += [_maxima(condition.get(key), path) for key in ("items", "anyOf", "oneOf")]
    parts += [_maxima(inner, path) for inner in condition.get("allOf", ())]
    parts += [_maxima(inner, f"{path}.{name}".lstrip(".")) for name, inner in condition.get("properties", {}).items()]
    return {name: min(part[name] for part in parts if name in part) for some in parts for name in some}


def _loosest(options: list[dict[str, float]]) -> dict[str, float]:
    shared = (name for first in options[:1] for name in first if all(name in option for option in options))
    return {name: max(option[name] for option in options) for name in shared}


def may_ask(tool: Tool, rules: Sequence[ApprovalRule]) -> Literal["always", "sometimes"] | None:
    """Whether the calls that are not denied wait for a person, whatever their arguments or only for some."""
    if (default := _default(tool, rules)) == "deny":
        return None
    outcomes = {default, *(rule.then for rule in rules if rule.when)}
    if "auto" in outcomes:
        if tool.effect == "write" and (tool.deletes or tool.targets is None):
            outcomes.add("ask")
        else:
            outcomes |= {"allow", "ask"} if tool.targets or tool.effect == "write" else {"allow"}
    if tool.always_ask or "allow" not in outcomes:
        return "always"
    return "sometimes" if "ask" in outcomes else None


def _default(tool: Tool, rules: Sequence[ApprovalRule]) -> Verdict:
    if stated := [rule.then for rule in rules if not rule.when]:
        return min(stated, key=_STRICTEST_FIRST.index)
    # A list of conditional allows would mean nothing if whatever it left out were allowed too.
    if tool.effect == "write" or any(rule.then in _PERMITS for rule in rules):
        return "ask"
    return "allow" if tool.targets == () else "auto"


def check_rules(rules: Sequence[ApprovalRule], tools: Sequence[Tool]) -> None:
    """A misspelt rule would silently never match."""
    names = {name for tool in tools for name in tool.parameters.get("properties", {})}
    for rule in rules:
        for name, condition in rule.when.items():
            if name not in names:
                raise SettingError(
                    f'an approval rule names the unknown argument "{name}"{suggest(name, names)}', "approval"
                )
            for option in _options(condition):
                if isinstance(option, dict):
                    for keyword in set(_keywords(option)) - set(_KEYWORDS):
                        message = f'an approval rule has the unknown keyword "{keyword}"{suggest(keyword, _KEYWORDS)}'
                        raise SettingError(message, "approval")
                    _validator(canonical(option))


def _keywords(schema: Json) -> Iterator[str]:
    for keyword, inner in schema.items() if isinstance(schema, dict) else ():
        yield keyword
        if keyword not in ("enum", "const"):
            for nested in inner.values() if keyword == "properties" and isinstance(inner, dict) else _options(inner):
                yield from _keywords(nested)


def _matches(rule: ApprovalRule, values: JsonObject, tool: Tool, allowing: bool) -> bool:
    """Doubt counts against the call: `allow` needs every item of a list to match, the others any one."""
    for name, condition in rule.when.items():
        schema = tool.parameters.get("properties", {}).get(name)
        value = values.get(name, schema.get("default") if isinstance(schema, dict) else None)
        if value is None or value == []:
            # An argument that is left out can mean "no limit", as in a refund with no amount.
            if allowing or schema is None or not any(isinstance(option, dict) for option in _options(condition)):
                return False
        elif not _holds(_options(condition), value, allowing):
            return False
    return True


def _options(condition: Any) -> list[Any]:
    return condition if isinstance(condition, list) else [condition]


def _holds(options: list[Any], value: Json, allowing: bool) -> bool:
    if isinstance(value, list) and not any(isinstance(option, dict) and _about_lists(option) for option in options):
        return (all if allowing else any)(_holds(options, item, allowing) for item in value)
    return any(_holds_one(option, value, allowing) for option in options)


def _about_lists(schema: JsonObject) -> bool:
    return not schema.keys().isdisjoint(("items", "contains", "minItems", "maxItems"))


def _holds_one(condition: Any, value: Json, allowing: bool) -> bool:
    if isinstance(condition, dict):
        if not condition.keys().isdisjoint(_BOUNDS) and isinstance(value, str):
            value = _number(value)
        # JSON Schema would let a value of another type pass a bound or a pattern.
        if not condition.keys().isdisjoint(_BOUNDS) and (isinstance(value, bool) or not isinstance(value, int | float)):
            return not allowing
        if "pattern" in condition and not isinstance(value, str):
            return not allowing
        return _validator(canonical(condition)).is_valid(value)
    if condition == value:
        return True
    pattern, text = (item.casefold() if isinstance(item, str) else dump(item) for item in (condition, value))
    if allowing:
        # Here `*` stays inside one word, so "*@example.com" cannot cover a second address, nor "ls *" a second command.
        word = r"[\w.+-]*".join(map(re.escape, pattern.split("*")))
        return len(text) <= _LONGEST_PATTERN_MATCH and re.fullmatch(word, text) is not None
    glob = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    return any(fnmatchcase(part, glob) for part in (text.strip(), *re.split(r"[\s,;<>]+", text)))


def _number(text: str) -> Json:
    try:
        return parse(text)
    except ValueError:
        return text


@lru_cache(maxsize=1024)
def _validator(schema: str) -> "Validator":
    return compile_schema(parse(schema))
