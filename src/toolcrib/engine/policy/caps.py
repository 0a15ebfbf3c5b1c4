"""Caps: bounds on the sum or the number of a tool's calls. A run knows its own, and the journal's ledger the rest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from toolcrib.core.request import client_digest
from toolcrib.core.settings import LONGEST, ApprovalRule, Cap, seconds_in
from toolcrib.core.tools import Tool
from toolcrib.core.values import Json, JsonObject, dump, whole_numbers
from toolcrib.engine.policy.rules import maxima
from toolcrib.engine.state import RunState, Step
from toolcrib.journal.ledger import Claim, Ledger

_UNIT = 10**6
_HUGE = Decimal(10) ** 30
_WHOSE = {"run": "one run", "session": "one session", "client": "one client", "all": "everyone together"}


@dataclass(frozen=True, slots=True)
class Share:
    """What one call takes of one cap."""

    cap: Cap
    counter: str
    """The entry or the action whose calls are added up."""
    amount: int | None
    """In millionths. None where the call does not say, which may mean "all"."""
    holder: str
    """Whose allowance it comes from. Empty for a client who is not known."""
    implied: bool = False
    """By a rule's maximum. It bounds only what runs unasked."""

    @property
    def name(self) -> str:
        return dump([self.counter, self.cap.sum, self.cap.limit, self.cap.per, self.cap.within, self.cap.each])

    def is_covered(self, step: Step) -> bool:
        """Whether a person has approved the call knowing of this cap, and has not raised the amount since."""
        told = step.asked.get("caps", {}) if step.approved else {}
        return self.name in told and (self.amount == told[self.name] or 0 < (self.amount or 0) < (told[self.name] or 0))

    def claim(self, *, bounded: bool = True) -> Claim:
        most, seconds = _units(self.cap.limit), seconds_in(self.cap.within or LONGEST)
        amount = most if self.amount is None else self.amount
        return Claim(self.counter, self.cap.sum or "", self.holder, seconds, amount, most if bounded else -1)


@dataclass(frozen=True, slots=True)
class Breach:
    share: Share
    message: str


def shares(
    tool: Tool, caps: Sequence[tuple[str, Cap]], rules: Sequence[ApprovalRule], arguments: JsonObject, run: RunState
) -> list[Share]:
    found = [Share(cap, counter, _amount(cap, tool, arguments), _holder(cap, run, arguments)) for counter, cap in caps]
    for name, most in maxima(tool, rules, arguments).items() if tool.effect == "write" else ():
        if not any(cap.sum == name and cap.per == "run" for _, cap in caps):
            cap = Cap.model_construct(sum=name, max=most, per="run")
            found.append(Share(cap, tool.name, _amount(cap, tool, arguments), "run", implied=True))
    return found


async def breaches(wanted: Sequence[Share], tool: Tool, run: RunState, step: Step, ledger: Ledger) -> list[Breach]:
    found = []
    for share in wanted:
        if share.cap.per == "run":
            used = _used_in_run(share, tool, run, step)
        else:
            used = await ledger.used(share.claim(), run.id, step.key)
        if message := _objection(share, used):
            found.append(Breach(share, message))
    return found


async def take(wanted: Sequence[Share], tool: Tool, run: RunState, step: Step, ledger: Ledger) -> bool:
    """Just before the call starts. False where another call has taken what was left since `breaches` looked."""
    stored = [one for one in wanted if one.cap.per != "run" and one.holder and not run.request.dry_run]
    claims = [one.claim(bounded=not one.is_covered(step)) for one in stored]
    if claims and not await ledger.take(claims, run.id, step.key):
        return False
    # Reads run side by side. Nothing is awaited between this and the note of the start.
    own = (one for one in wanted if one.cap.per == "run" and not (one.implied or one.is_covered(step)))
    return not any(_objection(one, _used_in_run(one, tool, run, step)) for one in own)


def _objection(share: Share, used: int) -> str:
    cap = share.cap
    what = f'"{cap.sum}"' if cap.sum else "calls"
    whose = f'each "{cap.each}"' if cap.each else _WHOSE[cap.per]
    limit = f"{_shown(_units(cap.limit))} for {whose}{f' in {cap.within}' if cap.within else ''}"
    if not share.holder:
        needed = f'the verified detail "{cap.by}"' if cap.by else "verified client details"
        return f"The cap on {what} is {limit}, and this run lacks {needed}."
    if share.amount is None:
        return f"The cap on {what} is {limit}, and this call gives no number for it."
    if used + share.amount <= _units(cap.limit):
        return ""
    # A customer may read this, and is not to learn the shop's turnover from it.
    total = "" if cap.per == "all" else f" With it, the total would be {_shown(used + share.amount)}."
    return f"The cap on {what} is {limit}, and this call would pass it.{total}"


def _used_in_run(share: Share, tool: Tool, run: RunState, step: Step) -> int:
    steps = (other for member in run.root.tree() for other in member.steps.values() if other.counts)
    # An entry that has writes counts only those.
    alike = (other for other in steps if tool.effect == "read" or other.marks or not other.started)
    counted = (other for other in alike if other is not step and f"{other.tool}.".startswith(f"{share.counter}."))
    amounts = ((other, _amount(share.cap, tool, other.arguments)) for other in counted)
    return sum(_units(share.cap.limit) * (other.tool == step.tool) if one is None else one for other, one in amounts)


def _holder(cap: Cap, run: RunState, arguments: JsonObject) -> str:
    whose = _whose(cap, run)
    return client_digest({whose: [cap.each, _plain(arguments.get(cap.each))]}) if cap.each and whose else whose


def _plain(value: Json) -> str:
    """One front end sends 7, and another "7"."""
    return str(whole_numbers(value)).strip().casefold().lstrip("0")


def _whose(cap: Cap, run: RunState) -> str:
    if cap.per != "client":
        # A session's id may be a phone number, and the ledger outlives the session.
        return client_digest({"session": run.session_id}) if cap.per == "session" else cap.per
    verified = run.request.principal.verified
    for name in [cap.by] if cap.by else ["customer_id", "id", "email", "phone"]:
        if verified.get(name) not in (None, ""):
            return client_digest({name: _plain(verified[name])})
    # Without the row from `identify`, in which a balance or a date may change from run to run.
    return client_digest(run.root.vouched) if run.root.vouched and not cap.by else ""


def _amount(cap: Cap, tool: Tool, arguments: JsonObject) -> int | None:
    if cap.sum is None:
        return _UNIT
    path = [cap.sum] if cap.sum in tool.parameters.get("properties", {}) else cap.sum.split(".")
    schema, value = tool.parameters.get("properties", {}).get(path[0]), arguments.get(path[0])
    if path[0] not in arguments and isinstance(schema, dict):
        value = schema.get("default")
    with suppress(InvalidOperation):
        return sum(map(_units, _values(value, path[1:])))
    return None


def _values(value: Json, path: Sequence[str]) -> Iterator[Json]:
    if isinstance(value, list) and value:
        for item in value:
            yield from _values(item, path)
    elif path:
        yield from _values(value.get(path[0]) if isinstance(value, dict) else None, path[1:])
    else:
        yield value


def _units(value: Json) -> int:
    """Without its sign, or a negative amount would make room for more. Raises InvalidOperation."""
    number = Decimal(str(value)).copy_abs()
    return round(min(number, _HUGE) * _UNIT)


def _shown(units: int) -> str:
    return f"{Decimal(units) / _UNIT:,f}"
