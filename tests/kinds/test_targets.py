"""Built-in kinds know their targets, and which of their calls delete."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.needs import ROOT
from tests.presets.accounts import SETTINGS, WRITES
from tests.servers.web import WebServer
from toolcrib.core.errors import ManifestError
from toolcrib.testing import ScriptedModel, call

MAIL = {"kind": "email", "sender": "shop@example.com", "outbox": "outbox"}
QUERIES = {
    "ship": {"description": "Ship.", "effect": "write", "sql": "UPDATE orders SET shipped = 1 WHERE id = :id"},
    "erase": {"description": "Erase.", "effect": "write", "sql": "DELETE FROM orders WHERE id = :id"},
    "latest": {"description": "The latest order.", "sql": "SELECT max(id) AS id FROM orders"},
}
SQL = {"kind": "sql", "url": "sqlite:///shop.db", "writes": True, "queries": QUERIES}


@pytest.fixture
def web():
    with WebServer() as server:
        server.on("*", {"id": 7})
        yield server


@pytest.fixture
def ask(site):
    async def run(entry, prompt, *calls, dry_run=False):
        tools = [{"name": "it", "approval": "auto", **entry}]
        site.write(json.dumps({"tools": tools, "agents": [{"name": "clerk", "tools": ["it"]}]}))
        async with site.open(ScriptedModel(*calls, "Done.")) as crib:
            return (await crib.run("clerk", prompt, dry_run=dry_run)).calls[-1]

    with closing(sqlite3.connect(site.folder / "shop.db")) as shop:
        shop.executescript(
            "CREATE TABLE orders (id INTEGER, shipped INTEGER); INSERT INTO orders VALUES (41, 0), (42, 0)"
        )
    return run


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"to": "Ana <ana@example.com>; bo@bücher.example"}, "ok"),
        ({"to": "ana@example.com, eve@example.net"}, "pending"),
        ({"to": '"ana@example.com" <eve@example.net>'}, "pending"),
        ({"to": '"Pay at example.net" <ana@example.com>'}, "pending"),
        ({"bcc": ["eve@example.net"]}, "pending"),
        ({"attachments": ["menu.txt"]}, "ok"),
        ({"attachments": ["salaries.txt"]}, "pending"),
    ],
)
async def test_every_recipient_and_attachment_of_an_email_is_a_target(ask, site, arguments, status):
    (site.folder / "files").mkdir()
    for name in ("menu.txt", "salaries.txt"):
        (site.folder / "files" / name).write_text("x")
    step = call("it_send", **{"to": "ana@example.com", "subject": "Hi", "body": "Hello"} | arguments)
    assert (await ask(MAIL, "Send menu.txt to ana@example.com and bo@bücher.example.", step)).status == status


@pytest.mark.parametrize(
    ("settings", "arguments", "status"),
    [
        ({}, {"order": "41", "why": "broken"}, "ok"),
        ({}, {"order": "42", "why": "broken"}, "pending"),
        ({}, {"order": "41", "why": "It came in pieces"}, "pending"),
        ({"targets": ["order"]}, {"order": "41", "why": "It came in pieces"}, "ok"),
        ({"parameters": {"why": {"enum": ["late"]}}}, {"order": "41", "why": "late"}, "ok"),
        ({"method": "DELETE"}, {"order": "41", "why": "broken"}, "pending"),
        ({"method": "GET"}, {"order": "42", "why": "anything"}, "ok"),
    ],
)
async def test_every_argument_of_an_http_write_is_a_target_unless_some_are_named(ask, web, settings, arguments, status):
    entry = {"kind": "http", "action": "go", "method": "POST", "url": web.url + "/{{ order }}?why={{ why }}"}
    assert (await ask(entry | settings, "Order 41 is broken.", call("it_go", **arguments))).status == status
    assert len(web.requests) == (status == "ok")


async def test_an_http_read_that_hands_on_an_address_is_auto_by_default(ask, web):
    entry = {"kind": "http", "url": web.url + "/read?u={{ page_url }}", "approval": []}
    assert (await ask(entry, "Read example.com", call("it_get", page_url="https://example.com"))).success
    assert (await ask(entry, "Read example.com", call("it_get", page_url="https://example.net"))).pending


async def test_an_openapi_operation_is_traced_as_an_http_request_is(ask, site, web):
    order = [{"name": "order", "in": "path", "required": True, "schema": {"type": "string"}}]
    item = {"parameters": order, "post": {"operationId": "ship"}, "delete": {"operationId": "drop"}}
    (site.folder / "api.json").write_text(json.dumps({"openapi": "3.0.0", "paths": {"/orders/{order}": item}}))
    entry = {"kind": "openapi", "spec": "api.json", "base_url": web.url}
    steps = call("it_ship", order="41"), call("it_ship", order="42"), call("it_drop", order="41")
    assert [(await ask(entry, "Order 41.", step)).status for step in steps] == ["ok", "pending", "pending"]


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([call("it_ship", id="41")], "ok"),
        ([call("it_ship", id="42")], "pending"),
        ([call("it_latest"), call("it_ship", id="42")], "ok"),
        ([call("it_query", sql="SELECT 40 + 2 AS id"), call("it_ship", id="42")], "pending"),
        ([call("it_erase", id="41")], "pending"),
        ([call("it_execute", sql="UPDATE orders SET shipped = 1 WHERE id = 41")], "pending"),
    ],
)
async def test_only_fixed_queries_have_targets_and_trusted_output(ask, steps, status):
    assert (await ask(SQL | {"trusted_output": True}, "Ship order 41.", *steps)).status == status


async def test_trusted_output_is_refused_where_the_model_writes_the_query(ask):
    with pytest.raises(ManifestError, match="a model can make this tool return any value"):
        await ask(SQL | {"per_action": {"query": {"trusted_output": True}}}, "Hello.")


async def test_an_mcp_tool_that_calls_itself_destructive_asks(ask):
    entry = {"kind": "mcp", "command": sys.executable, "args": [str(ROOT / "tests/servers/mcp_server.py")]}
    asked = await ask(entry | {"targets": []}, "Tidy up.", call("it_wipe"))
    assert asked.message.startswith("It deletes")


@pytest.mark.parametrize("name", SETTINGS)
async def test_a_preset_traces_where_a_write_goes_and_not_its_text(ask, web, name):
    action, arguments = WRITES[name]
    entry = {"preset": name, "with": SETTINGS[name] | {"url" if name == "slack_webhook" else "base_url": web.url}}
    prose = ("text", "title", "name", "summary", "start")
    given = {key: value for key, value in arguments.items() if key not in prose}
    guests = {"attendees": ["ana@example.com"]} if name == "google_calendar" else {}
    step = call(f"it_{action}", **arguments | guests)
    shown = await ask(entry, f"Do it: {json.dumps(given | guests)}", step, dry_run=True)
    assert shown.data["approval"] == "allow"
    shown = await ask(entry, "Do it.", step, dry_run=True)
    assert shown.data["approval"] == ("ask" if given | guests else "allow")
