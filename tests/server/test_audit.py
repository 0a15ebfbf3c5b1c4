"""The record of writes and decisions, and who can remove it."""

import json
import time

import pytest

from tests.server.shop import SHOP, ask, refusal
from tests.servers.toolcrib import serving
from toolcrib.testing import ScriptedModel, call


@pytest.fixture
def refunded(site):
    """A user has deleted a chat with one approved write, one denied and one that still waited."""
    calls = [call("add", a=1), *(call("send", to=to, cents=500) for to in ("ann", "bob", "cy"))]
    with serving(site.write(SHOP).manifest, ScriptedModel(calls)) as server:
        first, second, _ = ask(server.user, prompt="My private words", session_id="s").json()["pending"]
        server.approver.post(f"/v1/pending/{first['id']}", json={"decision": "approve"})
        server.approver.post(f"/v1/pending/{second['id']}", json={"decision": "deny", "reason": "Too late."})
        assert server.user.delete("/v1/sessions/s").status_code == 200
        yield server


def test_a_users_deletion_leaves_what_was_sent_and_who_decided_and_nothing_else(site, refunded):
    entries = refunded.approver.get("/v1/audit").json()[::-1]
    assert [(one["preview"]["to"], one["status"], one["owner"]) for one in entries] == [
        ("ann", "ok", "user"),
        ("bob", "denied", "user"),
        ("cy", "denied", "user"),
    ]
    decisions = [(made["decision"], made["by"]) for one in entries for made in one["decisions"]]
    assert decisions == [("approve", "approver"), ("deny", "approver"), ("withdraw", "user")]
    assert refunded.admin.get("/v1/runs").json() == []
    assert b"My private words" not in site.stored_bytes()
    assert refusal(refunded.user.delete("/v1/sessions/s")) == (404, "not_found")
    assert json.loads(site.cli("audit", "--json").stdout)[::-1] == entries
    assert "approve by approver" in " ".join(site.cli("audit").stdout.split())


def test_the_log_comes_in_pages(refunded):
    first = refunded.admin.get("/v1/audit", params={"limit": 2})
    rest = refunded.admin.get(first.links["next"]["url"])
    assert [one["preview"]["to"] for one in first.json() + rest.json()] == ["cy", "bob", "ann"]


@pytest.mark.parametrize("how", ["forget", "api", "expiry"])
def test_an_admin_or_expiry_removes_it(site, refunded, monkeypatch, how):
    if how == "forget":
        assert site.cli("forget", "s").returncode == 0
    elif how == "api":
        assert refunded.admin.delete("/v1/sessions/s").status_code == 200
    else:
        site.write(SHOP + "history: {expire_days: 30}")
        refunded.wait(refunded.service.reload())
        for days, left in ((29, 3), (31, 0)):
            with monkeypatch.context() as patch:
                patch.setattr(time, "time", lambda now=time.time, days=days: now() + days * 86_400)
                refunded.wait(refunded.service.workspace.expire_history())
            assert len(refunded.admin.get("/v1/audit").json()) == left
    assert refunded.admin.get("/v1/audit").json() == []
    assert b"Too late." not in site.stored_bytes()
