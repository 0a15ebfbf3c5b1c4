"""What a small model is given to write SQL with."""

import re

import pytest

from toolcrib.core.errors import ToolError
from toolcrib.core.values import dump


async def hints(shop, **settings):
    tools = await shop.tools(**settings)
    await tools["query"].briefing("")
    return await tools["query"].hints()


async def test_notes_and_the_likeliest_examples_are_in_the_briefing(shop):
    examples = [{"question": f"Count {thing}", "sql": f"SELECT '{thing}'"} for thing in ("a", "b", "c", "refunds")]
    tools = await shop.tools(notes={"Orders.total": "in euros", "customers": "companies only"}, examples=examples)
    text = await tools["query"].briefing("How many refunds?")
    assert all(words in text for words in ("/* in euros */", "/* companies only */", "SELECT 'refunds'"))
    assert text.count("SELECT") == 3
    assert (await tools["schema"].hints()).spare


async def test_a_second_attempt_can_be_held_to_real_names(shop):
    tools = await shop.tools()
    await tools["query"].briefing("")
    hints = await tools["query"].hints()
    pattern = hints.patterns("")["sql"]
    with pytest.raises(ToolError) as caught:
        await shop.rows("SELECT country FROM orders")
    after = hints.patterns(dump(str(caught.value)))["sql"]
    assert re.fullmatch(after, "SELECT customers.country FROM customers")
    assert not re.fullmatch(after, "SELECT country FROM orders")
    assert len(hints.examples) == 6
    for _, arguments in hints.examples:
        assert re.fullmatch(pattern, arguments["sql"])
        assert (await shop.call("query", arguments)).success
    good = (
        "SELECT c.name, COUNT(*) AS total FROM customers c JOIN orders ON orders.customer_id = c.id WHERE name = 'a b'"
    )
    assert re.fullmatch(pattern, good)
    for old, new in [("c.name", "c.surname"), ("orders.customer_id", "orders.name"), ("customers", "clients")]:
        assert not re.fullmatch(pattern, good.replace(old, new))


async def test_a_clue_names_the_column_of_a_value_unless_reading_needs_consent(shop):
    question = "Which customers live in BRAZIL?"
    assert await (await hints(shop)).clue(question) == "customers.country = 'Brazil'"
    assert await (await hints(shop)).clue("Which customers are there?") == ""
    assert await (await hints(shop, approval="ask")).clue(question) == ""
    assert await (await hints(shop, per_action={"query": {"approval": "deny"}})).clue(question) == ""


async def test_no_clue_tells_that_a_word_is_a_password(shop):
    shop.run("CREATE TABLE staff (country TEXT, password TEXT)", "INSERT INTO staff VALUES ('Peru', 'Summer24')")
    assert await (await hints(shop)).clue("Who joined in Peru in Summer24?") == "staff.country = 'Peru'"
