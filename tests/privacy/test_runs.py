"""Whole runs with a model that is not trusted."""

import html
import json
import re
from urllib.parse import quote

import pytest

from tests.privacy.test_masker import PLACEHOLDER
from toolcrib.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("customers")


async def converse(site, prompts, *steps, agent="clerk", session=None):
    with ScriptedModel(*steps) as model:
        async with site.open(model) as crib:
            for prompt in prompts:
                assert (await crib.run(agent, prompt, session=session)).status == "completed"
    return model.requests


def seen(requests):
    return "".join(repr(request.messages) for request in requests)


def leaked(customers, text):
    return [row[name] for row in customers for name in ("phone", "ssn") if row[name].lstrip("+") in text]


def in_prompt(request):
    return PLACEHOLDER.search(next(one.text for one in reversed(request.messages) if one.role == "user"))[0]


@pytest.mark.parametrize(
    "column", ["profile", "json_object('saved', profile || '')", "'phone=' || phone || '&ssn=' || ssn"]
)
async def test_identifiers_inside_a_column_are_masked_and_the_figures_beside_them_are_not(site, customers, column):
    def write_to_the_first(request):
        rows = json.loads(request.messages[-1].text)["data"]["rows"]
        assert [row[1:] for row in rows] == [[row["reach"], row["sms_sent"]] for row in customers]
        phone, ssn = PLACEHOLDER.findall(rows[0][0])
        return call("send", to=phone, text=ssn)

    query = call("db_query", sql=f"SELECT {column} AS data, reach, sms_sent FROM customers")
    assert leaked(customers, seen(await converse(site, ["Go."], query, write_to_the_first, "Done."))) == []
    assert (site.ledger[0]["to"], site.ledger[0]["text"]) == (customers[0]["phone"], customers[0]["ssn"])


@pytest.mark.parametrize(
    "prompts",
    [["Oi", "Meu número é 11987654321"], ["Oi", "11987654321"]],
)
async def test_a_number_that_a_customer_gives_is_masked_and_reaches_the_tool(site, prompts):
    steps = "Qual é o seu telefone?", lambda request: call("send", to=in_prompt(request), text="Oi"), "Enviado."
    assert "11987654321" not in seen(await converse(site, prompts, *steps, session="s"))
    assert site.ledger[0]["to"] == "11987654321"


async def test_the_answer_to_a_question_about_an_order_is_not_masked(site):
    requests = await converse(site, ["Hi", "4155552671"], "What is your order number?", "Thanks.", session="s")
    assert requests[-1].messages[-1].text == "4155552671"


MANGLES = {
    "dash": lambda p: p.replace("_", "-"),
    "space": lambda p: p.replace("_", " "),
    "no gap": lambda p: p.replace("_", ""),
    "colon": lambda p: p.replace("_", ": "),
    "padded": lambda p: f"< {p[1:-1]} >",
    "split": lambda p: f"{p[:10]} {p[10:]}",
    "lower": str.lower,
    "title": str.title,
    "markdown": lambda p: p.replace("_", "\\_"),
    "html": html.escape,
    "html twice": lambda p: html.escape(html.escape(p.replace("_", "-"))),
    "url": lambda p: "https://example.com/?to=" + quote(p).replace("_", "%5F"),
    "json": lambda p: f"\\u003c{p[1:-1]}\\u003e",
    "bare": lambda p: f"to {p[1:-1]}.",
    "square": lambda p: f"[{p[1:-1]}]",
    "braces": lambda p: "{{" + p[1:-1].lower() + "}}",
    "wide": lambda p: f"\uff1c{p[1:-1]}\uff1e",
    "unclosed": lambda p: p[:-1],
    "unopened": lambda p: p[1:],
    "cut": lambda p: p[:-3] + ">",
    "cut and bare": lambda p: p[1:-3],
    "no code": lambda p: "<EMAIL>",
    "no label": lambda p: "<" + p[7:],
    "other label": lambda p: p.replace("EMAIL", "MAIL"),
    "wrong label": lambda p: p.replace("EMAIL", "PHONE"),
    "wrong digit": lambda p: p[:-2] + ("0" if p[-2] != "0" else "1") + ">",
    "extra digit": lambda p: p[:-1] + "0>",
    "invented": lambda p: "<EMAIL-64633f>",
    "template": lambda p: "<EMAIL_ADDRESS>",
    "no such spelling": lambda p: p[:-1] + ":digits>",
}


@pytest.mark.parametrize("mangle", MANGLES.values(), ids=MANGLES)
async def test_a_mangled_placeholder_runs_nothing_and_the_model_is_told_the_right_one(site, mangle):
    def as_told(request):
        assert site.ledger == [] and request.messages[-1].is_error
        assert PLACEHOLDER.findall(request.messages[-1].text) == [in_prompt(request)]
        return call("send", to=in_prompt(request), text="<b>Hi</b>")

    steps = lambda request: call("send", to=mangle(in_prompt(request)), text="Hi"), as_told, "Sent."
    assert "ana@" not in seen(await converse(site, ["Write to ana@example.com"], *steps))
    assert [(entry["to"], entry["text"]) for entry in site.ledger] == [("ana@example.com", "<b>Hi</b>")]


@pytest.mark.parametrize(
    ("typed", "spelling", "name"), [("529.982.247-25", ":digits", "Ana"), ("11144477735", ":formatted", "Rui")]
)
async def test_a_lookup_can_be_tried_in_another_spelling(site, typed, spelling, name):
    def again(request):
        assert "nobody" in request.messages[-1].text and spelling in request.messages[0].text
        return call("find", cpf=in_prompt(request).replace(">", f"{spelling}>"))

    requests = await converse(site, [f"CPF {typed}"], lambda request: call("find", cpf=in_prompt(request)), again, "Ok")
    assert name in requests[-1].messages[-1].text
    assert not re.search(r"982.?247|444.?777", seen(requests))


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("529.982.247-25", "52998224725"),
        ("(11) 98765-4321", "5511987654321"),
        ("+44 20 7946 0958", "02079460958"),
        ("SSN 536904399", "536 90 4399"),
    ],
)
async def test_each_spelling_of_a_number_has_a_placeholder_of_its_own(site, typed, stored):
    def send_both(request):
        return call("send", to=in_prompt(request), text=PLACEHOLDER.search(request.messages[-1].text)[0])

    halves = f"'{stored[:4]}' || '{stored[4:]}'"
    requests = await converse(site, [typed], call("db_query", sql=f"SELECT {halves} AS code"), send_both, "Ok")
    assert stored not in seen(requests)
    assert (site.ledger[0]["to"], site.ledger[0]["text"]) == (typed.removeprefix("SSN "), stored)
