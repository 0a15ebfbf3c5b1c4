"""`POST /v1/runs` with no agent."""

import pytest

from tests.server.shop import ask, events
from tests.servers.toolcrib import serving
from toolcrib.testing import ScriptedModel

DESKS = """
agents:
  - {name: payroll, description: Salaries of the staff.}
  - {name: legal, description: Contracts and fines.}
  - {name: sales, description: Prices and orders.}
"""


@pytest.fixture
def desks(site):
    return site.write(DESKS).manifest


class Choices:
    """Answers each request to pick with the next number."""

    def __init__(self, *numbers):
        self.left, self.offered = list(numbers), []

    def __call__(self, request):
        self.offered.append(request.messages[0].text)
        return self.left.pop(0)


def post(http, prompt, headers=None, **more):
    return http.post("/v1/runs", json={"prompt": prompt, **more}, headers=headers)


def test_only_granted_agents_are_offered_or_named(desks):
    choices = Choices(1, 0)
    with serving(desks, ScriptedModel("It is.", "Ten.", choose=choices)) as server:
        ann = server.client(server.key("ann", agents=["legal", "sales"]))
        assert events(post(ann, "Essa multa é legal?", stream=True))[-1][2]["agent"] == "legal"
        refused = post(ann, "What does Bo earn?")
        assert (refused.status_code, "legal, sales" in refused.text) == (400, True)
        assert "payroll" not in refused.text + "".join(choices.offered)
        assert post(server.client(server.key("bo", agents=["sales"])), "How much?").json()["agent"] == "sales"
        assert post(server.client(server.key("cy", tools=["*"])), "How much?").status_code == 400
        assert post(server.approver, "How much?").status_code == 403
        assert "empty" in post(ann, " ").text


def test_a_retry_gets_the_same_run_and_nothing_is_picked_again(desks):
    choices, key = Choices(2, 3), {"Idempotency-Key": "k"}
    with serving(desks, ScriptedModel("It is.", choose=choices)) as server:
        first, again = (post(server.user, "Is the fine legal?", key).json() for _ in range(2))
        assert (first["agent"], again["id"], choices.left) == ("legal", first["id"], [3])
        assert post(server.user, "How much?", key).json()["error"]["code"] == "idempotency_key_reused"


def test_a_session_keeps_its_agent_until_another_fits(desks):
    with serving(desks, ScriptedModel(*["Fine."] * 4, choose=Choices(0, 3, 0, 0))) as server:
        ask(server.user, "legal", session_id="s")
        said = ("Yes, do that.", "How much is it?", "And two?")
        assert [post(server.user, text, session_id="s").json()["agent"] for text in said] == ["legal", "sales", "sales"]
        stranger = server.client(server.key("bo", agents=["*"]))
        assert post(stranger, "And three?", session_id="s").status_code == 400
