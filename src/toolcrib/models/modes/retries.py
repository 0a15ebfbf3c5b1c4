"""What keeps a small model on track in the constrained mode: examples, fresh starts, and a way out of circles."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from toolcrib.core.messages import Call, Message, ToolHints, ToolSpec
from toolcrib.core.model import Request
from toolcrib.core.values import JsonObject, parse
from toolcrib.models.modes.transcript import prompt

_FAILED = re.compile(r'\{\s*"status"\s*:\s*"error"')
_NO_HINTS = ToolHints()


@dataclass(frozen=True, slots=True)
class Retry:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    words: bool
    """Whether it may answer."""
    failures: int


def hints_for(request: Request, name: str) -> ToolHints:
    return request.hints.get(name, _NO_HINTS)


def without_spares(request: Request) -> list[ToolSpec]:
    return [tool for tool in request.tools if not hints_for(request, tool.name).spare]


def dominant_hints(request: Request) -> dict[str, ToolHints]:
    """The tools with hints, where they are at least half of all. Among many others they would draw every request."""
    hinted = {tool.name: request.hints[tool.name] for tool in request.tools if tool.name in request.hints}
    return hinted if len(hinted) * 2 >= len(request.tools) else {}


def with_examples(request: Request) -> Request:
    """Worked examples, as earlier exchanges."""
    examples = [
        message
        for name, hints in dominant_hints(request).items()
        for question, arguments in hints.examples
        for message in (Message("user", question), Message("assistant", calls=(Call("", name, arguments),)))
    ]
    return replace(request, messages=[*request.messages[:1], *examples, *request.messages[1:]])


def any_failed(results: Sequence[Message]) -> bool:
    """Only a plain error invites another try: a denial, or an unknown outcome, does not."""
    return any(_FAILED.match(result.text) for result in results)


def last_failures(messages: Sequence[Message]) -> tuple[Sequence[Message], list[Call]]:
    """The history before its closing steps in which every call failed, and those calls."""
    end = len(messages)
    failed: list[Call] = []
    for index in reversed(range(end)):
        message = messages[index]
        if message.calls:
            end = index
            failed += message.calls
        elif message.role != "tool" or not _FAILED.match(message.text):
            break
    return messages[:end], failed


def failed_with_hints(request: Request) -> list[ToolSpec]:
    """The tools that have just failed, if each of them has hints."""
    failed = {call.name for call in last_failures(request.messages)[1]}
    hinted = [tool for tool in request.tools if tool.name in failed and hints_for(request, tool.name).patterns]
    return hinted if len(hinted) == len(failed) else []


def fresh_start(messages: Sequence[Message]) -> Sequence[Message]:
    """The history with its closing failures reduced to a note. A small model would copy the call that it can see."""
    before, _ = last_failures(messages)
    with suppress(ValueError, LookupError):
        if before[-1].role == "user":
            note = parse(messages[-1].text)["message"].splitlines()[-1]
            return [*before[:-1], Message("user", prompt("retry").format(question=before[-1].text, errors=note))]
    return before


def retry_for(request: Request, calls: Sequence[Call]) -> Retry | None:
    """A small model copies the last call that it can see, for ever. This is the request that gets it out."""
    if not calls:
        return None
    before, failures = last_failures(request.messages)
    failed = [(call.name, call.arguments) for call in failures if not call.problem]
    same_tools = [tool for tool in request.tools if any(call.name == tool.name for call in calls)]
    if same_tools and all((call.name, call.arguments) in failed for call in calls):
        # A fresh sample repairs more than the error's text does. Left free, it would stray to other tools.
        return Retry(before, same_tools, False, request.failures + 1)
    steps = [[(call.name, call.arguments) for call in calls], *steps_that_worked(request.messages)]
    # One return to an earlier call is let through: it may read what the step between has changed.
    for period in (1, 2):
        if steps[:period] == steps[period : 2 * period]:
            circling = {name for step in steps[:period] for name, _ in step}
            # Another action over the same data, such as an export, would only be the circle's next turn.
            circling |= request.hints.keys() if circling & request.hints.keys() else set()
            others = [tool for tool in request.tools if tool.name not in circling]
            return Retry(request.messages, others, True, request.failures)
    return None


def steps_that_worked(messages: Sequence[Message]) -> Iterator[list[tuple[str, JsonObject]]]:
    """The calls of each step since the last failure or the user's last message, latest first."""
    for message in reversed(messages):
        if message.calls:
            yield [(call.name, call.arguments) for call in message.calls]
        elif message.role != "tool" or message.is_error:
            return
