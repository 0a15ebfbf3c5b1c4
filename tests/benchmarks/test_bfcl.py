from argparse import Namespace

import bfcl
import pytest
from bfcl_scoring import calls_match

from tests.needs import public_data
from toolcrib import Workspace
from toolcrib.core.errors import ModelError
from toolcrib.testing import ScriptedModel, ScriptedServer, call

FLOATS, WORDS = {"type": "array", "items": {"type": "float"}}, {"type": "array", "items": {"type": "string"}}
DICTS = {"type": "array", "items": {"type": "dict"}}


def function(required=(), **properties):
    parameters = {"type": "dict", "properties": properties, "required": list(required)}
    return {"name": "math.f", "description": "Computes.", "parameters": parameters}


@pytest.mark.parametrize(
    ("schema", "accepted", "value", "right"),
    [
        ("integer", [5, 6], 6, True),
        ("integer", [5], "5", False),
        ("integer", [5], 5.0, False),
        ("integer", [1], True, False),
        ("boolean", [True], 1, False),
        ("float", [5.0], 5, True),
        ("float", [0.3], 0.1 + 0.2, False),
        ("string", ["New York, N.Y."], "new-york_ny", True),
        ("string", ["say 'hi'"], 'say "hi"', True),
        ("string", ["New York"], "New York City", False),
        ("any", ["a b"], "AB", True),
        ("integer", ["my_count"], "my_count", True),
        ("integer", ["my_count"], "mycount", False),
        (FLOATS, [[1.0, 2.0]], [1.0, 2.0], True),
        (FLOATS, [[1.0, 2.0]], [1, 2], False),
        (FLOATS | {"type": "tuple"}, [[1.0]], [1.0], True),
        (WORDS, [["a b", "c"]], ["AB", "c"], True),
        (WORDS, [["a", "b"]], ["b", "a"], False),
        (WORDS, [["a", "b"]], ["a"], False),
        ({"type": "array", "items": WORDS}, [[["a"]]], [["A"]], False),
        ("dict", [{"k": ["a b"], "o": ["", 1]}], {"k": "AB"}, True),
        ("dict", [{"k": ["a"], "o": [1]}], {"k": "a"}, False),
        ("dict", [{"k": ["a"]}], {"k": "a", "other": 1}, False),
        (DICTS, [[{"k": [1]}, {"k": [2]}]], [{"k": 1}, {"k": 2}], True),
        (DICTS, [[{"k": [1]}, {"k": [2]}]], [{"k": 2}, {"k": 1}], False),
    ],
)
def test_values_follow_the_leaderboards_rules(schema, accepted, value, right):
    offered = function(x={"type": schema} if isinstance(schema, str) else schema)
    assert calls_match([("math.f", {"x": value})], [{"math.f": {"x": accepted}}], [offered]) is right


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"a": 1, "b": 1}, True),
        ({"a": 1, "b": 1, "c": 1}, True),
        ({"b": 1}, False),
        ({"a": 1}, False),
        ({"a": 1, "b": 1, "d": 1}, False),
        ({"a": 1, "b": 1, "e": 1}, False),
    ],
)
def test_only_an_optional_parameter_may_be_left_out_and_none_added(arguments, right):
    offered = function(["a"], **{name: {"type": "integer", "default": 1} for name in "abcd"})
    truth = [{"math.f": {"a": [1, ""], "b": [1], "c": [1, ""], "e": [1, ""]}}]
    assert calls_match([("math.f", arguments)], truth, [offered]) is right


@pytest.mark.parametrize(
    ("name", "made", "expected", "right"),
    [
        ("math.f", [2, 1], [[1], [2]], True),
        ("math.f", [1], [[1], [2]], False),
        ("math.f", [1, 1], [[1]], False),
        ("math.f", [1, 2], [[1, 2], [1]], False),
        ("math.g", [1], [[1]], False),
        ("math.f", [], [], True),
        ("math.f", [1], [], False),
    ],
)
def test_each_expected_call_takes_the_first_unused_one_that_passes(name, made, expected, right):
    calls, truth = [(name, {"x": x}) for x in made], [{"math.f": {"x": accepted}} for accepted in expected]
    assert calls_match(calls, truth, [function(x={"type": "integer"})]) is right


ONE, TWO, REFUSED = call("math_f", x=1), call("math_f", x=2), call("math_f")


@pytest.mark.parametrize(
    ("script", "expected", "right"),
    [
        ([ONE], [1], True),
        ([TWO], [1], False),
        ([[ONE, TWO]], [1, 2], True),
        ([[ONE, REFUSED]], [1], True),
        ([REFUSED, call("math_f", y=1), ONE], [1], True),
        ([REFUSED, call("math_f", y=1), call("math_f", z=1)], [1], False),
        ([REFUSED, "I cannot."], [], True),
        ([ONE], [], False),
        ([ModelError("It is down.")], [], False),
    ],
)
async def test_a_run_stops_at_the_first_calls_let_through(tmp_path, script, expected, right):
    functions = [function(["x"], x={"type": "integer"})]
    truth = [{"math.f": {"x": [x]}} for x in expected]
    item = {"function": functions, "question": [[{"content": "Compute it for 1 and 2."}]], "truth": truth}
    bfcl.write_workspace(tmp_path, functions, {})
    with ScriptedModel(*script) as model:
        async with Workspace.open(tmp_path, models={"default": model}) as crib:
            assert (await bfcl.attempt(crib, item))[0] is right
    assert len(model.requests) == len(script)


def test_the_report_part_is_never_topped_up_from_the_tune_part():
    def ids(group, part, limit):
        options = Namespace(data=public_data("bfcl"), part=part, seed=1, limit=limit)
        return {item["id"] for item in bfcl.chosen_items(group, options)}

    assert [len(ids(group, "report", 100)) for group in bfcl.GROUPS] == [100, 50, 50]
    assert not any(ids(group, "report", 1000) & ids(group, "tune", None) for group in bfcl.GROUPS)


def test_a_model_that_never_calls_passes_irrelevance_alone(benchmark):
    with ScriptedServer(*["No."] * 4) as server:
        figures, _ = benchmark("bfcl.py", server, "--data", public_data("bfcl"), "--limit", "2")
    assert [(figures[group]["n"], figures[group]["right"]) for group in bfcl.GROUPS] == [(2, 0), (1, 0), (1, 1)]
