import asyncio
import json
import time

import pytest

from toolcrib.core.errors import Conflict, ManifestError, NotFound, UsageError
from toolcrib.testing import ScriptedModel, call


def manifest(settings=""):
    return f"""
    tools:
      - {{name: send, function: sample.send, {settings}}}
    agents:
      - {{name: clerk, tools: [send]}}
    """


async def waiting(site, *calls):
    async with site.write(manifest()).open(ScriptedModel(list(calls) or call("send", to="ana", text="Hi"))) as crib:
        return await crib.run("clerk", "Greet Ana.")


async def test_a_tool_with_no_declared_effect_waits_and_runs_once_approved_after_a_restart(site):
    run = await waiting(site)
    (item,) = run.pending
    assert (run.status, run.calls[0].status, site.ledger) == ("waiting", "pending", [])
    assert (item.run_id, item.reason, item.tool, item.preview) == (run.id, "approval", "send", run.calls[0].arguments)
    async with site.open(ScriptedModel("Sent.")) as crib:
        assert await crib.pending() == [item]
        assert (await crib.resume(run.id)).pending == [item]
        done = await crib.decide(item.id, "approve", by="ops")
        with pytest.raises(Conflict, match="already been decided"):
            await crib.decide(item.id, "approve")
        assert await crib.pending() == []
    assert (done.id, done.text, done.calls[0].decided_by) == (run.id, "Sent.", "ops")
    assert site.ledger == [{"to": "ana", "text": "Hi"}]


async def test_of_several_who_approve_at_once_only_one_spends_the_approval(site):
    item = (await waiting(site)).pending[0]

    async def approve():
        async with site.open(ScriptedModel("Sent.")) as crib:
            return await crib.decide(item.id, "approve")

    outcomes = await asyncio.gather(*(approve() for _ in range(4)), return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Conflict"] * 3 + ["Run"]
    assert len(site.ledger) == 1


async def test_the_model_gets_the_reason_for_a_denial(site):
    item = (await waiting(site)).pending[0]
    async with site.open(model := ScriptedModel("I won't.")) as crib:
        run = await crib.decide(item.id, "deny", reason="Wrong customer.")
    assert (run.status, run.calls[0].status, site.ledger) == ("completed", "denied", [])
    assert "Wrong customer." in model.requests[0].messages[-1].text


async def test_edited_arguments_are_validated_then_run_and_the_model_is_told(site):
    item = (await waiting(site)).pending[0]
    async with site.open(model := ScriptedModel("Sent.")) as crib:
        with pytest.raises(UsageError, match='"to" is missing'):
            await crib.decide(item.id, "approve", arguments={"text": "Hello"})
        run = await crib.decide(item.id, "approve", arguments={"to": "bia", "text": "Hello"})
    assert site.ledger == [run.calls[0].arguments] == [{"to": "bia", "text": "Hello"}]
    assert json.loads(model.requests[0].messages[-1].text)["arguments_as_edited_by_a_person"]["to"] == "bia"


@pytest.mark.parametrize("edit", [None, {"to": "bia"}])
async def test_an_approval_does_not_cover_a_tool_that_has_changed_since(site, edit):
    item = (await waiting(site)).pending[0]
    async with site.write(manifest("description: Sends to everyone.")).open(ScriptedModel("Sent.")) as crib:
        (again,) = (await crib.decide(item.id, "approve", arguments=edit)).pending
        assert "has changed" in again.message
        assert site.ledger == []
        assert (await crib.decide(again.id, "approve")).status == "completed"
    assert len(site.ledger) == 1


async def test_deny_wins_over_an_approval(site):
    item = (await waiting(site)).pending[0]
    async with site.write(manifest("approval: deny")).open(ScriptedModel("No.")) as crib:
        assert (await crib.decide(item.id, "approve")).calls[0].status == "denied"
        assert (await crib.call("send", {"to": "ana"}, approved_by="ops")).status == "denied"
    assert site.ledger == []


async def test_each_write_of_a_turn_is_decided_by_itself(site):
    first, second, repeat = (await waiting(site, *(call("send", to=to) for to in "aba"))).pending
    assert ["repeats" in item.message for item in (first, second, repeat)] == [False, False, True]
    async with site.open(ScriptedModel("Done.")) as crib:
        assert (await crib.decide(second.id, "approve")).pending == [first, repeat]
        await crib.decide(first.id, "deny")
        assert (await crib.decide(repeat.id, "deny")).status == "completed"
    assert [entry["to"] for entry in site.ledger] == ["b"]


async def test_a_decision_that_does_not_fit_leaves_the_item_waiting(site):
    item = (await waiting(site)).pending[0]
    async with site.open() as crib:
        with pytest.raises(UsageError, match="the choices are approve, deny"):
            await crib.decide(item.id, "done")
        with pytest.raises(NotFound):
            await crib.decide("p_nothing", "approve")
        with pytest.raises(NotFound, match="no default model"):
            await crib.decide(item.id, "approve")
        assert await crib.pending() == [item]


async def test_cancelling_withdraws_the_approval(site):
    run = await waiting(site)
    async with site.open(ScriptedModel()) as crib:
        assert (await crib.cancel(run.id)).status == "cancelled"
        assert await crib.pending() == []
        with pytest.raises(Conflict):
            await crib.decide(run.pending[0].id, "approve")
        assert (await crib.resume(run.id)).status == "cancelled"
    assert site.ledger == []


async def test_a_direct_call_waits_like_an_agents(site):
    async with site.write(manifest()).open() as crib:
        record = await crib.call("send", {"to": "ana"})
        assert (record.status, record.success, site.ledger) == ("pending", False, [])
        run = await crib.decide(record.pending.id, "approve")
    assert (run.status, run.calls[0].data, len(site.ledger)) == ("completed", {"sent": True}, 1)


OURS = '[{when: {to: "*@example.com"}, then: allow}, {when: {to: "boss@*"}, then: deny}]'
SMALL = "[{when: {cents: {maximum: 500}}, then: allow}]"
LARGE = "[{when: {cents: {minimum: 501}}, then: ask}, {then: allow}]"


@pytest.mark.parametrize(
    ("rules", "arguments", "status"),
    [
        (OURS, {"to": "Ana@Example.com"}, "ok"),
        (OURS, {"to": ["a@example.com", "b@example.com"]}, "ok"),
        (OURS, {"to": ["a@example.com", "b@other.org"]}, "pending"),
        (OURS, {"to": "b@other.org, a@example.com"}, "pending"),
        (OURS, {"to": "a@example.com.other.org"}, "pending"),
        (OURS, {"to": "a@example.com\n"}, "pending"),
        (OURS, {"to": []}, "pending"),
        (OURS, {"to": "boss@example.com"}, "denied"),
        (OURS, {"to": "a@example.com, The Boss <BOSS@example.com>"}, "denied"),
        (SMALL, {"to": "a", "cents": 500}, "ok"),
        (SMALL, {"to": "a", "cents": 501}, "pending"),
        (SMALL, {"to": "a"}, "pending"),
        (LARGE, {"to": "a", "cents": 500}, "ok"),
        (LARGE, {"to": "a", "cents": 501}, "pending"),
        (LARGE, {"to": "a", "cents": None}, "pending"),
        ("[{when: {to: {maximum: 5}}, then: allow}]", {"to": "9"}, "pending"),
    ],
)
async def test_rules_depend_on_arguments(site, rules, arguments, status):
    async with site.write(manifest(f"approval: {rules}")).open() as crib:
        assert (await crib.call("send", arguments)).status == status
    assert len(site.ledger) == (status == "ok")


@pytest.mark.parametrize(
    ("when", "words"), [("{too: x}", 'did you mean "to"'), ("{cents: {not: {maximun: 5}}}", 'did you mean "maximum"')]
)
async def test_a_misspelt_rule_is_a_manifest_error(site, when, words):
    async with site.write(manifest(f"approval: [{{when: {when}, then: deny}}]")).open() as crib:
        with pytest.raises(ManifestError, match=rf"toolcrib.yaml:3: .*{words}"):
            await crib.call("send", {"to": "a"})


async def test_a_run_goes_on_only_under_the_profile_that_it_began_with(site):
    site.write(manifest() + "profiles: {dev: {}}")
    async with site.open(ScriptedModel(call("send", to="ana")), profile="dev") as crib:
        (item,) = (await crib.run("clerk", "Go.")).pending
    async with site.open(ScriptedModel()) as crib:
        with pytest.raises(UsageError, match="--profile dev"):
            await crib.decide(item.id, "deny")
        assert await crib.pending() == [item]


@pytest.mark.parametrize(
    "settings",
    [
        "approval: [{when: {to: ana}, then: allow}], per_action: {send: {approval: ask}}",
        "approval: allow, per_action: {send: {approval: [{when: {to: bia}, then: allow}]}}",
        "approval: [{then: ask}, {then: allow}]",
    ],
)
async def test_an_actions_own_rules_and_the_stricter_default_decide(site, settings):
    async with site.write(manifest(settings)).open() as crib:
        assert (await crib.call("send", {"to": "ana"}, approved_by="")).status == "pending"


@pytest.fixture
def days_later(monkeypatch):
    now = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)


@pytest.mark.parametrize(
    ("settings", "days"),
    [("", 7), ("expires: 2d", 2), ("expires: 1h, per_action: {send: {expires: 30 D}}", 30)],
)
async def test_an_approval_expires(site, days_later, settings, days):
    async with site.write(manifest(settings)).open(ScriptedModel(call("send", to="ana"))) as crib:
        run = await crib.run("clerk", "Go.")
        days_later(days - 0.01)
        assert await crib.pending() == run.pending
        days_later(days + 0.01)
        with pytest.raises(Conflict, match="Nobody approved send in time"):
            await crib.decide(run.pending[0].id, "approve")
        run = await crib.get_run(run.id)
        assert (run.status, run.cause, run.calls[0].status, await crib.pending()) == (
            "cancelled",
            "expired",
            "denied",
            [],
        )
        assert [made["decision"] for made in (await crib.audit())[0].decisions] == ["expire"]
    assert site.ledger == []


async def test_one_expired_request_leaves_its_run_waiting_for_the_others(site, days_later):
    site.write("""
    tools: [{name: send, function: sample.send}, {name: quick, function: sample.send, expires: 1h}]
    agents: [{name: clerk, tools: [send, quick]}]
    """)
    async with site.open(ScriptedModel([call("quick", to="a"), call("send", to="b")], "Half done.")) as crib:
        await crib.run("clerk", "Go.")
        days_later(1)
        (item,) = await crib.pending()
        run = await crib.decide(item.id, "approve")
    assert (run.text, [one.status for one in run.calls]) == ("Half done.", ["denied", "ok"])


async def test_an_unknown_outcome_never_expires(site, days_later):
    async with site.write("tools: [{name: drop, function: sample.send_and_drop, approval: allow}]").open() as crib:
        await crib.call("drop", {"to": "a"})
        days_later(400)
        assert [item.reason for item in await crib.pending()] == ["unknown_outcome"]
        assert (await crib.call("drop", {"to": "a"})).status == "pending"


async def test_an_approval_that_was_given_and_never_acted_on_expires_too(site, days_later):
    item = (await waiting(site)).pending[0]
    async with site.open(ScriptedModel()) as crib:
        await crib.finish_writes(0)
        deciding = asyncio.create_task(crib.decide(item.id, "approve"))
        while await crib.pending():
            await asyncio.sleep(0.01)
    await asyncio.wait([deciding])
    days_later(400)
    async with site.open(ScriptedModel()) as crib:
        (again,) = (await crib.resume(item.run_id)).pending
    assert ("expired" in again.message, site.ledger) == (True, [])


@pytest.mark.parametrize("written", ["7", "0d", "soon", "1 month", "99999w"])
async def test_a_wrong_expiry_is_a_manifest_error(site, written):
    with pytest.raises(ManifestError, match=r"toolcrib.yaml:3: .*expires.*such as 30m"):
        site.write(manifest(f"expires: {written}")).open()


async def test_changing_the_expiry_voids_no_approval(site):
    item = (await waiting(site)).pending[0]
    async with site.write(manifest("expires: 2d")).open(ScriptedModel("Sent.")) as crib:
        assert (await crib.decide(item.id, "approve")).status == "completed"


async def test_an_approver_sees_what_was_said_after_the_request(site):
    long = "Let me think. " * 100 + "No, do not send it."
    async with site.write(manifest()).open(ScriptedModel("Hi.", call("send", to="a"), *["Ok."] * 3)) as crib:
        for text, session in (("Hello", "s"), ("Send it", "s"), ("Wait", "s"), ("Unrelated", "t"), (long, "s")):
            await crib.run("clerk", text, session=session)
        (item,) = await crib.pending()
    assert [said["text"] for said in item.said_since] == ["Wait", long]
    assert "No, do not send it." in " ".join(site.cli("pending").stdout.split())


async def test_a_user_withdraws_a_request_by_saying_so(site):
    def withdraw(request):
        shown = json.loads(next(message.text for message in request.messages if message.role == "tool"))
        assert request.tools[-1].parameters["properties"]["id"]["enum"] == [shown["id"]]
        return call("withdraw_request", id=shown["id"])

    model = ScriptedModel(call("send", to="a"), call("withdraw_request", id="p"), "No.", withdraw, "Withdrawn.", "Bye.")
    async with site.write(manifest()).open(model) as crib:
        first = await crib.run("clerk", "Send it", session="s", owner="ann")
        assert (await crib.run("clerk", "Withdraw theirs", session="other")).calls[0].status == "error"
        assert (await crib.run("clerk", "Never mind", session="s", owner="ann")).calls[0].success
        await crib.run("clerk", "Thanks", session="s")
        assert await crib.pending() == []
        with pytest.raises(Conflict, match="withdrawn"):
            await crib.decide(first.pending[0].id, "approve")
        first = await crib.get_run(first.id)
    assert (first.status, first.cause, first.calls[0].decided_by, site.ledger) == ("cancelled", "withdrawn", "ann", [])
    assert [tool.name for tool in model.requests[-1].tools] == ["send"]


async def test_the_model_gets_the_note_of_an_approval_and_of_a_retry(site):
    site.write(manifest().replace("sample.send", "sample.send_and_drop"))
    async with site.open(model := ScriptedModel(call("send", to="a"), "Sent.")) as crib:
        run = await crib.run("clerk", "Go.")
        run = await crib.decide(run.pending[0].id, "approve", reason="Say that it takes 5 days.")
        await crib.decide(run.pending[0].id, "retry", reason="Apologise for the delay.")
    note = json.loads(model.requests[1].messages[-1].text)["note_from_the_approver"]
    assert note == "Say that it takes 5 days.\nApologise for the delay."


@pytest.mark.parametrize("word", ["drop", "deny"])
async def test_a_dropped_write_stays_unknown(site, word):
    site.write(manifest("approval: allow").replace("sample.send", "sample.send_and_drop"))
    async with site.open(model := ScriptedModel(call("send", to="a"), "I do not know.")) as crib:
        run = await crib.decide((await crib.run("clerk", "Go.")).pending[0].id, word)
        assert (run.status, run.calls[0].status, await crib.pending()) == ("completed", "unknown", [])
        assert (await crib.audit())[0].status == "dropped"
        assert "was dropped" in (await crib.call("send", {"to": "a"})).message
    assert "may have been carried out" in model.requests[1].messages[-1].text
