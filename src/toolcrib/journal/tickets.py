"""Runs by their position in the journal, which is all that a cluster's queue is told of them."""

import time

from toolcrib.core.errors import Conflict
from toolcrib.journal.store import Journal

_LONGEST_PAUSE_SECONDS = 600


async def position_of(journal: Journal, run_id: str) -> int:
    if not (rows := await journal.database.read("SELECT position FROM runs WHERE id = ?", run_id)):
        raise Conflict(f"Run {run_id} has been deleted.")
    return int(rows[0][0])


async def running_at(journal: Journal, position: int) -> tuple[str, str, bool] | None:
    """The run, its session, and whether that has no other run. None unless it is going."""
    rows = await journal.database.read(
        "SELECT id, session_id, NOT EXISTS (SELECT 1 FROM runs o WHERE o.session_id = r.session_id "
        "AND o.root_id != r.id) FROM runs r WHERE position = ? AND status = 'running'",
        position,
    )
    return rows[0] if rows else None


async def overdue(journal: Journal, seconds: float) -> list[tuple[int, str]]:
    """The position and session of runs that have been going that long. Each comes to one caller, ever more rarely."""
    rows = await journal.database.read(
        "UPDATE runs SET reminded = ?1 WHERE id IN (SELECT id FROM runs WHERE status = 'running' AND id = root_id "
        "AND updated < ?1 - ?2 AND ?1 - reminded > least(reminded - updated, ?3) "
        "ORDER BY reminded, position LIMIT 100 FOR NO KEY UPDATE SKIP LOCKED) RETURNING position, session_id",
        time.time(),
        seconds,
        _LONGEST_PAUSE_SECONDS,
    )
    return sorted(rows)
