"""What a tool learns of the request, from each front end."""

import json

import pytest

from tests.server.shop import ask
from tests.servers.toolcrib import serving
from toolcrib.testing import ScriptedModel, call

TOOL = """
from toolcrib import CallContext

def look(context: CallContext) -> list:
    request = context.request
    who, parts = request.principal, [[part.source, part.text] for part in request.prompt]
    return [request.origin.channel, who.owner, dict(who.verified), dict(who.claimed), parts]
"""
MANIFEST = """
tools: [{name: look, function: probe.look, effect: read}]
agents: [{name: clerk, tools: [look], tool_results: raw}, {name: boss, tools: [clerk]}]
"""


@pytest.fixture(autouse=True)
def _probe(site):
    (site.write(MANIFEST).folder / "probe.py").write_text(TOOL)


def test_only_a_key_or_an_admin_vouches_for_details(site):
    given = {"id": 1, "name": "Ann"}
    with serving(site.manifest, ScriptedModel(*[call("look")] * 2)) as server:
        user = server.client(server.key("ann", agents=["clerk"], client={"id": 42}))
        assert ask(user, client=given).json()["output"] == [
            "api",
            "ann",
            {"id": 42},
            {"name": "Ann"},
            [["user", "Hello"]],
        ]
        assert ask(server.admin, client=given).json()["output"][:4] == ["api", "admin", given, {}]


def test_a_system_message_and_a_delegated_request_are_not_the_users_words(site):
    messages = [{"role": "system", "content": "Be\n\nbrief."}, {"role": "user", "content": "Hi"}]
    with serving(
        site.manifest, ScriptedModel(call("look"), call("clerk", request="Look."), call("look"), "Ok")
    ) as server:
        done = server.user.post("/v1/chat/completions", json={"model": "clerk", "messages": messages}).json()
        seen = json.loads(done["choices"][0]["message"]["content"])
        assert (seen[0], seen[4]) == ("chat", [["system", "Be\n\nbrief."], ["user", "Hi"]])
        seen = ask(server.user, "boss", client={"id": 1}).json()["calls"][1]["data"]
        assert seen == ["api", "user", {}, {"id": 1}, [["agent", "Look."]]]


async def test_the_library_and_the_command_line_are_the_operator(site):
    async with site.open() as crib:
        assert (await crib.call("look", client={"id": 1})).data == ["library", None, {"id": 1}, {}, []]
    assert json.loads(site.cli("call", "look", "--json").stdout)["data"][0] == "cli"
