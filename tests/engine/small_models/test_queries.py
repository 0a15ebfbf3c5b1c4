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


async def test_two_drafts_that_agree_make_an_answer_with_no_doubt_and_only_one_is_shown(ask):
    run, requests = await ask("analyst", ORDERS, query("SELECT count(id), 'x' FROM orders"), COUNT, "120 orders.")
    assert (run.text, run.doubt, run.tracking.steps) == ("120 orders.", None, 3)
    assert [(one.draft, one.arguments == COUNT.arguments) for one in run.calls] == [(True, False), (False, True)]
    assert "count(id)" not in said(requests[1]) and "count(id)" not in said(requests[2])
    assert requests[0].allowed.words is False and "shop_schema" not in [tool.name for tool in requests[0].tools]
    assert (requests[0].messages[0], requests[0].tools) == (requests[2].messages[0], requests[2].tools)


async def test_a_second_draft_has_the_facts_and_worked_examples_which_no_answer_or_write_sees(ask):
    _, (first, second, answer) = await ask("clerk", ORDERS, COUNT, COUNT, "120.")
    assert [tool.name for tool in second.tools] == ["shop_query"] and "FROM book" in said(second)
    for fact in ("We open on weekdays", "CREATE TABLE orders", "Today is", ORDERS):
        assert fact in second.messages[-1].text
    assert "FROM book" not in said(first) + said(answer)


async def test_the_majority_wins_but_any_other_result_makes_a_doubt(ask):
    wrong, other = query("SELECT count(*) FROM customers"), query("SELECT count(*) FROM products")
    run, requests = await ask("analyst", ORDERS, COUNT, wrong, COUNT, "120.")
    assert (run.doubt, run.calls[-1].data["rows"]) == ("uncertain_query", [[120]]) and "another result" in run.text
    assert len({said(request) for request in requests[:3]}) == 3
    run, _ = await ask("analyst", ORDERS, wrong, COUNT, other, "120.")
    assert run.doubt == "uncertain_query" and run.text.startswith("120.\n\n[Toolcrib] No second draft")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM orders o JOIN customers c ON c.id = o.product_id",
        "SELECT count(*) FROM customers WHERE id IN (SELECT id FROM orders)",
    ],
)
async def test_a_query_that_matches_the_ids_of_different_things_never_runs(ask, sql):
    run, requests = await ask("analyst", ORDERS, query(sql), COUNT, COUNT, "120.")
    assert (run.calls[0].status, run.doubt) == ("error", None)
    assert "linked by customers.id = orders.customer_id" in said(requests[2])


async def test_drafts_with_a_join_that_adds_nothing_do_not_outvote_those_without(ask):
    joined = query("SELECT max(p.price) + count(*) FROM products p JOIN orders o ON o.product_id = p.id")
    plain = query("SELECT max(price) FROM products")
    run, requests = await ask("analyst", "What is the top price?", joined, joined, plain, plain, "480.")
    assert "Do not join orders" in said(requests[1]) and (run.doubt, run.calls[-1].arguments) == (None, plain.arguments)
    run, _ = await ask("analyst", "What is the top price in any order?", joined, joined, "600.")
    assert run.doubt is None


async def test_nothing_is_in_doubt_where_every_draft_has_an_unasked_filter(ask):
    none = query("SELECT id FROM orders WHERE total > 100 AND status = 'lost'")
    run, _ = await ask("analyst", "Which orders are over 100?", *[none] * 5, "None.")
    assert run.doubt == "uncertain_query"


async def test_a_failed_query_is_answered_with_its_error_and_real_names(ask):
    good = query("SELECT count(*) FROM orders JOIN customers c ON c.id = customer_id WHERE c.country = 'Italy'")
    bad = query("SELECT count(*) FROM orders WHERE country = 'Italy'")
    run, (first, second, third, _) = await ask("analyst", "How many orders came from Italy?", bad, good, good, "Some.")
    assert "customers.country = 'Italy'" in first.messages[-1].text
    assert "no such column: country" in third.messages[-1].text and bad.arguments["sql"] not in said(third)
    assert "no such column" not in said(second)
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


async def test_no_query_runs_for_what_the_model_knows_is_not_stored(ask):
    customers, prompt = query("SELECT count(*) FROM customers"), "Quantos funcionários temos?"
    run, _ = await ask("analyst", prompt, customers, "Não sei.", places=["employees: none"])
    assert run.doubt == "cannot_tell" and 'nothing on "employees"' in run.text and run.calls[0].data is None
    assert "CREATE TABLE orders" in (last := ask.place_requests[0].messages[-1].text) and last.endswith(prompt)


async def test_about_a_stored_name_drafts_that_agree_are_shown_with_that_doubt(ask):
    prompt, places = "What has Bar Stella spent?", ["spending: none"]
    run, _ = await ask("analyst", prompt, COUNT, COUNT, "120.", places=places)
    assert run.doubt == "uncertain_query" and 'may hold nothing on "spending"' in run.text
    assert "customers.name = 'Bar Stella'" in ask.place_requests[0].messages[-1].text
    run, _ = await ask("analyst", prompt, query("SELECT 1"), COUNT, COUNT, "No idea.", places=places)
    assert run.doubt == "cannot_tell"


async def test_a_follow_up_is_declined_only_if_it_is_not_stored_after_its_question_either(ask):
    history, places = [(ORDERS, "120.")], ["now: none", "orders: orders"]
    run, _ = await ask("analyst", "And now?", COUNT, COUNT, "120.", history=history, places=places)
    assert run.doubt is None and ask.place_requests[1].messages[-1].text.endswith(f"{ORDERS} And now?")


async def test_drafts_that_agree_are_in_doubt_after_one_has_looked_for_what_does_not_exist(ask):
    customers = query("SELECT count(*) FROM customers")
    run, _ = await ask("analyst", "Quanto resta?", query("SELECT stock FROM products"), customers, customers, "20.")
    assert run.doubt == "uncertain_query" and '"stock"' in run.text


async def test_drafts_count_against_the_limits(ask):
    run, _ = await ask("analyst", ORDERS, *[query("SELECT name FROM orders")] * 5, "Sorry.")
    assert (run.doubt, run.tracking.steps) == ("cannot_tell", 6) and "no query worked" in run.text
    run, _ = await ask("hasty", ORDERS, COUNT, "120.")
    assert (run.status, run.doubt) == ("completed", "uncertain_query")


async def test_a_large_model_that_takes_over_sees_no_draft_and_gets_no_help(ask, site):
    site.write(site.manifest.read_text().replace("{name: analyst,", "{name: analyst, model: [default, large],"))
    with (
        ScriptedModel(COUNT, "orders: orders", ModelError("down"), small=True) as small,
        ScriptedModel(COUNT, "120.") as large,
    ):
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
    assert not any("119876543" in said(one) or "ana@" in said(one) for one in (*requests, *ask.place_requests))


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
