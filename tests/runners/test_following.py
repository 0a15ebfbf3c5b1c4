"""`Workspace.follow`, the one way to wait for a run that is going."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from tests.server.shop import SHOP, Held
from toolcrib.core.errors import NotFound, ToolcribError
from toolcrib.core.events import Event
from toolcrib.core.request import Part, RunRequest
from toolcrib.engine.engine import Engine
from toolcrib.engine.recorder import Recorder
from toolcrib.journal import Journal
from toolcrib.runners import following
from toolcrib.server.access import Caller
from toolcrib.server.limits import Limits
from toolcrib.server.service import Service
from toolcrib.testing import ScriptedModel, call


def text_of(items):
    return "".join(item[1].data["text"] for item in items if item and item[1].type == "text")


def stored_of(items):
    return [item for item in items if item and item[0]]


async def test_a_follower_goes_past_a_wait_that_another_process_ends(site):
    site.write(SHOP)
    async with site.open(ScriptedModel(call("send", to="ann"))) as crib, site.open(ScriptedModel("Sent.")) as other:
        run = await crib.run("clerk", "Go")
        assert [item[1].type async for item in crib.follow(run.id)][-1] == "run.waiting"
        reader, seen = crib.follow(run.id, past_waiting=True, quiet_seconds=0.05), []
        while item := await anext(reader):
            seen.append(item)
        await other.decide(run.pending[0].id, "approve")
        seen += [item async for item in reader]
        assert stored_of(seen) == list(enumerate(await crib.events(run.id), 1))
        assert seen[-1][1].data["text"] == "Sent."


async def test_a_follower_of_a_deleted_run_is_told(site):
    async with site.write(SHOP).open(ScriptedModel(call("send", to="ann"))) as crib:
        run = await crib.run("clerk", "Go")
        reader = crib.follow(run.id, past_waiting=True, quiet_seconds=0.05)
        while await anext(reader):
            pass
        await crib.delete_session(run.session_id)
        with pytest.raises(NotFound, match="deleted"):
            _ = [item async for item in reader]


async def test_live_text_reaches_a_reader_who_comes_after_a_reload(site):
    held, admin = Held("Still here."), Caller("test:admin", "admin")
    async with Service(site.write(SHOP).manifest, models={"default": ScriptedModel(held)}) as service:
        job = await service.start(admin, RunRequest(agent="talker", prompt=[Part("Go")], stream_text=True))
        await service.reload()
        readers = [service.follow(admin, job.run_id) for _ in range(2)]
        assert [(await anext(reader))[0] for reader in readers] == [1, 1]
        held.release()
        assert [text_of([item async for item in reader]) for reader in readers] == ["Still here."] * 2


async def test_a_reader_is_moved_to_the_new_workspace_and_misses_nothing(site):
    admin, model = Caller("test:admin", "admin"), ScriptedModel(call("send", to="ann"), "Sent.")
    async with Service(site.write(SHOP).manifest, models={"default": model}) as service:
        run = await (await service.start(admin, RunRequest(agent="clerk", prompt=[Part("Go")]))).wait()
        reader, seen = service.follow(admin, run.id, past_waiting=True), []
        while not seen or seen[-1][1].type != "run.waiting":
            seen.append(await anext(reader))
        await service.reload()
        service.workspace.feed.wake()
        assert await anext(reader) is None
        await service.decide(admin, run.pending[0].id, "approve")
        seen += [item async for item in reader]
        with service.using() as crib:
            assert stored_of(seen) == list(enumerate(await crib.events(run.id), 1))


@pytest.mark.parametrize(("whole_text", "heard"), [(False, "two three"), (True, "three")])
async def test_a_reader_who_comes_in_mid_reply_gets_its_rest_or_none_of_it(tmp_path, whole_text, heard):
    journal, feed = Journal(tmp_path / "journal.db"), following.Feed()
    recorder = Recorder(journal)

    def write(text):
        recorder.tell(Event("r", 0, "text", {"text": text}, 0))

    with feed.driving("r", recorder):
        run = recorder.start("r", RunRequest(agent="a", prompt=[Part("Go")], session="s").to_event() | {"root_id": "r"})
        await recorder.commit()
        write("one ")
        reader = following.follow(journal, "r", feed, None, 15, whole_text=whole_text)
        seen = [await anext(reader)]
        write("two ")
        recorder.note(run, "run.resumed", {})
        await recorder.commit()
        write("three")
        recorder.note(run, "run.waiting", {})
        await recorder.commit()
    seen += await asyncio.wait_for(_all(reader), 30)
    await journal.aclose()
    assert (text_of(seen), [position for position, _ in stored_of(seen)]) == (heard, [1, 2, 3])


async def _all(reader):
    return [item async for item in reader]


@pytest.mark.parametrize("late", [False, True])
async def test_a_reader_gets_the_error_that_breaks_a_run_off(site, monkeypatch, late):
    broken, admin = asyncio.Event(), Caller("test:admin", "admin")

    async def drive(self, recorder, run, **_):
        await recorder.commit()
        await broken.wait()
        raise ToolcribError("The disk is full.")

    monkeypatch.setattr(Engine, "drive", drive)
    limits = Limits(keep_alive_seconds=3600)
    async with Service(site.write(SHOP).manifest, models={"default": ScriptedModel()}, limits=limits) as service:
        job = await service.start(admin, RunRequest(agent="talker", prompt=[Part("Go")]))
        reader = service.follow(admin, job.run_id, job=job)
        if not late:
            await anext(reader)
        broken.set()
        await asyncio.wait([job.task])
        with pytest.raises(ToolcribError, match="disk is full"):
            await asyncio.wait_for(_all(reader), 30)


async def test_text_from_another_node_is_heard_though_the_journal_already_shows_the_end(tmp_path):
    hearers = []

    @asynccontextmanager
    async def subscribe(_, hear):
        hearers.append(hear)
        yield

    async with aclosing(Journal(tmp_path / "journal.db")) as journal:
        recorder = Recorder(journal)
        run = recorder.start("r", RunRequest(agent="a", session="s").to_event() | {"root_id": "r"})
        await recorder.commit()
        reader = following.follow(journal, "r", following.Feed(), subscribe, 60)
        await anext(reader)
        recorder.note(run, "run.resumed", {})
        recorder.note(run, "run.finished", {"status": "completed", "text": "Hi"})
        await recorder.commit()
        (hear,), text = hearers, Event("r", 0, "text", {"text": "Hi"}, 0)
        hear(following.Announcement("r", 2))
        await anext(reader)
        for item in (following.Announcement("r", 2, text, 0, True), following.Announcement("r", 3)):
            asyncio.get_running_loop().call_soon(hear, item)
        assert [event.type async for _, event in reader] == ["text", "run.finished"]
