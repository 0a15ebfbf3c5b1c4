"""Everything after validation sees decoded arguments. The journal and the model keep what was written."""

from collections.abc import Iterator

import pytest

from tests.conftest import Site
from tests.servers.web import WebServer
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - name: pay
    kind: http
    action: it
    method: POST
    url: WEB
    body: {cents: "{{ cents }}"}
    parameters: {cents: {type: integer}}
    approval: [{when: {cents: {maximum: 100}}, then: allow}]
agents:
  - {name: clerk, tools: [pay]}
"""


@pytest.fixture
def web(site: Site) -> Iterator[WebServer]:
    with WebServer() as server:
        site.write(MANIFEST.replace("WEB", server.url))
        yield server.on("*", {})


async def test_rules_and_the_check_for_repeats_see_the_decoded_value(site: Site, web: WebServer) -> None:
    async with site.open(ScriptedModel(call("pay_it", cents="5"), call("pay_it", cents=5))) as crib:
        run = await crib.run("clerk", "Pay.")
    assert [request.json for request in web.requests] == [{"cents": 5}]
    assert "repeats" in run.pending[0].message


async def test_a_decoded_call_is_approved_after_a_restart_and_is_no_edit(site: Site, web: WebServer) -> None:
    model = ScriptedModel(call("pay_it", cents="500"), "Paid.")
    async with site.open(model) as crib:
        [item] = (await crib.run("clerk", "Pay.")).pending
    assert item.arguments == item.preview["body"] == {"cents": 500}
    async with site.open(model) as crib:
        run = await crib.decide(item.id, "approve", by="ana")
        reply = next(event for event in await crib.events(run.id) if event.type == "model.replied")
    assert run.calls[0].arguments == web.requests[0].json == {"cents": 500}
    *_, asked, result = model.requests[-1].messages
    assert reply.data["calls"][0]["arguments"] == asked.calls[0].arguments == {"cents": "500"}
    assert "edited" not in result.text
