"""A workspace with a bit of everything, served with a model that tests script as they go, and a client for it."""

import re
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from html import unescape

from tests.servers.toolcrib import Running, serving
from tests.servers.web import WebServer
from toolcrib.starter import build_shop
from toolcrib.testing import ScriptedModel

MANIFEST = """\
# The office's tools. This comment has to survive.
tools:
  - name: shop  # read-only
    kind: sql
    description: Customers, products and orders.
    url: sqlite:///shop.db

  - name: refund
    kind: http
    action: create
    description: Refund an order.
    method: POST
    url: WEB/orders/{{ order }}/refunds
    headers: {Authorization: "Bearer ${BILLING_TOKEN}"}
    body: {reason: "{{ reason }}", cents: "{{ cents }}"}
    parameters:
      cents: {type: integer, minimum: 1}  # never nothing
    pick: id
    approval:
      - {when: {cents: {maximum: 5}}, then: allow}

  - {name: mail, kind: email, sender: Shop <shop@example.com>, outbox: outbox}
  - {name: slack, preset: slack, with: {token: "${SLACK_TOKEN}", base_url: WEB}}
  - {name: shorten, function: textwrap.dedent, effect: read, description: Tidy a text.}

agents:
  # The one that people talk to.
  - name: assistant
    description: Looks things up, and writes to customers.
    tools: [analyst, refund.create, mail]
  - name: analyst
    description: Answers questions from the shop's database.
    tools: [shop]
"""
BILLING_TOKEN = "billing-4f9a7c21d8"


@dataclass
class Office:
    server: Running
    web: WebServer
    script: deque
    """The model's next replies."""
    manifest: object

    @property
    def text(self):
        return self.manifest.read_text()

    @property
    def env(self):
        return self.manifest.with_name(".env").read_text()

    def visitor(self, role=None, key=None):
        visitor = Visitor(self.server.client())
        if role or key:
            assert visitor.post("/sign-in", key=key or self.server.keys[role]).status_code == 200
        return visitor


class Visitor:
    """Sends what the pages' forms send."""

    def __init__(self, client):
        self.client = client
        self.csrf = re.search(r'data-csrf="(.+?)"', self.get("/sign-in").text)[1]

    def get(self, path, **query):
        return self.client.get(f"/console{path}", params=query or None)

    def post(self, path, fields=None, **more):
        headers = {"X-CSRF-Token": self.csrf, "HX-Request": "true"}
        return self.client.post(f"/console{path}", data={**(fields or {}), **more}, headers=headers)

    def opened(self, name, section="tools"):
        """The hidden fields of an entry's form."""
        return hidden(self.get(f"/{section}/edit", name=name))


def hidden(response):
    found = re.findall(r'type="hidden" name="(original|stamp|draft|confirmation)" value="(.*?)"', response.text)
    return {name: unescape(value) for name, value in found}


@contextmanager
def open_office(folder, manifest=MANIFEST, **options):
    script = deque()

    def next_step(request):
        step = script.popleft()
        return step(request) if callable(step) else step

    with WebServer() as web:
        web.on("*", {"id": 7})
        build_shop(folder / "shop.db")
        (folder / ".env").write_text(f"BILLING_TOKEN={BILLING_TOKEN}\n")
        (path := folder / "toolcrib.yaml").write_text(manifest.replace("WEB", web.url))
        with serving(path, ScriptedModel(*[next_step] * 500), **options) as server:
            yield Office(server, web, script, path)
