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
        "Which 2 countries have the most customers?": (
            "SELECT country, COUNT(*) FROM customers GROUP BY country ORDER BY COUNT(*) DESC LIMIT 2"
        ),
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


STAFF = [
    "CREATE TABLE staff (id INTEGER PRIMARY KEY, name VARCHAR(40), country VARCHAR(40), born INTEGER, password TEXT)",
    "ALTER TABLE customers ADD staff_id INTEGER REFERENCES staff (id)",
    "CREATE TABLE cards (customer_id INTEGER PRIMARY KEY)",
    "INSERT INTO staff VALUES (1, 'Galaxy S21', 'Peru', 1970, 'Summer24')",
]


async def test_a_right_draft_is_never_edited_into_another_question(shop):
    shop.run(*STAFF)
    cases = {
        "Which nation is the customer with the name Ana from?": "SELECT country FROM customers WHERE name = 'Ana'",
        "Which order has the highest total?": "SELECT id FROM orders ORDER BY total DESC LIMIT 1",
        "Who is the oldest of the staff, and how old?": "SELECT name, born FROM staff ORDER BY born LIMIT 1",
        "How many orders of customer 1 have a total of 5 or over?": (
            "SELECT COUNT(*) FROM orders WHERE customer_id = 1 AND total >= 5"
        ),
        "The id or name of Ana in Brazil?": "SELECT id, name FROM customers WHERE name = 'Ana' AND country = 'Brazil'",
        "Who is not in Brazil or France?": "SELECT * FROM customers WHERE country <> 'Brazil' AND country <> 'France'",
        "How many staff are in Brazil?": "SELECT COUNT(*) FROM staff WHERE country = 'Brazil'",
        "Quantos clientes há no Peru?": "SELECT COUNT(*) FROM customers WHERE country = 'Peru'",
        "Is there any staff called Zoë?": "SELECT COUNT(*) FROM staff WHERE name = 'Zoë'",
        "Is the Galaxy S21+ there?": "SELECT COUNT(*) FROM staff WHERE name = 'Galaxy S21+'",
        "Quantos têm cartão?": "SELECT COUNT(*) FROM customers JOIN cards ON customers.id = cards.customer_id",
    }
    for question, sql in cases.items():
        assert (await review(shop, question, sql))[0] == sql, question


async def test_or_takes_the_place_of_and_between_the_values_that_it_joins(shop):
    draft = "SELECT name FROM customers WHERE country = 'France' AND name = 'Li'"
    sql, _ = await review(shop, "Which customers are in France or are called Li?", draft)
    assert await rows(shop, sql) == [["Li"], ["Zoë"]]


async def test_a_right_draft_weighs_no_more_than_its_usual_rival(shop):
    cases = [
        ("Quantos pedidos acima de 10,5?", "SELECT COUNT(*) FROM orders WHERE total > {}", "10.5", "10"),
        ("Which order has the highest total?", "SELECT {} FROM orders ORDER BY total DESC LIMIT 1", "id", "total"),
        ("Which nation has the customer name Ana?", "SELECT {} FROM customers WHERE name = 'Ana'", "country", "name"),
        ("Who are the customers of interest?", "SELECT name FROM customers {}", "", "ORDER BY id"),
        (f"{'Olá. ' * 300}Pedidos acima de 7?", "SELECT COUNT(*) FROM orders {}", "WHERE total > 7", ""),
    ]
    for question, sql, *parts in cases:
        right, rival = [(await review(shop, question, sql.format(part), mend=False))[1] for part in parts]
        assert right <= rival, question


async def test_a_value_beyond_the_sampled_rows_stays_where_the_draft_looks_for_it(shop):
    tens = shop.numbers(4)
    shop.run(
        f"INSERT INTO customers SELECT 10 + t0.n + 10 * t1.n + 100 * t2.n + 1000 * t3.n, 'x', 'y' FROM {tens}",
        "INSERT INTO customers VALUES (20000, 'France', 'y')",
    )
    sql = "SELECT COUNT(*) FROM customers WHERE name = 'France'"
    assert await review(shop, "Quantos se chamam France?", sql) == (sql, 0)


async def test_rejoining_keeps_a_match_by_value_and_a_tie_to_the_outer_query(shop):
    shop.run(*STAFF)
    for sql in (
        "SELECT born FROM staff JOIN customers ON staff.country = customers.country WHERE total > 1",
        "SELECT born FROM staff JOIN customers USING (country) WHERE total > 1",
        "SELECT born FROM staff s WHERE EXISTS (SELECT 1 FROM customers WHERE staff_id = s.id AND total > 1)",
    ):
        assert (await review(shop, "", sql))[0] == sql


async def test_no_clue_tells_that_a_word_is_a_password(shop):
    shop.run(*STAFF)
    assert await (await coaching(shop)).clue("Who joined in Peru in Summer24?") == "staff.country = 'Peru'"


@pytest.mark.parametrize("per_action", [{"export": {"approval": "ask"}}, {"query": {"enabled": False}}])
async def test_the_review_of_an_export_reads_no_rows_without_consent(shop, per_action):
    tools = await shop.tools(per_action=per_action)
    await tools["export"].briefing("")
    arguments = {"sql": "SELECT id FROM customers WHERE name = 'France'", "filename": "a.csv"}
    assert (await (await tools["export"].coaching()).review(arguments, "Clientes de France", ""))[0] == arguments
