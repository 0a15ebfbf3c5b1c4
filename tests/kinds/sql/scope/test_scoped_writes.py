"""`execute` changes only permitted rows, and leaves them permitted."""

from dataclasses import replace

import pytest

from tests.kinds.sql.callers import asking
from tests.kinds.sql.dialects import only
from tests.kinds.sql.scope.conftest import SCOPE, TABLES
from toolcrib.core.errors import ToolError

CHANGES = """
UPDATE orders SET total = 5
UPDATE orders SET total = total + 1 WHERE id = 1 OR id = 6 -- or more
UPDATE {db}.orders AS o SET total = (SELECT count(*) FROM customers) WHERE o.id IN (SELECT order_id FROM items)
UPDATE items SET note = '9' WHERE CAST(note AS DECIMAL) > 1
UPDATE items SET order_id = 3 WHERE id = 5
UPDATE customers SET name = 'Bo', email = replace(email, 'c', 'b') WHERE customers.id > 0
INSERT INTO orders VALUES (50, 1, 'new', 1), (51, 1, 'new', 2)
INSERT INTO orders (id, customer_id) SELECT id + 100, 1 FROM orders
INSERT INTO products VALUES (9, 'Mug', 5)
DELETE FROM items WHERE id < 20
DELETE FROM items
"""
REFUSED = """
UPDATE orders SET customer_id = 2 WHERE id = 3
UPDATE items SET order_id = 1
UPDATE items SET order_id = NULL WHERE id = 5
INSERT INTO orders VALUES (50, 1, 'new', 1), (51, 2, 'new', 2)
INSERT INTO items VALUES (90, 1, 1, 'theirs')
INSERT INTO orders VALUES (1, 1, 'taken', 1)
UPDATE orders SET id = 99 WHERE id = 3
UPDATE orders SET total = -1
UPDATE customers SET password_hash = 'x'
UPDATE customers SET name = PASSWORD_HASH
UPDATE customers SET name = 'x' WHERE password_hash LIKE 'S%'
UPDATE customers SET name = (SELECT max(name) FROM staff)
INSERT INTO products (id, cost) VALUES (9, 1)
INSERT INTO products VALUES (9, 1, 'Mug', 5)
INSERT INTO products () VALUES (9, 1, 'Mug', 5)
INSERT INTO products (VALUES (9, 1, 'Mug', 5))
INSERT INTO products (SELECT 9, 1, 'Mug', 5)
DELETE FROM customers RETURNING password_hash
DELETE FROM staff
DELETE FROM spending
"""
REFUSED_BY = {
    "sqlite": """
        REPLACE INTO orders VALUES (1, 1, 'taken', 1)
        INSERT OR REPLACE INTO orders VALUES (1, 1, 'taken', 1)
        UPDATE OR REPLACE customers SET email = 'c2@example.comSECRET'
        INSERT INTO orders VALUES (1, 1, 'taken', 1) ON CONFLICT (id) DO UPDATE SET total = 0
        UPDATE customers SET 'password_hash' = 'x'
        UPDATE orders SET 'id' = 99 WHERE id = 3
        UPDATE customers SET name = customers.'password_hash'
        UPDATE orders SET total = 0 FROM products
        UPDATE orders SET rowid = 99 WHERE id = 3
        UPDATE orders SET 'rowid' = 99 WHERE id = 3
    """,
    "postgres": """
        INSERT INTO orders VALUES (1, 1, 'taken', 1) ON CONFLICT (id) DO UPDATE SET total = 0
        MERGE INTO orders USING products ON true WHEN MATCHED THEN DELETE
        WITH gone AS (DELETE FROM orders RETURNING id) UPDATE items SET note = ''
        DELETE FROM orders USING staff
        DELETE FROM ONLY orders
        UPDATE orders SET total = 0 FROM products
        UPDATE customers SET name = customers::text
        UPDATE customers c SET name = 'x' RETURNING to_json(c.*)
        UPDATE customers c SET name = 'x' RETURNING c.to_json
        UPDATE customers AS c SET name = 'x' RETURNING (SELECT to_json(c))
        UPDATE customers SET name = 'x' RETURNING to_json(public.customers.*)
        UPDATE customers c SET name = 'x' RETURNING c, *
        UPDATE customers "a""b" SET name = 'x' RETURNING "a""b"
        UPDATE customers SET id = NULL, name = 'x'
        UPDATE orders SET (total, id) = (1, 99) WHERE id = 3
    """,
    "mysql": """
        REPLACE INTO orders VALUES (1, 1, 'taken', 1)
        INSERT INTO orders VALUES (1, 1, 'taken', 1) ON DUPLICATE KEY UPDATE total = 0
        UPDATE orders, staff SET total = 0
        UPDATE products JOIN orders SET total = 0
        UPDATE orders SET total = 1--limit
        UPDATE orders SET total = 1--returning
        UPDATE (orders) SET total = 0
        DELETE o FROM orders o
        DELETE FROM orders USING orders JOIN products
        INSERT INTO orders SET id = 50, customer_id = 2
        UPDATE customers SET name = pássword_hash
    """,
}


def contents(store):
    return {table: store.run(f"SELECT * FROM {table} ORDER BY id") for table in TABLES}


async def test_a_change_does_what_it_would_on_a_copy_and_no_more(store):
    def of_others():
        return [row for rows in contents(store).values() for row in rows if "SECRET" in f"{row[1]}{row[2:3]}{row[-1]}"]

    copy, before, ana = store.copy(), of_others(), asking(customer_id=1)
    scoped, plain = await store.tools(), await copy.shop.tools(writes=True)
    for sql in CHANGES.strip().splitlines():
        ours, theirs = ({"sql": sql.format(db=one.namespace)} for one in (store, copy))
        preview = await scoped["execute"].preview(ours, ana)
        assert preview["rows"] == (await plain["execute"].preview(theirs, ana))["rows"], sql
        done = await scoped["execute"].run(ours, replace(ana, approved=True, preview=preview))
        assert done.data == (await plain["execute"].run(theirs, ana)).data and done.data["rows_changed"], sql
        for table in ("customers", "orders", "items", "products"):
            every = {"sql": f"SELECT * FROM {table} ORDER BY id"}
            assert (await scoped["query"].run(every, ana)).data == (await plain["query"].run(every, ana)).data, sql
    assert of_others()[1:] == before[1:]


async def test_a_change_that_would_leave_the_scope_changes_nothing(store):
    execute, before = (await store.tools())["execute"], contents(store)
    for sql in filter(str.strip, (REFUSED + REFUSED_BY[store.dialect]).splitlines()):
        with pytest.raises(ToolError) as caught:
            pytest.fail(f"{sql} gave {await execute.run({'sql': sql}, asking(customer_id=1))}")
        assert "SECRET" not in str(caught.value) and contents(store) == before, sql


@only("sqlite", "postgres")
async def test_returning_has_no_hidden_column(store):
    changed = await store.call("execute", "UPDATE customers SET name = 'Bo' RETURNING *, id * 2 AS twice")
    assert changed.data["rows"] == [[1, "Bo", "c1@example.com", 2]]
    sql = "WITH n AS (SELECT 9 AS id) INSERT INTO products AS p SELECT id, 'Mug', 5 FROM n RETURNING *"
    assert (await store.call("execute", sql)).data["rows"] == [[9, "Mug", 5]]
    ignored = await store.call("execute", "INSERT INTO orders VALUES (1, 1, 'x', 1) ON CONFLICT (id) DO NOTHING")
    assert ignored.data["rows_changed"] == 0


async def test_a_client_cannot_grant_themselves_rows(store):
    store.run("CREATE TABLE shares (id INTEGER PRIMARY KEY, reader INTEGER, owner INTEGER)")
    store.run("INSERT INTO shares VALUES (1, 1, 1)")
    owned = "customer_id IN (SELECT owner FROM shares WHERE reader = :customer_id)"
    for sql, problem in [
        ("INSERT INTO shares VALUES (2, 1, 2)", "more rows"),
        ("UPDATE shares SET owner = 2", "decides"),
    ]:
        with pytest.raises(ToolError, match=problem):
            await store.call("execute", sql, scope={"shares": "reader = :customer_id", "orders": owned})
    store.run("CREATE VIEW shared AS SELECT * FROM shares")
    with pytest.raises(ToolError, match="more rows"):
        scope = {"shares": "all", "orders": owned.replace("shares", "shared")}
        await store.call("execute", "INSERT INTO shares VALUES (2, 1, 2)", scope=scope)
    assert store.run("SELECT * FROM shares") == [(1, 1, 1)]


async def test_foreign_keys_to_tables_outside_the_scope_still_hold(store):
    columns = "id INTEGER PRIMARY KEY, customer_id INTEGER, clerk INTEGER, FOREIGN KEY (clerk) REFERENCES staff (id)"
    store.run(f"CREATE TABLE tickets ({columns})")
    scope = {"tickets": "customer_id = :customer_id"}
    assert (await store.call("execute", "INSERT INTO tickets VALUES (1, 1, 1)", scope=scope)).data["rows_changed"] == 1
    with pytest.raises(ToolError, match=r"(?i)foreign key"):
        await store.call("execute", "UPDATE tickets SET clerk = 5", scope=scope)


async def test_a_table_that_cannot_be_held_to_its_scope_is_not_changed(store):
    definition, sql, problem = {
        "sqlite": (
            "(id INTEGER PRIMARY KEY ON CONFLICT REPLACE, who INTEGER)",
            "INSERT INTO t VALUES (1, 1)",
            "UNIQUE",
        ),
        "postgres": ("(id INTEGER, who INTEGER)", "DELETE FROM t", "no primary key"),
        "mysql": ("(id INTEGER PRIMARY KEY, who INTEGER) ENGINE MyISAM", "INSERT INTO t VALUES (2, 2)", "cannot undo"),
    }[store.dialect]
    store.run(f"CREATE TABLE t {definition}", "INSERT INTO t VALUES (1, 2)")
    with pytest.raises(ToolError, match=problem):
        await store.call("execute", sql, scope={"t": "who = :customer_id"})
    assert store.run("SELECT * FROM t") == [(1, 2)]


@only("sqlite")
async def test_an_approver_sees_the_models_text_and_whose_rows_it_changes(store):
    execute, sql = (await store.tools(scope=SCOPE))["execute"], "DELETE FROM items WHERE id > 0"
    first, second = [await execute.preview({"sql": sql}, asking(customer_id=number)) for number in (1, 2)]
    assert first == {"sql": sql, "values": {"customer_id": 1}, "rows": 13}
    assert execute.identity(first) != execute.identity(second)
