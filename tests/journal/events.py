"""Events with no more in them than the journal looks at."""

from toolcrib.core.events import Event

AWKWARD = "nul \0 \1a \1 \\u0000 ' \\' %s ?1 ; -- é 🙂"


def started(run_id, time=1.0, **more):
    data = {"root_id": run_id, "session_id": "s", "agent": "a", "question": "q"}
    return Event(run_id, 1, "run.started", data | more, time)


def waiting(run_id, sequence):
    return Event(run_id, sequence, "run.waiting", {}, 2.0)


def finished(run_id, sequence, data, **more):
    return Event(
        run_id, sequence, "call.finished", {"step": "1:c", "status": "ok", "data": data} | more, 1767225600.1234567
    )


def held(run_id, sequence, pending_id, signature):
    item = {"id": pending_id, "reason": "unknown_outcome", "tool": "t", "preview": AWKWARD}
    return Event(run_id, sequence, "call.pending", {"step": "1:c", "signature": signature, "pending": item}, 3.0)
