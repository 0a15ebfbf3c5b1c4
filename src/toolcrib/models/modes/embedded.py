"""The constrained mode on our own runtime: a tagged list of calls that fits the tools' schemas, or plain words.

That is the form in which small models learnt to call tools, and to decline. They still call far too readily, so a
call is made only where the model is sure of it or the request supplies its arguments. A reply is taken whole or
not at all.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import takewhile

from toolcrib.core.messages import OWN_WORDS, Call, Message, ToolSpec
from toolcrib.core.model import Reply, Request
from toolcrib.core.usage import Usage
from toolcrib.models.calls import CUT_OFF, cut_off
from toolcrib.models.modes.grounding import advice_on_nothing, briefly, is_receipt, listing, with_result
from toolcrib.models.modes.native import calls_written_as_text
from toolcrib.models.modes.prose import Prose, without_thinking
from toolcrib.models.modes.provenance import Evidence, composes, doubts_about
from toolcrib.models.modes.retries import (
    any_failed,
    dominant_hints,
    failed_with_hints,
    fresh_start,
    hints_for,
    last_failures,
    retry_for,
    steps_that_worked,
    with_examples,
)
from toolcrib.models.modes.transcript import (
    Style,
    calls_schema,
    described,
    inert,
    last_results,
    prompt,
    responses,
    retell,
    shape,
    spaced,
)
from toolcrib.models.schemas import inline
from toolcrib.models.wire import CALL_TAG, Runtime

# How probable a call must be: to go on after a result; to begin; to pass text that nobody said.
WILLING = 0.7
SURE = 0.85
CERTAIN = 0.9


async def complete(runtime: Runtime, request: Request) -> Reply:
    turn = _Turn(runtime, request, Prose(request.on_text) if request.on_text else None)
    reply = await turn.take()
    if turn.prose:
        turn.prose.finish(reply.text)
    return reply.with_usage(turn.usage)


@dataclass(slots=True)
class _Turn:
    runtime: Runtime
    request: Request
    prose: Prose | None
    usage: Usage = field(default_factory=Usage)
    probability: float | None = None

    async def take(self) -> Reply:
        request, last = self.request, self.request.messages[-1]
        if again := failed_with_hints(request):
            messages = fresh_start(request.messages)
            reply = await self._write(messages, self._held_to_names(again), words=False)
        elif last.role == "tool" and not last.is_error:
            reply = await self._after_a_result()
        else:
            # Where the call that comes of it could speak for itself, the model's odds can wait.
            digits = any(map(str.isdigit, last.text))
            plausible = (
                last.role == "tool" or digits or any(map(composes, request.tools)) or await self._would_call(SURE)
            )
            reply = await self._write(request.messages, request.tools if plausible else ())
        if retry := retry_for(request, reply.calls):
            reply = await self._write(
                retry.messages, retry.tools, words=retry.words, failures=retry.failures, concluding=True
            )
        reply = await self._supported(reply) if reply.calls else reply
        return replace(reply, text=with_result(reply.text, request.messages)) if reply.text and self._checks else reply

    @property
    def _checks(self) -> bool:
        """Whether its words are an answer to a result, and so are held against it."""
        last = self.request.messages[-1]
        return last.role == "tool" and not last.is_error and not self.request.answer_schema

    async def _after_a_result(self) -> Reply:
        request = self.request
        steps = list(steps_that_worked(request.messages))
        # Its examples would have it write query after query, each worse than the one that worked.
        advised = len(steps) == 1 and advice_on_nothing(request.messages[-1])
        done = all(tool.name in request.hints for tool in request.tools) and not advised
        if not done and await self._would_call(WILLING):
            reply = await self._write(request.messages, request.tools, words=False)
            turn = takewhile(lambda message: message.role != "user", reversed(request.messages))
            made = [(call.name, call.arguments) for message in turn for call in message.calls]
            if not reply.calls or any((call.name, call.arguments) not in made for call in reply.calls):
                return reply
        if (
            self._checks
            and steps
            and len(steps[0]) == 1
            and (text := listing(request.messages[-1], alone=len(steps) == 1))
        ):
            return Reply(text)
        return await self._write(request.messages, (), concluding=True)

    async def _supported(self, reply: Reply) -> Reply:
        """The reply, if the conversation supplies the arguments of its calls. Else it asks, or says that it cannot."""
        tools = {tool.name: tool for tool in self.request.tools}
        evidence = Evidence.of(self.request.messages, reply.calls)
        if any(call.problem for call in reply.calls):
            return reply
        found = [(call, doubts_about(call, tools[call.name], evidence)) for call in reply.calls]
        impossible = [(call, doubts) for call, doubts in found if "invented" in doubts.values()]
        first_step = self.request.messages[-1].role == "user"
        given = [call for call, doubts in found if not doubts]
        evident = any(composes(tools[call.name]) or evidence.shares_a_figure(call) for call in given)
        # To ask a third time for what the user puts in other words would get the same answer.
        odds = SURE if given or evidence.times_asked > 1 else CERTAIN
        if not impossible and (evident or not first_step or await self._would_call(odds)):
            return reply
        if self.request.answer_schema or not (first_step and await self._would_call(SURE)):
            return await self._write(self.request.messages, (), concluding=True)
        call, doubts = (impossible or found)[0]
        return Reply(_asking(tools[call.name], list(doubts)))

    async def _would_call(self, least: float) -> bool:
        if self.probability is None:
            self.probability = await self.runtime.call_probability(await self._told(self.request.messages, _GOING_ON))
        return self.probability >= least

    async def _write(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        *,
        words: bool = True,
        failures: int = 0,
        concluding: bool = False,
    ) -> Reply:
        told = await self._told(messages, _CONCLUDING if concluding else _GOING_ON)
        on_text = self.prose.feed if self.prose else None
        told = replace(told, on_text=on_text, failures=max(failures, told.failures))
        reply = await self.runtime.write(told, calls_schema(tools) if tools else None, words=words)
        self.usage += reply.usage
        text = without_thinking(reply.text)
        calls = calls_written_as_text(text, tools)
        if not (calls or text.startswith(CALL_TAG)):
            return replace(reply, text=text)
        return replace(reply, text="", calls=calls if reply.stop == "done" else cut_off(calls) or _UNREADABLE)

    async def _told(self, messages: Sequence[Message], closing: Style) -> Request:
        """`closing` is the style of the last results."""
        clues = [hints.clue for hints in dominant_hints(self.request).values() if hints.clue]
        hinted = list(messages)
        for index, message in enumerate(messages):
            found = [await clue(message.text) for clue in clues] if message.role == "user" else []
            if clue := "; ".join(filter(None, found)):
                hinted[index] = Message("user", prompt("clue").format(question=message.text, clue=clue))
        told = retell(with_examples(replace(self.request, messages=hinted)), _GOING_ON)
        if messages[-1].role == "tool":
            results = last_results(messages)
            question = next((message for message in reversed(messages) if message.role == "user"), messages[0])
            told[-1] = retell(Request([question, messages[-len(results) - 1], *results]), closing)[-1]
        return replace(self.request, messages=told, tools=(), on_text=None)

    def _held_to_names(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        """For a second attempt. Only what is decoded changes: the tool reads the same, so the cached prompt holds."""
        messages = self.request.messages
        errors = " ".join(message.text for message in messages[len(last_failures(messages)[0]) :])
        held = []
        for tool in tools:
            decoding, patterns = deepcopy(shape(tool)), hints_for(self.request, tool.name).patterns
            for name, pattern in patterns(errors).items() if patterns else ():
                decoding["properties"]["arguments"]["properties"][name]["pattern"] = pattern
            held.append(replace(tool))
            held[-1].memo["decoding"] = decoding
        return held


def _asking(tool: ToolSpec, names: list[str]) -> str:
    properties = inline(tool.parameters).get("properties", {})
    notes = {name: own.get("description") if isinstance(own := properties.get(name), dict) else "" for name in names}
    lines = (f"- {name}: {note}" if note else f"- {name}" for name, note in notes.items())
    return prompt("missing").format(mark=OWN_WORDS, tool=tool.name, arguments="\n".join(lines))


def _style(after_results: str) -> Style:
    def turn(message: Message) -> str:
        calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
        return f"{CALL_TAG}{spaced(calls)}</tool_call>" if calls else inert(message.text)

    def results(messages: Sequence[Message], question: str) -> str:
        # Asked to answer from a receipt, it says that it cannot.
        receipt = after_results == "conclude" and all(map(is_receipt, messages))
        template = prompt("after_error" if any_failed(messages) else "done" if receipt else after_results)
        return template.format(results=responses(map(briefly, messages)), question=question)

    return Style(lambda tools: prompt("embedded").format(tools=", ".join(described(tools))), turn, results)


_GOING_ON, _CONCLUDING = _style("go_on"), _style("conclude")
_UNREADABLE = (Call("", "", {}, CUT_OFF),)
