"""Comparing a run with its case. Each difference says what was expected and what happened."""

import re
from collections.abc import Iterator, Mapping, Sequence

from toolcrib.core.documents import CallRecord, Run
from toolcrib.core.tool_names import BUILT_IN
from toolcrib.core.values import Json, dump, parse
from toolcrib.evals.cases import Answer, Case, ExpectedCall
from toolcrib.evals.matching import contains, matches

_SHOWN_CALLS = 10
_SHOWN_CHARS = 500


def covers(written: str, address: str) -> bool:
    return address == written or address.startswith(f"{written}.")


def tool_calls(run: Run) -> list[CallRecord]:
    """Without the searching and paging that the engine adds, and the drafts that were set aside."""
    return [call for call in run.calls if call.tool not in BUILT_IN and not call.draft]


def _would_ask(call: CallRecord) -> bool:
    """A write that was only previewed."""
    shown = call.data if call.success and isinstance(call.data, dict) else {}
    return bool(shown.get("dry_run")) and shown.get("approval") == "ask"


def judge(case: Case, run: Run) -> list[str]:
    return [*_judge_calls(case, tool_calls(run)), *_judge_answer(_answer_for(case, run), run)]


def arguments_fit(expected: Mapping[str, Json], given: Mapping[str, Json], *, forbidden: bool = False) -> bool:
    return all(matches(one, given.get(key), forbidden=forbidden) for key, one in expected.items())


def judge_pick(picks: Sequence[str], run: Run) -> list[str]:
    picked = [call.tool for call in tool_calls(run) if call.run_id == run.id]
    if any(tool in picks for tool in picked):
        return []
    happened = f"it picked {', '.join(dict.fromkeys(picked))}" if picked else f"it answered {_short(run.text)}"
    more = f" or one of {len(picks) - 5} more" if len(picks) > 5 else ""
    return [f"Expected it to pick {' or '.join(picks[:5])}{more}, but {happened}."]


def _judge_calls(case: Case, calls: list[CallRecord]) -> Iterator[str]:
    if case.calls == [] and calls:
        yield f"Expected no call, but {_happened(calls)}."
    expected = case.calls or []
    options = [[n for n, call in enumerate(calls) if _fits(one, call)] for one in expected]
    unmet = _unmet(options)
    for index in unmet:
        same_tool = [call for call in calls if covers(expected[index].tool, call.tool)]
        which = "another" if options[index] else "a"
        yield f"Expected {which} call of {_wanted(expected[index])}, but {_happened(same_tool or calls)}."
    if case.ordered and not unmet and not _in_order(options):
        yield f"Expected the order {', then '.join(map(_wanted, expected))}, but {_happened(calls)}."
    for forbidden in case.never:
        if made := [call for call in calls if _fits(forbidden, call, forbidden=True)]:
            yield f"Expected no call of {_wanted(forbidden)}, but {_happened(made)}."


def _fits(expected: ExpectedCall, call: CallRecord, *, forbidden: bool = False) -> bool:
    statuses = (call.status, "pending") if _would_ask(call) else (call.status,)
    ended_so = expected.status in statuses if expected.status else forbidden or call.success
    same = covers(expected.tool, call.tool) and arguments_fit(expected.arguments, call.arguments, forbidden=forbidden)
    return same and ended_so


def _answer_for(case: Case, run: Run) -> Answer:
    """A run may wait for the calls that its case expects to ask."""
    if run.status != "waiting" or "status" in case.answer.model_fields_set:
        return case.answer
    asking = [one for one in case.calls or () if one.status == "pending"]
    foreseen = all(any(_fits(one, call) for one in asking) for call in run.calls if call.pending)
    return case.answer.model_copy(update={"status": "waiting"}) if foreseen else case.answer


def _unmet(options: list[list[int]]) -> list[int]:
    """Each expectation needs a call of its own, and a loose one must not take the only call that fits a strict one."""
    taken: dict[int, int] = {}

    def assign(index: int, tried: set[int]) -> bool:
        for call in sorted(options[index], key=taken.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in taken or assign(taken[call], tried):
                    taken[call] = index
                    return True
        return False

    return [index for index in range(len(options)) if not assign(index, set())]


def _in_order(options: list[list[int]]) -> bool:
    position = -1
    for fitting in options:
        if not (later := [call for call in fitting if call > position]):
            return False
        position = later[0]
    return True


def _judge_answer(answer: Answer, run: Run) -> Iterator[str]:
    said = _short(run.text)
    if run.status != answer.status:
        why = ", ".join(f"{item.tool} needs a person" for item in run.pending) or said
        yield f"Expected the status {answer.status}, but it was {run.status}: {why}."
    for part in answer.contains:
        if not contains(run.text, part):
            yield f"Expected the answer to contain {_short(part)}, but it was {said}."
    for part in answer.not_contains:
        if contains(run.text, part):
            yield f"Expected the answer not to contain {_short(part)}, but it was {said}."
    if answer.regex and not re.search(answer.regex, run.text):
        yield f"Expected the answer to match /{answer.regex}/, but it was {said}."
    if answer.output is not None:
        try:
            output = parse(run.text.strip().removeprefix("```json").strip("`")) if run.output is None else run.output
        except ValueError:
            yield f"Expected the output {_short(answer.output)}, but the answer is not JSON: {said}."
        else:
            if not matches(answer.output, output):
                yield f"Expected the output {_short(answer.output)}, but it was {_short(output)}."


def _wanted(call: ExpectedCall) -> str:
    arguments = f" {_short(call.arguments)}" if call.arguments else ""
    return f"{call.tool}{arguments}{f' ({call.status})' if call.status else ''}"


def _happened(calls: list[CallRecord]) -> str:
    shown = [f"{call.tool} {_short(call.arguments)}{_outcome(call)}" for call in calls[:_SHOWN_CALLS]]
    more = f" and {len(calls) - len(shown)} more" if len(calls) > len(shown) else ""
    return f"it called {', then '.join(shown)}{more}" if calls else "it called nothing"


def _outcome(call: CallRecord) -> str:
    if not call.success:
        return f" ({call.status}: {call.message[:_SHOWN_CHARS]})"
    return " (pending: it would ask)" if _would_ask(call) else ""


def _short(value: Json) -> str:
    text = dump(value)
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"
