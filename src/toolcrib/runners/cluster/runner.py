"""What any node does with a run: store it or a decision on it, tell Temporal, and follow what a worker makes of it.

No node holds a lock. Only a worker adds to a run that is going, and the journal's sequence settles all other races.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from toolcrib.core.documents import RunSummary
from toolcrib.core.errors import Conflict, Unreachable
from toolcrib.core.events import Listener
from toolcrib.engine import decisions
from toolcrib.engine.engine import Engine
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.state import RunState, fold
from toolcrib.journal.postgres import Postgres
from toolcrib.journal.pubsub import PubSub
from toolcrib.journal.store import in_progress
from toolcrib.journal.tickets import position_of
from toolcrib.manifest.sections import Cluster
from toolcrib.runners import Decide
from toolcrib.runners.cluster.relay import Follower, announcer
from toolcrib.runners.cluster.shared_folder import require_shared
from toolcrib.runners.cluster.temporal import Temporal
from toolcrib.runners.cluster.workflow import Ticket

_CANCEL_SECONDS = 3
_PATIENCE_SECONDS = 10
_log = logging.getLogger("toolcrib")


class ClusterRunner:
    def __init__(self, engine: Engine, settings: Cluster) -> None:
        database = engine.journal.database
        assert isinstance(database, Postgres)
        self.engine = engine
        self.news = PubSub(database)
        self.notes = engine.journal.notes
        self.temporal = Temporal(settings, engine.manifest.path.parent, engine.journal)
        self._journal = engine.journal
        self._following: set[asyncio.Task[None]] = set()

    async def aclose(self, grace: float) -> None:
        """The runs go on without us."""
        for task in self._following:
            task.cancel()
        await asyncio.gather(*self._following, return_exceptions=True)
        await self.news.aclose()

    async def connect(self) -> None:
        """Raise what would keep this node from being a server or a worker."""
        await self._journal.key()
        await self.temporal.client()
        await self.require_shared_files()

    async def require_shared_files(self) -> None:
        await require_shared(self.engine.registry.setup.files_folder, self.notes)

    async def start(
        self, recorder: Recorder, run: RunState, *, alone: bool, streaming: bool = False, by: str | None = None
    ) -> RunState:
        # Before anything is stored, so that a wrong address is an error and not a run that hangs.
        await self.temporal.client()
        await recorder.commit()
        return await self._see_through(recorder, run, streaming)

    async def resume(
        self, recorder: Recorder, run_id: str, session_id: str, *, streaming: bool, first: Decide | None = None
    ) -> RunState:
        await self.temporal.client()
        if first is None:
            return await self._see_through(recorder, await self.engine.stored(run_id), streaming)

        async def decide(recorder: Recorder, run: RunState) -> None:
            await first(recorder, run)
            if not run.finished:
                await self.engine.ready_to_go_on(run)
                # With the decision, so that the journal alone says that the run is owed a worker.
                recorder.note(run, "run.resumed", {})

        return await self._see_through(recorder, await self._at_rest(recorder, run_id, decide), streaming)

    async def cancel(self, run_id: str, session_id: str, by: str) -> RunState:
        await self._journal.request_cancel(run_id)
        if (await self.engine.stored(run_id)).turns:
            # Its worker sees the request and stops its calls. One that is dead or paused is fenced off below.
            with suppress(TimeoutError):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await self.follow(run_id, lambda _: None)
        while True:
            recorder, run = self._announcing(self.engine.recorder(), run_id), await self.engine.stored(run_id)
            decisions.cancel(recorder, run, by)
            with suppress(Conflict):
                await recorder.commit()
                return run

    async def settle(self, session_id: str | None = None) -> None:
        """The worker that takes a run over does this."""

    async def interrupted(self) -> list[RunSummary]:
        return []

    async def exclusively(self, session_id: str, work: Callable[[], Awaitable[None]]) -> None:
        """The journal checks again as it deletes."""
        if await self._journal.runs(1, session_id=session_id, status="running"):
            raise in_progress(session_id)
        await work()

    async def amend(self, run_id: str, session_id: str, change: Callable[[Recorder, RunState], None]) -> None:
        async def note(recorder: Recorder, run: RunState) -> None:
            change(recorder, run)

        await self._at_rest(self.engine.recorder(), run_id, note)

    async def follow(self, run_id: str, tell: Listener) -> RunState:
        """Tell a top-level run's events, from the first, until it has ended or waits."""
        async with self._follower(run_id) as follower:
            return await self._rest_of(follower, tell)

    async def _see_through(self, recorder: Recorder, run: RunState, streaming: bool) -> RunState:
        """The recorder's listeners know `run` as it stands, and get what follows."""
        if run.status != "running":
            return run
        async with self._follower(run.id) as follower:
            follower.pass_over({one.id: one.sequence for one in run.tree()})
            try:
                await self.temporal.wake(run.session_id, Ticket(await position_of(self._journal, run.id), streaming))
            except Unreachable as error:
                _log.warning("Run %s is stored, and goes on later. %s", run.id, error)
                recorder.show(run, "notice", "The run is stored, and goes on once its queue can be reached.")
            text = "No worker has taken the run yet. It is stored, and goes on once a `toolcrib worker` is free."
            stored = len(follower.events)

            def remark() -> None:
                if len(follower.events) == stored:
                    recorder.show(run, "notice", text)

            reminder = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, remark)
            try:
                return await self._rest_of(follower, recorder.tell)
            finally:
                reminder.cancel()

    async def _at_rest(self, listening: Recorder, run_id: str, change: Decide) -> RunState:
        """Writing to a run that is going would fence off its worker, and leave a write of its own in doubt."""
        while True:
            run = await self.follow(run_id, lambda _: None)
            await change(recorder := self._announcing(listening.fresh(), run_id), run)
            with suppress(Conflict):
                await recorder.commit()
                return run

    @asynccontextmanager
    async def _follower(self, run_id: str) -> AsyncIterator[Follower]:
        await self.news.listen()
        with Follower(self._journal, run_id).hearing(self.news) as follower:
            await follower.fetch()
            yield follower

    async def _rest_of(self, follower: Follower, tell: Listener) -> RunState:
        self._following.add(task := asyncio.create_task(follower.follow(tell)))
        task.add_done_callback(self._following.discard)
        await task
        return next(iter(fold(follower.events).values()))

    def _announcing(self, recorder: Recorder, run_id: str) -> Recorder:
        return recorder.fresh(announcer(self.news, run_id))
