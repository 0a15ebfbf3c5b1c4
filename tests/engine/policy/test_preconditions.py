import json
import sqlite3
from contextlib import closing, suppress

import pytest

from toolcrib.core.errors import ManifestError
from toolcrib.core.request import Principal, RunRequest
from toolcrib.testing import ScriptedModel, call

ANA = {"customer_id": 7}
OWN = {"check": "orders.refundable", "with": {"order": "{{ to }}"}, "message": "Only your own shipped orders."}
QUERIES = {
    "refundable": {
        "sql": "SELECT 1 FROM orders WHERE id = :order AND customer = :me AND status = 'shipped'",
        "parameters": {"order": {"type": "integer"}},
        "from_client": {"me": "customer_id"},
    },
    "counted": {"sql": "SELECT count(*) FROM orders WHERE id = :to"},
    "owned": {"sql": "SELECT id FROM orders WHERE id = :order AND customer = :me"},
}


def change(site, sql):
    with closing(sqlite3.connect(site.folder / "shop.db")) as shop:
        shop.executescript(sql)


def shop(site, condition=OWN, approval="allow"):
    change(site, "CREATE TABLE orders (id INT, customer INT, status TEXT)")
    change(site, "INSERT INTO orders VALUES (1, 7, 'shipped'), (2, 8, 'shipped'), (3, 7, 'open')")
    (site.folder / "checks.py").write_text("import json\ndef says(text: str):\n    return json.loads(text)\n")
    tools = [
        {"name": "orders", "kind": "sql", "url": "sqlite:///shop.db", "queries": QUERIES},
        {"name": "says", "function": "checks.says", "effect": "read"},
        {"name": "refund", "function": "sample.send", "approval": approval, "require": [condition]},
    ]
    return site.write(json.dumps({"tools": tools, "agents": [{"name": "clerk", "tools": ["refund"]}]}))


async def test_a_refusal_tells_the_model_why_and_nobody_is_asked(site):
    model = ScriptedModel([call("refund", to=order) for order in "231"], "Done.")
    async with shop(site, approval="ask").open(model) as crib:
        run = await crib.run("clerk", "Refund 2, 3 and 1", client=ANA)
        assert [one.status for one in run.calls] == ["denied", "denied", "pending"]
        await crib.decide(run.pending[0].id, "approve")
    assert [entry["to"] for entry in site.ledger] == ["1"] and OWN["message"] in model.requests[1].messages[-2].text


@pytest.mark.parametrize("edit", [None, {"to": "2"}])
async def test_it_is_checked_again_after_an_approval_or_an_edit(site, edit):
    async with shop(site, approval="ask").open() as crib:
        item = (await crib.call("refund", {"to": "1"}, client=ANA)).pending
        change(site, "" if edit else "UPDATE orders SET status = 'refunded'")
        run = await crib.decide(item.id, "approve", arguments=edit)
    assert (run.calls[0].status, run.calls[0].message, site.ledger) == ("denied", OWN["message"], [])


async def test_neither_the_callers_approval_nor_a_dry_run_skips_it(site):
    async with shop(site).open() as crib:
        for options in ({"approved_by": "me"}, {"dry_run": True}):
            assert (await crib.call("refund", {"to": "2"}, client=ANA, **options)).status == "denied"


@pytest.mark.parametrize(
    "condition", [OWN, {"check": "orders.owned", "with": {"order": "{{ to }}", "me": "{{ client.customer_id }}"}}]
)
async def test_it_reads_verified_details_only(site, condition):
    async with shop(site, condition).open() as crib:
        run = await crib.submit(RunRequest(tool="refund", arguments={"to": "1"}, principal=Principal(claimed=ANA)))
        assert run.calls[0].status == "error" and "customer_id" in run.calls[0].message and not site.ledger
        assert (await crib.call("refund", {"to": "1"}, client=ANA)).success


@pytest.mark.parametrize("order", ["1 OR 1=1", "1/../2", ["1", "2"]])
async def test_a_value_that_the_check_cannot_take_refuses_the_call(site, order):
    async with shop(site).open() as crib:
        assert (await crib.call("refund", {"to": order}, client=ANA)).status == "error"
    assert not site.ledger


async def test_arguments_of_the_same_name_are_passed_on_and_a_count_of_nothing_does_not_pass(site):
    async with shop(site, {"check": "orders.counted"}).open() as crib:
        assert [(await crib.call("refund", {"to": order})).status for order in "91"] == ["denied", "ok"]


@pytest.mark.parametrize(
    ("field", "passing", "failing"),
    [
        (None, [True, 2, "yes", [1], {"id": 1}], [False, None, 0, "", "False", [], {}, {"ok": False, "why": "late"}]),
        (None, ["0.50", {"a": 1, "b": "x"}], ["0.00", -1, "denied", {"error": "not found"}, {"orders": [], "page": 1}]),
        (None, [], [{"eligible": no, "id": 3} for no in ("false", 0, None)]),
        (None, [{"columns": ["id", "note"], "rows": [[1, None]]}], [{"columns": ["id", "ok"], "rows": [[1, 0]]}]),
        ("ok", [{"ok": "yes", "refunded": 0}], [{"ok": "0.00"}, {"ok": "denied"}]),
        ("order.open", [{"order": {"open": 1, "paid": False}}], [True, {"order": {"open": 0, "id": 1}}, {"id": 1}]),
    ],
)
async def test_which_answers_pass(site, field, passing, failing):
    async with shop(site, {"check": "says", "field": field}).open() as crib:
        for answers, status in ((passing, "ok"), (failing, "denied")):
            for answer in answers:
                assert (await crib.call("refund", {"to": "a", "text": json.dumps(answer)})).status == status, answer
        assert (await crib.call("refund", {"to": "a", "text": "the check raises"})).status == "error"


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ({"check": "orders.refundible"}, 'did you mean "orders.refundable"'),
        ({"check": "refund"}, "is a write"),
        ({"check": "orders.refundable"}, 'needs the argument "order"'),
        (OWN | {"with": {"order": "{{ too }}"}}, 'did you mean "to"'),
        (OWN | {"with": {"order": 1, "me": 7}}, 'has no argument "me"'),
        ({"check": "orders.query", "with": {"sql": "{{ text }}"}}, "whatever the model gives it"),
        ({"check": "orders.query", "with": {"sql": "SELECT 1 FROM orders WHERE id = {{ to }}"}}, "the whole value"),
    ],
)
async def test_a_mistake_is_named_by_check_and_lets_nothing_through(site, condition, words):
    result = shop(site, condition).cli("check")
    assert result.returncode and words in " ".join((result.stdout + result.stderr).split())
    with suppress(ManifestError):
        async with site.open() as crib:
            await crib.call("refund", {"to": "1", "text": "SELECT 1"}, client=ANA)
    assert not site.ledger
