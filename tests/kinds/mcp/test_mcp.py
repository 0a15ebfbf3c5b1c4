import asyncio
import base64
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from mcp import types

from tests.needs import ROOT, free_port
from tests.servers.web import WebServer
from toolcrib.core.errors import ManifestError, Unavailable
from toolcrib.core.request import Principal, RunRequest
from toolcrib.core.tools import CallContext, Setup
from toolcrib.kinds.mcp.client import to_result

SERVER = str(ROOT / "tests/servers/mcp_server.py")
STDIO = {"command": sys.executable, "args": [SERVER]}


def declare(site, variables=None, **settings):
    return site.write(json.dumps({"tools": [{"name": "m", "kind": "mcp", **settings}]}), variables).open()


def running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Remote:
    def __init__(self, folder, *options):
        self.folder, self.options, self.port, self.process = folder, options, free_port(), None
        self.settings = {
            "url": f"http://127.0.0.1:{self.port}/mcp",
            "headers": {"Authorization": "Bearer letmein-1234"},
        }

    def restart(self):
        self.stop()
        self.process = subprocess.Popen([sys.executable, SERVER, str(self.port), *self.options], cwd=self.folder)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture(params=[[], ["--legacy"]], ids=["current", "with sessions"])
def remote(site, request):
    server = Remote(site.folder, *request.param)
    server.restart()
    yield server
    server.stop()


async def test_tools_are_listed_over_pages_and_their_replies_become_results(site, caplog, capfd):
    settings = {"env": {"GIVEN": "${PASSED}"}, "per_action": {"about": {"effect": "read"}}}
    async with declare(site, {"PASSED": "yes", "OTHER_TOKEN": "private-value"}, **STDIO, **settings) as crib:
        tools = {tool.name: tool for tool in await crib.tools()}
        assert len(tools) == 8
        assert [name for name, tool in tools.items() if tool.effect == "read"] == ["m.about"]
        assert tools["m.add"].description == "Add two numbers."
        assert (await crib.call("m.add", {"a": 1, "b": 2})).status == "pending"

        added = await crib.call("m.add", {"a": 1, "b": 2}, approved_by="ann")
        assert (added.data, added.message) == ({"sum": 3}, "")
        assert (await crib.call("m.notes.echo", {"text": "Zoë"}, approved_by="ann")).data == "Zoë"
        refused = await crib.call("m.refuse", approved_by="ann")
        assert (refused.status, refused.message) == ("error", "No such customer.")

        picture = await crib.call("m.picture", approved_by="ann")
        saved = {path.name: path.read_bytes() for path in (site.folder / "files").iterdir()}
        assert saved == {"picture.png": b"\x89PNG", "report.pdf": b"%PDF"}
        assert picture.data == "A chart." and "picture.png" in picture.message

        await crib.submit(RunRequest(tool="m.picture", approved_by="ann", principal=Principal(person="bob")))
        assert {path.name for path in site.folder.glob("files/people/bob-*/*")} == saved.keys()

        about = (await crib.call("m.about")).data
        assert about["environment"]["GIVEN"] == "yes"
        assert not about["environment"].keys() & {"OTHER_TOKEN", "PASSED", "PYTEST_CURRENT_TEST"}
    assert not running(about["pid"])
    assert "echoing Zoë" in caplog.text and "echoing" not in capfd.readouterr().err


async def test_a_program_that_died_is_started_again_and_no_call_is_repeated(site):
    crib = declare(
        site,
        **STDIO,
        approval="allow",
        actions=["about", "crash", "slow"],
        per_action={"slow": {"timeout": 0.5}, "about": {"effect": "read"}},
    )
    assert [tool.name for tool in await crib.tools()] == ["m.about", "m.crash", "m.slow"]
    first = (await crib.call("m.about")).data["pid"]
    assert (await crib.call("m.slow", {"seconds": 30})).pending.reason == "unknown_outcome"
    assert (await crib.call("m.about")).data["pid"] == first

    os.kill(first, signal.SIGKILL)
    pids = {record.data["pid"] for record in await asyncio.gather(*(crib.call("m.about") for _ in range(4)))}
    assert len(pids) == 1 and first not in pids

    assert (await crib.call("m.crash")).pending.reason == "unknown_outcome"
    last = (await crib.call("m.about")).data["pid"]
    assert (site.folder / "ledger.txt").read_text() == "crash\n"
    await asyncio.create_task(crib.aclose())
    assert not running(last)


async def test_over_http_a_restart_is_survived_and_no_call_is_repeated(site, remote):
    async with declare(site, **remote.settings, approval="allow") as crib:
        assert (await crib.call("m.add", {"a": 1, "b": 2})).data == {"sum": 3}
        remote.restart()
        assert (await crib.call("m.add", {"a": 2, "b": 2})).data == {"sum": 4}
        async with declare(site, url=remote.settings["url"]) as stranger:
            assert "HTTP 401" in (await stranger.tools())[0].reason
        async with declare(site, **remote.settings, actions=["ad"]) as misspelt:
            with pytest.raises(ManifestError, match='did you mean "add"'):
                await misspelt.tool("m")

        assert (await crib.call("m.crash")).pending.reason == "unknown_outcome"
        down = await crib.call("m.add", {"a": 1, "b": 2})
        assert down.status == "error" and "Nothing was sent" in down.message
    assert (site.folder / "ledger.txt").read_text() == "crash\n"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"command": "no-such-program --stdio"}, 'cannot be started.*"args"'),
        ({"command": sys.executable, "args": ["-c", "exit('No licence for ${KEY}')"]}, r"No licence for \[secret"),
        (
            {"command": sys.executable, "args": ["-c", "open(0).read()"], "connect_timeout": 0.3},
            "no answer within 0.3 s",
        ),
        ({"url": "http://127.0.0.1:${PORT}/mcp"}, "cannot be reached"),
    ],
)
async def test_a_server_that_does_not_start_makes_the_entry_unavailable(site, settings, reason):
    async with declare(site, {"KEY": "private-value", "PORT": free_port()}, **settings) as crib:
        with pytest.raises(Unavailable, match=reason):
            await crib.tool("m")


@pytest.mark.parametrize(
    "settings", [{}, {**STDIO, "url": "http://localhost"}, {**STDIO, "headers": {"A": "b"}}, {"url": "x"}]
)
def test_settings_must_name_one_transport(site, settings):
    with pytest.raises(ManifestError, match='"url"'):
        declare(site, **settings)


def test_reading_a_manifest_does_not_import_the_sdk(site):
    declare(site, **STDIO)
    code = "import sys, toolcrib; toolcrib.Workspace.open(); sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=site.folder).returncode == 0


@pytest.mark.parametrize("remote", [[]], indirect=True)
async def test_a_local_server_is_reached_past_the_proxy_with_a_token_read_from_a_file(site, remote, monkeypatch):
    with WebServer() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        headers = {"Authorization": "Bearer letmein-1234\n"}
        async with declare(site, url=remote.settings["url"], headers=headers, approval="allow") as crib:
            assert (await crib.call("m.add", {"a": 1, "b": 2})).data == {"sum": 3}
    assert proxy.requests == []


def test_a_saved_attachment_holds_no_secret(tmp_path):
    setup = Setup(tmp_path / "toolcrib.yaml")
    setup.secrets.add("letmein-1234", "TOKEN")
    blob = types.BlobResourceContents(uri="file:///a.txt", blob=base64.b64encode(b"key=letmein-1234").decode())
    to_result(types.CallToolResult(content=[types.EmbeddedResource(resource=blob)]), "get", setup, CallContext())
    assert (tmp_path / "files/a.txt").read_text() == "key=[secret:TOKEN]"
