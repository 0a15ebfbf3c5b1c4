"""Nothing that a function returns is lost on the way to JSON."""

import pytest

PRELUDE = """
import collections, sqlite3
import multidict, numpy as np, pandas as pd, polars as pl
two = pd.DataFrame({"city": ["Rio", "Roma"], "n": [1, 2]})
def row(sql):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute(sql).fetchone()
class Bag:
    def __iter__(self): return iter(range(30))
class Query(Bag):
    def __len__(self): return 30
    def __contains__(self, item): return False
    def __repr__(self): return "<Query [0, 1, ...]>"
"""
NANOSECOND = "2026-03-01T00:00:00.000000001"


def table(columns, *rows):
    return {"columns": columns.split(","), "rows": [list(row) for row in rows]}


@pytest.mark.parametrize(
    ("returned", "data"),
    [
        ("two", table("city,n", ("Rio", 1), ("Roma", 2))),
        ("pd.concat([two, two])", table("index,city,n", *[(0, "Rio", 1), (1, "Roma", 2)] * 2)),
        ("pd.concat([two.n, two.n * 2], axis=1)", table("n,n", (1, 2), (2, 4))),
        ("{'top': two.set_index('city')}", {"top": table("city,n", ("Rio", 1), ("Roma", 2))}),
        ("two.iloc[:0]", table("city,n")),
        ("pd.concat([two.n, two.n])", table("index,n", *[(0, 1), (1, 2)] * 2)),
        ("pd.Series([1, 2], ['a', 'a'])", table("index,value", ("a", 1), ("a", 2))),
        ("pd.Series({'a': 1, 'b': None})", {"a": 1, "b": None}),
        ("two.set_index('city').loc['Rio']", {"Rio": {"n": 1}}),
        ("two.groupby(['city', 'n']).size()", table("city,n,value", ("Rio", 1, 1), ("Roma", 2, 1))),
        (
            "two.groupby('city').agg({'n': ['min', 'max']})",
            table("city,n / min,n / max", ("Rio", 1, 1), ("Roma", 2, 2)),
        ),
        ("two.pivot(columns='city', values='n')", table("Rio,Roma", (1, None), (None, 2)) | {"columns_are": ["city"]}),
        ("pd.DataFrame({'id': [2**53 + 1], 'x': [0.5]})", table("id,x", (2**53 + 1, 0.5))),
        (
            "pd.DataFrame({'t': pd.to_datetime([None]), 'n': pd.array([None], 'Int64'), 'x': [np.inf]})",
            table("t,n,x", (None, None, "Infinity")),
        ),
        (f"[pd.NaT, pd.NA, pd.Timestamp('{NANOSECOND}')]", [None, None, NANOSECOND]),
        ("pl.concat([pl.DataFrame({'n': range(50)})] * 2).lazy()", table("n", *[(n,) for n in range(50)] * 2)),
        ("pl.Series('n', range(50))", table("n", *[(n,) for n in range(50)])),
        (f"np.array(['{NANOSECOND}', 'NaT'], 'datetime64[ns]')", [NANOSECOND, None]),
        ("np.timedelta64(5, 'ns')", "5 nanoseconds"),
        ("np.array([(1, 0.5)], [('id', 'i8'), ('x', 'f8')])", table("id,x", (1, 0.5))),
        ("[np.int64(1), np.bool_(True), np.longdouble(0.5), np.eye(2)]", [1, True, "0.5", [[1, 0], [0, 1]]]),
        ("np.ma.array([1, 2], mask=[0, 1])", [1, None]),
        ("{1: 'a', '1': 'b', None: 'c', 'null': 'd'}", [[1, "a"], ["1", "b"], [None, "c"], ["null", "d"]]),
        ("multidict.MultiDict([('a', 1), ('a', 2)])", [["a", 1], ["a", 2]]),
        ("[row('SELECT 1 AS a'), row('SELECT 1 AS a, 2 AS a')]", [{"a": 1}, [["a", 1], ["a", 2]]]),
        ("[Bag(), Query(), (n for n in range(30))]", [list(range(30))] * 3),
        ("collections.UserString('wait...')", "wait..."),
    ],
)
async def test_every_row_and_label_arrives(project, returned, data):
    assert (await project.call(await project.function(f"{PRELUDE}\ndef f(): return {returned}"))).data == data


async def test_an_async_function_may_return_a_stream(project):
    tool = await project.function("async def rows():\n yield 1\nasync def f(): return rows()")
    assert (await project.call(tool)).data == [1]
