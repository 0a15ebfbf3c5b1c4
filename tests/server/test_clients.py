"""Whose word a key takes for who is asking, and how the clients of one trusted key are kept apart."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.shop import ask, refusal
from tests.servers.toolcrib import serving
from toolcrib.core.errors import UsageError
from toolcrib.testing import ScriptedModel

MANIFEST = """
tools:
  - {name: shop, kind: sql, url: "sqlite:///shop.db"}
  - {name: mail, kind: email, sender: shop@example.com, outbox: outbox, approval: allow}
  - {name: whoami, function: sample.whoami, effect: read}
  - {name: send, function: sample.send}
agents:
  - {name: clerk}
  - {name: knowing, identify: whoami}
"""
ANA, BOB = {"id": 7}, {"id": 8}


@pytest.fixture
def server(site):
    sqlite3.connect(site.folder / "shop.db").close()
    with serving(site.write(MANIFEST).manifest, ScriptedModel(*["Hello."] * 20)) as running:
        yield running


@pytest.fixture
def website(server):
    return server.client(server.key("website", agents=["*"], tools=["*"], trust_client=True, client={"shop": "it"}))


def request(http, tool, client, parameters=None, **more):
    return http.post("/v1/tool-requests", json={"tool": tool, "client": client, "parameters": parameters, **more})


def verified(server, run_id):
    start = server.wait(server.service.workspace.events(run_id))[0].data
    return {name: start["client"][name] for name in start.get("verified", ())}


def test_only_admins_and_trusted_keys_vouch_for_a_request(server, website):
    plain = server.client(server.key("ana", agents=["*"], tools=["*"], client={"shop": "it"}))
    given, chat = {"id": 7, "shop": "br"}, {"model": "clerk", "messages": [{"role": "user", "content": "Hi"}]}
    for http, expected in ((plain, {"shop": "it"}), (website, {"id": 7, "shop": "it"}), (server.admin, given)):
        runs = (
            ask(http, client=given).json()["id"],
            request(http, "whoami", given).json()["run_id"],
            http.post("/v1/chat/completions", json=chat | {"client": given}).json()["toolcrib"]["run_id"],
        )
        assert [verified(server, run_id) for run_id in runs] == [expected] * 3


def test_mcp_and_a2a_carry_a_keys_details_and_join_no_customers_run(server, website):
    theirs = request(website, "send", ANA, {"to": "ann"}).json()["run_id"]
    rpc, accept = {"jsonrpc": "2.0", "id": 1}, {"Accept": "application/json, text/event-stream"}
    tool = {"method": "tools/call", "params": {"name": "send", "arguments": {"to": "ann"}}}
    assert theirs not in website.post("/mcp", json=rpc | tool, headers=accept).text
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}], "metadata": {"client": ANA}}
    sent = rpc | {"method": "SendMessage", "params": {"message": message}}
    website.post("/a2a/clerk", json=sent, headers={"A2A-Version": "1.0"})
    found = [verified(server, run["id"]) for run in website.get("/v1/runs").json() if run["id"] != theirs]
    assert found == [{"shop": "it"}] * 2


def test_a_session_and_an_idempotency_key_stay_with_their_customer(website):
    once = {"Idempotency-Key": "1"}
    first = ask(website, client=ANA, session_id="s", headers=once).json()
    for other in (BOB, None):
        assert refusal(ask(website, client=other, session_id="s")) == (404, "not_found")
        assert refusal(request(website, "whoami", other, session_id="s")) == (404, "not_found")
        assert refusal(ask(website, client=other, session_id="s", headers=once)) == (409, "idempotency_key_reused")
    chat = {"model": "clerk", "messages": [{"role": "user", "content": "Hi"}], "client": BOB}
    assert website.post("/v1/chat/completions", json=chat, headers={"Toolcrib-Session": "s"}).status_code == 404
    assert ask(website, client=ANA, session_id="s", headers=once).json()["id"] == first["id"]
    assert ask(website, client=ANA, session_id="s").json()["status"] == "completed"


def test_of_customers_who_begin_one_session_at_once_one_gets_it(website):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: ask(website, client={"id": n}, session_id="s").status_code, range(8))
    assert sorted(answers) == [200] + [404] * 7


def test_each_customer_has_files_of_their_own(site, website):
    export = {"sql": "SELECT 'of Ana' AS a", "filename": "report.csv"}
    anas = request(website, "shop.export", ANA, export).json()["run_id"]
    bobs = request(website, "whoami", BOB).json()["run_id"]
    mail = {"to": "a@example.com", "subject": "Report", "body": "Here.", "attachments": ["report.csv"]}
    assert [request(website, "mail", one, mail).json()["status"] for one in (BOB, None, ANA)] == [
        "error",
        "error",
        "ok",
    ]
    assert "of Ana" in website.get(f"/v1/files/report.csv?run={anas}").text
    (path,) = (file.relative_to(site.folder / "files").as_posix() for file in site.folder.rglob("report.csv"))
    for name in ("report.csv", f"report.csv?run={bobs}", path, f"{path}?run={bobs}"):
        assert website.get(f"/v1/files/{name}").status_code == 404


def test_a_token_can_be_renewed_but_cannot_stand_for_a_customer(website):
    for token in ("tok-81c7e5a94bd2f630", "tok-5d02b7c6e1f9a483"):
        assert ask(website, client=ANA | {"token": token}, session_id="s").status_code == 200
    refused = ask(website, client={"locale": "it", "token": token})
    assert refused.status_code == 400 and 'Send an \\"id\\"' in refused.text and token not in refused.text


def test_a_user_is_not_shown_what_identify_found(server, website):
    for http in (website, server.user):
        path = f"/v1/runs/{ask(http, 'knowing', client=ANA).json()['id']}/events"
        for reader in (http, server.admin):
            (line,) = [line for line in reader.get(path).text.splitlines() if '"type":"client.identified"' in line]
            assert ('"details"' in line or '"problem"' in line) == (reader is server.admin)


def test_a_caller_has_the_groups_of_its_key(server):
    keys = server.service.keys
    caller = server.wait(keys.authenticate(server.key("pat", "approver", groups=["finance", "leads", "finance"])))
    assert caller.groups == server.wait(keys.current(caller.key_id)).groups == {"finance", "leads"}
    with pytest.raises(UsageError, match="repeat --group"):
        server.key("kim", "approver", groups=["finance,leads"])
    with pytest.raises(UsageError, match="Only user keys"):
        server.key("kim", "approver", trust_client=True)
