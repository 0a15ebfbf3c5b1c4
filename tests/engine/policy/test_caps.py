import asyncio
import json
import sys
import time

import pytest

from toolcrib.core.errors import ManifestError
from toolcrib.testing import ScriptedModel, call

BILLING = """
from sample import _record
from toolcrib import ToolError

def refund(order: str, amount: float | str | list[float] | None = None, lines: list[dict] | None = None):
    if order == "declined":
        raise ToolError("declined")
    _record(order=order, amount=amount)
    if order == "lost":
        raise ConnectionResetError
    if order == "crash":
        raise KeyError("id")
"""
UP_TO_100 = [{"when": {"amount": {"maximum": 100}}, "then": "allow"}]


def shop(site, approval="allow", **settings):
    (site.folder / "billing.py").write_text(BILLING)
    tools = [{"name": "refund", "function": "billing.refund", "approval": approval, **settings}]
    agents = [{"name": "clerk", "tools": ["refund"]}, {"name": "boss", "tools": ["refund", "clerk"]}]
    return site.write(json.dumps({"tools": tools, "agents": agents}))


def refunds(*amounts):
    return [call("refund", order=f"o{at}", amount=amount) for at, amount in enumerate(amounts)]


def paid(site):
    return [entry["amount"] for entry in site.ledger]


async def statuses(crib, *amounts, **options):
    return [
        (await crib.call("refund", {"order": str(time.time_ns()), "amount": one}, **options)).status for one in amounts
    ]


@pytest.mark.parametrize("dry_run", [False, True])
async def test_the_maximum_of_an_allow_rule_bounds_the_runs_total(site, dry_run):
    async with shop(site, UP_TO_100).open(ScriptedModel(refunds(99, 99, 99, 49.5, 1), "Done.")) as crib:
        run = await crib.run("clerk", "Refund them", dry_run=dry_run)
    if dry_run:
        assert [one.data["approval"] for one in run.calls[:4]] == ["allow", "ask", "ask", "ask"]
    else:
        assert (paid(site), len(run.pending)) == ([99, 1], 3) and "total would be 198" in run.pending[0].message


async def test_that_total_is_the_teams_and_an_approval_lets_a_call_past_it(site):
    script = refunds(60), call("clerk", request="Another"), call("refund", order="b", amount=60), "Done.", "Done."
    async with shop(site, UP_TO_100).open(ScriptedModel(*script)) as crib:
        run = await crib.run("boss", "Refund them")
        assert paid(site) == [60]
        assert (await crib.decide(run.pending[0].id, "approve")).status == "completed" and paid(site) == [60, 60]


@pytest.mark.parametrize(
    ("approval", "caps", "expected"),
    [
        ([{**UP_TO_100[0], "total": False}], [], 3),
        (UP_TO_100, [{"sum": "amount", "max": 200, "per": "run"}], 2),
        (UP_TO_100, [{"sum": "amount", "max": 1000, "per": "all"}], 1),
        ([*UP_TO_100, {"when": {"order": "o*"}, "then": "allow"}], [], 3),
        ([*UP_TO_100, {"when": {"amount": {"allOf": [{"exclusiveMaximum": 200}]}}, "then": "allow"}], [], 2),
        ("allow", [{"count": 2, "per": "run"}], 2),
    ],
)
async def test_what_replaces_that_total(site, approval, caps, expected):
    async with shop(site, approval, caps=caps).open(ScriptedModel(refunds(99, 99, 99), "Done.")) as crib:
        await crib.run("clerk", "Refund them")
    assert len(paid(site)) == expected


async def test_a_clients_cap_outlives_the_process_and_their_chat_and_knows_them_by_their_id(site):
    shop(site, caps=[{"sum": "amount", "max": 100, "per": "client", "within": "30d", "then": "deny"}])
    async with site.open() as crib:
        assert await statuses(crib, 70, client={"customer_id": 7, "page": "a"}, session="s") == ["ok"]
        await crib.delete_session("s")
    async with site.open() as crib:
        assert await statuses(crib, 31, 30, client={"customer_id": "7", "page": "b"}) == ["denied", "ok"]
        assert await statuses(crib, 100, client={"customer_id": 8}) == ["ok"]
        assert await statuses(crib, 100, client={"email": "a@example.com", "page": 1}) == ["ok"]
        assert await statuses(crib, 1, client={"email": "a@example.com", "page": 2}) == ["denied"]
        assert await statuses(crib, 100, 1, client={"badge": "x"}) == ["ok", "denied"]
        nobody = await crib.call("refund", {"order": "x", "amount": 1})
    assert nobody.status == "denied" and "lacks verified client details" in nobody.message


async def test_sessions_count_apart_and_a_window_passes(site, monkeypatch):
    caps = [{"count": 1, "per": "session"}, {"count": 2, "within": "1h"}, {"count": 3, "within": "1d"}]
    async with shop(site, caps=caps).open() as crib:
        assert await statuses(crib, 1, 1, session="a") == ["ok", "pending"]
        assert await statuses(crib, 1, 1) == ["ok", "pending"]
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 3601)
        assert await statuses(crib, 1, 1) == ["ok", "pending"]


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        ((0.1, 0.2, 0.01), ["ok", "ok", "pending"]),
        ((-0.3, 0.1), ["ok", "pending"]),
        (("0.3", "0.1"), ["ok", "pending"]),
        (([0.2, 0.2], [0.1, 0.2]), ["pending", "ok"]),
        ((None, "all", "nan", "inf", 1e308, "1e999999999999"), ["pending"] * 6),
    ],
)
async def test_amounts_add_up_exactly_and_a_doubtful_one_never_slips_through(site, amounts, expected):
    async with shop(site, caps=[{"sum": "amount", "max": 0.3}]).open() as crib:
        assert await statuses(crib, *amounts) == expected


async def test_a_field_of_a_lists_items_is_added_up(site):
    async with shop(site, caps=[{"sum": "lines.price", "max": 10}]).open() as crib:
        for lines, status in (([{"price": 6}, {"price": 5}], "pending"), ([{}], "pending"), ([{"price": 6}], "ok")):
            assert (await crib.call("refund", {"order": "a", "lines": lines})).status == status


async def test_an_unknown_outcome_counts_and_a_failure_or_a_dry_run_does_not(site):
    async with shop(site, caps=[{"sum": "amount", "max": 100, "then": "deny"}]).open() as crib:
        assert (await crib.call("refund", {"order": "declined", "amount": 100})).status == "error"
        assert await statuses(crib, 100, dry_run=True) == ["ok"]
        lost = await crib.call("refund", {"order": "lost", "amount": 60})
        assert await statuses(crib, 41) == ["denied"]
        await crib.decide(lost.pending.id, "drop")
        assert await statuses(crib, 41, 40) == ["denied", "ok"]


async def test_a_write_that_crashes_may_have_paid_and_so_counts(site):
    async with shop(site, caps=[{"sum": "amount", "max": 100, "then": "deny"}]).open() as crib:
        assert (await crib.call("refund", {"order": "crash", "amount": 90})).status == "error"
        assert await statuses(crib, 11, 10) == ["denied", "ok"]


async def test_each_value_of_an_argument_can_have_its_own_allowance(site):
    async with shop(site, caps=[{"count": 1, "each": "order", "then": "deny"}]).open() as crib:
        calls = (crib.call("refund", {"order": order, "amount": at}) for at, order in enumerate(["a", "A ", "a", "b"]))
        await asyncio.gather(*calls)
    assert sorted(entry["order"].strip().lower() for entry in site.ledger) == ["a", "b"]


async def test_only_a_person_who_was_told_of_a_cap_can_pass_it(site):
    async with shop(site, "ask", caps=[{"sum": "amount", "max": 100}]).open() as crib:
        first, second = [(await crib.call("refund", {"order": order, "amount": 60})).pending for order in "ab"]
        await crib.decide(first.id, "approve")
        (again,) = (await crib.decide(second.id, "approve")).pending
        assert paid(site) == [60] and "would pass it" in again.message and "120" not in again.message
        await crib.decide(again.id, "approve")
        assert paid(site) == [60, 60] and await statuses(crib, 1, approved_by="me") == ["pending"]


@pytest.mark.parametrize(("then", "status"), [("ask", "pending"), ("deny", "denied")])
async def test_an_edit_meets_the_caps_again_and_both_versions_are_kept(site, then, status):
    async with shop(site, "ask", caps=[{"sum": "amount", "max": 200, "then": then}]).open() as crib:
        item = (await crib.call("refund", {"order": "a", "amount": 148.5})).pending
        run = await crib.decide(item.id, "approve", arguments={"order": "a", "amount": 999_000}, by="eve")
        (decision,) = (await crib.audit())[0].decisions
    assert (run.calls[0].status, paid(site)) == (status, [])
    assert (decision["original"]["amount"], decision["arguments"]["amount"]) == (148.5, 999_000)


async def test_an_edit_may_lower_an_amount_that_is_past_a_cap_and_not_raise_it(site):
    async with shop(site, caps=[{"sum": "amount", "max": 100}]).open() as crib:
        item = (await crib.call("refund", {"order": "a", "amount": 150})).pending
        (item,) = (await crib.decide(item.id, "approve", arguments={"order": "a", "amount": 9000})).pending
        await crib.decide(item.id, "approve", arguments={"order": "a", "amount": 120})
    assert paid(site) == [120]


async def test_a_renamed_tool_keeps_what_it_has_used(site):
    async with shop(site, caps=[{"count": 1}]).open() as crib:
        await statuses(crib, 1)
    async with site.write(site.manifest.read_text().replace('"refund"', '"pay"')).open() as crib:
        await crib.rename("refund", "pay")
        assert (await crib.call("pay", {"order": "b"})).status == "pending"


@pytest.mark.parametrize("per", ["run", "all"])
async def test_reads_that_run_side_by_side_keep_to_a_cap(site, per):
    shop(site, effect="read", caps=[{"count": 3, "per": per, "then": "deny"}])
    async with site.open(ScriptedModel(refunds(*range(10)), "Done.")) as crib:
        await crib.run("clerk", "Look")
    assert len(paid(site)) == 3


async def test_an_entrys_cap_is_shared_by_its_writes_and_leaves_its_reads_alone(site):
    (site.folder / "bank.py").write_text(
        "class Bank:\n  def pay(self, cents: int): ...\n  def lend(self, cents: int): ...\n  def look(self): ...\n"
    )
    site.write("""
    tools:
      - name: bank
        class_path: bank.Bank
        approval: allow
        caps: [{sum: cents, max: 10}, {count: 3}]
        per_action: {look: {effect: read}, lend: {caps: [{count: 1}]}}
    """)
    calls = [("pay", 4), ("lend", 4), ("lend", 1), ("pay", 3), ("pay", 2), ("look", None)]
    async with site.open() as crib:
        made = [await crib.call(f"bank.{name}", {"cents": cents} if cents else {}) for name, cents in calls]
    assert [one.status for one in made] == ["ok", "ok", "pending", "pending", "ok", "ok"]


CROWD = """
import asyncio, pathlib, sys
from toolcrib import Workspace

async def main():
    async with Workspace.open(".") as crib:
        pathlib.Path(f"ready{sys.argv[1]}").touch()
        while len(list(pathlib.Path().glob("ready*"))) < 2:
            await asyncio.sleep(0.005)
        await asyncio.gather(*(crib.call("refund", {"order": f"{sys.argv[1]}{n}", "amount": 7}) for n in range(100)))

asyncio.run(main())
"""


async def test_200_refunds_at_once_over_two_processes_never_pass_a_cap(site):
    shop(site, caps=[{"sum": "amount", "max": 1000, "within": "1d", "then": "deny"}])
    started = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", CROWD, name, cwd=site.folder) for name in "ab"
    ]
    assert [await process.wait() for process in started] == [0, 0]
    assert sum(paid(site)) == 994


@pytest.mark.parametrize(
    ("cap", "words"),
    [
        ({"sum": "amont", "max": 1}, 'did you mean "amount"'),
        ({"count": 1, "each": "ordr"}, 'did you mean "order"'),
        ({"sum": "amount"}, '"sum" with "max"'),
        ({"count": 1, "max": 1}, '"sum" with "max"'),
        ({"count": 1, "by": "id"}, "per: client"),
        ({"count": 1, "within": "a month"}, "number and a unit"),
    ],
)
async def test_a_mistake_in_a_cap_is_named(site, cap, words):
    with pytest.raises(ManifestError, match=words):
        async with shop(site, caps=[cap]).open() as crib:
            await crib.call("refund", {"order": "a"})
