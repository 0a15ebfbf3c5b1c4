"""The statements that store events, and keep the tables that index them in step."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime

from toolcrib.core.events import Event
from toolcrib.core.values import Json, dump
from toolcrib.journal import audit
from toolcrib.journal.database import Statement

SESSION_OWNER = "SELECT owner FROM runs WHERE session_id = ? ORDER BY position LIMIT 1"
SESSION_LOCK = "SELECT pg_advisory_xact_lock(1, hashtext(?))"

_EVENT = "INSERT INTO events (run_id, sequence, type, time, abridged, data) VALUES (?, ?, ?, ?, ?, ?)"
_RUN = (
    "INSERT INTO runs (id, root_id, session_id, agent, owner, question, status, created, updated, person) "
    "VALUES (?1, ?2, {session}, ?4, ?5, ?6, 'running', ?7, ?7, ?8)"
)
_IN_ANY_SESSION = _RUN.format(session="?3")
# In the statement that stores the run, so that two owners cannot both find a session empty.
_IN_OWN_SESSION = _RUN.format(
    session="CASE WHEN (SELECT coalesce(owner, '') FROM runs WHERE session_id = ?3 ORDER BY position LIMIT 1) "
    "!= coalesce(?5, '') THEN NULL ELSE ?3 END"
)
_STATUS_AFTER = {"run.resumed": "running", "run.waiting": "waiting"}
_QUESTION_CHARS = 500
_LARGE_CHARS = 100_000
# Longer than any model is shown at once.
_HEAD_CHARS = 30_000


def statements_for(events: Sequence[Event], shared: bool, as_json: Callable[[Json], str] = dump) -> list[Statement]:
    statements: list[Statement] = []
    for event in events:
        text, abridged = as_json(event.data), None
        if len(text) > _LARGE_CHARS and event.type == "call.finished":
            whole = dump(event.data["data"])
            brief = {"head": whole[:_HEAD_CHARS], "length": len(whole)}
            abridged = as_json(event.data | {"data": None, "abridged": brief})
        statements += audit.lock_for(event) if shared else ()
        statements.append((_EVENT, (event.run_id, event.sequence, event.type, event.time, abridged, text)))
        _index(event, shared, statements.append)
        statements += audit.statements_for(event)
    return statements


def without_surrogates(events: Sequence[Event], shared: bool) -> list[Statement]:
    """No database takes a lone surrogate. The record keeps it as a JSON escape, and an index gets `?`."""
    return [
        (text, [value.encode("utf-8", "replace").decode() if isinstance(value, str) else value for value in values])
        for text, values in statements_for(events, shared, json.dumps)
    ]


def _index(event: Event, shared: bool, add: Callable[[Statement], None]) -> None:
    data, run_id = event.data, event.run_id
    for name in data.get("files", ()):
        add(("INSERT INTO files (name, run_id) VALUES (?, ?)", (name, run_id)))
    if event.type == "run.started":
        if shared:
            add((SESSION_LOCK, (data["session_id"],)))
        place = run_id, data["root_id"], data["session_id"]
        question = data["question"][:_QUESTION_CHARS]
        row = (*place, data["agent"], data.get("owner"), question, event.time, data.get("person", ""))
        add((_IN_OWN_SESSION if data.get("own_session") else _IN_ANY_SESSION, row))
    elif event.type.startswith("run."):
        status = _STATUS_AFTER.get(event.type) or data["status"]
        add(("UPDATE runs SET status = ?, updated = ? WHERE id = ?", (status, event.time, run_id)))
    elif event.type == "call.pending":
        expires = data["pending"].get("expires")
        item = (data["pending"]["id"], run_id, event.sequence, expires and datetime.fromisoformat(expires).timestamp())
        add(("INSERT INTO pending (id, run_id, sequence, expires) VALUES (?, ?, ?, ?)", item))
    elif event.type == "call.finished" and isinstance(data["data"], dict):
        if isinstance(message_id := data["data"].get("message_id"), str):
            add(("INSERT INTO messages (id, run_id, step) VALUES (?, ?, ?)", (message_id, run_id, data["step"])))
    elif event.type == "call.decided":
        add(("UPDATE pending SET open = 0 WHERE id = ?", (data["id"],)))
