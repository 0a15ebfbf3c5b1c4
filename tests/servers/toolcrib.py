"""The real Toolcrib server on loopback, in a thread, with scripted models and a key for each role.

with serving(site.manifest, ScriptedModel("Hello.")) as server:
    server.user.post("/v1/runs", json={"agent": "helper", "prompt": "Hi"})
"""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2

from toolcrib.server.limits import Limits
from toolcrib.server.main import Server, listen, url_of
from toolcrib.server.service import Service


class Running:
    """`keys` holds a key by role, and `admin`, `approver`, `user` and `anonymous` are HTTP clients.

    Each key is named after its role. The user is granted every agent and no tool.
    """

    def __init__(self, url, service, app, loop, cleanup, roles):
        self.url = url
        self.service = service
        self.app = app
        self._loop = loop
        self._cleanup = cleanup
        taken = {key.name for key in self.wait(service.keys.ring.all())}
        self.keys = {
            role: self.key(role, role, agents=["*"] * (role == "user"), replace=role in taken) for role in roles
        }
        vars(self).update({role: self.client(key) for role, key in self.keys.items()})
        self.anonymous = self.client()

    def wait(self, coroutine):
        """Run a coroutine, such as `service.reload()`, on the server's loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def key(self, name, role="user", **grants):
        """A new key. `grants` are `agents`, `tools` and `client`."""
        return self.wait(self.service.keys.ring.create(name, role, **grants))[0]

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # There is no TLS here, and loading the certificates would take most of a test's time.
        client = httpx2.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False, verify=False)
        return self._cleanup.enter_context(client)


@contextmanager
def serving(manifest, model=None, *, models=None, profile=None, port=0, roles=("admin", "approver", "user"), **limits):
    """`model` stands in for `default`, `models` for others by name, and `limits` are fields of Limits."""
    models = ({"default": model} if model else {}) | (models or {})
    started = Future()

    async def serve(listener):
        try:
            async with Service(Path(manifest), profile=profile, models=models, limits=Limits(**limits)) as service:
                server = Server(service, lambda: started.set_result((service, server, asyncio.get_running_loop())))
                await server.serve([listener])
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    with listen("127.0.0.1", port) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=lambda: asyncio.run(serve(listener)), daemon=True)
        thread.start()
        service, server, loop = started.result(60)
        try:
            with ExitStack() as cleanup:
                yield Running(url, service, server.app, loop, cleanup, roles)
        finally:
            server.should_exit = True
            thread.join(90)
            assert not thread.is_alive(), "The server did not stop."
