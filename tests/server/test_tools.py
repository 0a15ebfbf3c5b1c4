"""Tools over HTTP: their schemas, direct requests, and the files that they make."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.server.shop import SHOP, events, refusal
from tests.servers.toolcrib import serving
from toolcrib import BlockingWorkspace

WITH_SQL = SHOP.replace(
    "tools:\n",
    "tools:\n  - {name: shop, kind: sql, url: 'sqlite:///shop.db'}\n  - {name: far, kind: sql, url: '${NOT_SET}'}\n",
    1,
)


@pytest.fixture
def server(site):
    with closing(sqlite3.connect(site.folder / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    with serving(site.write(WITH_SQL).manifest) as running:
        yield running


def request(client, headers=None, **body):
    return client.post("/v1/tool-requests", json=body, headers=headers)


def test_tools_are_listed_in_each_form(server):
    plain, openai, anthropic = (
        server.admin.get("/v1/tools", params={"format": form}).json() for form in ("plain", "openai", "anthropic")
    )
    assert [tool["name"] for tool in plain if not tool["available"]] == ["far"]
    assert len(openai) == len(anthropic) == len(plain) - 1
    query = next(tool for tool in plain if tool["name"] == "shop.query")
    named = {"name": "shop_query", "description": query["description"]}
    assert {"type": "function", "function": {**named, "parameters": query["parameters"]}} in openai
    assert {**named, "input_schema": query["parameters"]} in anthropic
    assert server.admin.get("/v1/tools?search=add two numbers").json()[0]["name"] == "add"


def test_a_request_is_normalised(server):
    sql = {"sql": "SELECT 7"}
    tagged = json.dumps({"tool": "shop", "action": "query", "parameters": sql})
    for body in [
        {"tool": "shop", "action": "query", "parameters": sql},
        {"tool": " Shop ", "action": "QUERY", "parameters": sql},
        {"tool": "shop.query", "action": "query", "parameters": sql},
        {"tool": "shop_query", "parameters": json.dumps(sql)},
        {"text": f"Sure.\n<tool-request>{tagged}</tool-request>"},
    ]:
        found = request(server.admin, **body).json()
        assert (found["tool"], found["data"]["rows"]) == ("shop.query", [[7]])


def test_what_is_missing_is_named(server):
    one = '<tool-request>{"tool": "add"}</tool-request>'
    for body, status, words in [
        ({}, 422, '"tool" is missing'),
        ({"tool": "shop"}, 404, "shop.query"),
        ({"tool": "shp", "action": "query"}, 404, 'did you mean "shop"'),
        ({"tool": "add", "paramters": {}}, 422, 'did you mean "parameters"'),
        ({"tool": "far", "action": "query"}, 424, "NOT_SET"),
        ({"text": one * 2}, 422, "holds 2"),
        ({"text": one[:-5]}, 422, "cut off"),
    ]:
        response = request(server.admin, **body)
        assert response.status_code == status
        assert words in response.json()["error"]["message"]
    found = request(server.admin, tool="shop", action="query").json()
    assert found["status"] == "error"
    assert "sql" in found["message"]


def test_a_retried_write_happens_once(site, server):
    (site.folder / "release").touch()
    key = {"Idempotency-Key": "k"}
    first, second = (request(server.admin, key, tool="hang", parameters={"to": "ann"}).json() for _ in range(2))
    assert first == second
    assert request(server.admin, key, tool="hang", parameters={"to": "bo"}).status_code == 409
    assert request(server.admin, tool="hang", parameters={"to": "cy"}, dry_run=True).json()["data"]["dry_run"]
    assert [entry["to"] for entry in site.ledger] == ["ann"]


def test_a_user_calls_and_learns_of_granted_tools_only(server):
    ann = server.client(server.key("ann", tools=["shop.query", "send"]))
    assert [tool["name"] for tool in ann.get("/v1/tools").json()] == ["shop.query", "send"]
    assert request(ann, tool="shop_query", parameters={"sql": "SELECT 1"}).json()["success"]
    assert request(ann, tool="send", parameters={"to": "bo"}).json()["pending"]["preview"] is None
    for name in ("shop.export", "shop_export", "shop", "ad", "far.query"):
        assert request(ann, tool=name).json()["error"]["message"] == f'The key "ann" is not granted the tool "{name}".'
    assert server.user.get("/v1/tools").json() == []


def test_a_search_is_among_the_tools_that_the_key_is_granted(site):
    tools = ", ".join(f"{{name: add{number}, function: sample.add, effect: read}}" for number in range(30))
    with serving(site.write(f"tools: [{tools}]").manifest) as server:
        for name, found in {"add29": ["add29"], "gone": []}.items():
            listed = server.client(server.key(name, tools=[name])).get("/v1/tools?search=add two numbers")
            assert [tool["name"] for tool in listed.json()] == found


def test_a_file_is_an_attachment_for_whoever_made_it(site, server):
    ann = server.client(server.key("ann", tools=["shop"]))
    made = request(ann, tool="shop.export", parameters={"sql": "SELECT 7 AS n", "filename": "vendas é.csv"}).json()
    if made["pending"]:
        server.admin.post(f"/v1/pending/{made['pending']['id']}", json={"decision": "approve"})
    for client in (ann, server.approver, server.admin):
        response = client.get("/v1/files/vendas é.csv")
        assert response.content == next(site.folder.glob("files/people/ann-*/vendas é.csv")).read_bytes()
    assert response.headers["Content-Disposition"].startswith('attachment; filename="vendas__.csv"')
    assert refusal(server.user.get("/v1/files/vendas é.csv")) == (404, "not_found")
    (site.folder / "files/link").symlink_to(site.manifest)
    for name in ("..%2Ftoolcrib.yaml", "link", "%00", str(site.manifest)):
        assert server.admin.get(f"/v1/files/{name}").status_code == 404


def _by_cli(site, server, arguments):
    return json.loads(site.cli("call", "add", "--args", json.dumps(arguments), "--json").stdout)["run_id"]


def _by_library(site, server, arguments):
    with BlockingWorkspace.open(site.manifest) as crib:
        return crib.call("add", arguments).run_id


def _by_rest(site, server, arguments):
    return request(server.admin, tool="add", parameters=arguments).json()["run_id"]


def _by_mcp(site, server, arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add", "arguments": arguments}}
    reply = server.admin.post("/mcp", json=message, headers={"Accept": "application/json, text/event-stream"})
    return reply.json()["result"]["structuredContent"]["run_id"]


FRONT_ENDS = [_by_cli, _by_library, _by_rest, _by_mcp]
"""Each calls `add` and returns the run's id."""


def test_one_call_leaves_the_same_events_through_every_front_end(site, server):
    def comparable(value):
        if isinstance(value, dict):
            varying = ("id", "run_id", "root_id", "session_id", "step", "time", "seconds", "owner", "channel")
            return {key: comparable(item) for key, item in value.items() if key not in varying}
        return [comparable(item) for item in value] if isinstance(value, list) else value

    records = []
    for front_end in FRONT_ENDS:
        stream = server.admin.get(f"/v1/runs/{front_end(site, server, {'a': 2, 'b': 3})}/events")
        records.append([comparable(event) for position, _, event in events(stream) if position])
    kinds = ["run.started", "call.requested", "call.started", "call.finished", "run.finished"]
    assert [event["type"] for event in records[0]] == kinds
    assert records == [records[0]] * len(FRONT_ENDS)
