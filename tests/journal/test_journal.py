"""One suite for both databases."""

import asyncio

import pytest

from tests.journal.events import AWKWARD, finished, held, started, waiting
from toolcrib.core.errors import Conflict, NotFound
from toolcrib.core.events import Event
from toolcrib.engine.recorder import Recorder
from toolcrib.journal import Journal
from toolcrib.journal.keys import Key, KeyTable


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    return tmp_path / "state" / "journal.db" if request.param == "sqlite" else request.getfixturevalue("journal_url")


@pytest.fixture
async def journal(place):
    yield (opened := Journal(place))
    await opened.aclose()


async def test_a_second_writer_fails_whole_and_spares_the_rest_of_the_batch(journal):
    await journal.append([started("r"), waiting("r", 2)])
    appends = [[started("a")], [waiting("r", 3), waiting("r", 2)], [started("b")]]
    outcomes = await asyncio.gather(*map(journal.append, appends), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [type(None), Conflict, type(None)]
    assert await journal.events("r") == [started("r"), waiting("r", 2)]
    assert {run.id for run in await journal.runs()} == {"b", "a", "r"}


async def test_lists_are_filtered_and_paged(journal):
    await journal.append([*map(started, "abcd"), waiting("b", 2)])
    assert [run.id for run in await journal.runs(2, before="d")] == ["c", "b"]
    assert [run.id for run in await journal.runs(status="waiting")] == ["b"]


async def test_many_can_create_it_at_once(place):
    journals = [Journal(place) for _ in range(8)]
    await asyncio.gather(*(one.append([started(str(number))]) for number, one in enumerate(journals)))
    assert len(await journals[0].runs()) == 8
    assert len({await one.key() for one in journals}) == 1
    for one in journals:
        await one.aclose()


@pytest.mark.parametrize("text", [AWKWARD, AWKWARD + "\ud800"], ids=["nul", "surrogate"])
async def test_any_text_reads_back_as_it_was(journal, text):
    message_id = text + "".join(map(str, range(3000)))
    events = [started("r", question=text), finished("r", 2, {"message_id": message_id, text: text}, step=text)]
    await journal.append(events)
    assert await journal.events("r") == await journal.conversation("s", "", 5) == events
    indexed = text.replace("\ud800", "?")
    assert (await journal.root_of("r")).question == indexed
    assert await journal.sender_of(message_id.replace("\ud800", "?")) == ("r", indexed)


async def test_a_large_result_is_abridged_only_in_a_conversation(journal):
    await journal.append([started("r"), large := finished("r", 2, ["\0é" * 20_000])])
    assert await journal.events("r", 1) == [large]
    data = (await journal.conversation("s", "", 5))[1].data
    assert (data["data"], data["abridged"]["length"], len(data["abridged"]["head"])) == (None, 140_004, 30_000)


async def test_a_conversation_has_the_runs_of_children_only_when_asked(journal):
    events = [started("r"), started("child", root_id="r", parent_id="r"), waiting("child", 2), waiting("r", 2)]
    await journal.append([started("old"), *events, started("now")])
    assert await journal.conversation("s", "now", 1, children=True) == events
    assert await journal.conversation("s", "now", 1) == [events[0], events[3]]


async def test_of_two_owners_only_one_can_begin_a_session(place):
    journals = [Journal(place) for _ in range(6)]
    await asyncio.gather(*(one.key() for one in journals))
    starts = (one.append([started(str(n), owner=str(n), own_session=True)]) for n, one in enumerate(journals))
    outcomes = await asyncio.gather(*starts, return_exceptions=True)
    assert sum(isinstance(outcome, NotFound) for outcome in outcomes) == 5
    assert await journals[0].owner_of_session("s") == str(outcomes.index(None))
    await asyncio.gather(*(one.aclose() for one in journals))


async def test_a_write_is_found_by_its_twins_as_it_goes_from_started_to_settled(journal):
    async def twins(run_id="x", signature="pay", sends="", tool="t"):
        return [twin.status for twin in await journal.audit.twins(run_id, "1:c", signature, sends, tool)]

    start = {"step": "1:c", "tool": "t", "signature": "pay", "sends": "post", "preview": AWKWARD}
    await journal.append([started("r"), Event("r", 2, "call.started", start, 5.0)])
    assert await twins() == await twins(signature="other", sends="post") == ["started"]
    assert await twins("r") == await twins(signature="other") == await twins("x", "other", "post", "u") == []
    await journal.append([held("r", 3, "p", "pay"), waiting("r", 4)])
    assert await twins() == ["unknown"]
    assert await journal.open_pending() == await journal.open_pending("s") == [held("r", 3, "p", "pay")]
    assert (await journal.run_of_pending("p"), await journal.idle_sessions(9.0)) == ("r", [])
    decided = {"step": "1:c", "id": "p", "decision": "done", "by": AWKWARD}
    await journal.append([Event("r", 5, "call.decided", decided, 6.0)])
    assert (await journal.idle_sessions(9.0), await journal.last_activity("s")) == (["s"], 6.0)
    await journal.append([finished("r", 6, None, signature="pay", tool="t")])
    assert await twins() == ["ok"]
    (entry,) = await journal.audit.entries(5, None, "s")
    assert (entry.preview, entry.decisions[0]["by"]) == (AWKWARD, AWKWARD)


async def test_of_many_identical_writes_only_the_latest_is_looked_at(journal):
    marks = {"step": "1:c", "tool": "t", "signature": "pay", "sends": "post"}
    for run_id, status in (("a", "ok"), ("b", "ok"), ("c", "error")):
        start = Event(run_id, 2, "call.started", marks | {"preview": None}, 5.0)
        await journal.append([started(run_id), start, finished(run_id, 3, None, **marks, status=status)])
    assert [twin.root_id for twin in await journal.audit.twins("x", "", "pay", "post", "t")] == ["b"]
    assert [entry.status for entry in await journal.audit.entries(5, None, None)] == ["error", "ok", "ok"]


async def test_days_are_counted_from_their_start(journal):
    await journal.append([started(name, time) for name, time in (("a", 10.0), ("b", 86_000.0), ("c", 86_500.0))])
    assert sorted(await journal.daily_counts(5.0, agent="a")) == [(0, "running", 2), (1, "running", 1)]


async def test_cancel_requests_are_kept(journal):
    await journal.append([started("a"), started("b")])
    await journal.request_cancel("b")
    assert (await journal.cancel_requests(["a", "b"]), await journal.cancel_requests([])) == (["b"], [])


async def test_deleting_a_session_leaves_the_others_and_their_files(journal):
    await journal.append([started("a", owner="ann"), finished("a", 2, None, files=["x", "y"]), waiting("a", 3)])
    await journal.append([started("b", session_id="t", owner="bob"), finished("b", 2, None, files=["y"])])
    assert (await journal.files("s"), await journal.owner_of_file("y")) == ({"x": False, "y": True}, "bob")
    await journal.delete_session("s")
    await journal.scrub()
    assert (await journal.events("a"), await journal.owner_of_file("x")) == ([], None)
    assert await journal.files("t") == {"y": False}


async def test_key_names_are_unique_in_any_letter_case(journal):
    keys = KeyTable(journal.database)
    first, second = Key("Ann", "1", "d", "user", {}, 1.5), Key("ANN", "2", "d", "admin", {}, 2.5)
    assert await keys.add(first, replace=False) and not await keys.add(second, replace=False)
    assert await keys.named("ann") == first
    assert await keys.add(second, replace=True) and await keys.all() == [second]
    await keys.revoke("ann")
    assert await keys.live("2") is None


async def test_a_cancelled_commit_that_lost_its_race_does_not_fork_the_run(journal):
    recorder = Recorder(journal)
    run = recorder.start("r", started("r").data)
    await recorder.commit()
    await journal.append([waiting("r", 2)])
    recorder.note(run, "run.resumed", {})
    commit = asyncio.create_task(recorder.commit())
    await asyncio.sleep(0)
    commit.cancel()
    recorder.note(run, "run.waiting", {})
    with pytest.raises(Conflict):
        await recorder.commit()
    assert len(await journal.events("r")) == 2
