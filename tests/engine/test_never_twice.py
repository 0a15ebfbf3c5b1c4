import asyncio

import pytest

from toolcrib.core.errors import UsageError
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
