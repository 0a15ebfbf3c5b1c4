import asyncio
import time

import pytest

from tests.servers.web import Reply, WebServer
from toolcrib.core.errors import ModelError, UsageError
from toolcrib.core.request import Principal, RunRequest
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - {name: send, function: sample.send, approval: allow}
  - {name: hang, function: sample.send_and_hang, approval: allow, timeout: 0.5}
  - {name: drop, function: sample.send_and_drop, approval: allow}
  - {name: safe_drop, function: sample.send_and_drop, approval: allow, idempotent: true}
  - {name: refused, function: sample.refused, approval: allow}
  - {name: slow_read, function: sample.send_and_hang, effect: read, timeout: 0.2}
agents:
  - {name: clerk, tools: [send, hang, drop, safe_drop]}
  - {name: manager, tools: [clerk, send]}
"""


@pytest.fixture(autouse=True)
def _release(site):
    site.write(MANIFEST)
    yield
    (site.folder / "release").touch()


@pytest.mark.parametrize("tool", ["hang", "drop"])
async def test_a_write_that_times_out_or_loses_its_connection_waits_for_a_person(site, tool):
    async with site.open(model := ScriptedModel(call(tool, to="ana"), "Sent.")) as crib:
        run = await crib.run("clerk", "Go.")
        assert (run.status, run.calls[0].status, run.pending[0].reason) == ("waiting", "unknown", "unknown_outcome")
        assert (await crib.resume(run.id)).status == "waiting"
        with pytest.raises(UsageError, match="unknown outcome"):
            await crib.decide(run.pending[0].id, "approve")
        run = await crib.decide(run.pending[0].id, "done")
    assert (run.status, run.calls[0].status, len(site.ledger)) == ("completed", "ok", 1)
    assert "A person confirmed" in model.requests[1].messages[-1].text


async def test_retry_runs_it_again_with_the_same_idempotency_key(site):
    async with site.open() as crib:
        record = await crib.call("drop", {"to": "ana"})
    async with site.open() as crib:
        assert (await crib.decide(record.pending.id, "retry")).status == "completed"
        await crib.call("drop", {"to": "ana"})
    first, retried, separate = (entry["key"] for entry in site.ledger)
    assert first == retried != separate


async def test_an_idempotent_write_runs_again_by_itself_with_the_same_key(site):
    async with site.open() as crib:
        assert (await crib.call("safe_drop", {"to": "ana"})).success
    assert site.ledger == [site.ledger[0]] * 2


async def test_a_refused_connection_is_a_plain_error(site):
    async with site.open() as crib:
        assert (await crib.call("refused", {"to": "ana"})).status == "error"


async def test_a_read_that_times_out_returns_while_its_thread_is_still_stuck(site):
    async with site.open() as crib:
        record = await crib.call("slow_read", {"to": "ana"})
    assert (record.status, record.message) == ("error", "It timed out after 0.2 s, and may still be running.")


async def test_an_identical_write_needs_a_person_even_under_allow(site):
    steps = call("send", to="a", text="x"), call("send", to="b", text="x"), call("send", text="x", to="a", cents=None)
    async with site.open(ScriptedModel(*steps, "Done.")) as crib:
        run = await crib.run("clerk", "Go.")
        assert [c.status for c in run.calls] == ["ok", "ok", "pending"]
        assert "repeats a write" in run.pending[0].message
        await crib.decide(run.pending[0].id, "approve")
    assert [entry["to"] for entry in site.ledger] == ["a", "b", "a"]


async def test_a_repeat_is_seen_across_a_team(site):
    async with site.open(
        ScriptedModel(call("clerk", request="Go."), call("send", to="a"), "Sent.", call("send", to="a"))
    ) as crib:
        assert (await crib.run("manager", "Go.")).status == "waiting"
    assert len(site.ledger) == 1


async def test_asking_again_does_not_get_round_an_unknown_outcome(site):
    async with site.open(ScriptedModel(call("drop", to="ana"), call("drop", to="ana"))) as crib:
        await crib.run("clerk", "Send it.", session="s")
        again = await crib.run("clerk", "Try again.", session="s")
    assert (again.pending[0].reason, len(site.ledger)) == ("approval", 1)


async def test_a_failed_second_attempt_does_not_clear_the_doubt_about_the_first(site):
    site.write("tools: [{name: send, function: sample.drop_then_refuse, approval: allow, idempotent: true}]")
    async with site.open() as crib:
        assert (await crib.call("send", {"to": "ana"})).status == "unknown"


async def test_an_unknown_outcome_holds_back_the_same_write_in_any_session(site):
    async with site.open() as crib:
        send = await crib.function("drop")
        assert [(await send(to="ana"))["status"] for _ in range(2)] == ["unknown", "pending"]
    assert len(site.ledger) == 1


async def test_a_default_or_a_whole_float_does_not_disguise_a_repeat(site):
    model = ScriptedModel(call("send", to="a", cents=5), call("send", to="a", cents=5.0, text=""))
    async with site.open(model) as crib:
        assert (await crib.run("clerk", "Go.")).status == "waiting"


async def test_a_resumed_run_does_not_repeat_what_its_session_has_done_meanwhile(site):
    model = ScriptedModel(RuntimeError("interrupted"), call("send", to="a"), "Sent.", call("send", to="a"))
    async with site.open(model) as crib:
        with pytest.raises(RuntimeError):
            await crib.run("clerk", "Send it.", session="s", run_id="first")
        await crib.run("clerk", "Send it.", session="s")
        assert (await crib.resume("first")).status == "waiting"
    assert len(site.ledger) == 1


@pytest.mark.parametrize("direct", [True, False], ids=["a direct call", "an agent"])
async def test_an_interrupted_idempotent_write_whose_tool_has_gone_goes_to_a_person(site, direct):
    site.write(MANIFEST.replace("timeout: 0.5", "idempotent: true"))
    async with site.open(ScriptedModel(call("hang", to="ana"))) as crib:
        work = crib.call("hang", {"to": "ana"}, run_id="r") if direct else crib.run("clerk", "Go.", run_id="r")
        going = asyncio.create_task(work)
        while not site.ledger:
            await asyncio.sleep(0.01)
    await asyncio.wait([going])
    (site.folder / "release").touch()
    site.write(MANIFEST.replace("name: hang", "name: other").replace(" hang,", ""))
    async with site.open(ScriptedModel()) as crib:
        assert [item.reason for item in (await crib.resume("r")).pending] == ["unknown_outcome"]


@pytest.mark.parametrize("session", ["s", "another"])
async def test_asking_again_after_a_run_failed_past_its_write_asks_and_says_why(site, session):
    async with site.open(ScriptedModel(call("send", to="a"), ModelError("down"), call("send", to="a"), "Ok.")) as crib:
        failed = await crib.run("clerk", "Send it.", session="s")
        (item,) = (await crib.run("clerk", "Send it.", session=session)).pending
        assert item.message == f"This repeats a write that succeeded just now (run {failed.id})."
        assert len(site.ledger) == 1
        await crib.decide(item.id, "approve")
        assert (await crib.call("send", {"to": "a"})).success, "the latest is known to have worked"
    assert len(site.ledger) == 3


async def test_a_write_that_is_made_again_on_purpose_runs(site):
    async with site.open(ScriptedModel(*[call("send", to="a"), "Sent."] * 2)) as crib:
        assert [(await crib.run("clerk", "Go.", session="s")).status for _ in range(2)] == ["completed"] * 2
    assert [site.cli("call", "send", "--args", '{"to": "a"}').returncode for _ in range(2)] == [0, 0]
    assert len(site.ledger) == 4


async def test_an_approver_is_told_of_a_write_that_has_just_succeeded(site):
    async with site.write("tools: [{name: send, function: sample.send}]").open() as crib:
        await crib.call("send", {"to": "a"}, approved_by="ops")
        assert "succeeded just now" in (await crib.call("send", {"to": "a"})).pending.message


async def test_an_undelivered_answer_holds_back_the_same_write_for_a_day(site, monkeypatch):
    async with site.open() as crib:
        await crib.submit(RunRequest(tool="send", arguments={"to": "a"}, acknowledge=False))
        held = await crib.call("send", {"to": "a"}, approved_by="ops")
        assert held.status == "pending", "an approval that was given beforehand does not cover a repeat"
        await crib.decide(held.pending.id, "deny")
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 86_500)
        assert (await crib.call("send", {"to": "a"})).success


async def test_of_identical_writes_at_the_same_moment_one_is_sent(site):
    async with site.open() as one, site.open() as two:
        await asyncio.gather(one.tools(), two.tools())
        for to in map(str, range(10)):
            records = await asyncio.gather(*(crib.call("send", {"to": to}) for crib in (one, one, two, two)))
            assert sorted(record.status for record in records) == ["ok", "pending", "pending", "pending"]
        run = await one.decide(next(record for record in records if record.pending).pending.id, "approve")
        # Where it was held before the first had ended, the approver is now told how that went.
        for item in run.pending:
            assert "succeeded" in item.message
            await one.decide(item.id, "approve")
    assert len(site.ledger) == 11


async def test_two_people_or_two_idempotency_keys_may_send_the_same_thing(site):
    async with site.open() as crib:
        people = [RunRequest(tool="send", arguments={"to": "a"}, principal=Principal(person=name)) for name in "xy"]
        keyed = [RunRequest(tool="send", arguments={"to": "b"}, fingerprint=key, approved_by="ops") for key in "12"]
        await asyncio.gather(*map(crib.submit, people + keyed))
    assert len(site.ledger) == 4


async def test_an_approval_is_asked_for_again_once_its_twin_has_been_sent(site):
    async with site.write("tools: [{name: send, function: sample.send}]").open() as crib:
        first = await crib.call("send", {"to": "a"})
        assert (await crib.call("send", {"to": "a"}, approved_by="ops")).success
        (again,) = (await crib.decide(first.pending.id, "approve")).pending
        assert ("succeeded just now" in again.message, len(site.ledger)) == (True, 1)
        assert (await crib.decide(again.id, "approve")).status == "completed"


async def test_a_list_of_one_does_not_disguise_a_repeat(site):
    async with site.open(ScriptedModel(call("send", to="a"), call("send", to=["a"]))) as crib:
        assert (await crib.run("clerk", "Go.")).status == "waiting"


async def test_a_repeat_is_asked_about_again_once_the_first_is_known_to_have_worked(site):
    async with site.open() as crib:
        first, second = [await crib.call("drop", {"to": "a"}) for _ in range(2)]
        await crib.decide(first.pending.id, "done")
        (again,) = (await crib.decide(second.pending.id, "approve")).pending
    assert ("succeeded" in again.message, len(site.ledger)) == (True, 1)


async def test_an_idempotency_key_does_not_excuse_the_repeat_of_a_deleted_run(site):
    request = RunRequest(tool="send", arguments={"to": "a"}, session="s", fingerprint="key")
    async with site.open() as crib:
        await crib.submit(request)
        await crib.delete_session("s", keep_audit=True)
        assert (await crib.submit(request)).status == "waiting"


@pytest.fixture
def web(site):
    with WebServer().on("*", {}) as server:
        entries = [
            f"{{name: {name}, kind: http, method: POST, url: '{server.url}/x', approval: allow}}" for name in "ab"
        ]
        site.write(f"tools: [{', '.join(entries)}]\nagents: [{{name: clerk, tools: [a, b]}}]")
        yield server


async def test_two_entries_that_send_the_same_request_make_the_same_write(site, web):
    async with site.open(ScriptedModel(call("a_post"), call("b_post"))) as crib:
        assert (await crib.run("clerk", "Go.")).status == "waiting"
        assert (await crib.call("b")).status == "pending"
    assert len(web.requests) == 1


async def test_a_write_that_the_service_turned_down_may_be_tried_again(site, web):
    web.on("*", Reply(400), {})
    async with site.open(ScriptedModel(*[call("a_post")] * 3)) as crib:
        assert [one.status for one in (await crib.run("clerk", "Go.")).calls] == ["error", "ok", "pending"]


async def test_a_write_that_failed_otherwise_asks_and_says_so(site):
    site.write("tools: [{name: fail, function: sample.fail, approval: allow}]\nagents: [{name: clerk, tools: [fail]}]")
    async with site.open(ScriptedModel(call("fail"), call("fail"))) as crib:
        assert "failed in this run" in (await crib.run("clerk", "Go.")).pending[0].message


async def test_the_second_of_two_waiting_twins_is_asked_about_again_once_the_first_has_run(site):
    async with site.write("tools: [{name: send, function: sample.send}]").open() as crib:
        first, second = [(await crib.call("send", {"to": "a"})).pending for _ in range(2)]
        await crib.decide(first.id, "approve")
        (again,) = (await crib.decide(second.id, "approve")).pending
    assert ("succeeded" in again.message, len(site.ledger)) == (True, 1)
