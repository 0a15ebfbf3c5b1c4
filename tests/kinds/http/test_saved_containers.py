"""A reply that is a zip container is saved only once it has been searched for secrets."""

import io
import zipfile
from collections.abc import Iterator

import pytest

from tests.conftest import Site
from tests.servers.web import Reply, WebServer

KEY = "Xk9mP2vL&q8Rt'Ab12"


def zipped(*members: str | bytes, method: int = zipfile.ZIP_DEFLATED) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for number, member in enumerate(members):
            archive.writestr(f"part{number}.xml", member)
    return buffer.getvalue()


REFUSED = {
    "zip": (lambda: zipped("clean", f"key={KEY}"), "[secret:API_TOKEN]"),
    "utf-16": (lambda: zipped(KEY.encode("utf-16")), "[secret:API_TOKEN]"),
    "word runs": (lambda: zipped("<w:t>Xk9mP2</w:t><w:t>vL&amp;q8Rt'Ab12</w:t>"), "[secret:API_TOKEN]"),
    "nested": (lambda: zipped(zipped(zipped(KEY))), "[secret:API_TOKEN]"),
    "too deep": (lambda: zipped(zipped(zipped(zipped("clean")))), "more than 3 deep"),
    "too large": (lambda: zipped(*[bytes(1_000_000)] * 101), "more than 100 MB"),
    "too many": (lambda: zipped(*[zipped(*[""] * 5001)] * 2), "10,000 files"),
    "bzip2": (lambda: zipped(KEY, method=zipfile.ZIP_BZIP2), "another method"),
    "cut off": (lambda: zipped(KEY)[:-30], "damaged"),
}


@pytest.fixture
def server(site: Site) -> Iterator[WebServer]:
    with WebServer() as web:
        tool = f'{{name: get, kind: http, url: "{web.url}", headers: {{X-Key: "${{API_TOKEN}}"}}, save_as: a.zip}}'
        site.write(f"tools: [{tool}]", env={"API_TOKEN": KEY})
        yield web


@pytest.mark.parametrize("case", REFUSED)
async def test_one_that_holds_a_secret_or_cannot_be_searched_is_not(site: Site, server: WebServer, case: str) -> None:
    make, reason = REFUSED[case]
    server.on("*", Reply(200, make()))
    async with site.open() as crib:
        result = await crib.call("get")
    assert result.status == "error" and reason in result.message
    assert not (site.folder / "files/a.zip").exists()


async def test_a_clean_one_keeps_every_byte(site: Site, server: WebServer) -> None:
    server.on("*", Reply(200, content := zipped("clean", zipped(zipped("clean")))))
    async with site.open() as crib:
        await crib.call("get")
    assert (site.folder / "files/a.zip").read_bytes() == content
