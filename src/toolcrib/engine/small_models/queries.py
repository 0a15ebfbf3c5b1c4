"""Queries: drafts are run until two agree, and each that fails is answered with another, held to real names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from toolcrib.core.hints import Filter, Lack
from toolcrib.core.model import Allowed
from toolcrib.core.table import Table
from toolcrib.core.values import Json
from toolcrib.engine.small_models.drafter import Drafter
from toolcrib.engine.small_models.view import Ask
from toolcrib.engine.small_models.wording import say
from toolcrib.engine.state import Step, Turn
from toolcrib.search.words import in_english, prefixes, spaced

_MOST_VOTES = 3


@dataclass(slots=True)
class Ballot:
    """The drafts of one query: what was wrong with them, and which result they agree on."""

    found: list[Turn] = field(default_factory=list)
    """The drafts that ran and found something."""
    empty: list[Turn] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    lacks: list[Lack] = field(default_factory=list)

    def add(self, draft: Turn) -> str:
        """Returns what the tool has said against it."""
        results = [step.result for step in draft.steps if step.result]
        if errors := [result.message for result in results if not result.success]:
            self.errors += errors
            return errors[0]
        nothing = all(not any(cell for row in _rows(result.data) for cell in row) for result in results)
        (self.empty if nothing else self.found).append(draft)
        return " ".join(result.message for result in results) if nothing else ""

    @property
    def winner(self) -> Turn | None:
        """The first of two that agree. A wrong filter finds nothing too, so that takes one more."""
        for at, draft in enumerate(self.found):
            if any(_agree(draft, other) for other in self.found[at + 1 :]):
                return draft
        return self.empty[0] if len(self.empty) >= _MOST_VOTES and not self.found else None

    @property
    def is_closed(self) -> bool:
        return self.winner is not None or len(self.found) >= _MOST_VOTES

    @property
    def best(self) -> Turn | None:
        return self.winner or next(iter([*self.found, *self.empty]), None)


async def settle_query(drafter: Drafter, draft: Turn) -> None:
    ballot = await vote(drafter, draft)
    if ballot.lacks and (_is_missing(drafter, ballot) or not ballot.best):
        await drafter.decline("cannot_tell", say("lacks", name=ballot.lacks[0].name))
    elif not (best := ballot.best):
        await drafter.decline("cannot_tell", say("no_query", error=ballot.errors[-1].partition(". ")[0].rstrip(".")))
    elif ballot.lacks:
        drafter.choose(best, "uncertain_query", say("note.lack", name=ballot.lacks[0].name))
    elif _is_unrelated(drafter, best):
        drafter.choose(best, "uncertain_query", say("note.unrelated"))
    else:
        drafter.choose(best, *(() if ballot.winner else ("uncertain_query", say("note.unconfirmed"))))


async def vote(drafter: Drafter, draft: Turn, task: str = "") -> Ballot:
    """`task` is that of a lookup. No draft sees another, which it would only copy."""
    ballot, first, advice, ruled_out = Ballot(), draft.steps[0], "", list[str]()
    allowed_drafts = drafter.budget.limits.corrections + 2
    for attempt in range(1, allowed_drafts + 1):
        if problem := made_up_id(drafter, draft):
            drafter.refuse(draft.steps, problem)
        else:
            await drafter.run_calls(draft.steps)
        against = ballot.add(draft)
        ballot.lacks += filter(None, [drafter.hints[first.call.name].lack(against)])
        if ballot.is_closed or _is_missing(drafter, ballot) or attempt == allowed_drafts or not drafter.has_room:
            break
        unasked = _unasked_columns(drafter, draft)
        # The word "refund" alone makes it look among the cancelled orders.
        ruled_out += unasked if task else []
        own = say("unasked", columns=", ".join(unasked)) if unasked else say("simplest") if attempt == 1 else ""
        earlier, advice = advice, against or next(reversed(ballot.errors), "") or own
        allowed = Allowed(
            [first.call.name], False, len(draft.steps), real_names(drafter, first, ballot.errors, ruled_out)
        )
        note = "\n".join(filter(None, [task, advice and say("advice", advice=advice)]))
        # Fresh advice makes for a different draft. Without any, chance has to.
        draft = await drafter.draft(Ask(allowed, note, sampled=advice in ("", earlier)))
        if not draft.steps or any(step.call.name != first.call.name for step in draft.steps):
            break  # A server may ignore what is allowed.
    return ballot


def real_names(drafter: Drafter, step: Step, errors: Sequence[str], without: Sequence[str] = ()) -> dict[str, str]:
    hints = drafter.hints.get(step.call.name)
    return dict(hints.patterns("\n".join(errors), without)) if hints and not drafter.writes(step.tool) else {}


def made_up_id(drafter: Drafter, draft: Turn) -> str:
    """The error for a statement that picks rows by an id that nobody has given."""
    ids = (one for one in _filters(drafter, draft) if one.is_id and one.value.isdigit())
    unknown = next((one for one in ids if not drafter.sources.has_id(one.value)), None)
    return say("made_up_id", column=unknown.column, value=unknown.value) if unknown else ""


def _unasked_columns(drafter: Drafter, draft: Turn) -> list[str]:
    """Those that it filters by a value that nobody has mentioned. That may be a translation, so it is no error."""
    asked = prefixes(*(run.prompt.text for run in (*drafter.talk.earlier, drafter.run)))
    unasked = (one for one in _filters(drafter, draft) if asked.isdisjoint(prefixes(one.value)))
    return [] if drafter.made else list({one.column: None for one in unasked if not drafter.sources.said(one.value)})


def _filters(drafter: Drafter, draft: Turn) -> list[Filter]:
    hinted = (step for step in draft.steps if step.call.name in drafter.hints)
    return [one for step in hinted for one in drafter.hints[step.call.name].filters(step.arguments)]


def _is_missing(drafter: Drafter, ballot: Ballot) -> bool:
    """Whether the data lacks the very thing that was asked for. Held to real names, a draft would count another."""
    telling = (one.is_table or prefixes(drafter.request) >= prefixes(spaced(one.name)) for one in ballot.lacks)
    return not ballot.found and (len(ballot.lacks) > 1 or any(telling))


def _is_unrelated(drafter: Drafter, draft: Turn) -> bool:
    """Asked for employees, it counts the customers. Most names are English, so other words prove nothing."""
    asked = " ".join(run.prompt.text for run in (*drafter.talk.earlier, drafter.run))
    return bool(in_english(asked)) and not drafter.hints[draft.steps[0].call.name].is_about(asked)


def count_rows(draft: Turn) -> int:
    return sum(len(_rows(step.result.data)) for step in draft.steps if step.result)


def _rows(data: Json) -> list[list[Json]]:
    table = Table.of(data)
    return table.rows if table else [[data]]


def _agree(first: Turn, second: Turn) -> bool:
    """Whatever the order of rows and columns, and though one shows a column more, such as the count behind a top 3."""
    fewer, more = sorted((_columns(first), _columns(second)), key=len)
    picked = []
    for column in fewer:
        alike = [other for other in more if sorted(other) == sorted(column)]
        picked += [column] if column in alike else alike[:1]
    return len(picked) == len(fewer) and sorted(zip(*fewer, strict=False)) == sorted(zip(*picked, strict=False))


def _columns(draft: Turn) -> list[tuple[str, ...]]:
    def text(cell: Json) -> str:
        """One draft may round what the other does not."""
        if isinstance(cell, float) and not cell.is_integer():
            return f"{cell:.2f}" if abs(cell) >= 1 else f"{cell:.2g}"
        return str(int(cell) if isinstance(cell, float) else cell)

    tables = (_rows(step.result.data) for step in draft.steps if step.result)
    return [tuple(map(text, column)) for rows in tables for column in zip(*rows, strict=True)]
