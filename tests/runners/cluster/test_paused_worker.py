"""A real worker that stops in the middle of a write, and wakes after another has taken its run."""

import asyncio
import signal
import subprocess

import pytest

from tests.runners.cluster.test_runs import until
from toolcrib.core.errors import UsageError

TOOL = """
import os, pathlib, signal
import sample
from toolcrib import CallContext

async def send(to: str, context: CallContext):
    if not (paused := pathlib.Path(__file__).with_name("paused")).exists():
        paused.touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    try:
        if to == "careful":
            await context.confirm()
        return sample.send(to)
    finally:
        paused.with_name(f"ended in {os.getpid()}").touch()
"""


@pytest.mark.parametrize("to", ["careful", "past its last check"])
async def test_a_worker_that_wakes_sends_nothing_or_says_that_it_has(cluster, site, to):
    (site.folder / "pausing.py").write_text(TOOL)
    cluster.write(rest="tools: [{name: send, function: pausing.send, approval: allow}]", takeover_seconds=2)
    worker = site.start("worker", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        async with asyncio.timeout(90), site.open() as crib:
            calling = asyncio.create_task(crib.call("send", {"to": to}))
            await until((site.folder / "paused").exists)
            with cluster.worker():
                item = (await calling).pending
                assert f"process {worker.pid} on" in item.message and "sends the write when it wakes" in item.message
                if to == "careful":
                    assert (await crib.decide(item.id, "retry")).status == "completed"
                worker.send_signal(signal.SIGCONT)
                await until((site.folder / f"ended in {worker.pid}").exists)
                if to != "careful":
                    while not (await crib.audit())[0].sent_late:
                        await asyncio.sleep(0.03)
                    assert "reports that it was carried out" in (await crib.pending())[0].message
                    with pytest.raises(UsageError, match="Say done"):
                        await crib.decide(item.id, "retry")
    finally:
        worker.kill()
        worker.wait()
    assert len(site.ledger) == 1
