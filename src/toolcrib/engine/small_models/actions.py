"""Calls that act: look up first. An id, address or amount with no source is found by a read, or asked for."""

from dataclasses import replace

from toolcrib.core.model import Allowed
from toolcrib.engine.small_models.drafter import Drafter
from toolcrib.engine.small_models.origins import NO_BLANKS, Unknown
from toolcrib.engine.small_models.queries import count_rows, flaw, prompts, vote
from toolcrib.engine.small_models.view import Ask
from toolcrib.engine.small_models.wording import say
from toolcrib.engine.state import Turn


async def settle_action(drafter: Drafter, draft: Turn, opening: Ask) -> None:
    if problem := flaw(drafter, draft):
        drafter.refuse(draft.steps, problem)
        drafter.choose(draft)
        return
    draft = await _with_files(drafter, draft)
    unknowns, tools = await _unknowns(drafter, draft), sorted({step.call.name for step in draft.steps})
    blanks = {one.name: NO_BLANKS for one in unknowns if one.kind == "blank"}
    needless = {one.name for one in unknowns if not (one.required or one.kind in ("blank", "miscopied"))}
    if unknowns and all(one.name in needless or one.name in blanks for one in unknowns):
        _refuse(drafter, draft, unknowns)
        draft = await drafter.draft(replace(opening, allowed=Allowed(tools, False, len(draft.steps), blanks, needless)))
        unknowns = await _unknowns(drafter, draft)
    if not unknowns:
        drafter.choose(draft)
        return
    _refuse(drafter, draft, unknowns)
    wanted = max(unknowns, key=lambda one: (one.kind != "blank", one.required))
    drafter.waiting = {"tools": tools, "patterns": blanks | {one.name: "^[0-9]+$" for one in unknowns if one.key}}
    if not await _look_up(drafter, wanted, len(draft.steps)):
        await drafter.decline("missing_detail", wanted.described, " or ".join(tools))


def _refuse(drafter: Drafter, draft: Turn, unknowns: list[Unknown]) -> None:
    drafter.refuse(draft.steps, say("no_source", arguments=", ".join(one.name for one in unknowns)))


async def _with_files(drafter: Drafter, draft: Turn) -> Turn:
    """A small model writes "here is the file", and forgets to attach it."""
    files = [made.result.file for made in drafter.made if made.result and not drafter.writes(made.tool)]
    tool = drafter.tool(step := draft.steps[0]) if draft.steps else None
    if not (any(files) and tool and tool.files_argument and drafter.has_room) or step.arguments.get(
        tool.files_argument
    ):
        return draft
    note = say("attach", files=", ".join(filter(None, files)), argument=tool.files_argument)
    drafter.refuse(draft.steps, note)
    allowed = Allowed([step.call.name], words=False, most_calls=len(draft.steps))
    return await drafter.draft(Ask(allowed, f"{say('request', request=drafter.request)}\n{note}"))


async def _unknowns(drafter: Drafter, draft: Turn) -> list[Unknown]:
    def found(in_words: str = "") -> list[Unknown]:
        every = (one for step, tool in writes for one in drafter.sources.unknowns(step.arguments, tool, in_words))
        return list({one.name: one for one in every}.values())

    writes = [(step, tool) for step in draft.steps if (tool := drafter.tool(step)) and tool.effect == "write"]
    if any(one.kind == "amount" for one in found()):
        return found(await drafter.label("quantities"))
    return found()


async def _look_up(drafter: Drafter, wanted: Unknown, calls: int) -> bool:
    """Have the model find a value with a read, as a task of its own. False where it has not."""
    names = drafter.talk.agent.addresses
    reads = [name for name in names if name not in drafter.hints and not drafter.writes(names[name])]
    tools = drafter.queries if wanted.key and drafter.queries else [*drafter.queries, *reads]
    if not (tools and drafter.has_room) or len(drafter.run.turns) > len(names):
        return False
    task = say("look_up", wanted=wanted.key or wanted.described)
    prompt = prompts(drafter, tools[0])[0] if tools == drafter.queries[:1] else Ask()
    lookup = await drafter.draft(ask := replace(prompt, allowed=Allowed(tools, words=False, most_calls=1), note=task))
    if not lookup.steps or lookup.steps[0].call.name not in tools or drafter.repeats(lookup.steps[0]):
        return False
    if lookup.steps[0].call.name in drafter.queries:
        ballot = await vote(drafter, lookup, ask)
        # A write is not to rest on a majority, nor on one record picked from several.
        if not (ballot.winner and ballot.found and ballot.is_unanimous):
            return False
        if wanted.key and count_rows(ballot.winner) > calls:
            return False
        lookup = ballot.winner
    drafter.choose(lookup)
    return True
