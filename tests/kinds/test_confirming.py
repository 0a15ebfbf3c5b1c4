"""A worker that has lost its run sends nothing, however far it had got."""

import sys
from contextlib import AsyncExitStack

import pytest

from tests.needs import ROOT
from tests.servers.smtp import mail_server
from tests.servers.web import Reply, WebServer
from toolcrib.core.errors import Conflict, OutcomeUnknown
from toolcrib.core.tools import CallContext, Setup
from toolcrib.kinds import load_kind

LETTER = {"to": "a@example.com", "subject": "Hi", "body": "Hello."}


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def lost(tmp_path):
    """Makes a call whose run is lost as soon as `when()` is true."""

    async def run(entry, arguments, when=lambda: True):
        async def confirm():
            if when():
                raise Conflict("The run was moved on.")

        kind = load_kind(entry["kind"])
        async with AsyncExitStack() as cleanup:
            config = kind.config.model_validate({"name": "it", **entry})
            (tool,) = await kind.build(config, Setup(tmp_path / "toolcrib.yaml", cleanup=cleanup))
            await tool.run(arguments, CallContext(idempotency_key="k", confirm=confirm))

    return run


async def test_http_after_signing_in(lost, web):
    web.on("/token", {"access_token": "access-1234"})
    auth = {"type": "oauth2", "token_url": f"{web.url}/token", "client_id": "id", "client_secret": "secret-1234"}
    with pytest.raises(Conflict):
        await lost({"kind": "http", "method": "POST", "url": f"{web.url}/pay", "auth": auth}, {}, lambda: web.requests)
    assert [request.path for request in web.requests] == ["/token"]


@pytest.mark.parametrize(("status", "ending"), [(429, Conflict), (502, OutcomeUnknown)])
async def test_http_before_a_retry(lost, web, status, ending):
    web.on("/pay", Reply(status, headers={"Retry-After": "0"}))
    entry = {"kind": "http", "method": "POST", "url": f"{web.url}/pay", "idempotency_header": "Key"}
    with pytest.raises(ending):
        await lost(entry, {}, lambda: web.requests)
    assert len(web.requests) == 1


async def test_mail_after_signing_in(lost, tmp_path):
    async with mail_server(account=("s@example.com", "secret-1234")) as server:
        entry = {"kind": "email", "sender": "s@example.com", "password": "secret-1234", **server.settings(tmp_path)}
        with pytest.raises(Conflict):
            await lost(entry, LETTER, lambda: server.logins)
    assert server.received == []


async def test_the_other_kinds(lost, web, tmp_path):
    mcp = {"kind": "mcp", "command": sys.executable, "args": [str(ROOT / "tests/servers/mcp_server.py")]}
    for entry, arguments in (
        ({"kind": "shell"}, {"command": "touch made.txt"}),
        ({"kind": "email", "sender": "s@example.com", "outbox": "outbox"}, LETTER),
        ({"kind": "remote_agent", "url": web.url, "agent": "billing"}, {"request": "Refund 12"}),
        (mcp | {"actions": ["crash"]}, {}),
    ):
        with pytest.raises(Conflict):
            await lost(entry, arguments)
    assert (web.requests, list(tmp_path.rglob("*.*"))) == ([], [])
