import json

from toolcrib.testing import ScriptedModel, call

TOPICS = [
    f"{colour} {thing}"
    for colour in "red green blue black".split()
    for thing in "cats boats hats maps keys bells".split()
]


def write(site, settings=""):
    tools = [
        {"name": t.replace(" ", "_"), "function": "sample.add", "effect": "read", "description": f"Counts {t}."}
        for t in TOPICS
    ]
    tools.append({"name": "refund", "function": "sample.add", "effect": "read", "triggers": ["Give the money back"]})
    names = json.dumps([tool["name"] for tool in tools])
    return site.write(
        f"tools: {json.dumps(tools)}\nagents: [{{name: clerk, tools: {names}, {settings}}}, {{name: greeter}}]"
    )


def offers(model):
    return [[tool.name for tool in request.tools] for request in model.requests]


async def test_an_agent_with_many_tools_is_offered_those_that_fit_and_can_search_for_others(site):
    model = ScriptedModel(call("search_tools", query="money back"), call("refund", a=1), "Done.")
    async with write(site).open(model) as crib:
        run = await crib.run("clerk", "How many green boats?")
    first, second, third = offers(model)
    assert first[:2] == ["search_tools", "green_boats"]
    assert len(first) <= 11
    assert "refund" not in first
    assert second[: len(first) + 1] == [*first, "refund"]
    assert third == second
    assert run.calls[1].data == 2


async def test_a_session_keeps_its_tools_and_their_order(site):
    model = ScriptedModel(call("refund", a=1), "Done.", "Ok.")
    async with write(site).open(model) as crib:
        await crib.run("clerk", "Give her money back", session="s")
        await crib.run("clerk", "And the red hats?", session="s")
    first, _, later = offers(model)
    assert later[: len(first)] == first
    assert {"refund", "red_hats"} <= set(later)


async def test_another_agents_turn_in_the_session_does_not_change_the_order(site):
    model = ScriptedModel("One.", "Two.", "Three.")
    async with write(site).open(model) as crib:
        for agent, prompt in [("clerk", "Which keys?"), ("greeter", "Hello"), ("clerk", "And the red hats?")]:
            await crib.run(agent, prompt, session="s")
    first, _, later = offers(model)
    assert later[: len(first)] == first


async def test_max_tools_says_how_many_are_offered_whole(site):
    async with write(site, "max_tools: 25").open(model := ScriptedModel("Hi.")) as crib:
        await crib.run("clerk", "Hello")
    assert len(offers(model)[0]) == 25
