"""A rename in the console leaves nothing behind under the old name."""

import pytest

from tests.console.office import MANIFEST, open_office
from toolcrib.editing import read_manifest
from toolcrib.testing import call

MORE = """
profiles:
  live:
    tools:
      refund:  # the real one
        timeout: 5
      mail: {timeout: 5}
    agents:
      analyst: {tools: [shop, refund.create]}
      assistant: {tools: analyst}
"""
CASES = """\
cases:
  - agent: assistant  # the front desk
    prompt: Refund it
    calls: [analyst, {tool: refund.create, status: pending}]
  - {agent: analyst, prompt: Ask the analyst for a refund, never: refund}
"""


def rename_tool(admin, **typed):
    assert admin.post("/tools/save", admin.opened("refund"), **typed).status_code == 200


def rename_agent(office, admin, old, new):
    members = office.server.service.workspace.manifest.agents[old].config.tools
    assert admin.post("/agents/save", admin.opened(old, "agents"), name=new, member=members).status_code == 200


def test_profiles_and_cases_follow(tmp_path):
    (cases := tmp_path / "evals.yaml").write_text(CASES)
    with open_office(tmp_path, MANIFEST + MORE) as office:
        rename_tool(admin := office.visitor("admin"), name="repay", action="make")
        rename_agent(office, admin, "analyst", "expert")
        followed = MORE.replace("refund.create", "repay.make").replace("refund", "repay").replace("analyst", "expert")
        assert office.text.endswith(followed)
        assert cases.read_text() == (
            CASES.replace("[analyst, {tool: refund.create", "[expert, {tool: repay.make")
            .replace("agent: analyst", "agent: expert")
            .replace("never: refund", "never: repay")
        )
        assert admin.post("/tools/delete", admin.opened("repay")).status_code == 200
        assert read_manifest(office.manifest).document["profiles"]["live"]["agents"]["expert"] == {"tools": ["shop"]}


def test_a_key_keeps_its_agent(office, admin):
    ana = office.visitor(key=office.server.key("ana", agents=["analyst"]))
    rename_agent(office, admin, "analyst", "expert")
    assert "Ask expert" in ana.get("/chat").text


@pytest.mark.parametrize("typed", [{"name": "repay"}, {"action": "make"}, {"name": "repay", "action": "make"}])
def test_a_waiting_call_can_be_approved_after_its_tool_and_its_agent_are_renamed(office, admin, typed):
    server = office.server
    office.script += [call("refund_create", order="7", reason="Late", cents=900), "Refunded."]
    (waiting,) = server.wait(server.service.workspace.run("assistant", "Refund order 7")).pending
    rename_tool(admin, **typed)
    rename_agent(office, admin, "assistant", "desk")
    run = server.wait(server.service.workspace.decide(waiting.id, "approve"))
    if "action" in typed:
        # The action is part of the definition that was approved.
        assert "has changed" in run.pending[0].message
        run = server.wait(server.service.workspace.decide(run.pending[0].id, "approve"))
    assert (run.status, run.text) == ("completed", "Refunded.")
    assert [request.path for request in office.web.requests] == ["/orders/7/refunds"]
