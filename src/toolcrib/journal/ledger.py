"""What calls have used of their caps. It outlives a deleted chat, or deleting one would lift a cap."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolcrib.core.events import Event, still_counts
from toolcrib.journal.database import Database, Refused, Statement

_ONE_AT_A_TIME = "SELECT pg_advisory_xact_lock(4, hashtext(?))"
_GIVE_BACK = "DELETE FROM ledger WHERE run_id = ? AND step = ?"
_USED = """SELECT coalesce(sum(amount), 0) FROM ledger
    WHERE tool = ?1 AND measure = ?2 AND holder = ?3 AND time > ?4 AND NOT (run_id = ?5 AND step = ?6)"""
_ENTER = f"""INSERT INTO ledger (tool, measure, holder, run_id, step, time, expires, amount)
    VALUES (?1, ?2, ?3, ?5, ?6, ?7, ?8, CASE WHEN ?10 < 0 OR ({_USED}) + ?9 <= ?10 THEN ?9 END)
    ON CONFLICT (run_id, step, tool, measure, holder) DO UPDATE SET amount = excluded.amount"""


class Claim(NamedTuple):
    """A call's share of one cap. Amounts are whole numbers, so that they add up exactly."""

    tool: str
    measure: str
    holder: str
    seconds: float
    amount: int
    most: int
    """Negative where the call may pass the cap."""


def statements_for(event: Event) -> Iterator[Statement]:
    """A call that waits for approval, or that did nothing, gives its share back."""
    asks = event.type == "call.pending" and event.data["pending"]["reason"] == "approval"
    if asks or (event.type == "call.finished" and not still_counts(event.data)):
        yield _GIVE_BACK, (event.run_id, event.data["step"])


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def used(self, claim: Claim, run_id: str, step: str) -> int:
        """By other calls than this one."""
        if self._database.blank:
            return 0
        return int((await self._database.read(_USED, *claim[:3], time.time() - claim.seconds, run_id, step))[0][0])

    async def take(self, claims: Sequence[Claim], run_id: str, step: str) -> bool:
        """All of them, or with False none, as another call has been quicker."""
        now, statements = time.time(), list[Statement]()
        for tool in sorted({claim.tool for claim in claims}):
            statements += [(_ONE_AT_A_TIME, (tool,))] if self._database.shared else []
            statements.append(("DELETE FROM ledger WHERE tool = ? AND expires < ?", (tool, now)))
        # Caps that differ only in their window share a row, which has to last for the longest.
        for claim in sorted(claims, key=lambda claim: -claim.seconds):
            times = (now, now + claim.seconds)
            amounts = (float(claim.amount), float(claim.most))
            statements.append((_ENTER, (*claim[:3], now - claim.seconds, run_id, step, *times, *amounts)))
        try:
            await self._database.write(statements)
        except Refused:
            return False
        return True
