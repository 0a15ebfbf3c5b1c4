"""What a scope costs, against the same query with its filter written by hand: python -m benchmarks.scope"""

import argparse
import asyncio
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from toolcrib.core.request import Principal, RunRequest
from toolcrib.core.tools import CallContext, Setup, Tool
from toolcrib.kinds.sql import KIND

LIMIT = 1.5
# By the column that a scope goes by: a customer has 50 orders, and a tenant a tenth of them all.
OWNERS = {"customer": "customer_id", "tenant": "tenant_id"}
# {orders} and {items} stand where the filter of that table is written by hand.
QUERIES = {
    "by key": "SELECT * FROM orders WHERE {orders} id = 7",
    "latest": "SELECT id, total FROM orders WHERE {orders} total > 5 ORDER BY id DESC LIMIT 10",
    "grouped": "SELECT status, count(*), sum(total) FROM orders WHERE {orders} total > 5 GROUP BY status ORDER BY 1",
    "join": "SELECT i.id, total FROM orders o JOIN items i ON order_id = o.id WHERE {orders} {items} o.id = 7",
    "subquery scope": "SELECT count(*), sum(quantity) FROM items WHERE {items} quantity > 1",
    "IN subquery": "SELECT id FROM orders WHERE {orders} id IN (SELECT order_id FROM items WHERE {items} id = 7)",
    "function": "SELECT count(*) FROM orders WHERE {orders} lower(status) = 'open'",
    "barrier, by key": "SELECT * FROM orders WHERE {orders} id = 7 AND total * 2 > 5",
    "barrier, scan": "SELECT count(*) FROM orders WHERE {orders} total * 2 > 5",
    "= subquery": "SELECT id FROM orders WHERE {orders} id = (SELECT order_id FROM items WHERE {items} id = 7)",
}


def fill(rows: int) -> list[str]:
    places = range(len(str(rows - 1)))
    number = " + ".join(f"{10**place} * d{place}.n" for place in places)
    numbers = f"(SELECT {number} AS n FROM {', '.join(f'digits d{place}' for place in places)}) s WHERE n < {rows}"
    return [
        "CREATE TABLE digits (n INTEGER)",
        f"INSERT INTO digits VALUES {', '.join(f'({digit})' for digit in range(10))}",
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, tenant_id INTEGER, status VARCHAR(10), "
        "total INTEGER)",
        "CREATE TABLE items (id INTEGER PRIMARY KEY, order_id INTEGER, quantity INTEGER)",
        f"INSERT INTO orders SELECT n, n % {rows // 50}, n % 10, CASE WHEN n % 3 = 0 THEN 'open' ELSE 'sent' END, "
        f"n % 97 FROM {numbers} ORDER BY n",
        "INSERT INTO items SELECT id, id, id % 7 FROM orders ORDER BY id",
        "CREATE INDEX by_customer ON orders (customer_id)",
        "CREATE INDEX by_tenant ON orders (tenant_id)",
        "CREATE INDEX by_order ON items (order_id)",
    ]


async def query_tool(url: str, folder: Path, **settings: object) -> Tool:
    tools = await KIND.build(KIND.config(name="shop", url=url, **settings), Setup(folder / "toolcrib.yaml"))
    return next(tool for tool in tools if tool.action == "query")


async def measure(label: str, url: str, folder: Path, seconds: float) -> list[float]:
    """The two take turns, so that a busy machine slows both."""
    context, ratios = CallContext(request=RunRequest(principal=Principal(verified={"me": 7}))), []
    plain = await query_tool(url, folder)
    for owner, column in OWNERS.items():
        scope = {"orders": f"{column} = :me", "items": f"order_id IN (SELECT id FROM orders WHERE {column} = :me)"}
        filters = {table: f"{condition.replace(':me', '7')} AND" for table, condition in scope.items()}
        scoped = await query_tool(url, folder, scope=scope)
        for name, sql in QUERIES.items():
            calls = [(plain, sql.format(**filters)), (scoped, sql.format(orders="", items=""))]
            first, second = [(await tool.run({"sql": text}, context)).data for tool, text in calls]
            if first != second:
                sys.exit(f"{label}: the two forms of {name} give different rows.")
            times: list[list[float]] = [[], []]
            while len(times[0]) < 9 or sum(times[0]) + sum(times[1]) < seconds:
                for (tool, text), taken in zip(calls, times, strict=True):
                    start = time.perf_counter()
                    await tool.run({"sql": text}, context)
                    taken.append(time.perf_counter() - start)
            # Not the median, which jumps: a server takes one of two times to accept a connection.
            by_hand, by_scope = (1000 * statistics.mean(sorted(taken)[: len(taken) * 9 // 10]) for taken in times)
            figures = f"{by_hand:8.2f} ms by hand {by_scope:8.2f} ms scoped {by_scope / by_hand:6.2f}x"
            print(f"{label:<21} {owner:<9} {name:<18} {figures}", flush=True)
            ratios.append(by_scope / by_hand)
    return ratios


def main() -> None:
    from tests.servers.databases import mariadb, postgres

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--seconds", type=float, default=1.5, help="how long to repeat each query")
    options, ratios = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows in options.rows:
            with closing(sqlite3.connect(folder / f"shop{rows}.db")) as connection:
                connection.executescript(";".join([*fill(rows), "ANALYZE"]))
            ratios += asyncio.run(measure(f"SQLite {rows:,}", f"sqlite:///shop{rows}.db", folder, options.seconds))
        servers = ("PostgreSQL", postgres, "VACUUM ANALYZE"), ("MariaDB", mariadb, "ANALYZE TABLE orders, items")
        for product, start, analyse in servers:
            with start() as server:
                for rows in options.rows:
                    url = server.create_database(f"shop{rows}")
                    server.run(f"shop{rows}", *fill(rows), analyse)
                    ratios += asyncio.run(measure(f"{product} {rows:,}", url, folder, options.seconds))
    sys.exit(0 if max(ratios) <= LIMIT else f"A scoped query cost {max(ratios):.2f} times its form by hand.")


if __name__ == "__main__":
    main()
