"""A dry run's reads leave nothing behind, and later calls can still be previewed."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from tests.needs import missing
from tests.servers.web import Reply, WebServer
from toolcrib.kinds.shell.bubblewrap import Bubblewrap, find_bubblewrap
from toolcrib.testing import ScriptedModel, call

EXPORT = call("shop_export", sql="SELECT 1 AS a", filename="out/rows.csv")


@pytest.fixture
def web(site):
    with closing(sqlite3.connect(site.folder / "shop.db")) as database:
        database.execute("CREATE TABLE t (a)")
    with WebServer() as web:
        site.write(f"""
        tools:
          - {{name: shop, kind: sql, url: "sqlite:///shop.db"}}
          - {{name: mail, kind: email, sender: shop@example.com, outbox: outbox, approval: allow}}
          - {{name: api, kind: http, url: "{web.url}/a.pdf"}}
          - {{name: bash, kind: shell, effect: read}}
          - {{name: far, kind: remote_agent, url: "{web.url}", agent: billing, effect: read}}
        agents:
          - {{name: clerk, tools: [shop, mail, api, bash, far]}}
          - {{name: boss, tools: [clerk, mail]}}
        """)
        yield web.on("/a.pdf", Reply(body=b"invoice", headers={"Content-Type": "application/pdf"}))


def letter(*names):
    return call("mail_send", to="a@example.com", subject="Hi", body="Attached.", attachments=list(names))


async def test_files_can_be_made_and_mailed_and_none_is_left(site, web):
    making = [EXPORT, call("api_get"), call("far", request="Refund order 12")]
    steps = call("clerk", request="Go"), making, EXPORT, "Made.", letter("out/rows-2.csv", "a.pdf"), "Done."
    async with site.open(ScriptedModel(*steps, letter("a.pdf"), "No.")) as crib:
        run = await crib.run("boss", "Go", dry_run=True)
        later = await crib.run("clerk", "Go", session=run.session_id)
    assert {one.status for one in run.calls} == {"ok"}
    expected = [("rows-2.csv", b"\xef\xbb\xbfa\r\n1\r\n"), ("a.pdf", b"invoice")]
    assert run.calls[-1].data["preview"]["attachments"] == [
        {"name": name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        for name, content in expected
    ]
    assert "no file" in later.calls[0].message
    assert [request.path for request in web.requests] == ["/a.pdf"]
    assert not (site.folder / "files").exists() and not (site.folder / "outbox").exists()


async def test_a_shell_reads_and_four_empty_greps_do_not_end_the_run(site, web):
    if not isinstance(find_bubblewrap(), Bubblewrap):
        missing("a working bubblewrap")
    (site.folder / "files").mkdir()
    (site.folder / "files/a.txt").write_text("old")
    commands = [*(f"grep {word} a.txt" for word in "wxyz"), "echo new > a.txt; cat a.txt"]
    steps = [*(call("bash_run", command=command) for command in commands), EXPORT, call("bash_run", command="ls out")]
    async with site.open(ScriptedModel(*steps, "Nothing.")) as crib:
        run = await crib.run("clerk", "Go", dry_run=True)
    assert (run.status, run.calls[3].data["exit_code"], run.calls[4].data["stdout"]) == ("completed", 1, "old")
    assert run.calls[-1].data["preview"]["command"] == "ls out"
    assert [path.name for path in (site.folder / "files").iterdir()] == ["a.txt"]
