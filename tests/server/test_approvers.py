"""Who sees and decides the calls of a tool that names its approvers."""

import pytest

from tests.servers.toolcrib import serving
from toolcrib.testing import ScriptedModel

MANIFEST = """
tools:
  - {name: refund, function: sample.send, approvers: [Finance, owners]}
  - {name: flaky, function: sample.send_and_drop, approval: allow, approvers: finance}
  - {name: note, function: sample.send}
"""


@pytest.fixture
def server(site):
    with serving(site.write(MANIFEST).manifest, ScriptedModel()) as running:
        yield running


def person(server, name, role="approver", *groups):
    return server.client(server.key(name, role=role, groups=groups))


def request(http, tool, **more):
    return http.post("/v1/tool-requests", json={"tool": tool, "parameters": {"to": tool}, **more}).json()


def waiting(http):
    return [item["tool"] for item in http.get("/v1/pending").json()]


def decide(http, item, decision="approve"):
    return http.post(f"/v1/pending/{item['id']}", json={"decision": decision})


def test_only_the_named_groups_see_and_decide_an_item(server, site):
    ana, bob = person(server, "ana", "approver", "finance"), person(server, "bob", "approver", "support")
    item, _ = request(server.admin, "refund")["pending"], request(server.admin, "note")
    assert (waiting(ana), waiting(bob), waiting(server.admin)) == (["refund", "note"], ["note"], ["note"])
    for path in ("", "/events"):
        assert item["id"] not in bob.get(f"/v1/runs/{item['run_id']}{path}").text
        assert item["id"] in ana.get(f"/v1/runs/{item['run_id']}{path}").text
    for outsider in (bob, server.admin):
        assert [decide(outsider, item, word).status_code for word in ("approve", "deny")] == [403, 403]
    assert not site.ledger and decide(ana, item).status_code == 200 and len(site.ledger) == 1


def test_the_approver_and_the_audit_log_are_told_who_the_client_is(server):
    website = server.client(server.key("website", tools=["*"], trust_client=True, client={"tier": "gold"}))
    assert request(website, "note", client={"id": 7})["pending"]["client"] == {}
    for path in ("/v1/pending", "/v1/audit"):
        assert server.admin.get(path).json()[0]["client"] == {"id": 7, "tier": "gold"}


def test_nobody_approves_their_own_request(server, site):
    eve, ana = person(server, "eve", "admin", "finance"), person(server, "ana", "approver", "owners")
    item = request(eve, "refund")["pending"]
    assert "someone else" in decide(eve, item).text and not site.ledger
    assert decide(ana, item).status_code == 200


def test_an_unknown_outcome_is_for_the_same_groups(server):
    item = request(server.admin, "flaky")["pending"]
    assert decide(person(server, "bob"), item, "retry").status_code == 403
    assert decide(person(server, "ana", "approver", "finance"), item, "done").status_code == 200


async def test_a_callers_own_approval_does_not_count(site):
    async with site.write(MANIFEST).open() as crib:
        assert (await crib.call("refund", {"to": "ana"}, approved_by="me")).status == "pending"


async def test_an_item_from_before_the_groups_were_named_is_put_to_them(site):
    async with site.write(MANIFEST).open() as crib:
        item = (await crib.call("note", {"to": "ana"})).pending
    async with site.write(MANIFEST.replace("sample.send}", "sample.send, approvers: finance}")).open() as crib:
        (again,) = (await crib.decide(item.id, "approve")).pending
    assert (again.approvers, site.ledger) == (["finance"], [])
