import pytest

from toolcrib.core.errors import ModelError, NotFound, UsageError
from toolcrib.core.model import Reply
from toolcrib.testing import ScriptedModel, ScriptedServer, call

MANIFEST = """
tools:
  - {name: send, function: sample.send}
agents:
  - name: desk
    description: Answers questions about orders.
    tools: [send]
    block: [card]
    routes:
      - {model: legal, examples: ["Essa multa de cancelamento é legal?"]}
      - {model: coder, description: "Writing code for ${SERVICE_TOKEN}"}
  - {name: billing, description: Invoices and refunds., triggers: [Refund my last invoice]}
  - {name: retired, enabled: false}
"""
LAWSUIT = "O fornecedor pode nos processar por rescindir o acordo?"
FINE = "A multa de cancelamento vale aqui?"


@pytest.fixture(autouse=True)
def _workspace(site):
    site.write(MANIFEST, env={"SERVICE_TOKEN": "s3cr3t-token-value"})


def opened(site, own, **given):
    models = {name: ScriptedModel("Ok.", name=name) for name in ("legal", "coder")}
    return site.open(own, **models | given)


@pytest.mark.parametrize(
    ("prompt", "choice", "model"),
    [
        (LAWSUIT, '{"choice": 1}', "legal"),
        ("Perché il ciclo non finisce?", '```json\n{"choice": "2"}\n```', "coder"),
        (LAWSUIT, 0, "own"),
        (FINE, 0, "own"),
        *((LAWSUIT, useless, "own") for useless in (3, "Not 1, I think.", '{"choice": 12345}', ModelError("down"))),
        *((FINE, useless, "legal") for useless in (3, "", ModelError("down"))),
    ],
)
async def test_the_agents_own_model_picks_the_route_and_shared_words_do_if_it_cannot(site, prompt, choice, model):
    async with opened(site, ScriptedModel("Ok.", name="own", choose=choice)) as crib:
        run = await crib.run("desk", prompt)
    assert (run.status, run.model) == ("completed", model)


async def test_the_choice_is_made_once_recorded_and_counted(site):
    own = ScriptedModel(name="own", choose=Reply("1", input_tokens=50, output_tokens=2))
    async with opened(site, own, legal=ScriptedModel(call("send", to="ann"))) as crib:
        run = await crib.run("desk", LAWSUIT)
    async with opened(site, ScriptedModel(choose=2)) as crib:
        run = await crib.decide(run.pending[0].id, "approve")
        (routed,) = [event.data for event in await crib.events(run.id) if event.type == "model.routed"]
    assert (run.model, run.tracking.steps, run.tracking.tokens) == ("legal", 2, 52)
    assert (routed["route"], routed["model"]) == ("Essa multa de cancelamento é legal?", "own")


async def test_the_request_is_small_and_holds_no_identifier_or_secret(site):
    seen = []
    own = ScriptedModel(choose=lambda request: seen.append(request) or 2)
    prompt = f"{'x ' * 495}ana.souza@example.com {'y ' * 50_000} bob@example.com pays with 4111 1111 1111 1111"
    async with opened(site, own) as crib:
        assert (await crib.run("desk", prompt)).model == "coder"
    text = " ".join(message.text for message in seen[0].messages)
    assert len(text) < 3500 and "<EMAIL_" in text and not seen[0].tools
    assert not any(word in text for word in ("ana.", "bob@", "4111", "s3cr3t"))
    assert b"s3cr3t" not in site.stored_bytes()


async def test_a_prompt_whose_words_send_it_to_a_trusted_model_is_shown_to_no_other(site):
    own = ScriptedModel(choose=lambda request: pytest.fail("It was shown."))
    async with opened(site, own, legal=ScriptedModel("Ok.", name="legal", trusted=True)) as crib:
        assert (await crib.run("desk", FINE)).model == "legal"


@pytest.mark.parametrize(("options", "least"), [({"model": "default"}, 1), ({}, 5000)])
async def test_nothing_is_asked_where_no_route_could_be_taken(site, options, least):
    site.write(f"agents: [{{name: desk, routes: [{{model: legal, description: Law, min_tokens: {least}}}]}}]")
    async with opened(site, ScriptedModel("Ok.", name="own", choose=1)) as crib:
        run = await crib.run("desk", LAWSUIT, **options)
        assert run.model == "own" and "model.routed" not in [event.type for event in await crib.events(run.id)]


@pytest.mark.parametrize(("respond", "text"), [(None, "Mine."), (lambda body: '{"choice": 1}', "Ok.")])
async def test_over_http_the_reply_is_held_to_the_choices_and_takes_no_scripted_step(site, respond, text):
    with ScriptedServer(*([] if respond else ["Mine."]), respond=respond) as server:
        site.write(
            MANIFEST + f"models: {{default: {{provider: openai-compatible, model: m, base_url: '{server.url}'}}}}"
        )
        async with opened(site, None) as crib:
            assert (await crib.run("desk", LAWSUIT)).text == text
    (request,) = server.requests
    assert not respond or request["response_format"]["json_schema"]["schema"]["properties"] == {
        "choice": {"enum": [1, 2, 0]}
    }


async def test_an_agent_is_picked_from_descriptions_and_triggers(site):
    seen = []
    async with opened(site, ScriptedModel(choose=lambda request: seen.append(request) or 2)) as crib:
        assert await crib.pick_agent("Quero meu dinheiro de volta no 4111 1111 1111 1111") == "billing"
        assert await crib.pick_agent("Onde está?", ["billing", "desk"]) == "desk"
        assert await crib.pick_agent("Anything", ["desk", "retired"]) == "desk"
    system, *_, asked = (message.text for message in seen[0].messages)
    assert "Invoices and refunds." in system and "Refund my last invoice" in system and "retired" not in system
    assert len(seen) == 2 and "4111" not in asked


@pytest.mark.parametrize(
    ("choice", "prompt", "among", "error", "words"),
    [
        (0, "Write a poem", None, UsageError, "No agent fits the prompt. Name one of these: desk, billing. Each"),
        (ModelError("It is down."), "Hi", None, ModelError, "gave no reply. The log says why. Name one of these: desk"),
        (1, " ", None, UsageError, "The prompt is empty"),
        (1, "Hi", [], UsageError, "no agent to take"),
        (1, "Hi", ["biling"], NotFound, "billing"),
    ],
)
async def test_where_no_agent_can_be_picked_the_error_says_why(site, choice, prompt, among, error, words):
    async with opened(site, ScriptedModel(choose=choice)) as crib:
        with pytest.raises(error, match=words):
            await crib.pick_agent(prompt, among)


async def test_the_embedded_model_names_each_field_and_is_asked_about_a_route_only_once(site):
    def name(request):
        text = request.messages[-1].text
        field = "law" if "multa" in text or text == LAWSUIT else "code" if "code" in text else "time"
        return Reply(f'{{"field": "{field}"}}', input_tokens=10) if request.answer_schema else "Mine."

    own = ScriptedModel(*[name] * 5, name="own")
    own.embedded = True
    async with opened(site, own, legal=ScriptedModel("Ok.", "Ok.", name="legal")) as crib:
        runs = [await crib.run("desk", prompt) for prompt in (LAWSUIT, "Que horas são?", FINE)]
    assert [(run.model, run.tracking.tokens) for run in runs] == [("legal", 30), ("own", 10), ("legal", 0)]
    own.assert_done()


async def test_the_embedded_model_picks_an_agent_as_it_would_a_tool(site):
    (model := ScriptedModel(call("billing", request="Pay"))).embedded = True
    async with opened(site, model) as crib:
        assert await crib.pick_agent("Quanto devo?") == "billing"
    assert [tool.name for tool in model.requests[0].tools] == ["desk", "billing"]
