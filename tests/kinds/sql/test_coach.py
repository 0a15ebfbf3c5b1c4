"""The review of a small model's drafts, and the clues that it is given."""

import pytest


async def coaching(shop, **settings):
    tools = await shop.tools(**settings)
    await tools["query"].briefing("")
    return await tools["query"].coaching()


async def review(shop, question, sql, earlier="", **settings):
    arguments, weight = await (await coaching(shop, **settings)).review({"sql": sql}, question, earlier)
    return arguments["sql"], weight


async def rows(shop, sql):
    result = await shop.call("query", {"sql": sql}, mend=False)
    return sorted(result.data["rows"])


async def test_a_draft_that_fits_its_question_is_left_as_it_is(shop):
    cases = {
        "How many customers are from Brazil?": "select count(*) from customers where country='Brazil'",
        "Quantos clientes há?": "SELECT COUNT(*) FROM customers",
        "Who has no orders?": "SELECT name FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)",
        "Remove every order": "DELETE FROM orders",
    }
    for question, sql in cases.items():
        assert await review(shop, question, sql) == (sql, 0), question


async def test_the_usual_slips_are_undone(shop):
    cases = [
        ("Which customer names have an order total above 1?", "SELECT name FROM customers WHERE total > 1", [["Zoë"]]),
        ("How many customers are from Brazil?", "SELECT COUNT(*) FROM customers WHERE name = 'brazil'", [[2]]),
        (
            "How many orders has the customer Ana?",
            "SELECT COUNT(*) FROM orders JOIN customers ON orders.id = customers.id WHERE name = 'Ana'",
            [[2]],
        ),
        (
            "List the id of the customers Ana and Li",
            "SELECT id FROM customers WHERE name = 'Ana' AND name = 'Li'",
            [[1], [3]],
        ),
        (
            "Which country has both the customers Ana and Zoë?",
            "SELECT country FROM customers WHERE name = 'Ana' AND name = 'Zoë'",
            [],
        ),
        ("What is the country of the customer Zoë?", "SELECT id FROM customers WHERE name = 'Zoë'", [["France"]]),
    ]
    for question, draft, expected in cases:
        sql, weight = await review(shop, question, draft)
        assert (sql != draft, weight, await rows(shop, sql)) == (True, 0, expected), sql


@pytest.mark.parametrize(
    ("question", "sql"),
    [
        ("How many customers are there?", "SELECT COUNT(*) FROM customers WHERE country = 'Peru'"),
        ("How many customers are from Brazil?", "SELECT COUNT(*) FROM customers"),
        ("How many orders have a total above 15?", "SELECT COUNT(*) FROM orders WHERE total > 150"),
        ("How many customers are there in each country?", "SELECT COUNT(*) FROM customers"),
        ("What is the average order total?", "SELECT SUM(total) FROM orders"),
        ("Who is there?", "SELECT nobody FROM nowhere"),
        ("Who is there?", "SELECT name FROM (("),
    ],
)
async def test_a_fault_that_no_edit_undoes_is_weighed_so_that_another_draft_is_written(shop, question, sql):
    kept, weight = await review(shop, question, sql)
    assert kept == sql and weight > 0


async def test_no_join_is_added_that_would_count_a_row_twice(shop):
    draft = "SELECT SUM(customers.id) FROM customers WHERE total > 0"
    assert (await review(shop, "", draft))[0] == draft


async def test_a_follow_up_may_take_values_from_what_was_said_before(shop):
    sql = "SELECT COUNT(*) FROM customers WHERE country = 'France' AND id > 1"
    assert await review(shop, "And in France?", sql, "How many customers above id 1 are in Brazil?") == (sql, 0)


async def test_with_mending_off_a_draft_is_only_weighed(shop):
    draft = "SELECT name FROM customers WHERE total > 1"
    sql, weight = await review(shop, "Which customers have a total above 1?", draft, mend=False)
    assert sql == draft and weight > 0


async def test_a_clue_names_the_column_of_a_value_unless_reading_needs_consent(shop):
    question = "Which customers live in BRAZIL?"
    assert await (await coaching(shop)).clue(question) == "customers.country = 'Brazil'"
    assert await (await coaching(shop)).clue("Which customers are there?") == ""
    assert await (await coaching(shop, approval="ask")).clue(question) == ""
    assert await (await coaching(shop, per_action={"query": {"approval": "deny"}})).clue(question) == ""
