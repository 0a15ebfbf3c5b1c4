import inspect
import os
import sqlite3
import time
from contextlib import closing

import pytest

from toolcrib import BlockingWorkspace
from toolcrib.core.errors import NotFound, Unavailable, UsageError
from toolcrib.starter import build_shop
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - {name: add, function: sample.add, effect: read, triggers: ["What is the total?"]}
  - {name: send, function: sample.send}
  - {name: off, function: sample.add, enabled: false}
  - {name: shop, kind: sql, url: "sqlite:///shop.db", per_action: {schema: {enabled: false}}}
agents:
  - {name: clerk, tools: [shop, send]}
"""


@pytest.fixture(autouse=True)
def _workspace(site):
    build_shop(site.write(MANIFEST).folder / "shop.db")


async def test_tools_are_listed_looked_up_and_searched(site):
    async with site.open() as crib:
        assert [tool.name for tool in await crib.tools()] == ["add", "send", "shop.query", "shop.export"]
        assert (await crib.tool("add")).parameters["required"] == ["a"]
        assert (await crib.tools("the total"))[0].name == "add"
    assert not (site.folder / ".toolcrib").exists()


@pytest.mark.parametrize(
    ("tool", "arguments", "error", "words"),
    [
        ("shop", {}, NotFound, "Name one: shop.query, shop.export"),
        ("shop.qurey", {}, NotFound, 'did you mean "shop.query"'),
        ("shp.query", {}, NotFound, 'did you mean "shop"'),
        ("clerk", {}, NotFound, "is an agent"),
        ("shop.schema", {}, Unavailable, "disabled"),
        ("off", {}, Unavailable, "disabled"),
        ("add", {"a": float("nan")}, UsageError, "not JSON"),
        ("add", {"a": object()}, UsageError, "not JSON"),
        ("add", {"a": "x" * 5_000_001}, UsageError, "larger than 5 MB"),
        ("add", [1], UsageError, "JSON object"),
    ],
    ids=range(10),
)
async def test_a_call_that_makes_no_sense_raises(site, tool, arguments, error, words):
    async with site.open() as crib:
        with pytest.raises(error, match=words):
            await crib.call(tool, arguments)


async def test_tools_as_plain_functions_still_go_through_the_pipeline(site):
    async with site.open() as crib:
        add, send, query, _ = await crib.functions()
        assert (add.__doc__, str(inspect.signature(add))) == ("Add two numbers.", "(a: int, b: int = 1)")
        assert (query.__name__, query.parameters["required"]) == ("shop_query", ["sql"])
        assert await add(2, b=3) == {"success": True, "status": "ok", "message": "", "data": 5}
        assert (await send(to="ana"))["status"] == "pending"
    assert site.ledger == []


def test_the_blocking_workspace(site):
    with BlockingWorkspace.open(site.folder, models={"default": ScriptedModel("Hello.")}) as crib:
        assert crib.run("clerk", "Hi").text == "Hello."
        add = crib.function("add")
        assert not inspect.iscoroutinefunction(add)
        assert (add(a=1)["data"], add.name, list(inspect.signature(add).parameters)) == (2, "add", ["a", "b"])


def export(name):
    return call("shop_export", sql="SELECT name FROM products", filename=name)


async def test_a_deleted_session_takes_its_text_and_its_files_with_it(site):
    model = ScriptedModel([export("a.csv"), export("edited.csv")], "Saved.", export("b.csv"), "Saved.")
    async with site.open(model) as crib:
        await crib.run("clerk", "An unmistakable question", session="gone")
        kept = await crib.run("clerk", "Another", session="kept")
        os.utime(site.folder / "files/edited.csv", (time.time() + 60,) * 2)
        deleted = await crib.delete_session("gone")
        assert (deleted.files, deleted.kept_files) == (["files/a.csv"], ["files/edited.csv"])
        assert [run.id for run in await crib.runs()] == [kept.id]
        assert b"unmistakable" not in site.stored_bytes()
        with pytest.raises(NotFound):
            await crib.delete_session("gone")
    assert sorted(path.name for path in (site.folder / "files").iterdir()) == ["b.csv", "edited.csv"]


async def test_old_sessions_expire_unless_a_person_is_awaited(site):
    async with site.open(ScriptedModel("Hi.", call("send", to="ana"), "Hi.")) as crib:
        for session in ("old", "waiting", "recent"):
            await crib.run("clerk", "Go.", session=session)
    with closing(sqlite3.connect(site.folder / ".toolcrib/journal.db")) as journal, journal:
        journal.execute("UPDATE runs SET updated = updated - 40 * 86400 WHERE session_id != 'recent'")
        journal.execute("UPDATE events SET time = time - 40 * 86400")
    async with site.write(MANIFEST + "history: {expire_days: 30}").open() as crib:
        assert [run.session_id for run in await crib.runs()] == ["recent", "waiting"]
