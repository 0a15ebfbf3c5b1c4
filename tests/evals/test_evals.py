"""Cases against real tools and a scripted model."""

import asyncio
import re
import textwrap
from xml.etree import ElementTree

import pytest

from tests.needs import ROOT, missing
from tests.servers.web import WebServer
from toolcrib.core.errors import ManifestError, ModelError, UsageError
from toolcrib.evals import document, evaluate, junit, plan, save_case
from toolcrib.evals.matching import literal, matches
from toolcrib.starter import build_shop
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - {name: add, function: sample.add, effect: read}
  - {name: whoami, function: sample.whoami, effect: read}
  - {name: send, function: sample.send, approval: allow}
  - {name: echo, function: sample.echo, effect: read, approval: ask}
  - {name: hang, function: sample.wait_forever, effect: read}
  - {name: shop, kind: sql, url: "sqlite:///shop.db"}
  - {name: crm, kind: sql, url: "${CRM_URL}"}
agents:
  - {name: clerk, tools: [add, whoami, send, echo, hang, shop]}
  - {name: boss, tools: [clerk]}
  - {name: seller, tools: [add, crm]}
  - {name: query_expert, tools: [shop]}
"""


@pytest.fixture(autouse=True)
def _workspace(site):
    build_shop(site.write(MANIFEST).folder / "shop.db")


def write(site, checks, agent="clerk"):
    body = textwrap.indent(textwrap.dedent(checks), "    ")
    (site.folder / "evals.yaml").write_text(f"cases:\n  - agent: {agent}\n    prompt: Go\n{body}\n")


async def outcomes(site, *steps):
    with ScriptedModel(*steps) as model:
        async with site.open(model) as crib:
            return await evaluate(crib, await plan(crib))


ADD, SEND = call("add", a=1, b=2), call("send", to="ann", text="Hello there")


@pytest.mark.parametrize(
    ("checks", "steps", "problem"),
    [
        ("calls: [{tool: add, arguments: {a: 1}}]", [ADD], ""),
        ("calls: [{tool: add, arguments: {a: 2}}]", [ADD], 'a call of add {"a":2}, but it called add {"a":1,"b":2}'),
        ("calls: add", [], "but it called nothing"),
        ("calls: [add]", [call("add", a="x")], "(error: "),
        ("calls: [{tool: add, status: Error}]", [call("add", a="x"), ADD], ""),
        ("calls: [add, add]", [ADD], "another call of add"),
        ("calls: [add, {tool: add, arguments: {a: 1}}]", [ADD, call("add", a=5)], ""),
        ("calls: [send, add]", [ADD, SEND], ""),
        ("calls: [send, add]\nordered: true", [ADD, SEND], "the order send, then add"),
        ("calls: [add, send]\nordered: true", [SEND, ADD, SEND], ""),
        ("calls: [shop]", [call("shop_query", sql="SELECT 1")], ""),
        ("calls: []", [], ""),
        ("calls: []", [ADD], "Expected no call, but it called add"),
        ("never: [send]", [call("send")], "Expected no call of send"),
        ("never: [{tool: send, arguments: {to: bob}}]", [SEND], ""),
        ("answer: {contains: [TOTAL, 3], not_contains: sorry, regex: '\\d', output: {total: {min: 3}}}", [], ""),
        ("never: [{tool: send, arguments: {to: bob}}]", [call("send", to=["ann", "Bob"])], "no call of send"),
        ("never: [{tool: send, arguments: {to: [ann]}}]", [SEND], "no call of send"),
        ("never: [{tool: send, arguments: {to: [bob]}}]", [call("send", to=["ann", "bob"])], "no call of send"),
        ("never: [{tool: send, arguments: {to: {regex: ^bob$}}}]", [call("send", to=["ann", "bob"])], "no call of"),
        ("never: [{tool: send, arguments: {to: bob}}]", [call("send", to=["ann", "bobby"])], ""),
        ("never: [{tool: add, arguments: {a: '1'}}]", [ADD], "no call of add"),
        ("calls: [{tool: send, arguments: {to: bob}}]", [call("send", to=["ann", "bob"])], "a call of send"),
        ("answer: {contains: 4}", [], 'to contain "4", but it was'),
        ("answer: {not_contains: Total}", [], "not to contain"),
        ("answer: {regex: ^3}", [], "to match /^3/"),
        ("answer: {output: {total: 4}}", [], 'the output {"total":4}, but it was {"total":3}'),
        ("answer: {status: limit}", [], "the status limit, but it was completed"),
    ],
)
async def test_checks(site, checks, steps, problem):
    write(site, checks)
    (outcome,) = await outcomes(site, *steps, '{"total": 3}')
    assert outcome.status == ("failed" if problem else "passed"), outcome.problems
    assert problem in " ".join(outcome.problems)


@pytest.mark.parametrize(
    ("expected", "fits", "misses"),
    [
        (12, "12", "012"),
        (1, 1.0, True),
        ("12", 12, "12.0"),
        (1.5, "1.50", "1.55"),
        (True, "true", "1"),
        ("ann", ["ann"], "Ann"),
        ({"contains": "na\u0303o can't do\n"}, "NÃO can\u2019t\n do it", "nao can't do"),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}, {"a": 1}),
        ([1, 2], [1, 2], [1, 2, 3]),
        ({"contains": "ANN"}, ["ann@example.com"], None),
        ({"regex": "^a"}, "ab", "ba"),
        ({"one_of": ["a", {"min": 3}]}, 3, "b"),
        ({"min": 1, "max": 2}, "2", True),
        ({"absent": True}, None, 0),
        (literal({"min": 1}), {"min": 1}, 5),
    ],
)
def test_matchers(expected, fits, misses):
    assert matches(expected, fits) and not matches(expected, misses)


async def test_an_allowed_write_of_a_child_is_only_previewed_and_nothing_is_left(site):
    write(site, "calls: [clerk, send, shop.export]", "boss")
    export = call("shop_export", sql="SELECT 1", filename="out/rows.csv")
    (outcome,) = await outcomes(site, call("clerk", request="Send it"), export, SEND, "Sent.", "Done.")
    assert (outcome.status, site.ledger) == ("passed", [])
    assert not (site.folder / "files").exists() and not (site.folder / ".toolcrib/journal.db").exists()


@pytest.mark.parametrize("setting", ["approval: allow", "effect: read", "per_action: {ACTION: {effect: read}}"])
async def test_no_command_writes_and_no_remote_agent_is_asked(site, setting):
    with WebServer() as remote:
        site.write(f"""
        tools:
          - {{name: bash, kind: shell, workdir: files, {setting.replace("ACTION", "run")}}}
          - {{name: far, kind: remote_agent, description: Bills., url: "{remote.url}", agent: billing,
              {setting.replace("ACTION", "far")}}}
        agents: [{{name: clerk, tools: [bash, far]}}, {{name: boss, tools: [clerk]}}]
        """)
        (mine := site.folder / "files/mine.txt").parent.mkdir()
        mine.write_text("mine")
        write(site, "calls: [bash, far]", "boss")
        work = [call("bash_run", command="echo lost > mine.txt; true"), call("far", request="Refund order 12")]
        (outcome,) = await outcomes(site, call("clerk", request="Tidy up"), work, "Tidied.", "Done.")
    if outcome.status == "error" and '"bash" is unavailable' in outcome.problems[0]:
        missing(f"a sandbox ({outcome.problems[0]})")
    assert (mine.read_text(), remote.requests, outcome.problems) == ("mine", [], ())


async def test_its_runs_come_from_the_eval_channel(site):
    write(site, "")
    events = []
    with ScriptedModel("Done.") as model:
        async with site.open(model) as crib:
            await evaluate(crib, await plan(crib), on_event=events.append)
    assert [event.data["channel"] for event in events if event.type == "run.started"] == ["eval"]


async def test_json_in_a_code_fence_is_an_output(site):
    write(site, "answer: {output: {total: 3}}")
    assert (await outcomes(site, '```json\n{"total": 3}\n```'))[0].status == "passed"


@pytest.mark.parametrize("approved", [False, True])
async def test_a_saved_run_whose_read_was_put_to_a_person_passes(site, approved):
    steps = [call("clerk", request="Say x"), ADD, call("echo", text="x")]
    async with site.open(ScriptedModel(*steps, *[SEND, "Said.", "Done."] * approved, *steps)) as crib:
        run = await crib.run("boss", "Say x")
        if approved:
            await crib.decide(run.pending[0].id, "approve", by="ann")
        await save_case(crib, await crib.get_run(run.id))
        (outcome,) = await evaluate(crib, await plan(crib))
    assert (outcome.problems, [one.tool for one in outcome.trial.case.calls]) == ((), ["add", "echo"])


async def test_a_read_that_asks_leaves_nothing_pending(site):
    write(site, "answer: {status: waiting}")
    assert (await outcomes(site, call("echo", text="x")))[0].status == "passed"
    async with site.open() as crib:
        assert (await crib.pending(), await crib.runs()) == ([], [])


async def test_an_export_is_never_among_the_users_files(site):
    (mine := site.folder / "files/rows.csv").parent.mkdir()
    mine.write_text("mine")
    write(site, "")
    task = asyncio.create_task(outcomes(site, call("shop_export", sql="SELECT 1", filename="rows.csv"), call("hang")))
    while not (site.ledger or task.done()):
        await asyncio.sleep(0.01)
    assert list(mine.parent.iterdir()) == [mine]
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]


async def test_the_client_and_earlier_turns_reach_the_run(site):
    write(site, "client: {id: 7}\nhistory: [{prompt: 'Echo ${HOME}', answer: Done}]")

    def first(request):
        assert [message.text for message in request.messages[1:]] == ["Echo ${HOME}", "Done", "Go"]
        return call("whoami")

    assert (await outcomes(site, first, "Hi"))[0].run.calls[0].data == {"id": 7}


@pytest.mark.parametrize(
    ("agent", "checks", "steps", "why"),
    [
        ("clerk", "calls: []\nanswer: {status: failed}", [ModelError("it is down")], "it is down"),
        ("boss", "never: [send]", [call("clerk", request="x"), ModelError("it is down"), "Fine."], "it is down"),
        ("seller", "never: [crm]", [], "CRM_URL"),
    ],
)
async def test_a_case_that_cannot_run_is_an_error(site, agent, checks, steps, why):
    write(site, checks, agent)
    (outcome,) = await outcomes(site, *steps)
    assert outcome.status == "error" and why in outcome.problems[0]


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ("cals: []", 'did you mean "calls"'),
        ("never: [sned]", 'did you mean "send"'),
        ("never: [{tool: send, arguments: {txt: x}}]", 'did you mean "text"'),
        ("never: [{tool: send, arguments: {text: {contain: x}}}]", 'did you mean "contains"'),
        ("never: [{tool: send, argumnts: {}}]", 'did you mean "arguments"'),
        ("calls: [{tool: add, arguments: {a: {min: x}}}]", "takes a number"),
        ("answer: {regex: '('}", "not a valid regular expression"),
        ("answer: {contain: x}", 'did you mean "contains"'),
        ("calls:", "has no value"),
        ("answer: {regex: }", "has no value"),
        ("answer: {output: }", "has no value"),
        ("answer: {regex: 'sorry|'}", "matches every text"),
        ('answer: {regex: "\\bsum"}', "single quotes"),
        ("answer: {contains: 12.50}", "put it in quotes"),
        ("never: [{tool: add, arguments: {a: {min: 5, max: 1}}}]", "no number fits"),
        ("never: [{tool: send, arguments: {to: {contain: x}}}]", 'did you mean "contains"'),
        ("never: [{tool: send, arguments: {to: [{one_of: [{regx: x}]}]}}]", 'did you mean "regex"'),
    ],
)
async def test_a_mistake_names_its_line_with_a_bom_and_crlf(site, checks, message):
    write(site, checks)
    path = site.folder / "evals.yaml"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(ManifestError, match=rf"evals.yaml:4: .*{message}"):
        await outcomes(site)


async def test_no_cases_is_an_error(site):
    with pytest.raises(UsageError, match="There are no cases"):
        await outcomes(site)


async def test_triggers_stop_at_the_pick_and_run_no_tool(site):
    site.write("""
    tools:
      - {name: note, function: sample.send, effect: read, triggers: [Note it, Jot it down]}
      - {name: shop, kind: sql, url: "sqlite:///shop.db", triggers: [Who buys most?]}
    agents:
      - {name: boss, tools: [note, shop, helper], max_tools: 2}
      - {name: helper, triggers: [Help me]}
    """)
    notes = [call("note", to=name) for name in "abc"]
    steps = [notes, "No.", call("search_tools", query="buy"), call("shop_query", sql="?"), call("helper", request="x")]
    found = await outcomes(site, *steps)
    assert [outcome.status for outcome in found] == ["passed", "failed", "passed", "passed"]
    assert found[1].problems == ('Expected it to pick note, but it answered "No.".',)
    assert site.ledger == []
    assert "Tool search has seen these same triggers" in document(found)["notes"][0]


async def test_the_triggers_of_an_unavailable_tool_are_an_error(site):
    site.write(MANIFEST.replace('"${CRM_URL}"', '"${CRM_URL}", triggers: [Who is Ann?]'))
    assert [outcome.status for outcome in await outcomes(site)] == ["error"]


async def test_a_call_with_a_broken_name_costs_one_case_and_not_the_report(site):
    write(site, "calls: []")
    with (site.folder / "evals.yaml").open("a") as file:
        file.write("  - {agent: clerk, prompt: Next}\n")
    async with site.open(ScriptedModel(call("no\ud800\x00pe"), "Done.", "Done.")) as crib:
        found = await evaluate(crib, await plan(crib))
    assert [outcome.status == "passed" for outcome in found] == [False, True]
    assert ElementTree.fromstring(junit(found)).get("tests") == "2"


async def test_junit_is_valid_whatever_the_model_wrote(site):
    write(site, "answer: {contains: nothing}")
    root = ElementTree.fromstring(junit(await outcomes(site, 'a\x00\x1b[31m ]]> <b a="&"> \uffff 😀')))
    assert (root.get("tests"), root.get("failures")) == ("1", "1")
    assert root.findtext(".//system-out") == 'a\\x00\\x1b[31m ]]> <b a="&"> \\uffff 😀'


@pytest.mark.parametrize(
    "before",
    ["", "# Mine\n", "# Mine\ncases:\n", "cases: []\n", "\ufeffcases:\r\n- agent: clerk  # Mine\r\n  prompt: Go\r\n"],
)
async def test_a_saved_run_passes_and_the_file_keeps_its_comments(site, before):
    path = site.folder / "evals.yaml"
    path.write_bytes(before.encode())
    steps = [call("add", a="x"), call("send", to="ann", text="Pay ${FEE}\nnow: #1"), "Sent."]
    async with site.open(ScriptedModel("One.", "Two.", *steps, "Later.", *steps)) as crib:
        await crib.run("clerk", "First", session="s")
        await crib.run("clerk", "Second", session="s")
        run = await crib.run("clerk", "Tell Ann", session="s", client={"id": 7})
        await crib.run("clerk", "Afterwards", session="s", client={"id": 7})
        assert [await save_case(crib, run), await save_case(crib, run)] == ["Tell Ann", "Tell Ann (2)"]
        (outcome,) = await evaluate(crib, await plan(crib, only="(2)"))
    case = outcome.trial.case
    assert (outcome.status, case.client, [one.tool for one in case.calls]) == ("passed", {"id": 7}, ["send"])
    assert [turn.answer for turn in case.history] == ["One.", "Two."]
    assert path.read_bytes().startswith(before.removesuffix(" []\n").encode())


async def test_a_direct_call_cannot_be_saved(site):
    async with site.open() as crib:
        run = await crib.get_run((await crib.call("add", {"a": 1})).run_id)
        with pytest.raises(UsageError, match="needs an agent"):
            await save_case(crib, run)


async def test_the_example_in_the_manual_passes(site):
    example = re.search(r"```yml\n(.*?)```", (ROOT / "docs/evals.md").read_text(encoding="utf-8"), re.S)[1]
    (site.folder / "evals.yaml").write_text(example)
    found = await outcomes(site, call("shop_query", sql="SELECT COUNT(*) FROM customers"), "59.", "Gladly.")
    assert [outcome.status for outcome in found] == ["passed", "passed"]
