from toolcrib.core.model import Reply
from toolcrib.core.usage import Usage
from toolcrib.testing import ScriptedModel, call


async def test_cached_tokens_reach_the_events_and_the_tracking_of_a_whole_team(site):
    site.write("agents: [{name: clerk}, {name: manager, tools: [clerk]}]")
    model = ScriptedModel(
        Reply(calls=(call("clerk", request="Hi"),), input_tokens=100, output_tokens=5, cache_write_tokens=90),
        Reply("Hello.", input_tokens=20, output_tokens=2, cached_tokens=10),
        Reply("Done.", input_tokens=120, output_tokens=1, cached_tokens=90),
    )
    async with site.open(model) as crib:
        run = await crib.run("manager", "Go.")
        events, stored = await crib.events(run.id), await crib.get_run(run.id)
    assert [event.data["cached_tokens"] for event in events if event.type == "model.replied"] == [0, 10, 90]
    counts = {"input_tokens": 240, "output_tokens": 8, "cached_tokens": 100, "cache_write_tokens": 90, "tokens": 248}
    assert counts.items() <= stored.to_dict()["tracking"].items()


def test_an_event_that_does_not_count_cached_tokens_has_none():
    assert Usage.of({"model": "m", "input_tokens": 9, "output_tokens": 2}) == Usage(9, 2, 0, 0)
