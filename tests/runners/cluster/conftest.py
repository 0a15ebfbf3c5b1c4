"""A workspace on real PostgreSQL and Temporal, with workers on threads of the test's own process."""

import asyncio
import textwrap
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest

from tests.servers.temporal import temporal
from toolcrib import Workspace
from toolcrib.server.worker import work
from toolcrib.testing import ScriptedServer

TOOLS = """
tools:
  - {name: add, function: sample.add, effect: read}
  - {name: send, function: sample.send}
  - {name: hang, function: sample.send_and_hang, approval: allow}
  - {name: wait, function: sample.wait_forever, effect: read}
agents:
  - {name: helper, tools: [add, send, hang, wait]}
"""


class Cluster:
    def __init__(self, site, journal_url, address):
        self._site, self._journal_url, self._address = site, journal_url, address

    def write(self, model_url="http://127.0.0.1:9/v1", rest=TOOLS, **settings):
        settings = {"journal": self._journal_url, "temporal": self._address} | settings
        models = {"default": {"provider": "openai-compatible", "model": "m", "base_url": model_url}}
        return self._site.write(f"cluster: {settings}\nmodels: {models}\n{textwrap.dedent(rest)}")

    @contextmanager
    def scripted(self, *steps, respond=None, rest=TOOLS, **settings):
        with ScriptedServer(*steps, respond=respond) as model:
            self.write(model.url, rest, **settings)
            yield model

    @contextmanager
    def worker(self, manifest=None, max_runs=10):
        path, started = manifest or self._site.manifest, Future()

        async def main():
            stop, loop = asyncio.Event(), asyncio.get_running_loop()
            try:
                await work(
                    path, lambda: Workspace.open(path), stop, max_runs, 0, lambda: started.set_result((loop, stop))
                )
            except Exception as error:
                started.set_exception(error)

        (thread := threading.Thread(target=lambda: asyncio.run(main()), daemon=True)).start()
        loop, stop = started.result(60)
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join(30)
            assert not thread.is_alive(), "The worker did not stop."


@pytest.fixture(scope="session")
def temporal_server():
    with temporal() as server:
        yield server


@pytest.fixture
def cluster(site, journal_url, temporal_server):
    return Cluster(site, journal_url, temporal_server.address)
