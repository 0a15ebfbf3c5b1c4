"""What `check` says about descriptions."""

import json
import shutil

import pytest

from tests.needs import ROOT
from tests.presets.accounts import SETTINGS, TOKEN
from toolcrib.starter import build_shop
from toolcrib.workspace.lint import MOST


async def warnings(site, tools, *agents):
    clerk = {"name": "clerk", "tools": [entry["name"] for entry in (*tools, *agents)]}
    site.write(json.dumps({"models": {"default": "ollama:m"}, "tools": tools, "agents": [clerk, *agents]}, indent=1))
    async with site.open() as crib:
        report = await crib.check()
    assert not report.errors
    return report.warnings


def described(*descriptions):
    return [{"name": f"t{n}", "function": "sample.add", "description": text} for n, text in enumerate(descriptions)]


async def test_tools_and_delegated_agents_need_a_description(site):
    tools = [{"name": "bare", "function": "sample.fail"}, {"name": "web", "kind": "http", "url": "http://127.0.0.1/"}]
    found = await warnings(site, [*tools, {"name": "add", "function": "sample.add"}], {"name": "helper"})
    assert [warning.split('"')[1].partition(".")[0] for warning in found] == ["bare", "web", "helper"]
    assert all("toolcrib.yaml:" in warning and "no description" in warning for warning in found)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("Get an order.", "Get an order.", True),
        ("Look up a customer by email.", "Finds customers by their email address.", True),
        (
            "Create a comment on a pull request in the repository.",
            "Delete a comment on a pull request in the repository.",
            False,
        ),
        ("Turn the kitchen ceiling light on.", "Turn the kitchen ceiling light off.", False),
        ("List orders.", "List the refunded orders of a customer.", False),
    ],
)
async def test_tools_that_are_easy_to_confuse(site, one, other, alike):
    found = await warnings(site, described(one, other))
    assert ['may confuse "t0" with "t1"' in warning for warning in found] == [True] * alike


async def test_two_databases_need_telling_apart(site):
    build_shop(site.folder / "shop.db")
    tools = [{"name": name, "kind": "sql", "url": "sqlite:///shop.db"} for name in ("sales", "staff")]
    assert len(await warnings(site, tools)) == 1
    assert await warnings(site, [tool | {"description": f"About {tool['name']}."} for tool in tools]) == []


async def test_one_preset_twice_needs_telling_apart(site):
    settings = SETTINGS["slack"] | {"base_url": "http://127.0.0.1"}
    tools = [{"name": name, "preset": "slack", "with": settings} for name in ("sales", "staff")]
    assert len(await warnings(site, tools)) == 1
    assert await warnings(site, [tool | {"description": f"For {tool['name']}."} for tool in tools]) == []


async def test_warnings_are_bounded(site):
    found = await warnings(site, described(*["Get an order."] * 40))
    assert len(found) == MOST + 1 and "only the first" in found[-1]


async def test_the_presets_together_draw_no_warning(site):
    settings = {name: one | {"base_url": "http://127.0.0.1"} for name, one in SETTINGS.items()}
    settings["slack_webhook"] = {"url": f"http://127.0.0.1/services/T1/B1/{TOKEN}"}
    settings["google_calendar"]["token_url"] = "http://127.0.0.1/token"
    assert await warnings(site, [{"name": name, "preset": name, "with": one} for name, one in settings.items()]) == []


async def test_the_starter_workspace_draws_no_advice(site):
    shutil.copy(ROOT / "src/toolcrib/starter/toolcrib.yaml", site.manifest)
    build_shop(site.folder / "shop.db")
    async with site.open() as crib:
        report = await crib.check()
    assert (report.tools, [warning for warning in report.warnings if not warning.startswith("The model")]) == (3, [])
