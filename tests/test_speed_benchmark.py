"""The speed benchmark accepts a run only where the whole job was done."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

from toolcrib import Workspace


@pytest.fixture
def speed(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks" / "speed")
    monkeypatch.setenv("MODEL_KEY", "scripted-key")
    launching = import_module("launching")
    monkeypatch.delitem(launching.VARIABLES, "PYTHONPYCACHEPREFIX")
    with launching.scripted_model(sys.executable) as model:
        yield import_module("task"), model


@pytest.mark.parametrize(
    ("file", "old", "new", "outcome"),
    [
        ("toolcrib.yaml", "", "", None),
        ("toolcrib.yaml", "max_tools: 30", "", "tools were sent, not 30"),
        ("toolcrib.yaml", "context:", "trusted: true, context:", "not masked"),
        ("desks.py", "ticket, priority)", "ticket, 0)", "It went"),
    ],
)
async def test_a_short_cut_gets_no_right_answer(speed, tmp_path, file, old, new, outcome):
    task, model = speed
    task.write_workspace(tmp_path, f"{model}/30/0/masked/v1", 30, agent="max_tools: 30")
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    prompt, right = task.question(1, 30)
    async with Workspace.open(tmp_path) as crib:
        text = (await crib.run("clerk", prompt)).text
    assert text == right if outcome is None else text != right and outcome in text
