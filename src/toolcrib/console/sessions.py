"""Who has signed in. One who came with a key is looked up again at each request."""

import secrets

from toolcrib.console.tokens import Tokens
from toolcrib.server.access import Caller
from toolcrib.server.service import Service
from toolcrib.workspace.keys import digest

SESSION_SECONDS = 12 * 3600
_TOPIC = "console"


class Sessions:
    """In a cluster they are in the journal, as digests, so that every server knows them."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._here = Tokens[Caller](SESSION_SECONDS)

    async def begin(self, caller: Caller) -> str:
        with self._service.using() as crib:
            if not (crib.cluster and caller.key_id):
                return self._here.issue(caller.name, caller)
            token = secrets.token_urlsafe(32)
            await crib.cluster.notes.put(_TOPIC, digest(token), caller.key_id, SESSION_SECONDS)
            return token

    async def caller(self, token: str) -> Caller | None:
        keys = self._service.keys
        if caller := self._here.get(token):
            return await keys.current(caller.key_id) if caller.key_id else caller
        if not (token and self._service.in_cluster):
            return None
        with self._service.using() as crib:
            key_id = crib.cluster and await crib.cluster.notes.get(_TOPIC, digest(token))
        return await keys.current(key_id) if key_id else None

    async def end(self, token: str) -> None:
        self._here.take(token)
        with self._service.using() as crib:
            if token and crib.cluster:
                await crib.cluster.notes.remove(_TOPIC, digest(token))
