"""Each user key has files of its own, in every tool."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.needs import missing
from tests.server.shop import eventually
from tests.servers.toolcrib import serving
from tests.servers.web import Reply, WebServer
from toolcrib.core.folders import folder_of
from toolcrib.kinds.shell.bubblewrap import Bubblewrap, find_bubblewrap

MANIFEST = """
tools:
  - {{name: shop, kind: sql, url: "sqlite:///shop.db"}}
  - {{name: mail, kind: email, sender: shop@example.com, outbox: outbox, approval: allow}}
  - {{name: get, kind: http, url: "{web}/invoice.pdf"}}
  - {{name: put, kind: http, method: PUT, url: "{web}/up", file: "{{{{ name }}}}", approval: allow}}
  - {{name: bash, kind: shell, approval: allow}}
  - {{name: sub, kind: shell, workdir: files/sub, approval: allow}}
  - {{name: work, kind: shell, workdir: work, approval: allow}}
  - {{name: look, kind: shell, workdir: work, effect: read}}
  - {{name: manuals, kind: shell, workdir: files/shared/manuals, effect: read}}
  - {{name: wide, kind: shell, workdir: ., approval: allow}}
  - {{name: wider, kind: shell, workdir: .., approval: allow}}
"""
SHELLS = ["bash", "sub", "work", "look", "manuals", "wide", "wider"]


class Person:
    def __init__(self, http):
        self.http = http

    def call(self, tool, session=None, **parameters):
        name, _, action = tool.partition(".")
        asked = {"tool": name, "parameters": parameters, "action": action or None, "session_id": session}
        return self.http.post("/v1/tool-requests", json={key: value for key, value in asked.items() if value}).json()

    def export(self, text, name="report.csv", session=None):
        return self.call("shop.export", session, sql=f"SELECT '{text}' AS a", filename=name)

    def mail(self, name):
        return self.call("mail", to="a@example.com", subject=name, body="secret-of-mail", attachments=[name])

    def shell(self, command, tool="bash", session=None):
        if not isinstance(find_bubblewrap(), Bubblewrap):
            missing("a working bubblewrap")
        data = self.call(tool, session, command=command)["data"]
        return data["stdout"] + data["stderr"]

    def download(self, name):
        response = self.http.get(f"/v1/files/{name}")
        return response.text.split()[-1] if response.status_code == 200 else response.status_code


@pytest.fixture
def shop(tmp_path):
    (root := tmp_path / "outer" / "shop").mkdir(parents=True)
    for name, text in {
        "files/own.txt": "secret-of-operator",
        "files/shared/prices.txt": "prices",
        "files/shared/manuals/a.txt": "manual",
        "work/a.txt": "manual",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    with closing(sqlite3.connect(root / "shop.db")) as database:
        database.execute("CREATE TABLE t (a)")
    with WebServer() as web:
        web.on("/invoice.pdf", Reply(body=b"invoice", headers={"Content-Type": "application/pdf"})).on("/up", {})
        (root / "toolcrib.yaml").write_text(MANIFEST.format(web=web.url))
        with serving(root / "toolcrib.yaml") as server:
            ana, bob = (Person(server.client(server.key(name, tools=["*"]))) for name in ("ana", "bob"))
            people = {"ana": ana, "bob": bob, "admin": Person(server.admin), "approver": Person(server.approver)}
            yield SimpleNamespace(root=root, files=root / "files", web=web, server=server, **people)


def test_one_name_means_each_persons_own_file(shop):
    people = {"ana": shop.ana, "bob": shop.bob, "admin": shop.admin}
    assert {person.export(name)["data"]["file"] for name, person in people.items()} == {"report.csv"}
    for name, person in people.items():
        assert person.download("report.csv") == person.shell("cat report.csv").split()[-1] == name
        assert person.call("put", name="files/report.csv")["success"]
        assert shop.web.requests[-1].body.split()[-1] == name.encode()
    assert shop.ana.call("get")["data"]["file"] == "invoice.pdf"
    assert (shop.ana.download("invoice.pdf"), shop.bob.download("invoice.pdf")) == ("invoice", 404)
    assert shop.ana.mail(shop.ana.shell("realpath invoice.pdf").strip())["success"]


def test_nobody_else_can_name_list_or_send_a_file(shop):
    shop.ana.export("secret-of-ana")
    shop.bob.export("bob", "mine.csv")
    theirs = next(shop.files.rglob("report.csv"))
    inner = theirs.relative_to(shop.files)
    for name in ("report.csv", "own.txt", str(theirs), str(inner), f"../{theirs.parent.name}/report.csv"):
        assert shop.bob.download(name.replace("/", "%2F")) == 404
        assert not shop.bob.mail(name)["success"] and not shop.bob.call("put", name=name)["success"]
    assert shop.bob.mail("zzz")["message"].endswith("the choices are mine.csv, prices.txt.")
    assert shop.bob.download(f"shared%2F..%2F{inner}") == 404
    assert shop.web.requests == []


@pytest.mark.parametrize("tool", SHELLS)
def test_no_shell_reads_or_changes_the_files_of_another(shop, tool):
    shop.ana.export("secret-of-ana")
    assert shop.ana.mail("report.csv")["success"]
    shop.ana.shell("echo secret-of-ana | tee note.txt /shared/note.txt", tool)
    before = {
        path: path.read_bytes() for path in shop.root.parent.rglob("*.*") if path.suffix in (".csv", ".txt", ".eml")
    }
    everywhere = f"{shop.root.parent} /shared"
    seen = shop.bob.shell(f"grep -rs secret-of {everywhere}; find {everywhere} -type f; echo end", tool)
    assert "prices.txt" in seen and "end" in seen
    assert not [word for word in ("secret-of", "report.csv", "own.txt", "note.txt", ".eml") if word in seen]
    shop.bob.shell(f"find {everywhere} -type f -delete; rm -rf {everywhere}", tool)
    assert {path: path.read_bytes() for path in before} == before


def test_another_workdir_can_be_read_and_a_persons_work_goes_to_their_folder(shop):
    assert shop.ana.shell("cat a.txt", "look") == shop.ana.shell("cat a.txt", "manuals") == "manual"
    assert shop.ana.shell(f"cp {shop.root}/work/a.txt one.txt", "work") == ""
    assert shop.ana.shell("cp work/a.txt files/two.txt", "wide") == ""
    assert shop.ana.shell("echo manual > three.txt", "sub") == ""
    assert {shop.ana.download(name) for name in ("one.txt", "two.txt", "sub/three.txt")} == {"manual"}
    assert shop.admin.shell("touch new; ls", "work") == "a.txt\nnew\n"


@pytest.mark.parametrize("other", ["bob", "admin"])
def test_a_command_is_not_credited_with_what_another_person_makes_meanwhile(shop, other):
    other = getattr(shop, other)
    other.shell("true")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(
            other.shell, "touch began; until [ -e go ]; do sleep 0.02; done; rm began go", "bash", "b"
        )
        began = eventually(lambda: next(shop.files.rglob("began"), None))
        shop.ana.export("ana", session="a")
        began.with_name("go").touch()
        waiting.result()
    assert (shop.ana.download("report.csv"), shop.bob.download("report.csv")) == ("ana", 404)
    assert other.http.delete("/v1/sessions/b").json() == {"session_id": "b", "files": [], "kept_files": []}
    assert len(shop.ana.http.delete("/v1/sessions/a").json()["files"]) == 1
    assert not list(shop.files.rglob("report.csv"))


def test_everybody_can_send_a_shared_file(shop):
    for person in (shop.ana, shop.admin):
        for name in ("prices.txt", "shared/prices.txt", "files/shared/prices.txt", "/shared/prices.txt"):
            assert person.mail(name)["success"]
        assert person.download("prices.txt") == person.shell("cat /shared/prices.txt") == "prices"
    shop.ana.export("ana", "shared/new.csv")
    assert shop.bob.download("shared/new.csv") == 404


def test_the_operator_sees_all(shop):
    run = shop.ana.export("ana")["run_id"]
    assert shop.admin.download("report.csv") == shop.approver.download("report.csv") == "ana"
    path = str(next(shop.files.rglob("report.csv")).relative_to(shop.files))
    shop.bob.export("bob")
    assert shop.admin.download("report.csv") == 409
    shop.admin.export("admin")
    assert shop.admin.download(path) == shop.admin.shell(f"cat {path}").split()[-1] == "ana"
    assert shop.admin.mail(path)["success"]
    by_run = f"report.csv?run={run}"
    assert [one.download(by_run) for one in (shop.approver, shop.ana, shop.bob)] == ["ana", "ana", 404]
    (shop.files / path).unlink()
    assert shop.approver.download(by_run) == 404


def test_a_persons_folder_that_has_become_a_link_leads_nowhere(shop):
    own = folder_of(shop.files, "ana")
    own.parent.mkdir()
    own.symlink_to(shop.files)
    assert shop.ana.download("own.txt") == 404
    assert "own.txt" not in shop.ana.mail("zzz")["message"]
    assert not shop.ana.export("ana")["success"] and not shop.ana.call("bash", command="ls")["success"]


def test_any_two_names_get_two_plain_folders():
    names = [
        "ana",
        "Ana",
        "ana.",
        "a.n",
        "a-n",
        "con",
        "..",
        "é",
        "e\u0301",
        "x" * 500,
        "\ud800",
        "w:+1",
        "w:+2",
        "w:/",
    ]
    folders = [folder_of(Path("files"), name) for name in names]
    assert len({folder.name.lower() for folder in folders}) == len(names)
    assert {(len(folder.parts), folder.name.isascii(), len(folder.name) < 50) for folder in folders} == {
        (3, True, True)
    }
