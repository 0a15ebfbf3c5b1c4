"""What the console keeps in memory between requests."""

from collections.abc import Awaitable, Callable

from toolcrib.console.language import _
from toolcrib.console.rendering import url
from toolcrib.console.sessions import Sessions, Tokens
from toolcrib.core.documents import CallRecord
from toolcrib.core.errors import Conflict
from toolcrib.core.events import Event
from toolcrib.core.threads import in_thread
from toolcrib.core.values import JsonObject
from toolcrib.editing import read_manifest
from toolcrib.editing.disk import content_of
from toolcrib.editing.manifest import check_manifest
from toolcrib.server.access import Caller
from toolcrib.server.service import Service

_MAX_REPLIES = 2000


class Console:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.sessions = Sessions(service)
        self.invitations = Tokens[Caller](15 * 60)
        """For links that sign in once, with no key."""
        self.confirmations = Tokens[tuple[str, Callable[[], Awaitable[CallRecord]]]](15 * 60)
        """Writes that the bench has shown: who may confirm each, and what sends it."""
        self.replies: dict[str, list[str]] = {}
        """By run, the pieces of the reply that its model is writing, for a reader who arrives midway."""
        self._read: tuple[bytes, JsonObject] | None = None
        service.listeners.append(self.hear)

    def invite(self, caller: Caller) -> str:
        """The path of a link that signs in as `caller`."""
        self.sessions.admit_guest(caller)
        return url("/sign-in", invitation=self.invitations.issue(caller.name, caller))

    def hear(self, event: Event) -> None:
        if event.type == "text":
            self.replies.setdefault(event.run_id, []).append(event.data["text"])
            if len(self.replies) > _MAX_REPLIES:
                del self.replies[next(iter(self.replies))]
        elif event.sequence:
            self.replies.pop(event.run_id, None)

    def require_one_machine(self) -> None:
        """An edit, saved or only tried, would reach this server alone, and never the workers."""
        if self.service.in_cluster:
            raise Conflict(
                _("A cluster's console cannot save or try edits. Make them on one machine, then deploy them.")
            )

    async def require_sound_file(self) -> None:
        """Forms rely on the manifest's shape, so a file that does not load has to be repaired by hand first."""
        if self.service.status["error"]:
            await in_thread(lambda: check_manifest(self.service.path))

    async def document(self) -> JsonObject:
        """The manifest as it is written now. It is shared, so copy a part before changing it."""
        await self.require_sound_file()
        path = self.service.path
        content = await in_thread(lambda: content_of(path))
        if not self._read or self._read[0] != content:
            self._read = content, (await in_thread(lambda: read_manifest(path))).document
        return self._read[1]
