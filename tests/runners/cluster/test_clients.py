"""Who a run is for, on PostgreSQL and across workers."""

import asyncio

from toolcrib.core.errors import NotFound
from toolcrib.testing import call

TOOLS = """
tools:
  - {name: who, function: finder.find, effect: read}
  - {name: whoami, function: sample.whoami, effect: read}
  - {name: send, function: sample.send}
agents:
  - {name: helper, identify: who, tools: [whoami, send]}
"""


async def test_another_worker_goes_on_with_the_row_that_the_first_found(cluster, site):
    (site.folder / "finder.py").write_text(
        "from pathlib import Path\ndef find():\n    return {'name': Path(__file__).with_name('name').read_text()}\n"
    )
    (site.folder / "name").write_text("Ana")
    with cluster.scripted(call("send", to="bob"), call("whoami"), "Done.", rest=TOOLS):
        async with site.open() as crib:
            with cluster.worker():
                run = await crib.run("helper", "Hi", client={"id": 7})
            (site.folder / "name").write_text("Eve")
            with cluster.worker():
                run = await crib.decide(run.pending[0].id, "approve")
    assert run.calls[-1].data == {"id": 7, "name": "Ana"}


async def test_of_clients_who_begin_one_session_at_once_one_gets_it(cluster, site):
    cluster.write(rest=TOOLS)
    with cluster.worker():
        async with site.open() as one, site.open() as other:
            calls = (crib.call("whoami", session="s", client={"id": n}) for n, crib in enumerate([one, other] * 3))
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
            assert sum(isinstance(outcome, NotFound) for outcome in outcomes) == 5
            (won,) = (outcome for outcome in outcomes if not isinstance(outcome, NotFound))
            assert (await one.call("whoami", session="s", client=won.data)).success
