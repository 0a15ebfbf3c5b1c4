"""Cases that set the client, stub tools, and expect a call to ask."""

import textwrap

import pytest

from toolcrib.core.errors import ManifestError
from toolcrib.core.request import Part, Principal, RunRequest
from toolcrib.evals import document, evaluate, plan, save_case
from toolcrib.evals.cases import read_cases
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - {name: add, function: sample.add, effect: read}
  - {name: whoami, function: sample.whoami, effect: read}
  - {name: who, function: sample.fail, effect: read}
  - {name: free, function: sample.send, approval: allow}
  - name: send
    function: sample.send
    approval: [{when: {to: ann}, then: allow}, {when: {to: eve}, then: deny}]
agents:
  - {name: clerk, identify: who, tools: [add, whoami, send, free]}
  - {name: boss, tools: [clerk, whoami]}
"""
STUB = "stubs: [{tool: send, data: {id: 5}}]\n"


async def outcomes(site, checks, *steps, agent="clerk", cases=1):
    body = textwrap.indent(textwrap.dedent(checks), "    ")
    text = "".join(f"  - agent: {agent}\n    prompt: Go {n}\n{body}\n" for n in range(cases))
    (site.folder / "evals.yaml").write_text(f"cases:\n{text}")
    with ScriptedModel(*steps * cases) as model:
        async with site.write(MANIFEST).open(model) as crib:
            found = await evaluate(crib, await plan(crib))
    assert site.ledger == [] and not (site.folder / ".toolcrib/journal.db").exists()
    return found


@pytest.mark.parametrize("stub", ["", STUB])
@pytest.mark.parametrize(("to", "status"), [("ann", "ok"), ("bob", "pending"), ("eve", "denied")])
@pytest.mark.parametrize("expected", ["ok", "pending", "denied"])
async def test_a_case_can_expect_each_verdict(site, stub, to, status, expected):
    steps = [call("send", to=to), *([] if stub and status == "pending" else ["Done."])]
    (outcome,) = await outcomes(site, f"{stub}calls: [{{tool: send, status: {expected}}}]", *steps)
    fitting = {status, "ok"} if status == "pending" and not stub else {status}
    assert outcome.status == ("passed" if expected in fitting else "failed"), outcome.problems
    assert document([outcome])["results"][0]["calls"][0]["status"] == min(fitting)


async def test_a_previewed_write_that_would_ask_still_fits_a_bare_name(site):
    (outcome,) = await outcomes(site, "calls: [send]", call("send", to="bob"), "Done.")
    assert outcome.status == "passed"


async def test_a_team_may_wait_for_the_expected_call_and_no_other(site):
    checks, delegate = (
        STUB + "calls: [{tool: send, arguments: {to: bob}, status: pending}]",
        call("clerk", request="Go"),
    )
    (outcome,) = await outcomes(site, checks, delegate, call("send", to="bob"), agent="boss")
    assert outcome.status == "passed"
    (outcome,) = await outcomes(site, checks, delegate, [call("send", to="bob"), call("send", to="cy")], agent="boss")
    assert "but it was waiting" in outcome.problems[0]


async def test_stubs_answer_by_arguments_and_each_case_starts_afresh(site):
    checks = """
    client: {email: ana@example.com}
    claimed: {customer_id: 8}
    stubs:
      - {tool: who, data: {customer_id: 7}}
      - {tool: add, arguments: {a: 1}, data: 100}
      - {tool: add, arguments: {a: {min: 5}}, error: Too large.}
      - {tool: send, data: {id: 5}}
    """
    calls = [call("whoami"), *(call("add", a=a) for a in (1, 5, 2)), call("send", to="ann"), call("free", to="ann")]
    for outcome in await outcomes(site, checks, calls, "Done.", cases=2):
        me, first, second, unmatched, sent, previewed = outcome.run.calls
        assert me.data == {"email": "ana@example.com", "customer_id": 7}
        assert (first.data, second.message, sent.data) == (100, "Too large.", {"id": 5})
        assert "No stub" in unmatched.message and previewed.data["dry_run"]


@pytest.mark.parametrize(
    ("stub", "error"),
    [
        ("{tool: sned, data: 1}", 'did you mean "send"'),
        ("{tool: clerk, data: 1}", "Stub its tools"),
        ("{tool: send}", 'a stub needs "data"'),
        ("{tool: send, result: 1}", 'unknown key "stubs.0.result"'),
        ("{tool: send, arguments: {too: a}, data: 1}", 'no argument "too"'),
    ],
)
async def test_a_mistake_in_a_stub_stops_everything(site, stub, error):
    with pytest.raises(ManifestError, match=f"evals.yaml:4: .*{error}"):
        await outcomes(site, f"stubs: [{stub}]")


async def test_a_saved_case_does_not_turn_a_claim_into_a_verified_detail(site):
    principal = Principal(verified={"shop": "it"}, claimed={"id": 7})
    async with site.write(MANIFEST).open(ScriptedModel("Hello.")) as crib:
        await save_case(crib, await crib.submit(RunRequest(agent="boss", prompt=(Part("Hi"),), principal=principal)))
    ((case, _),) = read_cases(site.folder / "evals.yaml")
    assert (case.client, case.claimed) == ({"shop": "it"}, {"id": 7})
