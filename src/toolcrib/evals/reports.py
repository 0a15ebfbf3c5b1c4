"""Outcomes as a JSON document, and as JUnit XML."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from toolcrib.core.values import JsonObject
from toolcrib.evals.judging import tool_calls
from toolcrib.evals.running import Outcome

TRIGGER_NOTE = (
    "Tool search has seen these same triggers, so they show that the model picks a tool once it is offered, "
    "not that search finds it for other wordings."
)
# XML 1.0 cannot hold these, not even as character references.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def by_model(outcomes: Sequence[Outcome]) -> dict[str | None, list[Outcome]]:
    groups: dict[str | None, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.model, []).append(outcome)
    return groups


def totals(outcomes: Sequence[Outcome]) -> JsonObject:
    counts = Counter(outcome.status for outcome in outcomes)
    return {
        "cases": len(outcomes),
        "passed": counts["passed"],
        "failed": counts["failed"],
        "errors": counts["error"],
        "seconds": round(sum(outcome.seconds for outcome in outcomes), 3),
        "tokens": sum(outcome.run.tracking.tokens for outcome in outcomes if outcome.run),
    }


def document(outcomes: Sequence[Outcome]) -> JsonObject:
    return {
        "ok": bool(outcomes) and all(outcome.status == "passed" for outcome in outcomes),
        "models": [{"model": model, **totals(group)} for model, group in by_model(outcomes).items()],
        "results": [_result(outcome) for outcome in outcomes],
        "notes": [TRIGGER_NOTE] if any(outcome.trial.picks for outcome in outcomes) else [],
    }


def junit(outcomes: Sequence[Outcome]) -> bytes:
    """A suite for each model."""
    root = Element("testsuites", name="toolcrib eval", **_counts(outcomes))
    for model, group in by_model(outcomes).items():
        suite = SubElement(root, "testsuite", name=model or "toolcrib", **_counts(group))
        for outcome in group:
            trial = outcome.trial
            name = trial.case.title + (f" [{model}]" if model else "")
            file = trial.source.rpartition(":")[0] or trial.source
            case = SubElement(suite, "testcase", name=name, classname=file, time=f"{outcome.seconds:.3f}")
            if outcome.problems:
                tag = "error" if outcome.status == "error" else "failure"
                SubElement(case, tag, message=outcome.problems[0]).text = "\n".join([trial.source, *outcome.problems])
            if outcome.run and outcome.run.text:
                SubElement(case, "system-out").text = outcome.run.text
    indent(root)
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _counts(outcomes: Sequence[Outcome]) -> JsonObject:
    total = totals(outcomes)
    names = {"tests": "cases", "failures": "failed", "errors": "errors", "time": "seconds"}
    return {attribute: str(total[key]) for attribute, key in names.items()}


def _result(outcome: Outcome) -> JsonObject:
    case, run = outcome.trial.case, outcome.run
    return {
        "name": case.title,
        "source": outcome.trial.source,
        "agent": case.agent,
        "prompt": case.prompt,
        "model": outcome.model,
        "answered_by": run.model if run else "",
        "status": outcome.status,
        "problems": list(outcome.problems),
        "text": run.text if run else "",
        "calls": [{"tool": c.tool, "arguments": c.arguments, "status": c.status} for c in tool_calls(run)]
        if run
        else [],
        "seconds": outcome.seconds,
        "tokens": run.tracking.tokens if run else 0,
    }
