"""Answers: JSON under an agent's `output_schema`, a tool's result as it is, and figures that have no source."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolcrib.core.arguments import value_problems
from toolcrib.core.messages import OWN_WORDS
from toolcrib.core.values import JsonObject, dump, parse
from toolcrib.engine.prompts import prompt
from toolcrib.engine.state import RunState, Step

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_NUMBER = re.compile(r"\d+")
_LIST_MARKER = re.compile(r"(?<![\w.,])(\d{1,3})[.):][*_]*\s")
_NO_SOURCE = "The last call failed, so no figure above comes from it."


def checked_answer(text: str, validator: "Validator") -> JsonObject:
    """For a `model.replied` event: the answer's `output`, or the `feedback` that asks for another."""
    bare = text.strip().removeprefix("```json").strip("`")
    try:
        output = parse(bare)
    except ValueError as error:
        return {"feedback": prompt("invalid_output", problems=f"It is not JSON: {error}.")}
    if problems := value_problems(validator, output):
        return {"feedback": prompt("invalid_output", problems=problems)}
    return {"output": output}


def with_doubt(run: RunState, text: str) -> str:
    """The answer, with a note if a figure in it may be made up. Opening hours look no different, so nothing fails."""
    return f"{text}\n\n{OWN_WORDS} {_NO_SOURCE}" if _invents_a_figure(run, text) else text


def second_thoughts(run: RunState, text: str) -> JsonObject:
    """For a `model.replied` event whose JSON has no room for a note: `feedback` that asks for another, once."""
    asked = any(turn.feedback for turn in run.turns)
    return {"feedback": prompt("no_source")} if not asked and _invents_a_figure(run, text) else {}


def _invents_a_figure(run: RunState, text: str) -> bool:
    """Whether an answer that rests on a call that never worked states a number that came from nowhere."""
    steps = [step for step in run.steps.values() if step.result]
    if not (steps and steps[-1].result and steps[-1].result.status == "error"):
        return False
    failed = steps[-1].tool
    # Another action of the same entry, such as reading the schema, is no source for the answer either.
    worked = {step.tool for step in steps if step.result and step.result.success}
    if failed in worked or any(tool.partition(".")[0] != failed.partition(".")[0] for tool in worked):
        return False
    seen = [
        run.prompt.text,
        run.request.history,
        run.view and run.view["system"],
        *([step.arguments, step.result and step.result.to_dict()] for step in steps),
    ]
    return not set(_NUMBER.findall(_without_list_markers(text))) <= set(_NUMBER.findall(dump(seen)))


def _without_list_markers(text: str) -> str:
    """Numbers that count up from one only order what is said."""
    count = 0

    def drop(marker: re.Match[str]) -> str:
        nonlocal count
        if int(marker[1]) not in (1, count + 1):
            return marker[0]
        count = int(marker[1])
        return " "

    bare = _LIST_MARKER.sub(drop, text)
    return bare if count > 1 else text


def results_as_they_are(steps: Sequence[Step]) -> JsonObject:
    """For a `run.finished` event. Several results make a list."""
    results = [step.result.message if step.result.data is None else step.result.data for step in steps if step.result]
    output = results[0] if len(results) == 1 else results
    return {"text": output if isinstance(output, str) else dump(output), "output": output}
