"""The eval command, in real processes."""

import json
from xml.etree import ElementTree

import pytest

from toolcrib.testing import ScriptedServer, call


def respond(body):
    return "Done." if body["model"] == "lazy" or body["messages"][-1]["role"] == "tool" else call("add", a=1)


@pytest.fixture(autouse=True)
def _workspace(site):
    with ScriptedServer(respond=respond) as server:
        site.write(f"""
        models:
          default: {{provider: openai-compatible, model: keen, base_url: "{server.url}"}}
          lazy: {{provider: openai-compatible, model: lazy, base_url: "{server.url}"}}
        tools: [{{name: add, function: sample.add, effect: read, triggers: [What is 1 + 1?]}}]
        agents: [{{name: clerk, tools: [add]}}]
        """)
        yield


def test_models_are_compared_side_by_side(site):
    done = site.cli("eval", "--model", "default", "--model", "lazy", "--junit", "out/report.xml")
    assert done.returncode == 1
    assert any(line.split()[-2:] == ["passed", "failed"] for line in done.stdout.splitlines())
    assert 'Expected it to pick add, but it answered "Done."' in done.stdout
    assert "[2/2]" in done.stderr and "Tool search has seen" in done.stderr
    suites = ElementTree.parse(site.folder / "out/report.xml").getroot()
    assert [(suite.get("name"), suite.get("failures")) for suite in suites] == [("default", "0"), ("lazy", "1")]


def test_a_saved_run_passes(site):
    run = json.loads(site.cli("run", "clerk", "Count on", "--json").stdout)
    assert site.cli("eval", "--save", run["id"], "--name", "counting").returncode == 0
    done = site.cli("eval", "-k", "COUNT", "--json")
    assert (done.returncode, [result["name"] for result in json.loads(done.stdout)["results"]]) == (0, ["counting"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--model", "default", "--model", "lazzy"], 'mean "lazy"'), (["--junit", "toolcrib.yaml"], "left as it is")],
)
def test_bad_usage_stops_before_any_case(site, arguments, message):
    done = site.cli("eval", *arguments)
    assert done.returncode == 2 and message in done.stderr and "[1/" not in done.stderr
