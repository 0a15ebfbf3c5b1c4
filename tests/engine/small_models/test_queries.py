import re
import sqlite3
from contextlib import closing

import pytest

from toolcrib.core.errors import ModelError
from toolcrib.testing import ScriptedModel, call

ORDERS = "How many orders are there?"


def query(sql):
    return call("shop_query", sql=sql)


def said(request):
    return "\n".join(message.text + str(message.calls) for message in request.messages)


COUNT = query("SELECT count(*) FROM orders")


async def test_two_drafts_that_agree_make_an_answer_with_no_doubt_and_the_first_is_the_one_shown(ask):
    run, requests = await ask("analyst", ORDERS, COUNT, query("SELECT count(id), 'x' FROM orders"), "120 orders.")
    assert (run.text, run.doubt, run.tracking.steps) == ("120 orders.", None, 3)
    assert [(one.draft, one.arguments == COUNT.arguments) for one in run.calls] == [(True, False), (False, True)]
    assert "count(*)" not in said(requests[1]) and "count(id)" not in said(requests[2])
    assert requests[0].allowed.words is False and "shop_schema" not in [tool.name for tool in requests[0].tools]
    assert len({(one.messages[0].text, tuple(tool.name for tool in one.tools)) for one in requests}) == 1


async def test_the_majority_wins_and_three_results_make_a_doubt(ask):
    wrong, other = query("SELECT count(*) FROM customers"), query("SELECT count(*) FROM products")
    run, requests = await ask("analyst", ORDERS, wrong, COUNT, COUNT, "120.")
    assert (run.doubt, run.calls[-1].data["rows"], requests[2].temperature) == (None, [[120]], 0.7)
    run, _ = await ask("analyst", ORDERS, wrong, COUNT, other, "20.")
    assert run.doubt == "uncertain_query" and run.text.startswith("20.\n\n[Toolcrib] No second draft")


async def test_a_failed_query_is_answered_with_its_error_and_real_names(ask):
    good = query("SELECT count(*) FROM orders JOIN customers c ON c.id = customer_id WHERE c.country = 'Italy'")
    bad = query("SELECT count(*) FROM orders WHERE country = 'Italy'")
    run, (first, second, *_) = await ask("analyst", "How many orders came from Italy?", bad, good, good, "Some.")
    assert "customers.country = 'Italy'" in first.messages[-1].text
    assert "no such column: country" in second.messages[-1].text and bad.arguments["sql"] not in said(second)
    held = second.allowed.patterns["sql"]
    assert re.fullmatch(held, good.arguments["sql"]) and not re.fullmatch(held, bad.arguments["sql"])
    assert run.calls[-1].arguments == good.arguments


async def test_a_value_that_is_not_stored_is_told_and_nothing_takes_three_drafts(ask):
    wrong, right = (query(f"SELECT count(*) FROM orders WHERE status = '{one}'") for one in ("Cancelado", "cancelled"))
    run, requests = await ask("analyst", "Quantos pedidos foram cancelados?", wrong, right, right, "7 pedidos.")
    assert "No orders.status is 'Cancelado'" in said(requests[1]) and (run.text, run.doubt) == ("7 pedidos.", None)
    none = query("SELECT id FROM orders WHERE total < 0")
    run, _ = await ask("analyst", "Which orders have a negative total?", none, none, none, "None.")
    assert (run.text, run.doubt) == ("None.", None)


async def test_a_filter_that_nobody_asked_for_is_questioned_and_a_made_up_id_never_runs(ask):
    shipped = query("SELECT count(*) FROM orders WHERE status = 'shipped'")
    _, requests = await ask("analyst", ORDERS, shipped, COUNT, COUNT, "120.")
    assert "Filter by orders.status only if" in said(requests[1])
    run, _ = await ask(
        "analyst", ORDERS, query("SELECT count(*) FROM orders WHERE customer_id = 1"), COUNT, COUNT, "120"
    )
    assert (run.calls[0].status, run.calls[0].data) == ("error", None) and "orders.customer_id is 1" in run.calls[
        0
    ].message


@pytest.mark.parametrize(
    ("prompt", "sql", "name"),
    [
        ("Quantos funcionários temos?", "SELECT count(*) FROM employees", "employees"),
        ("What is the phone of Bar Stella?", "SELECT phone FROM customers", "phone"),
    ],
)
async def test_it_says_that_it_cannot_tell_where_the_data_lacks_what_was_asked(ask, prompt, sql, name):
    run, requests = await ask("analyst", prompt, query(sql), "Não sei.")
    assert run.text == f'Não sei.\n\n[Toolcrib] I cannot tell from this database: it has no "{name}".'
    assert (run.status, run.doubt, requests[1].allowed.tools) == ("completed", "cannot_tell", ())


async def test_a_query_about_something_else_is_in_doubt_though_its_drafts_agree(ask):
    customers = query("SELECT count(*) FROM customers")
    run, _ = await ask("analyst", "How many employees do we have?", customers, customers, "20.")
    assert run.doubt == "uncertain_query"
    run, _ = await ask("analyst", "Quanto resta?", query("SELECT stock FROM products"), customers, customers, "20.")
    assert run.doubt == "uncertain_query" and '"stock"' in run.text


async def test_drafts_count_against_the_limits(ask):
    run, _ = await ask("analyst", ORDERS, *[query("SELECT name FROM orders")] * 5, "Sorry.")
    assert (run.doubt, run.tracking.steps) == ("cannot_tell", 6) and "no query worked" in run.text
    run, _ = await ask("hasty", ORDERS, COUNT, "120.")
    assert (run.status, run.doubt) == ("completed", "uncertain_query")


async def test_a_large_model_that_takes_over_sees_no_draft_and_gets_no_help(ask, site):
    site.write(site.manifest.read_text().replace("{name: analyst,", "{name: analyst, model: [default, large],"))
    with ScriptedModel(COUNT, ModelError("down"), small=True) as small, ScriptedModel(COUNT, "120.") as large:
        async with site.open(small, large=large) as crib:
            run = await crib.run("analyst", ORDERS)
    assert (run.text, run.doubt) == ("120.", None)
    assert [message.text for message in large.requests[0].messages[1:]] == [ORDERS]


@pytest.mark.parametrize("rows", [1, 30])
async def test_an_untrusted_small_model_sees_no_identifier(ask, site, rows):
    with closing(sqlite3.connect(site.folder / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE leads (phone TEXT, email TEXT)")
        shop.executemany(
            "INSERT INTO leads VALUES (?, 'ana@example.com')", [(f"119876543{n:02}",) for n in range(rows)]
        )
    every = query("SELECT phone AS a, email FROM leads")
    _, requests = await ask("analyst", "List the leads of ana@example.com", every, every, "Here.", trusted=False)
    assert "<PHONE_" in said(requests[-1])
    assert not any("119876543" in said(one) or "ana@" in said(one) for one in requests)


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("'a', 1 UNION SELECT 'b', 2", "2.0, 'b' UNION SELECT 1, 'a'", True),
        ("'a', 1 UNION SELECT 'b', 2", "'a', 2 UNION SELECT 'b', 1", False),
        ("10.0 / 3", "round(10.0 / 3, 2)", True),
        ("0.001", "0.004", False),
        (f"'{'9' * 400}'", f"'{'9' * 400}'", True),
    ],
    ids=["order", "pairing", "rounding", "small", "huge"],
)
async def test_results_agree_by_their_rows(ask, first, second, agree):
    drafts = [query(f"SELECT {one}") for one in (first, second, *[first] * (not agree))]
    run, _ = await ask("analyst", ORDERS, *drafts, "So.")
    assert len(run.calls) == len(drafts)
