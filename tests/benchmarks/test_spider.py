import json
import sqlite3
from argparse import Namespace
from contextlib import closing

import pytest
import spider

from tests.needs import public_data
from toolcrib.testing import ScriptedServer, call


@pytest.fixture
def database(tmp_path):
    file = tmp_path / "database/zoo/zoo.sqlite"
    file.parent.mkdir(parents=True)
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 'x'), (2, 'y'), (2, 'y'), (3, 'x');")
    return file


@pytest.mark.parametrize(
    ("sql", "gold", "right"),
    [
        ("SELECT a FROM t ORDER BY a DESC", "SELECT a FROM t", True),
        ("SELECT a FROM t ORDER BY a DESC", "SELECT a FROM t order  by a", False),
        ("SELECT b, a FROM t", "SELECT a, b FROM t ORDER BY a", True),
        ("SELECT 1, 2 UNION ALL SELECT 4, 3", "SELECT 1, 2 UNION ALL SELECT 3, 4", False),
        ("SELECT a, b FROM t", "SELECT a FROM t", False),
        ("SELECT DISTINCT a FROM t", "SELECT a FROM t", False),
        ("VALUES (1), (1), (2), (3)", "SELECT a FROM t", False),
        ("SELECT a FROM t WHERE a > 9", "SELECT a FROM t WHERE a < 0", True),
        ("SELECT nothing FROM nowhere", "SELECT a FROM t WHERE a < 0", False),
        ("", "SELECT a FROM t WHERE a < 0", False),
        ("DELETE FROM t", "SELECT a FROM t WHERE a < 0", False),
        ("SELECT * FROM nowhere", "SELECT * FROM nowhere", False),
    ],
)
def test_a_query_must_return_the_gold_rows(database, sql, gold, right):
    assert spider.matches(database, sql, gold) is right


@pytest.mark.parametrize("language", spider.QUESTIONS)
def test_the_parts_share_no_database(language):
    def databases(part):
        options = Namespace(data=public_data("spider"), language=language, part=part, seed=1, limit=None)
        return {item["db_id"] for item in spider.chosen_items(options)}

    assert databases("tune") == set(spider.TUNE)
    assert len(databases("report") - databases("tune")) == len(databases("report")) == 5


def test_the_last_query_that_worked_is_scored(database, tmp_path, benchmark):
    item = {"db_id": "zoo", "question": "How many?", "query": "SELECT count(*) FROM t"}
    (tmp_path / "questions.jsonl").write_text(f"{json.dumps(item)}\n" * 2)
    right, wrong, failing = (call("db_query", sql=sql) for sql in (item["query"], "SELECT a FROM t", "SELECT c FROM t"))
    with ScriptedServer(right, failing, "Four.", right, wrong, "Four.") as server:
        figures, log = benchmark("spider.py", server, "--data", tmp_path)
    assert (figures["n"], figures["right"], figures["without_doubt"]["share"]) == (2, 1, 1)
    assert "1/2 right" in log
    assert "gold: SELECT count(*) FROM t" in log
    assert 'so far: {"n": 1, "right": 1' in log


def test_doubted_answers_are_left_out_of_the_confident_score():
    scored = [spider.Scored(right, sure, True, 1) for right, sure in [(True, True), (True, False), (False, False)]]
    figures = spider.totals(scored)
    assert (figures["right"], figures["without_doubt"]["share"], figures["without_doubt"]["score"]) == (2, 0.3333, 1)
