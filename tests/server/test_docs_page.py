"""The page at /docs, in Chromium."""

from playwright.sync_api import expect

from tests.console.browser import chromium, tab, violations
from tests.server.shop import SHOP
from tests.servers.toolcrib import serving
from toolcrib.testing import ScriptedModel


def test_it_shows_every_route_and_can_try_one(site):
    with (
        serving(site.write(SHOP).manifest, ScriptedModel("Good day.")) as server,
        chromium() as browser,
        tab(browser, server.url) as page,
    ):
        page.goto("/docs")
        for key in ("wrong", server.keys["admin"]):
            page.get_by_label("Your key").fill(key)
            page.keyboard.press("Enter")
            if key == "wrong":
                expect(page.get_by_role("alert")).to_contain_text("wrong")
        paths = server.admin.get("/openapi.json").json()["paths"]
        expect(page.locator(".route summary")).to_have_count(sum(map(len, paths.values())))
        shown = {tuple(text.split()[:2]) for text in page.locator(".route summary").all_inner_texts()}
        assert shown == {(method.upper(), path) for path, methods in paths.items() for method in methods}

        route = page.locator(".route", has_text="Start Run")
        route.locator("summary").click()
        expect(route).to_contain_text("Makes a retry safe")
        route.get_by_label("Body").fill('{"agent": "talker", "prompt": "Hi", "stream": true}')
        route.get_by_role("button").click()
        expect(route.get_by_role("status")).to_contain_text("event: run.finished")
        route.get_by_role("link", name="Run").first.click()
        expect(page.locator("details[open]", has=page.locator("#Run"))).to_contain_text("session_id")
        assert violations(page) == []
