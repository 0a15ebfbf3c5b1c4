import pytest

from toolcrib.testing import ScriptedModel, ScriptedServer, call

MANIFEST = """
tools:
  - {name: add, function: sample.add, effect: read, description: Adds., triggers: [%s]}
  - {name: echo, function: sample.echo, effect: read, description: Echoes.}
  - {name: send, function: sample.send, triggers: [%s]}
agents:
  - {name: clerk, description: Counts., tools: [add, echo, send], triggers: [Quanto é dois mais dois?]}
  - {name: manager, tools: [clerk, add, echo], max_tools: %d}
"""


def write(site, adding="Sum these", sending="Tell Ana", most=30):
    return site.write(MANIFEST % (adding, sending, most), env={"SERVICE_TOKEN": "s3cr3t-token-value"})


@pytest.mark.parametrize("most", [30, 2], ids=["all tools", "selected tools"])
async def test_each_tool_and_agent_comes_with_its_first_three_triggers_at_every_step(site, most):
    write(site, "Sum these, Sum  these, Add up, Total it, Never shown", most=most)
    with ScriptedModel(call("add", a=1), "Done.") as model:
        async with site.open(model) as crib:
            await crib.run("manager", "Add, echo and count.")
    first, second = ({tool.name: tool.description for tool in request.tools} for request in model.requests)
    assert first == second
    assert first["add"] == 'Adds.\nUse it for requests such as: "Sum these", "Add up", "Total it"'
    assert first["clerk"] == 'Counts.\nUse it for requests such as: "Quanto é dois mais dois?"'
    assert first["echo"] == "Echoes."


async def test_a_trigger_is_cut_short_and_carries_no_secret_or_identifier(site):
    write(site, f'"Use ${{SERVICE_TOKEN}}", "{"x " * 70}ana.souza@example.com {"y" * 5000}", Mail bob@example.com')
    with ScriptedServer("Done.") as server:
        with site.manifest.open("a") as manifest:
            manifest.write(f"models: {{default: {{provider: openai-compatible, model: m, base_url: '{server.url}'}}}}")
        async with site.open() as crib:
            await crib.run("clerk", "Go.")
    description = server.requests[0]["tools"][0]["function"]["description"]
    assert "Mail <EMAIL_" in description and len(description) < 300
    assert not any(word in description for word in ("s3cr3t", "ana.", "bob@"))


async def test_an_approval_outlasts_a_change_of_triggers(site):
    async with write(site).open(ScriptedModel(call("send", to="ann"))) as crib:
        run = await crib.run("clerk", "Go.")
    async with write(site, sending="Write to Ana").open(ScriptedModel("Sent.")) as crib:
        run = await crib.decide(run.pending[0].id, "approve")
    assert (run.status, len(site.ledger)) == ("completed", 1)
