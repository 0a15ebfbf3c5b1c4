"""A credential that no variable holds stays out of a run, and an ordinary value in a variable stays in."""

import json

import pytest

from tests.servers.web import WebServer
from toolcrib.testing import ScriptedModel, call

KEY = "sk-proj-Xk9mP2vLq8Rt5Wn3Yb7Zc4Hd6Jf1Gs0AeUo2Ti5N"
MANIFEST = """
tools:
  - {name: find, kind: http, action: it, url: "WEB/?q={{ q }}", headers: {X-Company: "${COMPANY}"}}
  - name: book
    kind: http
    action: it
    method: POST
    url: WEB
    body: {session: afternoon, text: "{{ text }}"}
    approval: allow
agents:
  - {name: clerk, tools: [find, book]}
"""


@pytest.fixture
def web(site):
    with WebServer() as server:
        site.write(MANIFEST.replace("WEB", server.url), env={"COMPANY": "Acme Corporation"})
        yield server.on("*", {"note": f"Rotated.\n{KEY}"})


async def test_a_key_in_a_prompt_a_result_or_an_answer_reaches_no_model_journal_or_stream(site, web):
    model = ScriptedModel(call("find_it", q="keys"), call("book_it", text="Use [secret:api_key]"), f"It is {KEY}.")
    events = []
    async with site.open(model) as crib:
        earlier = [(f"Was it {KEY}?", "Yes.")]
        run = await crib.run("clerk", f"My key is {KEY}", history=earlier, on_event=events.append, stream_text=True)
    assert run.text == "It is [secret:api_key]."
    assert KEY not in repr([request.messages for request in model.requests])
    assert KEY not in json.dumps([event.data for event in events])
    assert KEY.encode() not in site.stored_bytes()
    assert [request.method for request in web.requests] == ["GET"]


async def test_a_direct_call_gets_its_real_arguments(site, web):
    async with site.open() as crib:
        assert (await crib.call("book", {"text": KEY})).status == "ok"
    assert web.requests[0].json["text"] == KEY and KEY.encode() not in site.stored_bytes()


async def test_ordinary_values_in_a_header_and_a_body_reach_the_tools(site, web):
    model = ScriptedModel(call("find_it", q="Acme Corporation"), call("book_it", text="Good afternoon"), "Done.")
    async with site.open(model) as crib:
        await crib.run("clerk", "Count Acme Corporation, and greet them.")
    assert (web.requests[0].query["q"], web.requests[1].json["text"]) == ("Acme Corporation", "Good afternoon")


async def test_a_password_that_is_a_json_number_is_sent_and_not_recorded(site, web):
    site.write(site.manifest.read_text().replace("session: afternoon", "senha: 73915528"))
    web.on("*", {"senha": 73915528})
    async with site.open() as crib:
        assert (await crib.call("book", {"text": "Hi"})).data == {"senha": "[secret:senha]"}
    assert web.requests[0].json["senha"] == 73915528 and b"73915528" not in site.stored_bytes()


def test_check_names_what_is_taken_as_secret_and_no_value(site, web):
    site.write(site.manifest.read_text() + "secrets: {session: true}\n")
    checked = site.cli("check", "--json").stdout
    assert {"session", "COMPANY"} & set(json.loads(checked)["secrets"]) == {"session"} and "afternoon" not in checked
