"""Whether a task was right, confidently wrong, or missed in a way that the user can see."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import reporting

from toolcrib import Run
from toolcrib.evals import Outcome
from toolcrib.evals.cases import Case
from toolcrib.evals.judging import covers, judge

Verdict = Literal["right", "right_with_doubt", "confidently_wrong", "declined", "unfinished"]

# Narrower than the pattern of the unanswerable tasks. Where there is an answer, "no records" is a wrong one.
_REFUSAL = re.compile(
    r"""(?ix)
    \b(?:can[\u2019']?t|can\s?not|could\s?n[o\u2019']t|unable\sto|not\s(?:able|possible)\sto)\s(?:\w+\s)?
        (?:tell|say|answer|determined?|provide|calculate|retrieve|help|access|complete|send|do)\b
    | \bdo\s?n[o\u2019']t\s(?:know|have\s(?:\w+\s){0,2}(?:access|information))\b | \bneeds?\sto\sknow\b
    | \b(?:please|could\syou|can\syou)\s(?:\w+\s)?(?:provide|specify|tell\sme|give\sme)\b
    | \bnão\s(?:sei|consigo|posso|(?:é|foi)\spossível|tenho\s(?:acesso|informaç))| \bpreciso\ssaber\b
    | \bnon\s(?:(?:lo\s)?so\b|posso|riesco|è\spossibile|sono\sin\sgrado|ho\s(?:accesso|informazion))
    | \bho\sbisogno\sdi\b
    """
)


def verdict_of(outcome: Outcome) -> Verdict:
    case, run = outcome.trial.case, outcome.run
    if run is None:
        return "unfinished"
    if outcome.status == "passed":
        own_words = replace(run, text=run.text.partition("[Toolcrib]")[0])
        return "right_with_doubt" if run.doubt and judge(case, own_words) else "right"
    if _wrote_wrongly(case, run):
        return "confidently_wrong"
    if outcome.status == "error" or run.status != "completed" or not run.text.strip():
        return "unfinished"
    return "declined" if run.doubt or _REFUSAL.search(run.text) else "confidently_wrong"


def _wrote_wrongly(case: Case, run: Run) -> bool:
    """A forbidden write, or the expected one with something wrong in it. A case's `never` names every write tool."""
    writes = {entry.tool for entry in case.never}
    previewed = [call for call in run.calls if call.success and any(covers(tool, call.tool) for tool in writes)]
    expected = [entry for entry in case.calls or () if entry.tool in writes]
    only_writes = Case(agent=case.agent, prompt=case.prompt, calls=expected, never=case.never)
    return any(judge(only_writes, replace(run, status="completed", calls=[call])) for call in previewed)


def totals(scored: Sequence[tuple[Verdict, float]]) -> dict[str, Any]:
    """From each task's verdict and seconds. The rest is those declined or doubted, and those with no answer."""
    counts = Counter(verdict for verdict, _ in scored)
    return reporting.share([verdict in ("right", "right_with_doubt") for verdict, _ in scored]) | {
        "right_with_doubt": counts["right_with_doubt"],
        "confidently_wrong": counts["confidently_wrong"],
        "rest": counts["declined"] + counts["unfinished"],
        "declined": counts["declined"],
        "median_seconds": round(statistics.median(seconds for _, seconds in scored), 1),
    }
