import re

import pytest

from toolcrib.core.errors import ToolError
from toolcrib.core.values import dump


async def query(shop, sql, **settings):
    return await shop.call("query", {"sql": sql}, **settings)


async def test_a_name_with_one_reading_is_mended_and_the_query_that_ran_is_shown(shop):
    cases = {
        "SELECT count(customer.id) FROM customer": [[3]],
        "SELECT customer_name FROM customers WHERE CustomerId = 2": [["Zoë"]],
        "SELECT count(c.total) FROM customers c JOIN orders o ON o.customer_id = c.id": [[3]],
        "SELECT customers.name FROM customers c WHERE id = 3": [["Li"]],
        "SELECT id, country FROM orders WHERE total > 1": [[3, "France"]],
        "SELECT count(*) FROM orders WHERE customers.name = 'Ana'": [[2]],
        "SELECT name n FROM customer c WHERE NOT EXISTS (SELECT 1 FROM orders WHERE customer_id = c.id) ORDER BY n": [
            ["Li"]
        ],
    }
    for sql, rows in cases.items():
        result = await query(shop, sql)
        assert (result.data["rows"], "mended" in result.message) == (rows, True), sql
        again = await query(shop, result.data["sql"])
        assert (again.data["rows"], again.message) == (rows, "")


async def test_what_could_mean_something_else_is_explained_and_not_mended(shop):
    cases = {
        "SELECT contry FROM customers": "Did you mean customers.country?",
        "SELECT count(*) FROM customers c WHERE total > 0": "Add JOIN orders ON c.id = orders.customer_id.",
        "SELECT id FROM orders JOIN customers ON customer_id = customers.id": "orders.id or customers.id",
        "SELECT nope FROM customer": "Read as: SELECT nope FROM customers",
    }
    for sql, advice in cases.items():
        with pytest.raises(ToolError) as caught:
            await query(shop, sql)
        assert advice in str(caught.value)


async def test_an_empty_result_gets_a_second_look(shop):
    mended = await query(shop, "SELECT count(*) FROM customers WHERE country = ' brazil'")
    assert (mended.data["rows"], mended.data["sql"].endswith("'Brazil'")) == ([[2]], True)
    other = await query(shop, "SELECT name FROM customers WHERE country IN ('O''Br')")
    assert (other.data["rows"], "'Brazil'" in other.message, "sql" in other.data) == ([], True, False)
    assert (await query(shop, "SELECT name FROM customers WHERE country = 'France' AND id = 9")).message == ""


async def test_mending_can_be_turned_off(shop):
    with pytest.raises(ToolError, match="Did you mean customers"):
        await query(shop, "SELECT * FROM customer", mend=False)
    result = await query(shop, "SELECT id FROM customers WHERE name = ' li'", mend=False)
    assert (result.data["rows"], result.message.endswith("name = 'Li'")) == ([], True)


async def test_notes_and_the_likeliest_examples_are_in_the_briefing(shop):
    examples = [{"question": f"Count {thing}", "sql": f"SELECT '{thing}'"} for thing in ("a", "b", "c", "refunds")]
    tools = await shop.tools(notes={"Orders.total": "in euros", "customers": "companies only"}, examples=examples)
    text = await tools["query"].briefing("How many refunds?")
    assert all(words in text for words in ("/* in euros */", "/* companies only */", "SELECT 'refunds'"))
    assert text.count("SELECT") == 3
    assert (await tools["schema"].coaching()).spare


async def test_a_second_attempt_can_be_held_to_real_names(shop):
    tools = await shop.tools()
    await tools["query"].briefing("")
    coaching = await tools["query"].coaching()
    pattern = coaching.patterns("")["sql"]
    with pytest.raises(ToolError) as caught:
        await query(shop, "SELECT country FROM orders", mend=False)
    after = coaching.patterns(dump(str(caught.value)))["sql"]
    assert re.fullmatch(after, "SELECT customers.country FROM customers")
    assert not re.fullmatch(after, "SELECT country FROM orders")
    assert len(coaching.examples) == 6
    for _, arguments in coaching.examples:
        assert re.fullmatch(pattern, arguments["sql"])
        assert "sql" not in (await query(shop, arguments["sql"])).data
    good = (
        "SELECT c.name, COUNT(*) AS total FROM customers c JOIN orders ON orders.customer_id = c.id WHERE name = 'a b'"
    )
    assert re.fullmatch(pattern, good)
    for old, new in [("c.name", "c.surname"), ("orders.customer_id", "orders.name"), ("customers", "clients")]:
        assert not re.fullmatch(pattern, good.replace(old, new))


async def test_a_query_that_lacks_a_join_comes_back_with_one_that_has_it(shop):
    with pytest.raises(ToolError) as caught:
        await query(shop, "SELECT name FROM customers WHERE total > 1")
    assert (await query(shop, str(caught.value).rpartition("it would be: ")[2])).data["rows"] == [["Zoë"]]


async def test_a_join_that_skips_a_table_is_given_the_path(shop):
    shop.run("CREATE TABLE refunds (order_id INTEGER, FOREIGN KEY (order_id) REFERENCES orders (id))")
    with pytest.raises(ToolError, match=r"Use JOIN orders ON r\.order_id = orders\.id JOIN customers ON"):
        await query(shop, "SELECT 1 FROM refunds r JOIN customers c ON r.country = c.country")


async def test_nothing_is_mended_behind_the_back_of_an_approval_rule(shop):
    rules = [{"when": {"sql": ["*customers*", "*'Brazil'*"]}, "then": "deny"}]
    with pytest.raises(ToolError, match="Did you mean customers"):
        await query(shop, "SELECT * FROM customer", approval=rules)
    result = await query(shop, "SELECT id FROM customers WHERE name = ' li'", per_action={"query": {"approval": rules}})
    assert result.data["rows"] == []
