"""Who may add to a session, and who may delete one. Whoever can run in a session can read its history."""

from toolcrib.core.errors import Conflict, NotFound, UsageError
from toolcrib.server.access import Caller
from toolcrib.workspace import Workspace
from toolcrib.workspace.keys import Keyring


async def require_entry(crib: Workspace, ring: Keyring, caller: Caller, session: str) -> None:
    """That a user stays in its own sessions is checked by the journal, as it stores the run."""
    if ":" not in caller.name and session.startswith("whatsapp:"):
        raise UsageError('Sessions named "whatsapp:…" belong to the webhook. Choose another id.')
    owner = None if caller.owner else await crib.owner_of_session(session)
    if owner and owner != caller.name and await ring.role_of(owner) == "user":
        raise Conflict(f'The session "{session}" is that of the user key "{owner}", who could read it. Use another id.')


async def require_deletion(crib: Workspace, caller: Caller, session: str) -> None:
    caller.require("admin", "user")
    if caller.owner and await crib.owner_of_session(session) != caller.owner:
        raise NotFound(f'There is no session "{session}".')
