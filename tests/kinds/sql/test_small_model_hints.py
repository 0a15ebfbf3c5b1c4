"""What a small model is given to write SQL with."""

import re

import pytest

from toolcrib.core.errors import ToolError
from toolcrib.core.hints import Filter, Lack


async def hints(shop, **settings):
    tools = await shop.tools(**settings)
    await tools["query"].briefing("")
    return tools["query"].hints()


async def test_notes_and_the_likeliest_examples_are_in_the_briefing(shop):
    examples = [{"question": f"Count {thing}", "sql": f"SELECT '{thing}'"} for thing in ("a", "b", "c", "refunds")]
    tools = await shop.tools(notes={"Orders.total": "in euros", "customers": "companies only"}, examples=examples)
    text = await tools["query"].briefing("How many refunds?")
    assert all(words in text for words in ("/* in euros */", "/* companies only */", "SELECT 'refunds'"))
    assert text.count("SELECT") == 3
    assert tools["schema"].hints().spare


async def error_of(shop, sql):
    with pytest.raises(ToolError) as caught:
        await shop.rows(sql)
    return str(caught.value)


async def test_the_briefing_lists_the_values_of_categories_only(shop):
    shop.run(
        "CREATE TABLE staff (role TEXT, password TEXT, phone TEXT, remark TEXT, door_pin TEXT)",
        *["INSERT INTO staff VALUES ('it''s me', 'Summer24', '11987654321', 'a */ b', '4821')"] * 3,
    )
    shop.run("INSERT INTO customers VALUES (4, 'Rui', 'France')")
    text = await (await shop.tools())["query"].briefing("")
    assert "country text /* 'Brazil', 'France' */" in text and "'it''s me'" in text
    assert not any(value in text for value in ("Zoë", "Summer24", "11987654321", "a */ b", "4821"))
    for settings in ({"approval": "ask"}, {"mend": False}):
        assert "Brazil" not in await (await shop.tools(**settings))["query"].briefing("")


async def test_a_draft_can_be_held_to_real_names(shop):
    own = await hints(shop)
    assert own.patterns("division by zero", ()) == {}
    pattern = own.patterns(await error_of(shop, "SELECT country FROM orders"), ())["sql"]
    good = "SELECT c.country, COUNT(*) AS n_all FROM customers c JOIN orders ON orders.customer_id = c.id"
    assert re.fullmatch(pattern, good)
    for old, new in [
        ("c.country", "country"),
        ("c.id", "c.key"),
        ("orders.customer_id", "orders.name"),
        ("customers", "clients"),
    ]:
        assert not re.fullmatch(pattern, good.replace(old, new))
    assert not re.fullmatch(own.patterns("", ["customers.country"])["sql"], good)


@pytest.mark.parametrize(
    ("sql", "lack"),
    [
        ("SELECT count(*) FROM employees", Lack("employees", True)),
        ("SELECT phone_number FROM customers", Lack("phone_number", False)),
        ("SELECT count(*) FROM customer", None),
        ("SELECT customer_name FROM customers", None),
        ("SELECT country FROM orders", None),
    ],
)
async def test_a_name_is_lacking_only_if_nothing_is_like_it(shop, sql, lack):
    assert (await hints(shop)).lack(await error_of(shop, sql)) == lack


async def test_keys_are_known_by_an_arguments_name_and_in_a_query(shop):
    own = await hints(shop)
    assert [own.key_for(name) for name in ("order", "orderId", "customer_id", "to", "")] == [
        *("orders.id", "orders.id", "customers.id", "", "")
    ]
    assert own.outputs({"sql": "SELECT o.customer_id FROM orders o WHERE id = 1"}) == ["customers.id"]
    assert own.outputs({"sql": "SELECT max(id) AS last FROM orders"}) == ["orders.id"]
    assert own.filters({"sql": "DELETE FROM orders WHERE customer_id = 7"}) == [Filter("orders.customer_id", "7", True)]
    assert own.filters({"sql": "no query"}) == own.outputs({}) == []


async def test_a_stored_value_that_a_request_names_is_found_unless_reading_needs_consent(shop):
    shop.run("INSERT INTO customers VALUES (4, 'Café Sol', 'IT'), (5, 'Longest', 'IT')")
    own, question = await hints(shop), "Which customers live in BRAZIL?"
    assert own.named_values(question) == ["customers.country = 'Brazil'"]
    assert own.named_values("what did cafe sol buy in IT?") == [
        "customers.name = 'Café Sol'",
        "customers.country = 'IT'",
    ]
    assert own.named_values("Which customers have had it the longest?") == []
    assert (await hints(shop, approval="ask")).named_values(question) == []
    assert (await hints(shop, per_action={"query": {"approval": "deny"}})).named_values(question) == []


async def test_nothing_tells_that_a_word_is_a_password(shop):
    shop.run("CREATE TABLE staff (country TEXT, password TEXT)", "INSERT INTO staff VALUES ('Peru', 'Summer24')")
    assert (await hints(shop)).named_values("Who joined in Peru in Summer24?") == ["staff.country = 'Peru'"]
