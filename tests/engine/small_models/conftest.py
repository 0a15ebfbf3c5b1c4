"""The demo shop, with a scripted model that gets the help for small models."""

import pytest

from toolcrib.core.model import Reply
from toolcrib.starter import build_shop
from toolcrib.testing import ScriptedModel

MANIFEST = """
tools:
  - {name: shop, kind: sql, url: "sqlite:///shop.db", writes: true}
  - {name: refund, kind: http, method: POST, url: "http://127.0.0.1:9/orders/{{ order }}/refunds"}
  - {name: mail, kind: email, sender: shop@example.com, outbox: outbox}
  - {name: send, function: sample.send}
  - {name: echo, function: sample.echo, effect: read}
agents:
  - {name: analyst, description: Asks the database., tools: [shop.query, shop.export, shop.schema]}
  - {name: clerk, tools: [shop, refund, mail], instructions: We open on weekdays at nine.}
  - {name: payer, description: Pays., tools: [send]}
  - {name: parrot, description: Repeats., tools: [echo]}
  - {name: manager, tools: [analyst, parrot, payer]}
  - {name: hasty, tools: [shop.query], limits: {steps: 2}}
"""


class Small(ScriptedModel):
    """Asked where something is stored, it gives the next of its `places`, and takes no step."""

    def __init__(self, *script, places=(), **options):
        super().__init__(*script, small=True, **options)
        self.places, self.place_requests = list(places), []

    async def complete(self, request):
        if "no column will do" not in request.messages[0].text:
            return await super().complete(request)
        self.place_requests.append(request)
        return Reply(self.places.pop(0) if self.places else "orders: orders")


@pytest.fixture
def ask(site):
    """Gives the run and the model's requests. Every step of the script must be used."""
    build_shop(site.folder / "shop.db")
    site.write(MANIFEST)

    async def ask(agent, prompt, *script, trusted=True, places=(), **options):
        with Small(*script, trusted=trusted, places=places) as model:
            async with site.open(model) as crib:
                run = await crib.run(agent, prompt, **options)
                assert await crib.get_run(run.id) == run
        assert not model.places
        ask.place_requests = model.place_requests
        return run, model.requests

    return ask
